"""Edits of a task's webhooks. Each is a cursor on the log, kept in the head, so what is undelivered survives."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from ..errors import invalid
from ..model import Webhook
from ..model.events import Head
from ..model.limits import Limits
from ..stores.base import Transaction
from .rules import Change, check_size, saved, stored_head


def put(task_id: str, webhook: Webhook, limits: Limits, tx: Transaction) -> Change:
    """A new webhook hears of what happens from now on. One that replaces another takes over its place."""
    head = stored_head(tx, task_id)
    old = find(head, webhook.id)
    if not old and len(head.webhooks) >= limits.webhooks:
        raise invalid("id", f"is new, and the task has {limits.webhooks} push configs already (Limits.webhooks)")
    growth = webhook.size - (old.size if old else 0)
    check_size(head, growth, limits)
    tx.reserve(growth, False)
    head.size += growth
    new = replace(webhook, delivery=old.delivery if old else replace(webhook.delivery, seq=head.seq))
    head.webhooks = (*(other for other in head.webhooks if other is not old), new)
    return saved(tx, Change(head, head.seq))


def remove(task_id: str, webhook_id: str, tx: Transaction) -> Change:
    head = stored_head(tx, task_id)
    if old := find(head, webhook_id):
        head.size -= old.size
        head.webhooks = tuple(other for other in head.webhooks if other is not old)
    return saved(tx, Change(head, head.seq))


def advance(task_id: str, webhook_id: str, step: Callable[[Head, Webhook], Webhook], tx: Transaction) -> Change:
    head = stored_head(tx, task_id)
    head.webhooks = tuple(step(head, webhook) if webhook.id == webhook_id else webhook for webhook in head.webhooks)
    return saved(tx, Change(head, head.seq))


def find(head: Head, webhook_id: str) -> Webhook | None:
    return next((webhook for webhook in head.webhooks if webhook.id == webhook_id), None)
