"""Getting one answer from a list of models: order, budget, failing over, and the account."""

from __future__ import annotations

import logging
import math
import sqlite3
from collections import deque
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from time import monotonic
from typing import Any

from .. import InvalidParams, Rejected, SkillError
from ..dialects.fields import write_time
from ..model import new_id
from ..support.outbound import lazy_tls
from .config import Config, Model
from .failures import Cause, Failure
from .formats import dollars, milliseconds, money
from .ledger import Hold, Ledger, affordable_tokens
from .monitor import Monitor
from .request import Prompt
from .scoring import Score, likely_output, score
from .stopping import Stop
from .upstream import Call, Usage

logger = logging.getLogger("a2a_core.gateway")
LOG_SIZE = 1000
SHORTEST_ANSWER = 16  # tokens; a model is skipped if a budget or quota leaves room for fewer
# Tokens: the limit that a budget or quota needs, where neither caller nor model sets one.
METERED_ANSWER = 4096


class Router:
    """What all requests share."""

    def __init__(self, config: Config, ledger: Ledger, clock: Callable[[], float]) -> None:
        self.config, self.ledger, self.clock = config, ledger, clock
        self.monitor = Monitor(config, clock)
        self.log: deque[dict[str, Any]] = deque(maxlen=LOG_SIZE)
        self.tls = lazy_tls()


@dataclass
class Attempt:
    """One model's turn in a route."""

    model: Model
    score: Score
    at: float
    estimate: float = 0
    usage: Usage = Usage()
    failure: Failure | None = None

    @property
    def cost(self) -> float:
        """What it used, in USD."""
        return self.model.cost(self.usage.input_tokens, self.usage.output_tokens)

    @property
    def problem(self) -> str:
        """The model, and why it failed."""
        return f"{self.model.id}: {self.failure}"


class Route:
    """`tiers` are tried in order, and the models within a tier by score."""

    def __init__(
        self,
        router: Router,
        prompt: Prompt,
        tiers: Sequence[Sequence[Model]],
        budget: float | None,
        combo: str,
    ) -> None:
        self._router = router
        self._prompt = prompt
        self._tiers = tiers
        self._budget = budget
        self._combo = combo
        self.attempts: list[Attempt] = []
        self.answered = False  # some of an answer is out, so no other model can take over
        self.finish_reason: str | None = None
        self.succeeded = False
        self.decision: dict[str, Any] = {}

    @property
    def cost(self) -> float:
        """What all the attempts used, in USD."""
        return sum(attempt.cost for attempt in self.attempts)

    @property
    def _money_left(self) -> float:
        return math.inf if self._budget is None else max(0, self._budget - self.cost)

    def run(self, emit: Callable[[str], object], stop: Stop) -> None:
        """Ask one model after another, until one has given some of an answer to `emit`."""
        started = monotonic()
        try:
            for model, its_score in self._ranked().items():
                attempt = Attempt(model, its_score, self._router.clock())
                self.attempts.append(attempt)
                try:
                    self._ask(attempt, emit, stop)
                    self.succeeded = True
                    return
                except Failure as failure:
                    attempt.failure = failure
                    if self.answered or failure.cause is Cause.STOPPED:
                        return
        finally:
            self.decision = self._decision(monotonic() - started)
            self._router.log.append(deepcopy(self.decision))

    def _ranked(self) -> dict[Model, Score]:
        router, prompt = self._router, self._prompt
        pool = list(dict.fromkeys(model for tier in self._tiers for model in tier))
        standings = router.ledger.standings({model.provider for model in pool})
        scores = score(pool, prompt, standings, router.monitor, router.config.weights)

        def rank(model: Model) -> tuple[bool, bool, float]:
            values = scores[model].values
            unavailable = (
                bool(model.provider.problem) or not values["quota"] or not values["health"]
            )
            cut_short = affordable_tokens(
                model, prompt.most_tokens, self._money_left
            ) < likely_output(model, prompt)
            return unavailable, cut_short, -scores[model].total

        return {model: scores[model] for tier in self._tiers for model in sorted(tier, key=rank)}

    def _ask(self, attempt: Attempt, emit: Callable[[str], object], stop: Stop) -> None:
        router, prompt, model = self._router, self._prompt, attempt.model
        stop.check()
        if problem := model.provider.problem:
            raise Failure(Cause.UNAVAILABLE, problem)
        least, most = self._answer_length(model)
        with router.monitor.breakers[model.provider].admitted():
            hold = router.ledger.hold(model, prompt.most_tokens, least, most)
            output = likely_output(model, prompt)
            attempt.estimate = model.cost(
                prompt.likely_tokens, min(output, hold.max_tokens or output)
            )
            call = Call(model, prompt, hold.max_tokens, stop, router.tls, router.clock)
            pause = 0.0
            try:
                call.run(emit)
                router.monitor.note(model, call.first_token_seconds)
            except Failure as failure:
                pause = failure.retry_after
                if failure.cause in (Cause.PROVIDER, Cause.MODEL):
                    router.monitor.note(model, None)
                if failure.cause is not Cause.STOPPED:
                    logger.warning(
                        "%s: %s%s",
                        model.id,
                        failure,
                        f": {failure.detail!a}" if failure.detail else "",
                    )
                raise
            finally:
                attempt.usage = call.usage
                self.answered = call.answered
                self.finish_reason = call.finish_reason
                self._settle(hold, call, pause)

    def _answer_length(self, model: Model) -> tuple[int, int | None]:
        """The fewest tokens worth asking for, and the most that caller, model and budget allow."""
        most = min(filter(None, (self._prompt.max_tokens, model.max_output_tokens)), default=None)
        least = min(SHORTEST_ANSWER, most or SHORTEST_ANSWER)
        affordable = affordable_tokens(model, self._prompt.most_tokens, self._money_left)
        if affordable < least:
            needed = dollars(model.cost(self._prompt.most_tokens, least))
            raise Failure(Cause.BUDGET, f"it needs a budget of {needed} or more")
        if affordable < math.inf or any(
            quota.unit != "requests" for quota in model.provider.quotas
        ):
            most = int(min(most or METERED_ANSWER, affordable))
        return least, most

    def _settle(self, hold: Hold, call: Call, pause: float) -> None:
        fallback = len(self.attempts) > 1
        try:
            self._router.ledger.settle(
                hold, call.usage, connected=call.connected, fallback=fallback, pause=pause
            )
        except sqlite3.Error as error:
            # The answer is paid for, so it stands. The hold keeps the quota safe.
            logger.error(
                "The ledger missed a call to %s, of %d tokens: %s",
                call.model.id,
                call.usage.tokens,
                error,
            )

    def _decision(self, seconds: float) -> dict[str, Any]:
        last = self.attempts[-1] if self.attempts else None
        return {
            "requestId": new_id(),
            "timestamp": write_time(self._router.clock()),
            "taskType": self._prompt.role,
            "comboId": self._combo,
            "providerSelected": last and last.model.provider.id,
            "modelUsed": last and last.model.name,
            "score": last and last.score.total,
            "factors": last.score.factors if last else [],
            "fallbacksTriggered": [
                {
                    "provider": attempt.model.provider.id,
                    "model": attempt.model.name,
                    "reason": str(attempt.failure),
                }
                for attempt in self.attempts[:-1]
            ],
            "success": self.succeeded,
            "error": last.problem if last and last.failure else None,
            "latencyMs": milliseconds(seconds),
            "cost": money(self.cost),
        }


