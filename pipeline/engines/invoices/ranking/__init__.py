"""Rank the candidate values of a field with fitted weights."""
