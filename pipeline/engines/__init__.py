"""Computation that runs in the sandbox, with no access to SQL, blobs or queues."""
