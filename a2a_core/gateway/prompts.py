"""The prompt that a caller asks for, read the same way in every dialect."""

from __future__ import annotations

import json
import math
from dataclasses import dataclass
from functools import cached_property
from itertools import dropwhile, groupby
from operator import itemgetter
from typing import Any

from .. import Context, Message, Part
from ..errors import invalid
from .options import Fields, holds_only_options

BYTES_PER_TOKEN = 4  # about right for English
TYPICAL_ANSWER = 500  # tokens, for estimates
_ROLES = {"user": "user", "agent": "assistant", "system": "system", "developer": "system"}
Chat = list[dict[str, str]]


@dataclass(frozen=True)
class Prompt:
    """The messages for a model, and the options that shape its answer."""

    messages: Chat
    role: str = "general"  # the kind of task
    max_tokens: int | None = None
    temperature: float | None = None
    stop: list[str] | None = None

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


def read_prompt(ctx: Context, options: Fields) -> Prompt:
    """The conversation so far, as a prompt. Raises `InvalidParams`.

    The caller's messages go whole, with neighbours of one role joined. Unless an assistant's is
    among them, the context's answered turns go first, up to `Limits.conversation`.
    """
    stop = options.get("stop", None, _is_stop, "a string, or a list of strings")
    if isinstance(stop, str):
        stop = [stop]
    return Prompt(
        messages=_alternating(_conversation(ctx)),
        role=options.name("role", "general"),
        max_tokens=options.count("max_tokens", None),
        temperature=options.number("temperature", None, 0, 2),
        stop=list(filter(None, stop or ())) or None,
    )


def has_prompt(ctx: Context) -> bool:
    """Whether the message holds more than options."""
    return bool(ctx.files or _content(ctx.message, ctx).strip())


def _is_stop(value: Any) -> bool:
    if isinstance(value, list):
        return all(isinstance(item, str) for item in value)
    return isinstance(value, str)


def _conversation(ctx: Context) -> Chat:
    if not has_prompt(ctx):
        raise invalid("messages", "must hold a message with some text")
    for message in ctx.history:
        if message.files:
            raise invalid("parts", "can hold text and data, but no file")
        if message.role not in _ROLES:
            raise invalid("role", "of a message must be user, assistant, system or developer")
    own = _chat(ctx.history, ctx)
    if _with_role(own, "assistant"):
        return own  # the caller keeps the conversation, and the context would repeat it
    earlier = _earlier_turns(ctx)
    if not earlier:
        return own
    system = _with_role(own, "system") or _with_role(earlier, "system")[-1:]
    dialogue = [message for message in earlier + own if message["role"] != "system"]
    # The limit on a conversation may have cut off the question to its first answer.
    return [*system, *dropwhile(lambda message: message["role"] == "assistant", dialogue)]


def _earlier_turns(ctx: Context) -> Chat:
    """The context's other tasks, without the questions that got no answer.

    Such a question may be what made its turn fail, and would then fail every later one.
    """
    # This task's own messages come whole from its history, since ctx.conversation is bounded.
    others = max(0, len(ctx.conversation) - len(ctx.history) + 1)
    earlier: Chat = []
    for _, messages in groupby(ctx.conversation[:others], lambda message: message.task_id):
        turn = _chat(list(messages), ctx)
        while turn and turn[-1]["role"] == "user":
            turn.pop()
        earlier += turn
    return earlier


def _alternating(chat: Chat) -> Chat:
    """Join neighbours of one role, which many chat templates refuse."""
    return [
        {"role": role, "content": "\n\n".join(message["content"] for message in neighbours)}
        for role, neighbours in groupby(chat, itemgetter("role"))
    ]


def _with_role(chat: Chat, role: str) -> Chat:
    return [message for message in chat if message["role"] == role]


def _chat(messages: list[Message], ctx: Context) -> Chat:
    chat = []
    for message in messages:
        content = _content(message, ctx)
        if message.role in _ROLES and content.strip():
            chat.append({"role": _ROLES[message.role], "content": content})
    return chat


def _content(message: Message, ctx: Context) -> str:
    return "\n".join(filter(None, (_text(part, ctx) for part in message.parts)))


def _text(part: Part, ctx: Context) -> str | None:
    if part.kind != "data":
        return part.text
    # A direct call without `messages` arrives as one data part that repeats its params.
    if part.data == ctx.params or holds_only_options(part.data):
        return None
    return json.dumps(part.data, ensure_ascii=False)
