"""Grouping of similar pages without examples."""
