"""Extraction of the supplier's and buyer's names, addresses and accounts."""