def error_of(routes: Sequence[Route]) -> Exception:
    """What to tell the caller of routes that all failed."""
    attempts = [attempt for route in routes for attempt in route.attempts]
    causes = {attempt.failure.cause for attempt in attempts if attempt.failure}
    problems = "; ".join(attempt.problem for attempt in attempts)
    if len(routes) == 1 and routes[0].answered:
        return SkillError(f"The answer is incomplete. {attempts[-1].problem}")
    if causes == {Cause.BUDGET}:
        return Rejected(f"The budget is too small, and nothing was spent. {problems}")
    if causes == {Cause.REQUEST}:
        return InvalidParams(
            "Invalid params: the prompt may be too long or refused, "
            f"or the limits too tight. {problems}"
        )
    return SkillError(f"No model answered. {problems}")


def account(
    routes: Sequence[Route], final: Route, budget: float | None, seconds: float
) -> dict[str, Any]:
    """A task's metadata: what `routes` cost together, and how `final`, which answered, went."""
    attempts, last = [attempt for route in routes for attempt in route.attempts], final.attempts[-1]
    cost, estimated = (
        money(sum(route.cost for route in routes)),
        any(a.usage.estimated for a in attempts),
    )
    chosen = f'Selected {last.model.name} via provider "{last.model.provider.id}"'
    outcome = chosen if final.answered else "No model answered"
    return {
        "routing_explanation": f"{outcome} (latency: {milliseconds(seconds)}ms, cost: ${cost:.4f})",
        "cost_envelope": {
            "estimated": money(sum(route.attempts[-1].estimate for route in routes)),
            "actual": cost,
            "currency": "USD",
        },
        "usage": {
            "prompt_tokens": sum(attempt.usage.input_tokens for attempt in attempts),
            "completion_tokens": sum(attempt.usage.output_tokens for attempt in attempts),
            "estimated": estimated,
        },
        "finish_reason": final.finish_reason if final.succeeded else None,
        "resilience_trace": [
            {
                "event": "fallback_needed" if index else "primary_selected",
                "provider": attempt.model.provider.id,
                "model": attempt.model.name,
                "timestamp": write_time(attempt.at),
                "error": attempt.failure and str(attempt.failure),
            }
            for index, attempt in enumerate(final.attempts)
        ],
        "policy_verdict": _verdict(attempts, budget, cost),
        "routing_decision": final.decision,
    }


def _verdict(attempts: Sequence[Attempt], budget: float | None, cost: float) -> dict[str, Any]:
    if budget is None:
        return {"allowed": True, "reason": "No budget was set"}
    limit = f"the budget of {dollars(budget)}"
    if all(attempt.failure and attempt.failure.cause is Cause.BUDGET for attempt in attempts):
        return {"allowed": False, "reason": f"No model fits {limit}"}
    if cost > money(budget):
        return {
            "allowed": False,
            "reason": (
                f"The provider reported more tokens than it was allowed, and passed {limit}"
            ),
        }
    return {"allowed": True, "reason": f"Within {limit}"}
