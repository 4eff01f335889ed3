"""The data model: states, pages, fields, findings and records."""
