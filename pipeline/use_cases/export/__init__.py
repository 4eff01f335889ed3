"""Export of documents as CSV and JSON Lines, with checksums."""
