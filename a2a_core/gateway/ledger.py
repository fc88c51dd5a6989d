"""What was used and spent, and the quotas and pauses that follow from it."""

from __future__ import annotations

import math
import sqlite3
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from .config import Model, Provider, Quota
from .database import Database
from .failures import Cause, Failure
from .upstream import Usage

HOUR, DAY = 3600, 86400
_LENGTHS = {"minute": 60, "hour": HOUR, "day": DAY}
# Rows are totals, so traffic does not grow the ledger.
_KEPT = {"minute": HOUR, "hour": 2 * DAY, "day": 400 * DAY}
_USED = {"requests": "requests", "tokens": "tokens + held_tokens", "cost": "cost + held_cost"}


@dataclass(frozen=True)
class Window:
    """A quota in the current calendar period, UTC. `used` includes what running calls hold."""

    quota: Quota
    used: float
    resets: float

    @property
    def left(self) -> float:
        """How much of the quota is unused."""
        return max(0, self.quota.limit - self.used)

    @property
    def share_left(self) -> float:
        """`left` as a share, from 0 to 1."""
        return self.left / self.quota.limit if self.left else 0


@dataclass(frozen=True)
class Standing:
    """A provider's quotas and pause, right now."""

    windows: list[Window]
    paused_for: float  # seconds, at the provider's own request

    @property
    def tightest(self) -> Window | None:
        """The window with the least share left."""
        return min(self.windows, key=lambda window: window.share_left, default=None)

    @property
    def share_left(self) -> float:
        """The tightest window's share: 0 in a pause, and 1 without a quota."""
        return 0 if self.paused_for else self.tightest.share_left if self.tightest else 1


@dataclass(frozen=True)
class Hold:
    """The most that a running call can use. A dead process's stays until the window ends."""

    model: Model
    at: float
    max_tokens: int | None
    tokens: int
    cost: float


@dataclass(frozen=True)
class Spending:
    """One model's totals over a period."""

    provider: str
    model: str
    requests: int
    fallbacks: int
    tokens: int
    cost: float
    estimated_cost: float


class Ledger:
    """Usage by provider and model, shared by the processes that use one database."""

    def __init__(self, database: Database, clock: Callable[[], float]) -> None:
        self._database, self._clock = database, clock

    def standings(self, providers: Iterable[Provider]) -> dict[Provider, Standing]:
        """Each provider's standing, from one transaction."""
        with self._database.transaction() as db:
            return {provider: _standing(db, provider, self._clock()) for provider in providers}

    def hold(self, model: Model, input_tokens: int, least: int, most: int | None) -> Hold:
        """Take one request and an answer of `least` to `most` tokens from the provider's quotas."""
        with self._database.transaction(write=True) as db:
            now = self._clock()
            standing = _standing(db, model.provider, now)
            if standing.paused_for:
                raise Failure(
                    Cause.UNAVAILABLE,
                    f"it is rate-limited for {math.ceil(standing.paused_for)} s more",
                )
            for window in standing.windows:
                room = _room(window, model, input_tokens)
                if room < least:
                    quota, wait = window.quota, math.ceil(window.resets - now)
                    reason = (
                        f"its quota of {quota.unit} per {quota.per} has too little left, "
                        f"and resets in {wait} s"
                    )
                    raise Failure(Cause.UNAVAILABLE, reason)
                most = most and int(min(most, room))
            hold = Hold(
                model, now, most, input_tokens + (most or 0), model.cost(input_tokens, most or 0)
            )
            _add(db, hold, requests=1, held_tokens=hold.tokens, held_cost=hold.cost)
            for span, kept in _KEPT.items():
                db.execute(
                    "DELETE FROM a2a_gateway_usage WHERE span = ? AND start < ?", (span, now - kept)
                )
            return hold

    def settle(
        self, hold: Hold, usage: Usage, *, connected: bool, fallback: bool, pause: float
    ) -> None:
        """Replace a hold by what the call used, and note a pause that the provider asked for."""
        cost, served = hold.model.cost(usage.input_tokens, usage.output_tokens), usage.tokens > 0
        with self._database.transaction(write=True) as db:
            _add(
                db,
                hold,
                requests=0 if connected else -1,
                served=served,
                fallbacks=served and fallback,
                tokens=usage.tokens,
                cost=cost,
                estimated_cost=cost if usage.estimated else 0,
                held_tokens=-hold.tokens,
                held_cost=-hold.cost,
            )
            if pause:
                db.execute(
                    "INSERT INTO a2a_gateway_pauses VALUES (?, ?)"
                    " ON CONFLICT (provider) DO UPDATE SET until = max(until, excluded.until)",
                    (hold.model.provider.id, self._clock() + pause),
                )

    def spending(self, since: float) -> list[Spending]:
        """By model, from the start of the hour of `since`, or of its day if that hour is gone."""
        span = "hour" if self._clock() - since < _KEPT["hour"] - HOUR else "day"
        with self._database.transaction() as db:
            rows = db.execute(
                "SELECT provider, model, sum(served), sum(fallbacks), sum(tokens), sum(cost),"
                " sum(estimated_cost) FROM a2a_gateway_usage"
                " WHERE span = ? AND start >= ? AND served GROUP BY provider, model",
                (span, _period(span, since)[0]),
            )
            return [Spending(*row) for row in rows]


def affordable_tokens(model: Model, input_tokens: int, money: float) -> float:
    """How long an answer `money` buys after the prompt is paid for."""
    left = money - model.cost(input_tokens, 0)
    if left < 0:
        return 0
    return left / model.cost(0, 1) if model.cost(0, 1) else math.inf


def _room(window: Window, model: Model, input_tokens: int) -> float:
    if window.quota.unit == "requests":
        return math.inf if window.left else 0
    if window.quota.unit == "tokens":
        return window.left - input_tokens
    return affordable_tokens(model, input_tokens, window.left)


def _standing(db: sqlite3.Connection, provider: Provider, now: float) -> Standing:
    windows = []
    for quota in provider.quotas:
        start, end = _period(quota.per, now)
        (used,) = db.execute(
            f"SELECT sum({_USED[quota.unit]}) FROM a2a_gateway_usage"
            " WHERE span = ? AND start >= ? AND provider = ?",
            (quota.per if quota.per in _LENGTHS else "day", start, provider.id),
        ).fetchone()
        windows.append(Window(quota, max(0, round(used or 0, 12)), end))
    pause = db.execute(
        "SELECT until FROM a2a_gateway_pauses WHERE provider = ?", (provider.id,)
    ).fetchone()
    return Standing(windows, max(0, pause[0] - now) if pause else 0)


def _add(db: sqlite3.Connection, hold: Hold, **amounts: float) -> None:
    columns, sums = (
        ", ".join(amounts),
        ", ".join(f"{name} = {name} + excluded.{name}" for name in amounts),
    )
    db.executemany(
        f"INSERT INTO a2a_gateway_usage (span, start, provider, model, {columns})"
        f" VALUES (?, ?, ?, ?{', ?' * len(amounts)})"
        f" ON CONFLICT (span, start, provider, model) DO UPDATE SET {sums}",
        [
            (s, _period(s, hold.at)[0], hold.model.provider.id, hold.model.name, *amounts.values())
            for s in _LENGTHS
        ],
    )


def _period(name: str, moment: float) -> tuple[float, float]:
    if length := _LENGTHS.get(name):
        start = moment // length * length
        return start, start + length
    first = datetime.fromtimestamp(moment // DAY * DAY, UTC).replace(day=1)
    return first.timestamp(), (first + timedelta(days=31)).replace(day=1).timestamp()
