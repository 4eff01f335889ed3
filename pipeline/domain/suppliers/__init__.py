"""Supplier identity: names, accounts, evidence, master data and learned profiles."""
