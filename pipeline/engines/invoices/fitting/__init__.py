"""Fit the weights of the rankers to labelled documents. Extraction never imports this package."""
