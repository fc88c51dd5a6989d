"""What was used and spent, and what running calls may yet spend.

A call takes a *hold* on its worst case before it begins, and is *settled* when it ends. Each is one
transaction, so workers that share a file cannot overspend together. In between, its worker renews
the hold's lease and notes an estimate of the bill so far. If the lease runs out, the worker is
taken for dead, and whoever uses the ledger next settles the hold at that estimate. A worker
that was only frozen later replaces the estimate with the real usage.
"""

from __future__ import annotations

import logging
import math
import sqlite3
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, astuple, dataclass, field, replace

from . import conditions, totals
from .conditions import Condition
from .config import Model, Provider, Quota
from .database import Database
from .faults import Cause, Failure
from .periods import Period
from .prompts import TYPICAL_ANSWER
from .quotas import Demand, Limit, Window, answer_limit, check_budget, held_output, shortage
from .totals import AMOUNTS, Entry, Key, Spending
from .usage import Meter

logger = logging.getLogger("a2a_core.gateway")
LEASE = 15  # seconds
RENEWAL_INTERVAL = 1


@dataclass(frozen=True)
class Payer:
    """The principal to whom calls are booked, and their quotas. An empty name means none."""

    name: str = ""
    quotas: Sequence[Quota] = ()


@dataclass(frozen=True)
class Standing:
    """A provider's quotas and conditions, at the time `now`."""

    windows: list[Window]
    conditions: Mapping[str, Condition]
    now: float

    @property
    def last_success(self) -> float:
        """When any of its models last answered, or 0."""
        return max((each.last_success for each in self.conditions.values()), default=0)

    def condition(self, model: Model) -> Condition:
        """What concerns one model."""
        return self.conditions.get(model.name, Condition())

    def paused_for(self, model: Model) -> float:
        """The seconds for which the provider has asked not to get calls for a model."""
        of_all = self.conditions.get("", Condition())  # an older ledger may pause a whole provider
        until = max(of_all.paused_until, self.condition(model).paused_until)
        return max(0, until - self.now)

    def pause(self, model: Model) -> Failure | None:
        """The failure of a call during a pause."""
        seconds = self.paused_for(model)
        if not seconds:
            return None
        reason = self.condition(model).reason or "it is rate-limited"
        reason += f", so it is paused for {math.ceil(seconds)} s more"
        return Failure(Cause.LIMITED, reason, retry_after=seconds)

    @property
    def tightest(self) -> Window | None:
        """The window with the least share left."""
        return min(self.windows, key=lambda window: window.share_left, default=None)

    @property
    def share_left(self) -> float:
        """The tightest window's share, or 1 without a quota."""
        return self.tightest.share_left if self.tightest else 1


@dataclass
class Reservation:
    """A running call's claim on the quotas."""

    key: Key
    demand: Demand
    payer: Payer
    limit: Limit
    output_tokens: int
    meter: Meter
    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    saved: Entry = Entry()  # the estimate in its row

    def estimate(self) -> Entry:
        """What to book if the worker dies before the next renewal."""
        bill = self.meter.estimate(seconds_ahead=RENEWAL_INTERVAL)
        return replace(Entry.of(self.demand.model, bill), served=1)


