"""What this process has seen of each model: circuit breaker, running calls and latency."""

from __future__ import annotations

import math
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from statistics import pstdev

from .config import Config, Model, Provider
from .faults import OUTAGES, Cause, Failure

CLOSED = "CLOSED"
OPEN = "OPEN"
HALF_OPEN = "HALF_OPEN"
SAMPLES = 50  # for each model
SAMPLE_LIFE = 300  # seconds; then a model that did badly gets another chance


class Breaker:
    """One model's circuit breaker.

    Callers' failures never open it, since their prompts may be the cause. Enough of them in a row
    call for a *check*, with a prompt of the gateway's own, and that opens or closes it.
    """

    def __init__(self, provider: Provider, clock: Callable[[], float]) -> None:
        self._provider = provider
        self._clock = clock
        self._lock = threading.Lock()
        self._failures = 0  # in a row
        self._opened_at: float | None = None
        self._probing = False  # a caller's call is on its way through the half-open breaker
        self._checking = False

    @property
    def state(self) -> str:
        """`CLOSED`, `OPEN` or `HALF_OPEN`."""
        if self._opened_at is None:
            return CLOSED
        return OPEN if self.retry_after or self._checking else HALF_OPEN

    @property
    def retry_after(self) -> float:
        """The seconds until an open breaker lets a probe through."""
        opened_at = self._opened_at
        if opened_at is None:
            return 0
        return max(0, opened_at + self._provider.breaker_wait - self._clock())

    @contextmanager
    def admitted(self) -> Iterator[None]:
        """A place for one call, whose outcome is how the block ends. Raises `Failure` if open."""
        with self._lock:
            state = self.state
            is_probe = state == HALF_OPEN
            if state == OPEN or (is_probe and self._probing):
                raise Failure(Cause.UNAVAILABLE, "its circuit breaker is open")
            self._probing |= is_probe
        try:
            yield
        except Failure as failure:
            with self._lock:
                self._failures += failure.cause in OUTAGES
            raise
        else:
            with self._lock:
                self._close()
        finally:
            if is_probe:
                self._probing = False

    def begin_check(self, is_due: bool = False) -> bool:
        """Whether to make a check now. If so, the caller must make it, and call `end_check`."""
        with self._lock:
            if self._checking or self.retry_after:
                return False
            self._checking = is_due or self._failures >= self._provider.breaker_failures
            return self._checking

    def end_check(self, works: bool | None) -> None:
        """Take a check's result. None means that it could not be made."""
        with self._lock:
            self._checking = False
            if works:
                self._close()
            elif works is False and self._failures:  # or else a call has succeeded meanwhile
                self._opened_at = self._clock()

    def _close(self) -> None:
        self._failures = 0
        self._opened_at = None


@dataclass(frozen=True)
class Measurements:
    """A model's recent calls. Latency is to the first token, whatever the answer's length."""

    calls: int
    failures: int
    share_answered: float  # of the calls that are not excused
    p95: float | None
    deviation: float | None


@dataclass
class _Sample:
    at: float
    latency: float | None  # None for a failure
    excused: bool = False


class Monitor:
    """Each model's breaker and recent latencies, and each provider's running calls."""

    def __init__(self, config: Config, clock: Callable[[], float]) -> None:
        self.breakers = {model: Breaker(model.provider, clock) for model in config.models}
        self.running: Counter[Provider] = Counter()
        self._clock = clock
        self._lock = threading.Lock()
        self._samples = {model: deque[_Sample](maxlen=SAMPLES) for model in config.models}

    @contextmanager
    def place_at(self, provider: Provider) -> Iterator[None]:
        """Count a running call. Raises `Failure` at `max_concurrent`."""
        with self._lock:
            if self.running[provider] == provider.max_concurrent:
                reason = "it is running as many calls as it may"
                raise Failure(Cause.LIMITED, reason, retry_after=1)
            self.running[provider] += 1
        try:
            yield
        finally:
            with self._lock:
                self.running[provider] -= 1

    def note(self, model: Model, latency: float | None) -> None:
        """Take a call's latency, or None if it failed."""
        with self._lock:
            self._samples[model].append(_Sample(self._clock(), latency))

    def excuse(self, model: Model) -> None:
        """Let the failures so far not lower a model's score: their prompts were the cause."""
        with self._lock:
            for sample in self._samples[model]:
                sample.excused = sample.latency is None

    def measurements(self, model: Model) -> Measurements:
        """A summary of a model's recent calls."""
        since = self._clock() - SAMPLE_LIFE
        with self._lock:
            recent = [sample for sample in self._samples[model] if sample.at > since]
        latencies = [sample.latency for sample in recent if sample.latency is not None]
        counted = sum(not sample.excused for sample in recent)
        return Measurements(
            calls=len(recent),
            failures=len(recent) - len(latencies),
            share_answered=len(latencies) / counted if counted else 1,
            p95=p95(latencies),
            deviation=pstdev(latencies) if latencies else None,
        )


def p95(values: Sequence[float]) -> float | None:
    """The 95th percentile, or None without values."""
    if not values:
        return None
    return sorted(values)[math.ceil(0.95 * len(values)) - 1]
