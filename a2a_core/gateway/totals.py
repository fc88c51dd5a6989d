"""The ledger's sums, for each minute, hour, day and month. Traffic does not make them grow."""

from __future__ import annotations

import sqlite3
from dataclasses import astuple, dataclass, fields
from typing import NamedTuple

from .config import PERIODS, Model, Quota
from .periods import DAY, DAYS_KEPT, HOUR, HOURS_KEPT, Period, calendar_period
from .quotas import Window
from .usage import Bill

_KEPT = {"minute": HOUR, "hour": HOURS_KEPT * HOUR, "day": DAYS_KEPT * DAY, "month": 62 * DAY}


class Key(NamedTuple):
    """Whose call it was, and when it began."""

    at: float
    provider: str
    model: str
    principal: str  # empty for none


@dataclass(frozen=True)
class Entry:
    """Amounts to add to the sums."""

    requests: int = 0  # that reached the provider
    served: int = 0  # callers' requests, each of which may take several of those
    fallbacks: int = 0
    tokens: int = 0
    cost: float = 0
    estimated_cost: float = 0  # the part of `cost` that no provider reported
    # By how much the estimates may be too low. Quotas count this, and spending does not.
    margin_tokens: int = 0
    margin_cost: float = 0

    @staticmethod
    def of(model: Model, bill: Bill) -> Entry:
        """One call that reached its provider."""
        cost = model.cost(bill.likely.input_tokens, bill.likely.output_tokens)
        most_cost = model.cost(bill.most.input_tokens, bill.most.output_tokens)
        return Entry(
            requests=1,
            tokens=bill.likely.tokens,
            cost=cost,
            estimated_cost=cost if bill.likely.estimated else 0,
            margin_tokens=bill.most.tokens - bill.likely.tokens,
            margin_cost=most_cost - cost,
        )

    def __neg__(self) -> Entry:
        return Entry(*(-amount for amount in astuple(self)))


@dataclass(frozen=True)
class Spending:
    """What one principal spent on one model over a period."""

    provider: str
    model: str
    principal: str
    requests: int
    fallbacks: int
    tokens: int
    cost: float
    estimated_cost: float


AMOUNTS = [field.name for field in fields(Entry)]
_ADD = f"""
    INSERT INTO a2a_gateway_usage (span, start, provider, model, principal, {", ".join(AMOUNTS)})
    VALUES (?, ?, ?, ?, ?{", ?" * len(AMOUNTS)})
    ON CONFLICT (span, start, provider, model, principal)
    DO UPDATE SET {", ".join(f"{name} = {name} + excluded.{name}" for name in AMOUNTS)}"""


def add(db: sqlite3.Connection, key: Key, entry: Entry) -> None:
    """Add an entry to each period in which its call began."""
    for span in PERIODS:
        start, _ = calendar_period(span, key.at)
        db.execute(_ADD, (span, start, key.provider, key.model, key.principal, *astuple(entry)))


def drop_old(db: sqlite3.Connection, now: float) -> None:
    """Delete the sums that no quota or report reads any more."""
    for span, kept in _KEPT.items():
        db.execute("DELETE FROM a2a_gateway_usage WHERE span = ? AND start < ?", (span, now - kept))


def window(db: sqlite3.Connection, quota: Quota, owner: str, now: float) -> Window:
    """A quota of the provider or the principal called `owner`, as it stands."""
    if quota.unit == "cost":
        sums = "total(cost + margin_cost), total(estimated_cost + margin_cost)"
        holds = "total(held_cost)"
    elif quota.unit == "requests":
        sums = "total(served), 0" if quota.of == "principal" else "total(requests), 0"
        holds = "count(*)"
    elif quota.is_estimated:
        sums = "total(tokens), 0"
        holds = "total(likely_tokens)"
    else:
        sums = "total(tokens + margin_tokens), total(margin_tokens)"
        holds = "total(held_tokens)"

    start, end = calendar_period(quota.per, now)
    sql = f"SELECT {sums} FROM a2a_gateway_usage WHERE span = ? AND start = ? AND {quota.of} = ?"
    spent, estimated = db.execute(sql, (quota.per, start, owner)).fetchone()
    sql = f"SELECT {holds} FROM a2a_gateway_holds WHERE at >= ? AND {quota.of} = ?"
    (held,) = db.execute(sql, (start, owner)).fetchone()
    if quota.unit == "requests":  # a running call will not give its request back
        return Window(quota, spent + held, 0, 0, end)
    return Window(quota, _exact(spent), _exact(estimated), _exact(held), end)


def spending(db: sqlite3.Connection, period: Period, principal: str | None) -> list[Spending]:
    """The spending in a period: a principal's, or for None everyone's."""
    sql = """
        SELECT provider, model, principal,
            sum(served), sum(fallbacks), sum(tokens), sum(cost), sum(estimated_cost)
        FROM a2a_gateway_usage
        WHERE span = ? AND start >= ? AND start < ? AND principal = coalesce(?, principal)
            AND (served OR tokens)
        GROUP BY provider, model, principal"""
    span = "hour" if period.start % DAY else "day"
    rows = db.execute(sql, (span, period.start, period.end, principal))
    return [Spending(*row) for row in rows]


def _exact(amount: float) -> float:
    return max(0, round(amount, 12))
