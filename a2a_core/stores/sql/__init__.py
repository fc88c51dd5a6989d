"""Tasks in SQLite or PostgreSQL."""
