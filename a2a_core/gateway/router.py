"""What all requests share, and the life of one call: admit it, make it, and book it."""

from __future__ import annotations

import sqlite3
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from ..support.outbound import lazy_tls
from .conditions import Condition
from .config import Config, Model
from .faults import OUTAGES, Cause, Failure
from .ledger import Ledger, Payer, logger
from .monitor import Monitor
from .prompts import Prompt
from .quotas import SHORTEST_ANSWER, Demand
from .stopping import Stop
from .totals import Entry
from .upstream import Emit, ProviderCall
from .usage import Bill

LOG_SIZE = 1000
CHECK = Prompt([{"role": "user", "content": "Reply with OK."}], max_tokens=SHORTEST_ANSWER)


@dataclass
class Attempt:
    """One model's turn at a request."""

    model: Model
    at: float
    is_fallback: bool = False
    call: ProviderCall | None = None  # none if it was not admitted
    bill: Bill = Bill()
    failure: Failure | None = None
    condition: Condition = Condition()  # the model's, after the call

    @property
    def answered(self) -> bool:
        """Whether some of an answer is out, so that no other model can take over."""
        return bool(self.call and self.call.answered)

    @property
    def cost(self) -> float:
        """What it used, in USD."""
        return self.model.cost(self.bill.likely.input_tokens, self.bill.likely.output_tokens)

    @property
    def most_cost(self) -> float:
        """The same or, if that is an estimate, its upper bound."""
        return self.model.cost(self.bill.most.input_tokens, self.bill.most.output_tokens)

    @property
    def problem(self) -> str:
        """The model, and why it failed."""
        return f"{self.model.id}: {self.failure}"


class Router:
    """The configuration, the ledger, this process's measurements, and the routing log."""

    def __init__(self, config: Config, ledger: Ledger, clock: Callable[[], float]) -> None:
        self.config = config
        self.ledger = ledger
        self.clock = clock
        self.monitor = Monitor(config, clock)
        self.log: deque[dict[str, Any]] = deque(maxlen=LOG_SIZE)
        self._tls = lazy_tls()
        self._refusing: set[Model] = set()  # they refused a check, and have not answered since

    def ask(self, attempt: Attempt, demand: Demand, payer: Payer, emit: Emit, stop: Stop) -> None:
        """Make a caller's call if it is admitted, and fill `attempt` in with how it went."""
        model = attempt.model
        attempt.failure = None
        try:
            stop.check()
            if problem := model.provider.problem:
                raise Failure(Cause.UNAVAILABLE, problem)
            with self.monitor.breakers[model].admitted(), self.monitor.place_at(model.provider):
                self._call(attempt, demand, payer, emit, stop)
        except Failure as failure:
            attempt.failure = failure
        self._measure(attempt)

    def count_unanswered(self, attempt: Attempt, is_fallback: bool) -> None:
        """Count a request that has cost something and got no answer, at its last paid attempt."""
        assert attempt.call
        try:
            self.ledger.add(attempt.call.hold, Entry(served=1, fallbacks=is_fallback))
        except sqlite3.Error as error:
            logger.error("The ledger missed a request to %s: %s", attempt.model.id, error)

    def _call(self, attempt: Attempt, demand: Demand, payer: Payer, emit: Emit, stop: Stop) -> None:
        hold = self.ledger.hold(demand, payer)
        attempt.call = ProviderCall(hold, self.ledger, stop, self._tls, self.clock)
        try:
            attempt.call.run(emit)
            self._refusing.discard(attempt.model)
        except Failure as failure:
            if failure.cause is Cause.REQUEST and attempt.model in self._refusing:
                failure.cause = Cause.MODEL
            attempt.failure = failure
            _log(attempt, failure)
            raise
        finally:
            attempt.bill = hold.meter.bill()
            self._settle(attempt, attempt.call, is_check=demand.prompt is CHECK)

    def _settle(self, attempt: Attempt, call: ProviderCall, is_check: bool) -> None:
        served = call.answered and not is_check
        entry = replace(
            Entry.of(attempt.model, attempt.bill),
            requests=call.connected,
            served=served,
            fallbacks=served and attempt.is_fallback,
        )
        try:
            attempt.condition = self.ledger.settle(call.hold, entry, attempt.failure, is_check)
        except sqlite3.Error as error:
            # The answer is paid for, so it stands. The hold lapses, and is settled at an estimate.
            message = "The ledger missed a call to %s, of %d tokens: %s"
            logger.error(message, attempt.model.id, entry.tokens, error)

    def _measure(self, attempt: Attempt) -> None:
        model = attempt.model
        failure = attempt.failure
        if attempt.call is None:
            return
        latency = attempt.call.hold.meter.first_token_seconds  # an empty answer has none
        if failure is None and latency is not None:
            self.monitor.note(model, latency)
        elif failure and failure.cause not in (Cause.REQUEST, Cause.STOPPED):
            self.monitor.note(model, None)
        is_due = attempt.condition.needs_check
        is_suspect = is_due or (failure and failure.cause in OUTAGES)
        if is_suspect and self.monitor.breakers[model].begin_check(is_due):
            check = threading.Thread(target=self._check, args=(model,), name="gateway-check")
            check.daemon = True
            check.start()

    def _check(self, model: Model) -> None:
        """Find out whether a model fails on any prompt, or only on those that it was given."""
        attempt = Attempt(model, self.clock())
        works = None
        try:
            with suppress(Failure):
                self._call(attempt, Demand(model, CHECK), Payer(), lambda text: None, Stop())
            if not attempt.call:
                return
            cause = attempt.failure and attempt.failure.cause
            works = cause not in OUTAGES
            # A model that spends the check's few tokens on reasoning has not refused it.
            refused = cause is Cause.REQUEST and not attempt.bill.likely.tokens
            if refused:
                self._refusing.add(model)
            self.ledger.note_check(model, refused)
        except sqlite3.Error as error:
            logger.error("The ledger missed a check of %s: %s", model.id, error)
        finally:
            if works:
                self.monitor.excuse(model)
            self.monitor.breakers[model].end_check(works)


def _log(attempt: Attempt, failure: Failure) -> None:
    if failure.cause is Cause.STOPPED:
        return
    line = attempt.problem
    if failure.detail:
        line += f": {failure.detail!a}"
    if failure.cause is Cause.ACCOUNT:  # only the operator can mend it
        logger.error("%s", line)
    else:
        logger.warning("%s", line)
