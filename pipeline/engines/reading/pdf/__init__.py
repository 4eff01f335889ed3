"""PDF text extraction, rasterization and splitting."""
