"""Alembic entry point. The migration runner supplies the connection and holds the schema lock."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], transactional_ddl=True)
context.run_migrations()
