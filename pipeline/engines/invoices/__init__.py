"""Field extraction from printed invoices and receipts, without templates."""
