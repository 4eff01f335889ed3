"""Extraction of totals, taxes and line items."""
