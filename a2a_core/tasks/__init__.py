"""A task's states, its log, its lease and its readers. Every change to a task is committed here.

Locks: a feed's, the registry's and the store's are each held alone, and never during a call out.
So they need no order.
"""
