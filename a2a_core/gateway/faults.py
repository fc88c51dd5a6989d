"""Why a model gave no answer."""

from __future__ import annotations

from enum import Enum, auto


class Cause(Enum):
    """Whose fault a failure is, which decides what happens next."""

    PROVIDER = auto()  # it is unreachable, stalls, breaks off or reports an error
    ACCOUNT = auto()  # the operator's key or credit
    MODEL = auto()  # the provider works, but this model does not, as it is configured
    REQUEST = auto()
    BUDGET = auto()
    LIMITED = auto()  # a quota, a rate limit or a busy server, which ends by itself
    HELD = auto()  # running calls hold what is left of a quota
    UNAVAILABLE = auto()  # it is disabled, lacks its key, or is behind an open breaker
    STOPPED = auto()


OUTAGES = (Cause.PROVIDER, Cause.ACCOUNT)  # these count towards a circuit breaker


class Failure(Exception):
    """A call that failed, or was not made.

    Args:
        cause: Whose fault it is.
        reason: The gateway's own words, which are fit for a caller.
        detail: The provider's words, for the log alone.
        retry_after: The seconds until another call makes sense.
    """

    def __init__(
        self, cause: Cause, reason: str, detail: str = "", *, retry_after: float = 0
    ) -> None:
        super().__init__(reason)
        self.cause = cause
        self.detail = detail
        self.retry_after = retry_after
