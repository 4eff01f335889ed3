"""Local OCR: text line detection and recognition."""
