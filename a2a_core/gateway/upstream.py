"""One streamed call to a chat-completions endpoint."""

from __future__ import annotations

import json
import math
import re
import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from datetime import UTC
from email.utils import parsedate_to_datetime
from http.client import HTTPException, HTTPResponse
from time import monotonic
from typing import Any

from .. import sse
from ..support.outbound import TLS, http_over, origin_of
from .config import Model
from .failures import Cause, Failure
from .request import BYTES_PER_TOKEN, Prompt, byte_length
from .stopping import Stop

LARGEST_EVENT = 1024 * 1024
LARGEST_ANSWER = 4 * 1024 * 1024
DEFAULT_PAUSE = 10  # seconds, after a 429 that names none
LONGEST_PAUSE = 24 * 3600
_READ_SIZE = 64 * 1024
_REFUSALS = {
    400: (Cause.REQUEST, "it refused the request"),
    401: (Cause.PROVIDER, "it refused the gateway's key"),
    402: (Cause.PROVIDER, "its account is out of credit"),
    403: (Cause.MODEL, "it denied access"),  # for some, also a prompt that moderation flags
    404: (Cause.MODEL, "it does not know the model or the path"),
    413: (Cause.REQUEST, "it found the request too large"),
    422: (Cause.REQUEST, "it refused the request"),
    429: (Cause.MODEL, "it is rate-limited"),
}


@dataclass(frozen=True)
class Usage:
    """The tokens of one call."""

    input_tokens: int = 0
    output_tokens: int = 0
    estimated: bool = False  # the provider reported none

    @property
    def tokens(self) -> int:
        """Input and output together."""
        return self.input_tokens + self.output_tokens


