"""Searchable PDFs: the original pages under an invisible text layer."""
