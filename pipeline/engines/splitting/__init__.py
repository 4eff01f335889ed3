"""Grouping of consecutive pages into documents."""
