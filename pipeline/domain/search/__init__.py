"""Search logic that needs no SQL: terms, query syntax, spelling variants and snippets."""
