"""Getting one answer from a list of models: their order, the budget, and failing over."""

from __future__ import annotations

import math
from collections.abc import Sequence
from copy import deepcopy
from time import monotonic
from typing import Any

from ..dialects.fields import write_time
from ..model import new_id
from .config import Model
from .failures import Cause
from .formats import milliseconds, money
from .ledger import Payer
from .quotas import Demand
from .request import Prompt
from .router import Attempt, Router
from .scoring import Score, likely_output, score
from .stopping import Stop
from .upstream import Emit

HOLD_WAIT = 10.0  # seconds to wait for running calls to give a quota back
_FIRST_POLL = 0.02
_LONGEST_POLL = 0.5


class Route:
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
            "requestId": new_id(),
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
