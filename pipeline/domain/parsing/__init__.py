"""Parsers from text to amounts, dates and normalized values."""
