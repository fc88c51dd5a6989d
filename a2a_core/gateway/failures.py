"""Why a model gave no answer."""

from enum import Enum, auto


class Cause(Enum):
    """Whose fault a failure is."""

    PROVIDER = auto()  # the only one that counts towards the circuit breaker
    MODEL = auto()  # the provider works, but this model did not answer
    REQUEST = auto()
    BUDGET = auto()
    UNAVAILABLE = auto()  # it was not asked: disabled, busy, out of quota or behind an open breaker
    STOPPED = auto()


class Failure(Exception):
    """Its text is the gateway's own, and fit for a caller. `detail` is the provider's, for logs."""

    def __init__(self, cause: Cause, reason: str, detail: str = "", retry_after: float = 0) -> None:
        super().__init__(reason)
        self.cause, self.detail, self.retry_after = cause, detail, retry_after
