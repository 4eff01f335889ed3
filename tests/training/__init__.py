"""Training data and the command that rebuilds the shipped weights."""
