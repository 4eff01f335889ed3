"""Field extraction from e-invoice XML, and comparison with the printed pages."""
