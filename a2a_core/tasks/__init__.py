"""The only place that changes a task: its states, its log, its lease and its readers.

Locks: a feed's, the registry's and the store's are each held alone, and never during a call out.
So they need no order.
"""
