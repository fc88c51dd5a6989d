"""Typed skills: a function's signature says what callers send it, and what they get."""
