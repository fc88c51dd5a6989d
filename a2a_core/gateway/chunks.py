"""The events of a chat-completions stream, in the forms that providers give them."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from typing import Any

from .. import sse
from .failures import Cause, Failure
from .usage import Usage, read_usage

BROKEN = "broken"  # the finish reason of an answer that the provider gave up on
_FINISH_REASONS = {
    BROKEN: "error|abort|insufficient|cancel|interrupt|time_?out|overload|fail|malformed",
    "length": "length|max_.*tokens|context_window",
    "content_filter": "filter|safety|refusal|recitation|prohibited|sensitive|guardrail",
    "stop": "stop|eos|end_turn|^complete",
}


@dataclass(frozen=True)
class Chunk:
    """What one event says."""

    text: str = ""
    reasoning: str = ""
    finish_reason: str | None = None  # as the provider words it
    usage: Usage | None = None
    error: Any = None
    is_last: bool = False


class Decoder(sse.Decoder):
    """It also reads llama.cpp's field `error:`, which the standard would drop."""

    def _take_field(self, line: bytearray) -> None:
        if line.startswith(b"error:"):
            super()._take_field(bytearray(b"event: error"))
            line = line.replace(b"error:", b"data:", 1)
        super()._take_field(line)


def read_chunk(event: sse.Event) -> Chunk:
    """An event's content. Raises `Failure` if it is no chunk."""
    if event.event == "error":
        return Chunk(error=event.data)
    if event.data.strip() == "[DONE]":
        return Chunk(is_last=True)
    try:
        return _read_object(json.loads(event.data))
    except (ValueError, RecursionError, AttributeError, LookupError, TypeError):
        reason = "it sent something other than a chat-completion chunk"
        raise Failure(Cause.PROVIDER, reason) from None


def finish_kind(reason: str) -> str:
    """`stop`, `length`, `content_filter`, `other` or `BROKEN`, for a provider's own word."""
    for kind, pattern in _FINISH_REASONS.items():
        if re.search(pattern, reason[:100], re.IGNORECASE):
            return kind
    return "other"


def _read_object(chunk: Any) -> Chunk:
    choice = (chunk.get("choices") or [{}])[0]
    delta = choice.get("delta") or {}
    groq = chunk.get("x_groq") or {}
    text, thinking = _read_content(delta.get("content") or delta.get("refusal") or "")
    reasoning = delta.get("reasoning_content") or delta.get("reasoning") or thinking
    if not reasoning and delta.get("reasoning_details"):  # OpenRouter's, which may be encrypted
        reasoning = " "
    error = chunk.get("error") or choice.get("error") or groq.get("error")
    if not error and "error" in (chunk.get("object"), chunk.get("type")):
        error = chunk
    return Chunk(
        text=text,
        reasoning=str(reasoning),
        finish_reason=str(choice.get("finish_reason") or "") or None,
        usage=read_usage(chunk.get("usage") or groq.get("usage") or choice.get("usage")),
        error=error,
    )


def _read_content(content: Any) -> tuple[str, str]:
    """The answer and the reasoning in a string, or in a list of typed pieces such as Mistral's."""
    if isinstance(content, str):
        return content, ""
    if not isinstance(content, list):
        raise TypeError("content is neither text nor a list")
    text = []
    reasoning: list[str] = []
    for piece in content:
        if isinstance(piece, str):
            text.append(piece)
        elif piece.get("type") in ("thinking", "reasoning"):
            reasoning += _read_content(piece.get("thinking") or piece.get("text") or "")
        else:
            text.append(piece.get("text") or piece.get("refusal") or "")
    return "".join(text), "".join(reasoning)
