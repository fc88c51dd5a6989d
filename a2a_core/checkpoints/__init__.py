"""`step`, `ask`, `receive` and `call`: named results in a task's log. Begin at reaching.py."""