@dataclass
class Call:
    """One request to one model, and what is known of its answer so far."""

    model: Model
    prompt: Prompt
    max_tokens: int | None
    stop: Stop
    tls: TLS
    clock: Callable[[], float]
    connected: bool = False
    answered: bool = False  # some of the answer is out
    first_token_seconds: float | None = None
    finish_reason: str | None = None
    _billable: bool = False
    _reported: Usage | None = None
    _pieces: int = 0
    _size: int = 0

    @property
    def usage(self) -> Usage:
        """What the provider reported, or else an estimate of what it will charge."""
        if self._reported or not self._billable:
            return self._reported or Usage()
        output = max(self._pieces, math.ceil(self._size / BYTES_PER_TOKEN))
        return Usage(
            self.prompt.likely_tokens, min(output, self.max_tokens or output), estimated=True
        )

    def run(self, emit: Callable[[str], object]) -> None:
        """Hand the answer to `emit` piece by piece. Raises `Failure`."""
        self._started = self._progressed = monotonic()
        try:
            with ExitStack() as stack:
                self._read(self._events(*self._open(stack)), emit)
        except (OSError, HTTPException) as error:
            if not self.finish_reason:  # after that, only the usage is lost
                self.stop.check()
                raise self._broken(error) from None
        if not self.finish_reason:
            self.stop.check()
            raise Failure(Cause.PROVIDER, "its stream broke off")
        if not self.answered:
            cause = (
                Cause.REQUEST if self.finish_reason in ("length", "content_filter") else Cause.MODEL
            )
            raise Failure(cause, f"its answer was empty (finish reason: {self.finish_reason})")

    def _open(self, stack: ExitStack) -> tuple[socket.socket, HTTPResponse]:
        provider = self.model.provider
        url, origin = provider.url, origin_of(provider.url.geturl())
        plain = stack.enter_context(socket.create_connection(origin[1:], provider.connect_timeout))
        stack.enter_context(self.stop.watching(plain))
        connection = stack.enter_context(closing(http_over(plain, origin, self.tls)))
        self.connected, sock = True, stack.enter_context(connection.sock)
        sock.settimeout(provider.timeout)
        headers = {"User-Agent": "a2a_core", "Content-Type": "application/json"}
        headers |= {"Authorization": f"Bearer {key}"} if (key := provider.key()) else {}
        path = f"{url.path.rstrip('/')}/chat/completions{'?' if url.query else ''}{url.query}"
        connection.request("POST", path, self._body(), headers)
        self._billable = True
        response = stack.enter_context(connection.getresponse())
        if response.status != 200:
            self._billable = False
            raise self._refusal(
                response.status, _error_of(response), response.getheader("Retry-After", "")
            )
        if response.headers.get_content_type() != "text/event-stream":
            raise Failure(Cause.PROVIDER, "it did not answer with an event stream")
        return sock, response

    def _body(self) -> bytes:
        provider = self.model.provider
        body = {
            "model": self.model.name,
            "messages": self.prompt.messages,
            "stream": True,
            "stream_options": {"include_usage": True} if provider.stream_usage else None,
            provider.max_tokens_field: self.max_tokens,
            "temperature": self.prompt.temperature,
        }
        present = {key: value for key, value in body.items() if value is not None}
        # As an escape, a caller's lone surrogate could cause a 500, and so trip the breaker.
        return json.dumps(present, ensure_ascii=False).encode(errors="replace")

    def _events(self, sock: socket.socket, response: HTTPResponse) -> Iterator[str]:
        decoder = sse.Decoder(limit=LARGEST_EVENT)
        while not response.isclosed():
            self.stop.check()
            left = self._progressed + self.model.provider.timeout - monotonic()
            if left <= 0:  # keep-alive comments are not progress
                raise TimeoutError
            sock.settimeout(left)
            if not (received := response.read1(_READ_SIZE)):
                return
            try:
                events = decoder.feed(received)
            except ValueError:
                raise Failure(
                    Cause.PROVIDER, f"it sent an event of over {LARGEST_EVENT} bytes"
                ) from None
            yield from (event.data for event in events if event.data)

    def _read(self, events: Iterator[str], emit: Callable[[str], object]) -> None:
        for data in events:
            if data.strip() == "[DONE]":
                self.finish_reason = self.finish_reason or "stop"
                return
            text, reasoning = self._take(data)
            if not (text or reasoning):
                continue
            if self._pieces == self.max_tokens:
                # A piece is at least a token, so the provider ignores the limit.
                self.finish_reason = "length"
                return
            self._pieces += 1
            self._size += byte_length(text + reasoning)
            if self._size > LARGEST_ANSWER:
                raise Failure(Cause.MODEL, f"its answer passed {LARGEST_ANSWER} bytes")
            self._progressed = monotonic()
            if self.first_token_seconds is None:
                self.first_token_seconds = self._progressed - self._started
            if text:
                self.answered = True
                emit(text)

    def _take(self, data: str) -> tuple[str, str]:
        """Note a chunk's usage and finish reason, and return its text and its reasoning."""
        try:
            chunk = json.loads(data)
            choice = (chunk.get("choices") or [{}])[0]
            delta, finish_reason = choice.get("delta") or {}, choice.get("finish_reason")
            text = "" + (delta.get("content") or delta.get("refusal") or "")
            reasoning = "" + (delta.get("reasoning_content") or delta.get("reasoning") or "")
        except (ValueError, RecursionError, AttributeError, LookupError, TypeError):
            raise Failure(
                Cause.PROVIDER, "it sent something other than a chat-completion chunk"
            ) from None
        self._reported = _usage(chunk.get("usage")) or self._reported
        if (error := chunk.get("error")) or finish_reason == "error":
            self._billable = self._pieces > 0
            code = error.get("code") if isinstance(error, dict) else None
            raise self._refusal(
                code if type(code) is int and 400 <= code < 600 else None, error, ""
            )
        if finish_reason:
            self.finish_reason = (
                finish_reason if finish_reason in ("stop", "length", "content_filter") else "other"
            )
        return text, reasoning

    def _refusal(self, status: int | None, error: Any, retry_after: str) -> Failure:
        cause, reason = _REFUSALS.get(status or 0, (Cause.PROVIDER, "it reported an error"))
        message = error.get("message") if isinstance(error, dict) else error
        # A 401 may quote part of the key.
        detail = message if isinstance(message, str) and status != 401 else ""
        if key := self.model.provider.key():
            detail = detail.replace(key, "[key]")
        pause = _seconds_until(retry_after, self.clock()) if status in (429, 503) else 0
        pause = (
            (DEFAULT_PAUSE if status == 429 else 0) if pause is None else min(pause, LONGEST_PAUSE)
        )
        return Failure(
            cause, f"{reason} (HTTP {status})" if status else reason, detail[:300], pause
        )

    def _broken(self, error: Exception) -> Failure:
        # The text of any other error may quote the reply.
        detail = str(error) if isinstance(error, OSError) else type(error).__name__
        if not self.connected:
            return Failure(Cause.PROVIDER, "it could not be reached", detail)
        if isinstance(error, TimeoutError):
            return Failure(
                Cause.PROVIDER, f"it sent no token for {self.model.provider.timeout:g} s"
            )
        return Failure(Cause.PROVIDER, "its stream broke off", detail)


def _usage(value: Any) -> Usage | None:
    counts: Any = (
        [value.get("prompt_tokens"), value.get("completion_tokens")]
        if isinstance(value, dict)
        else [None]
    )
    return (
        Usage(*counts)
        if all(type(count) is int and 0 <= count < 10**9 for count in counts) and any(counts)
        else None
    )


def _error_of(response: HTTPResponse) -> Any:
    try:
        return json.loads(response.read1(_READ_SIZE))["error"]
    except (OSError, HTTPException, ValueError, RecursionError, LookupError, TypeError):
        return None


def _seconds_until(retry_after: str, now: float) -> float | None:
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", retry_after.strip()):
        return float(retry_after)
    try:
        date = parsedate_to_datetime(retry_after)
    except (ValueError, OverflowError):
        return None
    return max(0, date.replace(tzinfo=date.tzinfo or UTC).timestamp() - now)
