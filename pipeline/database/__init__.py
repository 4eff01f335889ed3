"""The SQL schema, its migrations and every SQL statement."""
