"""Running a stored turn again, as checkpoints and restarts both do."""
