"""Each operation, written once for all dialects: accept a task, run it, read it, recover it."""
