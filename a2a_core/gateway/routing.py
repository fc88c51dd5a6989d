"""Getting one answer from a list of models: their order, the budget, and failing over."""

from __future__ import annotations

import math
import uuid
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from time import monotonic
from typing import Any

from ..support.clocks import write_time
from .config import Model, Provider
from .faults import Cause
from .formats import milliseconds, money
from .ledger import Payer, Standing
from .monitor import CLOSED, HALF_OPEN, OPEN, Monitor
from .prompts import TYPICAL_ANSWER, Prompt
from .quotas import Demand
from .router import Attempt, Router
from .stopping import Stop
from .upstream import Emit

HOLD_WAIT = 10.0  # seconds to wait for running calls to give a quota back
_FIRST_POLL = 0.02
_LONGEST_POLL = 0.5
_HEALTH = {CLOSED: 1, HALF_OPEN: 0.5, OPEN: 0}
_UNKNOWN_FIT = 0.5


class Failover:
    """One request. Its `tiers` are tried in order, and the models within a tier by score."""

    def __init__(
        self,
        router: Router,
        payer: Payer,
        prompt: Prompt,
        tiers: Sequence[Sequence[Model]],
        budget: float | None,
        combo: str,
    ) -> None:
        self.attempts: list[Attempt] = []
        self.decision: dict[str, Any] = {}
        self._router = router
        self._payer = payer
        self._prompt = prompt
        self._tiers = tiers
        self._budget = budget
        self._combo = combo
        self._scores: dict[Model, Score] = {}

    @property
    def answered(self) -> bool:
        """Whether some of an answer is out."""
        return bool(self.attempts) and self.attempts[-1].answered

    @property
    def succeeded(self) -> bool:
        """Whether all of it is."""
        return self.answered and self.attempts[-1].failure is None

    @property
    def cost(self) -> float:
        """What all the attempts used, in USD."""
        return sum(attempt.cost for attempt in self.attempts)

    @property
    def most_cost(self) -> float:
        """The same, with each estimate at its upper bound."""
        return sum(attempt.most_cost for attempt in self.attempts)

    def run(self, emit: Emit, stop: Stop) -> None:
        """Ask one model after another, until one has given some of an answer to `emit`."""
        started = monotonic()
        try:
            ranked = self._ranked()
            for index, model in enumerate(ranked):
                attempt = Attempt(model, self._router.clock(), is_fallback=index > 0)
                if self._ask(attempt, emit, stop, later=ranked[index + 1 :]):
                    return
            self._wait_for_holds(emit, stop)
        finally:
            paid = [attempt for attempt in self.attempts if attempt.bill.likely.tokens]
            if paid and not self.answered:
                self._router.count_unanswered(paid[-1], is_fallback=len(self.attempts) > 1)
            self.decision = self._decision(monotonic() - started)
            self._router.log.append(deepcopy(self.decision))

    def _ask(self, attempt: Attempt, emit: Emit, stop: Stop, later: Sequence[Model] = ()) -> bool:
        """Make an attempt, and tell whether the route ends with it."""
        self.attempts.append(attempt)
        fallbacks = [model for model in later if not model.provider.problem]
        demand = Demand(attempt.model, self._prompt, self._money_left, fallbacks)
        self._router.ask(attempt, demand, self._payer, emit, stop)
        return attempt.answered or stop.is_set

    def _wait_for_holds(self, emit: Emit, stop: Stop) -> None:
        """Try again the models that were refused only for what running calls hold."""
        deadline = monotonic() + HOLD_WAIT
        pause = _FIRST_POLL
        while monotonic() < deadline:
            held = [a for a in self.attempts if a.failure and a.failure.cause is Cause.HELD]
            if not held:
                return
            stop.wait(pause)
            pause = min(2 * pause, _LONGEST_POLL)
            for attempt in held:
                self.attempts.remove(attempt)
                if self._ask(attempt, emit, stop):
                    return

    @property
    def _money_left(self) -> float:
        if self._budget is None:
            return math.inf
        return max(0, self._budget - self.most_cost)

    def _ranked(self) -> list[Model]:
        router = self._router
        pool = list(dict.fromkeys(model for tier in self._tiers for model in tier))
        standings = router.ledger.standings({model.provider for model in pool})
        self._scores = score(pool, self._prompt, standings, router.monitor, router.config.weights)
        ranked = [model for tier in self._tiers for model in sorted(tier, key=self._rank)]
        return list(dict.fromkeys(ranked))

    def _rank(self, model: Model) -> tuple[bool, bool, float]:
        its_score = self._scores[model]
        values = its_score.values
        is_unavailable = bool(model.provider.problem) or not values["quota"] or not values["health"]
        affordable = Demand(model, self._prompt).affordable(self._money_left)
        is_cut_short = affordable < likely_output(model, self._prompt)
        return is_unavailable, is_cut_short, -its_score.total

    def _decision(self, seconds: float) -> dict[str, Any]:
        last = self.attempts[-1] if self.attempts else None
        fallbacks = [
            {
                "provider": attempt.model.provider.id,
                "model": attempt.model.name,
                "reason": str(attempt.failure),
            }
            for attempt in self.attempts[:-1]
        ]
        return {
            "requestId": str(uuid.uuid4()),
            "timestamp": write_time(self._router.clock()),
            "taskType": self._prompt.role,
            "comboId": self._combo,
            "providerSelected": last and last.model.provider.id,
            "modelUsed": last and last.model.name,
            "score": last and self._scores[last.model].total,
            "factors": self._scores[last.model].factors if last else [],
            "fallbacksTriggered": fallbacks,
            "success": self.succeeded,
            "error": last.problem if last and last.failure else None,
            "latencyMs": milliseconds(seconds),
            "cost": money(self.cost),
        }


