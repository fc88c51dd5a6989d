"""Waiting, threads, JSON text and logging: nothing here knows of A2A."""
