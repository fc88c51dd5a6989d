"""What this process has seen of each provider: circuit breaker, running calls and latency."""

from __future__ import annotations

import math
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from statistics import pstdev

from .config import Config, Model, Provider
from .failures import Cause, Failure

CLOSED, DEGRADED, OPEN, HALF_OPEN = "CLOSED", "DEGRADED", "OPEN", "HALF_OPEN"
_DEGRADED_AT = 0.6  # of the failures that open a breaker
SAMPLES = 50  # for each model
SAMPLE_LIFE = 300  # seconds; then a model that did badly gets another chance


@dataclass(frozen=True)
class Record:
    """A model's recent calls. Latency is to the first token, whatever the answer's length."""

    calls: int
    failures: int
    p95: float | None
    deviation: float | None


class Breaker:
    """One provider's circuit breaker, and its count of running calls."""

    def __init__(self, provider: Provider, clock: Callable[[], float]) -> None:
        self._provider, self._clock = provider, clock
        self._lock = threading.Lock()
        self._probing = False
        self.has_worked = False
        self.running = 0
        self.failures = 0  # in a row
        self.last_failure: float | None = None

    @property
    def state(self) -> str:
        """DEGRADED lets calls through like CLOSED, but is not reported as healthy."""
        failures, threshold = self.failures, self._provider.breaker_failures
        if failures >= threshold:
            return OPEN if self.retry_after else HALF_OPEN
        return (
            DEGRADED if failures >= (_DEGRADED_AT * threshold if self.has_worked else 1) else CLOSED
        )

    @property
    def retry_after(self) -> float:
        """The seconds until an open breaker lets a probe through."""
        if self.last_failure is None or self.failures < self._provider.breaker_failures:
            return 0
        return max(0, self.last_failure + self._provider.breaker_wait - self._clock())

    @contextmanager
    def admitted(self) -> Iterator[None]:
        """A place for one call, whose outcome is how the block ends."""
        with self._lock:
            state = self.state
            if state == OPEN or (state == HALF_OPEN and self._probing):
                raise Failure(Cause.UNAVAILABLE, "its circuit breaker is open")
            if self.running == self._provider.max_concurrent:
                raise Failure(Cause.UNAVAILABLE, "it is running as many calls as it may")
            self.running += 1
            self._probing |= state == HALF_OPEN
        worked = failed = False
        try:
            yield
            worked = True
        except Failure as failure:
            failed = failure.cause is Cause.PROVIDER
            raise
        finally:
            with self._lock:
                self.running -= 1
                self._probing &= state != HALF_OPEN
                if failed:
                    self.failures, self.last_failure = self.failures + 1, self._clock()
                elif worked:
                    self.failures, self.has_worked = 0, True


class Monitor:
    """A breaker for each provider, and recent latencies for each model."""

    def __init__(self, config: Config, clock: Callable[[], float]) -> None:
        self.breakers = {provider: Breaker(provider, clock) for provider in config.providers}
        self._clock = clock
        self._lock = threading.Lock()
        self._samples = {
            model: deque[tuple[float, float | None]](maxlen=SAMPLES) for model in config.models
        }

    def note(self, model: Model, latency: float | None) -> None:
        """A call's latency, or None if it failed."""
        with self._lock:
            self._samples[model].append((self._clock(), latency))

    def record(self, model: Model) -> Record:
        """A summary of a model's recent calls."""
        since = self._clock() - SAMPLE_LIFE
        with self._lock:
            recent = [latency for at, latency in self._samples[model] if at > since]
        measured = [latency for latency in recent if latency is not None]
        return Record(
            len(recent),
            len(recent) - len(measured),
            p95(measured),
            pstdev(measured) if measured else None,
        )


def p95(values: Sequence[float]) -> float | None:
    """The 95th percentile, or None without values."""
    return sorted(values)[math.ceil(0.95 * len(values)) - 1] if values else None
