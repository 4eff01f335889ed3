"""Extraction of an invoice's title, reference numbers and dates."""
