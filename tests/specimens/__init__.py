"""Synthetic documents: the samples, the specimens of the built-in cards, and test fixtures."""