class Ledger:
    """Usage by provider, model and principal, shared by the processes that use one database."""

    def __init__(self, database: Database, clock: Callable[[], float]) -> None:
        self._database = database
        self._clock = clock
        self._lock = threading.Lock()  # for the next two; never held while taking the database's
        self._running: dict[str, Reservation] = {}
        self._renewer: threading.Thread | None = None

    # Reading

    def standings(self, providers: Iterable[Provider]) -> dict[Provider, Standing]:
        """Each provider's standing, from one transaction."""
        with self._transaction() as (db, now):
            return {provider: _standing(db, provider, now) for provider in providers}

    def windows(self, payers: Iterable[Payer]) -> dict[str, list[Window]]:
        """The quotas of each payer, by name."""
        with self._transaction() as (db, now):
            return {payer.name: _payers_windows(db, payer, now) for payer in payers}

    def spending(self, period: Period, principal: str | None) -> list[Spending]:
        """The spending in a period: a principal's, or for None everyone's."""
        with self._transaction() as (db, _):
            return totals.spending(db, period, principal)

    # A call

    def hold(self, demand: Demand, payer: Payer) -> Reservation:
        """Set aside a call's worst case. Raises `Failure` if a budget, quota or pause forbids."""
        with self._transaction() as (db, now):
            try:
                hold = _admit(db, demand, payer, now)
            except Failure:
                db.commit()  # what the refusal noted
                raise
            _insert(db, hold)
            totals.drop_old(db, now)
        self._keep_renewed(hold)
        return hold

    def pays_for(self, hold: Reservation, tokens: float) -> bool:
        """Whether a running call's budget and cost quotas allow so many tokens of output.

        Its provider may not count reasoning towards `max_tokens`, or may ignore that altogether.
        So a call can outgrow its hold, which then doubles, as far as the cost quotas have room.
        """
        demand = hold.demand
        model = demand.model
        if tokens > demand.affordable(demand.money) + demand.extra_reasoning:
            return False
        if tokens <= hold.output_tokens or not hold.limit.tokens:
            return True
        with self._transaction() as (db, now):
            windows = _payers_windows(db, hold.payer, now)
            windows += _standing(db, model.provider, now).windows
            price = model.cost(0, 1)
            room = [each.left / price for each in windows if each.quota.unit == "cost" and price]
            more = int(min([hold.output_tokens, *room]))
            sql = """UPDATE a2a_gateway_holds
                SET held_tokens = held_tokens + ?, held_cost = held_cost + ? WHERE id = ?"""
            db.execute(sql, (more, more * price, hold.id))
        hold.output_tokens += more
        return more > 0

    def settle(
        self, hold: Reservation, entry: Entry, failure: Failure | None, is_check: bool
    ) -> Condition:
        """Replace a hold by what its call used, and give the model's condition after it."""
        model = hold.demand.model
        usage = hold.meter.bill().likely
        try:
            with self._transaction() as (db, now):
                deleted = db.execute("DELETE FROM a2a_gateway_holds WHERE id = ?", (hold.id,))
                if not deleted.rowcount:  # another worker took this one for dead
                    totals.add(db, hold.key, -hold.saved)
                totals.add(db, hold.key, entry)
                if failure is None or (usage.tokens and not usage.estimated):
                    conditions.note_reasoning(db, model, usage, now)
                if not is_check:  # an answer to so easy a prompt says nothing of health
                    conditions.note_call(db, model, failure, now)
                return conditions.read_one(db, model)
        finally:
            with self._lock:
                del self._running[hold.id]

    def add(self, hold: Reservation, entry: Entry) -> None:
        """Add to what was booked for a call."""
        with self._transaction() as (db, _):
            totals.add(db, hold.key, entry)

    def note_check(self, model: Model, refused: bool) -> None:
        """Record whether a model refused the gateway's own prompt."""
        with self._transaction() as (db, _):
            conditions.note_check(db, model, refused)

    # Leases

    @contextmanager
    def _transaction(self) -> Iterator[tuple[sqlite3.Connection, float]]:
        with self._database.transaction() as db:
            now = self._clock()
            self._settle_lapsed(db, now)
            yield db, now

    def _settle_lapsed(self, db: sqlite3.Connection, now: float) -> None:
        sql = f"""
            SELECT id, at, provider, model, principal, {", ".join(AMOUNTS)}
            FROM a2a_gateway_holds WHERE lease_end < ?"""
        for hold_id, *row in db.execute(sql, (now,)).fetchall():
            if hold_id not in self._running:
                totals.add(db, Key(*row[:4]), Entry(*row[4:]))
                db.execute("DELETE FROM a2a_gateway_holds WHERE id = ?", (hold_id,))

    def _keep_renewed(self, hold: Reservation) -> None:
        with self._lock:
            self._running[hold.id] = hold
            is_renewing = self._renewer and self._renewer.is_alive()  # it does not outlive a fork
            if self._database.is_shared and not is_renewing:
                self._renewer = threading.Thread(
                    target=self._renew_while_calls_run, name="gateway-holds", daemon=True
                )
                self._renewer.start()

    def _renew_while_calls_run(self) -> None:
        while True:
            time.sleep(RENEWAL_INTERVAL)
            with self._lock:
                holds = list(self._running.values())
                if not holds:
                    self._renewer = None
                    return
            try:
                self._renew(holds)
            except sqlite3.Error as error:
                logger.error("The ledger could not renew its holds: %s", error)

    def _renew(self, holds: Sequence[Reservation]) -> None:
        amounts = ", ".join(f"{name} = ?" for name in AMOUNTS)
        sql = f"UPDATE a2a_gateway_holds SET lease_end = ?, {amounts} WHERE id = ?"
        with self._transaction() as (db, now):
            for hold in holds:
                estimate = hold.estimate()
                if db.execute(sql, (now + LEASE, *astuple(estimate), hold.id)).rowcount:
                    hold.saved = estimate


def _standing(db: sqlite3.Connection, provider: Provider, now: float) -> Standing:
    windows = [totals.window(db, quota, provider.id, now) for quota in provider.quotas]
    return Standing(windows, conditions.read(db, provider), now)


def _payers_windows(db: sqlite3.Connection, payer: Payer, now: float) -> list[Window]:
    return [totals.window(db, quota, payer.name, now) for quota in payer.quotas]


def _admit(db: sqlite3.Connection, demand: Demand, payer: Payer, now: float) -> Reservation:
    model = demand.model
    standing = _standing(db, model.provider, now)
    condition = standing.condition(model)
    demand = replace(
        demand, extra_reasoning=condition.expected_reasoning(now), may_overrun=condition.may_overrun
    )
    check_budget(demand)

    # If more than half of a quota is too little, that says more of the request than of the quota.
    exhausted = shortage(demand, [each for each in standing.windows if each.is_mostly_spent], now)
    if exhausted and exhausted.retry_after:
        conditions.note_exhausted(db, model, now + exhausted.retry_after)
    windows = _payers_windows(db, payer, now) + standing.windows
    if failures := list(filter(None, [shortage(demand, windows, now), standing.pause(model)])):
        raise max(failures, key=lambda failure: failure.retry_after or math.inf)

    limit = answer_limit(demand, windows)
    meter = Meter(
        demand.prompt, limit.tokens, demand.extra_reasoning, model.provider.stops_on_close
    )
    key = Key(now, model.provider.id, model.name, payer.name)
    return Reservation(key, demand, payer, limit, held_output(demand, limit, windows), meter)


def _insert(db: sqlite3.Connection, hold: Reservation) -> None:
    prompt = hold.demand.prompt
    likely_output = min(hold.limit.tokens or TYPICAL_ANSWER, TYPICAL_ANSWER)
    hold.saved = hold.estimate()
    row = {
        "id": hold.id,
        "lease_end": hold.key.at + LEASE,
        "likely_tokens": prompt.likely_tokens + likely_output,
        "held_tokens": prompt.most_tokens + hold.output_tokens,
        "held_cost": hold.demand.model.cost(prompt.most_tokens, hold.output_tokens),
        **hold.key._asdict(),
        **asdict(hold.saved),
    }
    marks = ", ".join("?" * len(row))
    sql = f"INSERT INTO a2a_gateway_holds ({', '.join(row)}) VALUES ({marks})"
    db.execute(sql, list(row.values()))
