"""What approvals and master data say about a supplier, as features of its values."""
