"""How each model's latest calls went. It is kept in the ledger, so all workers know it.

A failure counts against its own model alone, even a bad key or an empty account: a proxy such as
LiteLLM has a different key and account behind each of its models.
"""

from __future__ import annotations

import sqlite3
from dataclasses import astuple, dataclass, fields, replace

from .config import Model, Provider
from .faults import Cause, Failure
from .usage import Usage

RECENT = 300  # seconds
_FAILURES_IN_A_ROW = 3
_REASONING_KEPT = 24 * 3600  # seconds; or else a model that it prices out would never be tried
_REASONING_DECAY = 0.9  # with each call


@dataclass(frozen=True)
class Condition:
    """A model's row. Times are 0 for never."""

    paused_until: float = 0  # at the provider's request
    exhausted_until: float = 0  # the latest call was refused for the provider's quota
    failures: int = 0  # in a row
    refusals: int = 0  # those of them that count as the requests' fault
    reason: str = ""  # of the latest
    last_failure: float = 0
    last_success: float = 0
    extra_reasoning: int = 0  # the most of late, as in `Usage`
    last_reasoning: float = 0

    def is_failing(self, now: float) -> bool:
        """Whether several calls in a row have failed, or all recent ones, by its own fault."""
        own = self.failures - self.refusals
        return own >= _FAILURES_IN_A_ROW or (own > 0 and self.last_success <= now - RECENT)

    @property
    def needs_check(self) -> bool:
        """Whether it has refused so many prompts in a row that it may refuse any."""
        return self.refusals >= _FAILURES_IN_A_ROW

    @property
    def may_overrun(self) -> bool:
        """Whether it bills reasoning outside the answer's tokens, or has yet to show a bill."""
        return bool(self.extra_reasoning) or not self.last_reasoning

    def expected_reasoning(self, now: float) -> int:
        """The tokens to allow for beyond `max_tokens`."""
        return self.extra_reasoning if self.last_reasoning > now - _REASONING_KEPT else 0


_COLUMNS = ", ".join(field.name for field in fields(Condition))


def read(db: sqlite3.Connection, provider: Provider) -> dict[str, Condition]:
    """A provider's rows, by the model's name."""
    sql = f"SELECT model, {_COLUMNS} FROM a2a_gateway_conditions WHERE provider = ?"
    return {name: Condition(*row) for name, *row in db.execute(sql, (provider.id,))}


def read_one(db: sqlite3.Connection, model: Model) -> Condition:
    """One model's row."""
    sql = f"SELECT {_COLUMNS} FROM a2a_gateway_conditions WHERE provider = ? AND model = ?"
    return Condition(*db.execute(sql, (model.provider.id, model.name)).fetchone() or ())


def note_call(db: sqlite3.Connection, model: Model, failure: Failure | None, now: float) -> None:
    """Record how a call ended."""
    old = read_one(db, model)
    if failure is None:
        _write(db, model, replace(old, failures=0, refusals=0, exhausted_until=0, last_success=now))
    elif failure.cause is not Cause.STOPPED:
        new = replace(old, failures=old.failures + 1, reason=str(failure), last_failure=now)
        if failure.cause is Cause.REQUEST:
            new = replace(new, refusals=old.refusals + 1)
        if failure.cause is Cause.ACCOUNT:  # this will not pass, however well it did a moment ago
            new = replace(new, last_success=0)
        if failure.retry_after:
            new = replace(new, paused_until=max(old.paused_until, now + failure.retry_after))
        _write(db, model, new)


def note_check(db: sqlite3.Connection, model: Model, refused: bool) -> None:
    """Keep the refusals so far as the model's own failures if it refused a check, or drop them."""
    old = read_one(db, model)
    failures = old.failures if refused else old.failures - old.refusals
    _write(db, model, replace(old, failures=failures, refusals=0))


def note_reasoning(db: sqlite3.Connection, model: Model, usage: Usage, now: float) -> None:
    """Record the reasoning that a provider reported outside the answer's tokens."""
    old = read_one(db, model)
    tokens = max(usage.extra_reasoning, int(old.expected_reasoning(now) * _REASONING_DECAY))
    _write(db, model, replace(old, extra_reasoning=tokens, last_reasoning=now))


def note_exhausted(db: sqlite3.Connection, model: Model, until: float) -> None:
    """Record that a call found too little left of its provider's quota."""
    old = read_one(db, model)
    if abs(old.exhausted_until - until) > 1:  # a flood of refusals is one write
        _write(db, model, replace(old, exhausted_until=until))


def _write(db: sqlite3.Connection, model: Model, condition: Condition) -> None:
    values = (model.provider.id, model.name, *astuple(condition))
    marks = ", ".join("?" * len(values))
    db.execute(
        f"REPLACE INTO a2a_gateway_conditions (provider, model, {_COLUMNS}) VALUES ({marks})",
        values,
    )
