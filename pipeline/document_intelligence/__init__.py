"""Adapter for Azure Document Intelligence: OCR, classification and extraction."""