@dataclass(frozen=True)
class Score:
    """A model's value for each factor, from 0 to 1, and the factors' weights."""

    values: Mapping[str, float]
    weights: Mapping[str, float]

    @property
    def total(self) -> float:
        """The weighted sum."""
        return sum(value * self.weights[name] for name, value in self.values.items())

    @property
    def factors(self) -> list[dict[str, Any]]:
        """Each factor's share of the total, for the routing decision."""
        return [
            {
                "name": name,
                "value": value,
                "weight": self.weights[name],
                "contribution": value * self.weights[name],
            }
            for name, value in self.values.items()
        ]


def likely_output(model: Model, prompt: Prompt) -> int:
    """An estimate of the answer's tokens."""
    wanted = prompt.max_tokens or TYPICAL_ANSWER
    return min(wanted, model.max_output_tokens or wanted)


def likely_cost(model: Model, prompt: Prompt) -> float:
    """An estimate of the call's cost, in USD."""
    return model.cost(prompt.likely_tokens, likely_output(model, prompt))


def score(
    pool: Sequence[Model],
    prompt: Prompt,
    standings: Mapping[Provider, Standing],
    monitor: Monitor,
    weights: Mapping[str, float],
) -> dict[Model, Score]:
    """Each model's score. An unmeasured one loses nothing on latency, so that it gets tried."""
    measured = {model: monitor.measurements(model) for model in pool}
    cheap = _inverse({model: likely_cost(model, prompt) for model in pool})
    quick = _inverse({model: measured[model].p95 or 0 for model in pool})
    steady = _inverse({model: measured[model].deviation or 0 for model in pool})
    scores = {}
    for model in pool:
        standing = standings[model.provider]
        values = {
            "quota": 0 if standing.paused_for(model) else standing.share_left,
            "health": _HEALTH[monitor.breakers[model].state] * measured[model].share_answered,
            "costInv": cheap[model],
            "latencyInv": quick[model],
            "taskFit": model.fit.get(prompt.role, model.fit.get("general", _UNKNOWN_FIT)),
            "stability": steady[model],
        }
        scores[model] = Score(values, weights)
    return scores


def _inverse(values: Mapping[Model, float]) -> dict[Model, float]:
    largest = max(values.values(), default=0) or 1
    return {model: 1 - value / largest for model, value in values.items()}
