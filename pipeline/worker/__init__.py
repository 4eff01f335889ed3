"""Queue and timer triggers, and the job runner."""
