"""The edits of a task's push configs, which its head keeps."""

from __future__ import annotations

from dataclasses import replace

from ..errors import invalid
from ..model import Webhook
from ..model.events import Head
from ..stores.base import Write
from ..tasks.edits import Edits, revised


def put_webhook(edits: Edits, webhook: Webhook, base: Head) -> Write:
    """Add a webhook, which hears of what happens from now on, or replace one with its id."""
    old = find_webhook(base, webhook.id)
    if old:
        return replace_webhook(edits, old, replace(webhook, delivery=old.delivery), base)
    if len(base.webhooks) >= edits.limits.webhooks:
        problem = f"is new, and the task has {edits.limits.webhooks} push configs already"
        raise invalid("id", f"{problem} (Limits.webhooks)")
    new = replace(webhook, delivery=replace(webhook.delivery, seq=base.seq))
    return replace_webhook(edits, None, new, base)


def remove_webhook(edits: Edits, webhook_id: str, base: Head) -> Write | None:
    """Remove a webhook, if the task has it."""
    old = find_webhook(base, webhook_id)
    return replace_webhook(edits, old, None, base) if old else None


def replace_webhook(edits: Edits, old: Webhook | None, new: Webhook | None, base: Head) -> Write:
    """Put `new` in the place of one of the webhooks of `base`. Either may be None."""
    growth = (new.size if new else 0) - (old.size if old else 0)
    if growth > 0:
        edits.check_size(base, growth)
    webhooks = [new if webhook is old else webhook for webhook in base.webhooks]
    if old is None:
        webhooks.append(new)
    head = revised(base)
    head.webhooks = tuple(filter(None, webhooks))
    head.size += growth
    return Write(base, head, at_end=True)


def find_webhook(head: Head, webhook_id: str) -> Webhook | None:
    """The task's webhook with this id."""
    return next((webhook for webhook in head.webhooks if webhook.id == webhook_id), None)
