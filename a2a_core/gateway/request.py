"""What a caller asks for, read the same way in every dialect."""

from __future__ import annotations

import json
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from .. import Context, Message, Part
from ..errors import invalid
from .fields import Fields

OPTIONS = frozenset(
    ("model", "combo", "budget", "role", "max_tokens", "temperature")
    + ("capability", "range", "skill")
    + ("targets", "judge", "judgeModel", "minPanel", "stragglerGraceMs", "panelHardTimeoutMs")
)
_SPELLINGS = {name.replace("_", "").lower(): name for name in OPTIONS}
BYTES_PER_TOKEN = 4  # about right for English
TYPICAL_ANSWER = 500  # tokens, for estimates
_ROLES = {"user": "user", "agent": "assistant", "system": "system", "developer": "system"}


@dataclass(frozen=True)
class Prompt:
    """The messages for a model, and the options that shape its answer."""

    messages: list[dict[str, str]]
    role: str = "general"  # the kind of task
    max_tokens: int | None = None
    temperature: float | None = None

    @cached_property
    def size(self) -> int:
        """The bytes of all the messages."""
        return sum(byte_length(message["content"]) for message in self.messages)

    @property
    def likely_tokens(self) -> int:
        """An estimate of the input tokens."""
        return math.ceil(self.size / BYTES_PER_TOKEN) + 4 * len(self.messages)

    @property
    def most_tokens(self) -> int:
        """An upper bound: no token is shorter than a byte, and a chat template adds some."""
        return self.size + 8 * len(self.messages) + 64


def byte_length(text: str) -> int:
    """A text's size in UTF-8."""
    return len(text.encode(errors="replace"))


def read_options(ctx: Context) -> Fields:
    """The options in a request's data, params and metadata. The later ones win."""
    sources = (ctx.data if _holds_options(ctx.data) else {}, ctx.params, ctx.metadata)
    return Fields(
        {_option(key): value for source in sources for key, value in source.items()}, invalid
    )


def read_prompt(ctx: Context, options: Fields) -> Prompt:
    """The conversation so far, as a prompt."""
    return Prompt(
        _conversation(ctx),
        options.name("role", "general"),
        options.count("max_tokens", None),
        options.number("temperature", None, 0, 2),
    )


def has_prompt(ctx: Context) -> bool:
    """Whether the message holds more than options."""
    return bool(ctx.files or _content(ctx.message, ctx).strip())


def _conversation(ctx: Context) -> list[dict[str, str]]:
    if not has_prompt(ctx):
        raise invalid("messages", "must hold a message with some text")
    for message in ctx.history:
        if message.files:
            raise invalid("parts", "can hold text and data, but no file")
        if message.role not in _ROLES:
            raise invalid("role", "of a message must be user, assistant, system or developer")
    own = _chat(ctx.history, ctx)
    if any(message["role"] == "assistant" for message in own):
        return own  # the caller keeps the conversation, and the context would repeat it
    # ctx.conversation is bounded, so it gives only the other tasks' turns.
    # This task's come whole from its history.
    others = max(0, len(ctx.conversation) - len(ctx.history) + 1)
    earlier = _chat(ctx.conversation[:others], ctx)
    if not earlier:
        return own
    system = [m for m in own if m["role"] == "system"] or [
        m for m in earlier if m["role"] == "system"
    ][-1:]
    return system + [message for message in earlier + own if message["role"] != "system"]


def _chat(messages: list[Message], ctx: Context) -> list[dict[str, str]]:
    known = [
        (_ROLES[message.role], _content(message, ctx))
        for message in messages
        if message.role in _ROLES
    ]
    return [{"role": role, "content": content} for role, content in known if content.strip()]


def _content(message: Message, ctx: Context) -> str:
    return "\n".join(filter(None, (_text(part, ctx) for part in message.parts)))


def _text(part: Part, ctx: Context) -> str | None:
    if part.kind != "data":
        return part.text
    # A direct call without `messages` arrives as one data part that repeats its params.
    return (
        None
        if part.data == ctx.params or _holds_options(part.data)
        else json.dumps(part.data, ensure_ascii=False)
    )


def _holds_options(data: Any) -> bool:
    return isinstance(data, dict) and set(map(_option, data)) <= OPTIONS


def _option(key: str) -> str:
    """An option's own name, for its snake_case or camelCase spelling."""
    return _SPELLINGS.get(key.replace("_", "").lower(), key)
