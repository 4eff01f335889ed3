"""Unpacking of container files: messages, archives, portfolios and signed files."""
