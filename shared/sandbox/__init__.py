"""Child processes that run parsers under time and memory limits."""
