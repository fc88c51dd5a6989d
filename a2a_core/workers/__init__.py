"""All that only a store which several processes share needs.

Whether the store is shared is decided once, when the parts are made. The subclasses that differ are
`SharedEngine`, `SharedRepository`, `SharedJournal` and `SharedEdits`.

Writes. A private store is written on the caller's thread. Here `Committer` gathers writes into
groups.

Leases. In a private store, a lease ends only by a write. Here it also lapses, and after a grace
period its worker counts as dead. shared_edits.py has the rules, and recovery.py acts on them. Only
a run's own worker enforces its TTL.

Queues. A send to a skill with a queue admits no run, and commits a *ticket* in place of a lease.
`Queueing` then calls the user's `queue` function. In the queue's worker, claiming.py admits and
starts the run. Its commit swaps the ticket for a lease, so if the queue delivers a task twice, only
one delivery runs. `Restarts` queues a task again when its ticket is due, and gives an abandoned
task a new ticket. A signal, or its timeout, also gives a head a ticket, which `Resumer` claims.

Threads, named after the prefix `a2a-`. The agents that were given one store share these:

- 2 `writer`, 1 `large-writer` and 1 `retrier`, for ordinary, large and failed writes.
- Up to 4 `reader`, for reads of a few tasks, and up to 2 `probe`, for the health check.
- 1 `poll`, which fetches the new events of an agent's feeds, and 1 `lease`, which renews its
  leases. Each uses one statement.
- With a SQL store, up to 32 `database`, which connect. For PostgreSQL they also run each statement,
  so that a silent one can be left behind.

Each agent has 1 `observer`. It has up to 32 `queue`, which call a plain `queue` function, and one
more for each call that hangs.
"""
