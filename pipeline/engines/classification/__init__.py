"""Classification of pages by document type."""
