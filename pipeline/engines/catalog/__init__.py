"""Construction of the catalog of document types from `type-examples`."""
