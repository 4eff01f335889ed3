"""Field and table extraction for types learned from labelled examples."""
