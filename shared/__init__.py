"""Settings, storage, database connections and logging. Must not import `pipeline`."""
