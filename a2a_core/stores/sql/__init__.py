"""Tasks in SQLite or PostgreSQL.

A store has as many connections as are in use at once: a few, and at most 14 idle ones in each
process. They are closed before a fork.

The rarer failures:

- If a PostgreSQL connection is silent for 5 s, plus 8 s for each MiB written, the statement is
  repeated on a new connection.
- If the database refuses new connections, the worker goes on with those that it has.
- If one write fails for 8 s while others succeed, as with a `statement_timeout`, its task fails.
- Reading a task whose row is damaged gets error -32603, and lists leave it out.
- A step of the system's clock ends no task that is giving output.
- The grace period of a lapsed lease is 10 s by default, which outlasts a `connect_timeout` of 5 s.
"""
