"""Conversion of file bytes to pages of positioned words."""
