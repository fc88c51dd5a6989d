"""One streamed call to a chat-completions endpoint."""

from __future__ import annotations

import json
import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from http.client import HTTPException, HTTPResponse
from time import monotonic
from typing import Any

from ..support.outbound import (
    TLS,
    USER_AGENT,
    Proxy,
    WebOrigin,
    http_over,
    open_tunnel,
    origin_of,
    proxy_for,
)
from .config import NO_VERSION
from .faults import Cause, Failure
from .ledger import Ledger, Reservation
from .provider_errors import read_refusal, without_key
from .stopping import Stop
from .usage import BROKEN, Delta, LenientDecoder, finish_kind, read_chunk

LARGEST_EVENT = 1024 * 1024
LARGEST_ANSWER = 4 * 1024 * 1024
_READ_SIZE = 64 * 1024
Emit = Callable[[str], object]


class ProviderCall:
    """The request that a hold allows, and what is known of its answer so far."""

    def __init__(
        self, hold: Reservation, ledger: Ledger, stop: Stop, tls: TLS, clock: Callable[[], float]
    ) -> None:
        self.hold = hold
        self.connected = False
        self.answered = False  # some of the answer is out
        self.finish_reason: str | None = None
        self._model = hold.demand.model
        self._provider = self._model.provider
        self._prompt = hold.demand.prompt
        self._meter = hold.meter
        self._ledger = ledger
        self._stop = stop
        self._tls = tls
        self._clock = clock
        self._deadline = 0.0  # for the next token
        self._reasoned = False
        self._blank_start = ""  # held back, since blanks alone are no answer
        self._providers_finish_reason = ""

    def run(self, emit: Emit) -> None:
        """Hand the answer to `emit` piece by piece. Raises `Failure`."""
        try:
            with ExitStack() as stack:
                sock, response = self._send(stack)
                self._check_head(sock, response)
                self._read(sock, response, emit)
        except (OSError, HTTPException) as error:
            if not self.finish_reason:  # after that, only the usage is lost
                self._stop.check()
                raise self._broken(error) from None
        if not self.finish_reason:
            self._stop.check()
            raise Failure(Cause.PROVIDER, "its stream broke off")
        if self.finish_reason == BROKEN:
            detail = f"finish reason {self._providers_finish_reason}"
            raise Failure(Cause.PROVIDER, "it broke off its answer", self._for_log(detail))
        if not self.answered and self.finish_reason == "stop" and self._prompt.stop:
            self.answered = True  # the caller's `stop` came before the first word
            emit(self._blank_start)
        if not self.answered:
            raise self._empty()

    # The request

    def _send(self, stack: ExitStack) -> tuple[socket.socket, HTTPResponse]:
        provider = self._provider
        origin = origin_of(provider.url.geturl())
        proxy = _proxy_for(origin)
        first_hop = proxy.origin if proxy else origin
        plain = socket.create_connection((first_hop.host, first_hop.port), provider.connect_timeout)
        stack.enter_context(plain)
        stack.enter_context(self._stop.watching(plain))

        target = provider.target
        headers = {"User-Agent": USER_AGENT, "Content-Type": "application/json"}
        if key := provider.key():
            headers["Authorization"] = f"Bearer {key}"
        if proxy and origin.scheme == "https":
            open_tunnel(plain, origin, proxy)
        elif proxy:
            target = f"{origin}{target}"
            headers |= proxy.headers

        connection = stack.enter_context(closing(http_over(plain, origin, self._tls)))
        self.connected = True
        sock = stack.enter_context(connection.sock)
        sock.settimeout(provider.timeout)
        self._deadline = monotonic() + provider.timeout
        connection.request("POST", target, self._body(), headers)
        self._meter.billable = True
        return sock, stack.enter_context(connection.getresponse())

    def _body(self) -> bytes:
        prompt = self._prompt
        body = {
            "model": self._model.name,
            "messages": prompt.messages,
            "stream": True,
            "stream_options": {"include_usage": True} if self._provider.stream_usage else None,
            self._provider.max_tokens_field: self.hold.limit.tokens,
            "temperature": prompt.temperature,
            "stop": prompt.stop,
        }
        present = {key: value for key, value in body.items() if value is not None}
        # As an escape, a caller's lone surrogate could cause a 500.
        return json.dumps(present, ensure_ascii=False).encode(errors="replace")

    # The reply

    def _check_head(self, sock: socket.socket, response: HTTPResponse) -> None:
        if response.status == 200 and response.headers.get_content_type() == "text/event-stream":
            return
        body = self._start_of_body(sock, response)
        if response.status != 200:
            self._meter.billable = False
            raise self._refusal(response.status, body, response)
        reason = "it did not answer with an event stream"
        if '"choices"' in body:  # a whole answer, which is paid for and not for the log
            self._meter.add_piece(body)
            raise Failure(Cause.PROVIDER, reason)
        self._meter.billable = False
        if self._provider.lacks_version:
            reason += f"; {NO_VERSION}"
        elif '"error"' in body:
            raise self._refusal(None, body, response)
        raise Failure(Cause.PROVIDER, reason, self._for_log(body))

    def _start_of_body(self, sock: socket.socket, response: HTTPResponse) -> str:
        body = b""
        with suppress(OSError, HTTPException, Failure):  # the status says enough
            for block in self._blocks(sock, response):
                body += block
                if len(body) > _READ_SIZE:
                    break
        return body.decode(errors="replace")

    def _blocks(self, sock: socket.socket, response: HTTPResponse) -> Iterator[bytes]:
        while not response.isclosed():
            self._stop.check()
            left = self._deadline - monotonic()
            if left <= 0:  # keep-alive comments are not progress
                raise TimeoutError
            sock.settimeout(left)
            block = response.read1(_READ_SIZE)
            if not block:
                return
            yield block

    def _chunks(self, sock: socket.socket, response: HTTPResponse) -> Iterator[Delta]:
        decoder = LenientDecoder(limit=LARGEST_EVENT)
        for block in self._blocks(sock, response):
            try:
                events = decoder.feed(block)
            except ValueError:
                reason = f"it sent an event of over {LARGEST_EVENT} bytes"
                raise Failure(Cause.PROVIDER, reason) from None
            for event in events:
                if event.data and event.event != "ping":
                    yield read_chunk(event)

    def _read(self, sock: socket.socket, response: HTTPResponse, emit: Emit) -> None:
        meter = self._meter
        for chunk in self._chunks(sock, response):
            if chunk.text or chunk.reasoning:
                if not self._ledger.pays_for(self.hold, meter.tokens + 1):
                    self._cut()
                    return
                self._take_piece(chunk, emit)
            if chunk.usage:
                meter.report(chunk.usage)
            if chunk.finish_reason or chunk.error or chunk.is_last:
                meter.ended = True
            if chunk.error:
                meter.billable = meter.pieces > 0
                raise self._refusal(None, chunk.error, response)
            if chunk.finish_reason and self.finish_reason != BROKEN:
                self._providers_finish_reason = chunk.finish_reason
                self.finish_reason = finish_kind(chunk.finish_reason)
            if chunk.is_last:
                self.finish_reason = self.finish_reason or "stop"
                return

    def _take_piece(self, chunk: Delta, emit: Emit) -> None:
        self._meter.add_piece(chunk.text, chunk.reasoning)
        if self._meter.size > LARGEST_ANSWER:
            raise Failure(Cause.MODEL, f"its answer passed {LARGEST_ANSWER} bytes")
        self._deadline = monotonic() + self._provider.timeout
        self._reasoned |= bool(chunk.reasoning)
        if self.answered and chunk.text:
            emit(chunk.text)
        elif chunk.text.strip():
            self.answered = True
            emit(self._blank_start + chunk.text)
        else:
            self._blank_start += chunk.text

    def _cut(self) -> None:
        self._meter.overran = True
        self.finish_reason = "length"
        if not self.answered:
            reason = "its reasoning used up the budget or a cost quota, and it gave no answer"
            raise Failure(Cause.REQUEST, reason)

    # Failures

    def _refusal(self, status: int | None, error: Any, response: HTTPResponse) -> Failure:
        failure = read_refusal(self._provider, status, error, response.headers, self._clock())
        limit = self.hold.limit
        is_about_limit = limit.tokens and self._provider.max_tokens_field in failure.detail
        if failure.cause is Cause.REQUEST and is_about_limit and not self._prompt.max_tokens:
            reason = f"it refused a limit of {limit.tokens} tokens; set a lower max_output_tokens"
            return Failure(Cause.MODEL, reason, failure.detail)
        return failure

    def _empty(self) -> Failure:
        limit = self.hold.limit
        usage = self._meter.bill().likely
        reasoned_unseen = usage.output_tokens > self._meter.size
        if self.finish_reason == "length" and (self._reasoned or reasoned_unseen):
            reason = f"it spent {limit.tokens or 'all its'} tokens on reasoning, and gave no answer"
            cause = Cause.REQUEST if limit.is_callers else Cause.MODEL
            return Failure(cause, f"{reason}; the limit is {limit.source}")
        reason = f"its answer was empty (finish reason: {self.finish_reason})"
        if self.finish_reason in ("length", "content_filter"):
            return Failure(Cause.REQUEST, reason)
        return Failure(Cause.MODEL, reason)

    def _broken(self, error: Exception) -> Failure:
        # The text of any other error may quote the reply.
        detail = str(error) if isinstance(error, OSError) else type(error).__name__
        if not self.connected:
            reason = "it could not be reached"
            if _proxy_for(origin_of(self._provider.url.geturl())):
                reason += " through the proxy"
        elif isinstance(error, TimeoutError):
            reason = f"it sent no token for {self._provider.timeout:g} s"
        else:
            reason = "its stream broke off"
        return Failure(Cause.PROVIDER, reason, detail)

    def _for_log(self, text: str) -> str:
        return without_key(text, self._provider.key())


def _proxy_for(origin: WebOrigin) -> Proxy | None:
    try:
        return proxy_for(origin)
    except ValueError as error:
        raise Failure(Cause.PROVIDER, "the gateway's proxy cannot be used", str(error)) from None
