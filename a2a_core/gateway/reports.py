"""What the skills that report share."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from .. import Context, Metadata
from ..support.markdown import table
from .config import NO_PROVIDERS
from .router import Router

Report = Iterator[str | Metadata]


def intent(ctx: Context, intents: Mapping[str, Sequence[str]], default: str) -> str:
    """The first intent that has one of its words in the message."""
    text = ctx.text.lower()
    for name, words in intents.items():
        if any(word in text for word in words):
            return name
    return default


def document(router: Router, title: str, *blocks: str) -> str:
    """A Markdown report. Without providers, it begins with how to add one."""
    advice = ""
    if not router.config.providers:
        advice = NO_PROVIDERS.replace("\n\n", "\n\n```toml\n") + "\n```"
    return "\n\n".join(filter(None, (f"## {title}", advice, *blocks)))


def listing(rows: Sequence[Mapping[str, Any]], **headings: str) -> str:
    """A table of the rows' values for the keys that have `headings`, or nothing without rows."""
    if not rows:
        return ""
    return table(list(headings.values()), [[row[key] for key in headings] for row in rows])
