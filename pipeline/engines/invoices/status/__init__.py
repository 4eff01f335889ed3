"""Whether a document is to be paid, and whether its page can be trusted."""
