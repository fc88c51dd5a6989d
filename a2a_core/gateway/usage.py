"""The tokens of one call: as the provider reports them, or else as a guess and an upper bound.

The guess is a token for every 4 bytes, with 4 more for each message of the prompt, and at least one
for each chunk of the output.

The bound is a token for every byte. The prompt adds 8 for each message and 64 for the template. The
output adds 100 that may be in transit, and 500 for each second before its first chunk, up to
`max_tokens`. A provider without `stops_on_close` is taken to generate all of those.
"""

from __future__ import annotations

import json
import math
import re
from dataclasses import dataclass
from time import monotonic
from typing import Any

from .. import sse
from .faults import Cause, Failure
from .prompts import BYTES_PER_TOKEN, Prompt, byte_length

# Many models reason unseen before their first word. This bounds what that can have cost.
TOKENS_PER_SECOND = 500
_IN_FLIGHT = 100  # tokens that may be on their way when a call is closed
BROKEN = "broken"  # the finish reason of an answer that the provider gave up on
_FINISH_REASONS = {
    BROKEN: "error|abort|insufficient|cancel|interrupt|time_?out|overload|fail|malformed",
    "length": "length|max_.*tokens|context_window",
    "content_filter": "filter|safety|refusal|recitation|prohibited|sensitive|guardrail",
    "stop": "stop|eos|end_turn|^complete",
}


@dataclass(frozen=True)
class Usage:
    """A number of tokens."""

    input_tokens: int = 0
    output_tokens: int = 0  # with all the reasoning
    extra_reasoning: int = 0  # the part outside `completion_tokens`, and so maybe of `max_tokens`
    estimated: bool = False

    @property
    def tokens(self) -> int:
        """Input and output together."""
        return self.input_tokens + self.output_tokens


@dataclass(frozen=True)
class Bill:
    """What a call used. Reports show `likely`, and budgets and quotas count `most`."""

    likely: Usage = Usage()
    most: Usage = Usage()


class Meter:
    """Follows one call's stream. Another thread may read its `estimate`."""

    def __init__(
        self, prompt: Prompt, max_tokens: int | None, extra_reasoning: int, stops_on_close: bool
    ) -> None:
        self.billable = False
        self.ended = False  # by the provider, which so generates no more
        self.overran = False  # it would have gone on past `max_tokens`
        self.pieces = 0
        self.tokens = 0.0  # a low estimate of what has arrived
        self.size = 0
        self.first_token_seconds: float | None = None
        self._prompt = prompt
        self._max_tokens = max_tokens or math.inf
        self._extra_reasoning = extra_reasoning
        self._stops_on_close = stops_on_close
        self._started = monotonic()
        self._reported = Usage()
        self._reported_all = False

    def add_piece(self, text: str, reasoning: str = "") -> None:
        """Count a piece of the answer or the reasoning.

        Most pieces are one token, but some proxies send letter by letter, so a short piece of the
        answer counts for less. Reasoning counts in full, as `max_tokens` may not limit it.
        """
        if self.first_token_seconds is None:
            self.first_token_seconds = monotonic() - self._started
        size = byte_length(text + reasoning)
        self.pieces += 1
        self.size += size
        self.tokens += 1 if reasoning else min(1, size / BYTES_PER_TOKEN)
        self.overran |= self.tokens > self._max_tokens
        self._reported_all = False  # some providers report as they go

    def report(self, usage: Usage) -> None:
        """Take the provider's count so far."""
        self._reported = usage
        self._reported_all = usage.output_tokens > 0 or not self.pieces

    def bill(self) -> Bill:
        """What the call used, once it is over."""
        if self.ended and self._reported_all:
            return Bill(self._reported, self._reported)
        if not self.billable:
            return Bill()
        return self.estimate()

    def estimate(self, seconds_ahead: float = 0) -> Bill:
        """What the call has used by what was seen, and may if it is closed `seconds_ahead`."""
        reported = self._reported
        seen = min(max(self.pieces, self.size / BYTES_PER_TOKEN), self._max_tokens)
        likely_output = math.ceil(max(seen, self.tokens, reported.output_tokens))
        most_output = max(self._most_output(seconds_ahead), likely_output)
        likely_input = reported.input_tokens or self._prompt.likely_tokens
        most_input = reported.input_tokens or self._prompt.most_tokens
        return Bill(
            Usage(likely_input, likely_output, estimated=True),
            Usage(most_input, most_output, estimated=True),
        )

    def _most_output(self, seconds_ahead: float) -> int:
        silence = self.first_token_seconds
        if silence is None:
            silence = monotonic() - self._started
        tokens = self.size + TOKENS_PER_SECOND * (silence + seconds_ahead)
        if not self.ended:
            tokens += _IN_FLIGHT
            if not self._stops_on_close and self._max_tokens < math.inf:
                tokens += self._max_tokens
        if not self.overran:
            tokens = min(tokens, self._max_tokens)
        return math.ceil(tokens) + self._extra_reasoning


def read_usage(value: Any) -> Usage | None:
    """A provider's `usage` object, or None if it counts nothing."""
    prompt = _count(value, "prompt_tokens") or _count(value, "input_tokens")
    completion = _count(value, "completion_tokens") or _count(value, "output_tokens")
    total = _count(value, "total_tokens")
    if not prompt:
        prompt = max(total - completion, 0)
    if not prompt + completion:
        return None
    # xAI and Gemini leave reasoning out of `completion_tokens`, and bill it as output.
    extra = max(total - prompt - completion, 0)
    reasoning = _count(value.get("completion_tokens_details"), "reasoning_tokens")
    if reasoning > completion:  # so it cannot be a part of that
        extra = max(extra, reasoning)
    return Usage(prompt, completion + extra, extra)


def _count(table: Any, key: str) -> int:
    value: Any = table.get(key) if isinstance(table, dict) else None
    if type(value) in (int, float) and 0 <= value < 10**9:
        return int(value)
    return 0


@dataclass(frozen=True)
class Delta:
    """What one event says."""

    text: str = ""
    reasoning: str = ""
    finish_reason: str | None = None  # as the provider words it
    usage: Usage | None = None
    error: Any = None
    is_last: bool = False


class LenientDecoder(sse.Decoder):
    """It also reads llama.cpp's field `error:`, which the standard would drop."""

    def _lines(self, chunk: bytes) -> list[bytes]:
        lines = []
        for line in super()._lines(chunk):
            if line.startswith(b"error:"):
                lines.append(b"event: error")
                line = line.replace(b"error:", b"data:", 1)
            lines.append(line)
        return lines


def read_chunk(event: sse.Event) -> Delta:
    """An event's content. Raises `Failure` if it is no chunk."""
    if event.event == "error":
        return Delta(error=event.data)
    if event.data.strip() == "[DONE]":
        return Delta(is_last=True)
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


def _read_object(chunk: Any) -> Delta:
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
    return Delta(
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
