"""The smart-routing skill, and the models that a request names."""

from __future__ import annotations

from collections.abc import Sequence
from time import monotonic
from typing import Any

from .. import Context, InvalidParams, Metadata, RateLimited, Rejected, SkillError
from ..support.clocks import write_time
from .config import AUTO, NO_PROVIDERS, Config, Model
from .faults import Cause, Failure
from .formats import dollars, milliseconds, money
from .options import Fields, read_options
from .principals import payer_of
from .prompts import read_prompt
from .router import Attempt, Router
from .routing import Failover, likely_output
from .stopping import watching_task

_SHORTEST_WAIT = 1  # seconds, for a busy server that names no time


def smart_routing(router: Router, ttl: float, ctx: Context) -> None:
    """Answer with the best available model, failing over to the next, within a budget."""
    started = monotonic()
    config = router.config
    options = read_options(ctx)
    require_models(config)
    prompt = read_prompt(ctx, options)
    budget = options.number("budget", None)
    combo = options.name("combo", "default")
    tiers = choose_models(config, options)
    route = Failover(router, payer_of(config, ctx), prompt, tiers, budget, combo)
    with watching_task(ctx, ttl) as stop:
        route.run(ctx.emit, stop)
    ctx.emit(Metadata(account([route], route, budget, monotonic() - started)))
    if not route.succeeded:
        raise error_of([route])


def choose_models(config: Config, options: Fields) -> list[list[Model]]:
    """The named model, then the combo's in their order. Without either, all as one tier."""
    name = options.name("model", AUTO)
    tiers = []
    if name != AUTO:
        tiers.append(config.find(name, options, "model"))
    tiers += [[model] for model in combo_models(config, options)]
    return tiers or [config.chat_models]


def combo_models(config: Config, options: Fields) -> list[Model]:
    """The models of the combo that the request names, if it names one."""
    name = options.name("combo", None)
    if name and name not in config.combos:
        known = ", ".join(config.combos) or "none"
        raise options.error(
            "combo", f"names {name!r}, which is not a combo here; there are {known}"
        )
    return config.combos[name] if name else []


def require_models(config: Config) -> None:
    """Fail the task if no model can chat."""
    if not config.providers:
        raise SkillError(NO_PROVIDERS)
    if not config.chat_models:
        raise SkillError("No configured model has the chat capability")


class BudgetTooSmall(Rejected, InvalidParams):
    """It rejects the task, and is the caller's error where the reply has to be an error."""


def error_of(routes: Sequence[Failover]) -> Exception:
    """What to tell the caller of routes that all failed."""
    attempts = [attempt for route in routes for attempt in route.attempts]
    if len(routes) == 1 and routes[0].answered:
        return SkillError(f"The answer is incomplete. {attempts[-1].problem}")

    problems = "; ".join(attempt.problem for attempt in attempts)
    failures = [attempt.failure for attempt in attempts if attempt.failure]
    waits = [each.retry_after for each in failures if _ends_by_itself(each)]
    if waits:
        wait = min(waits) or _SHORTEST_WAIT
        return RateLimited(f"No model can answer now. {problems}", retry_after=wait)

    # A model that is switched off, or has no key, is no part of the choice.
    causes = {a.failure.cause for a in attempts if a.failure and not a.model.provider.problem}
    if causes == {Cause.BUDGET}:
        return BudgetTooSmall(f"The budget is too small, and nothing was spent. {problems}")
    if causes and causes <= {Cause.REQUEST, Cause.BUDGET}:
        advice = "the prompt may be too long or refused, or the limits too tight"
        return InvalidParams(f"Invalid params: {advice}. {problems}")
    return SkillError(f"No model answered. {problems}")


def account(
    routes: Sequence[Failover], final: Failover, budget: float | None, seconds: float
) -> dict[str, Any]:
    """A task's metadata: what `routes` cost together, and how `final`, which answered, went."""
    attempts = [attempt for route in routes for attempt in route.attempts]
    usages = [attempt.bill.likely for attempt in attempts]
    cost = money(sum(route.cost for route in routes))
    last = final.attempts[-1]
    outcome = "No model answered"
    if final.answered:
        outcome = f'Selected {last.model.name} via provider "{last.model.provider.id}"'
    return {
        "routing_explanation": f"{outcome} (latency: {milliseconds(seconds)}ms, cost: ${cost:.4f})",
        "cost_envelope": {
            "estimated": money(sum(_forecast(route.attempts[-1]) for route in routes)),
            "actual": cost,
            "currency": "USD",
        },
        "usage": {
            "prompt_tokens": sum(usage.input_tokens for usage in usages),
            "completion_tokens": sum(usage.output_tokens for usage in usages),
            "estimated": any(usage.estimated for usage in usages),
        },
        "finish_reason": last.call.finish_reason if last.call and final.succeeded else None,
        "resilience_trace": [_step(attempt) for attempt in final.attempts],
        "policy_verdict": _verdict(attempts, budget, cost),
        "routing_decision": final.decision,
    }


def _ends_by_itself(failure: Failure) -> bool:
    if failure.cause is Cause.PROVIDER:
        return failure.retry_after > 0  # it has said when it will be back
    return failure.cause in (Cause.LIMITED, Cause.HELD)


def _forecast(attempt: Attempt) -> float:
    """What a call was expected to cost before it began."""
    if attempt.call is None:
        return 0
    hold = attempt.call.hold
    prompt = hold.demand.prompt
    output = likely_output(attempt.model, prompt)
    return attempt.model.cost(prompt.likely_tokens, min(output, hold.limit.tokens or output))


def _step(attempt: Attempt) -> dict[str, Any]:
    return {
        "event": "fallback_needed" if attempt.is_fallback else "primary_selected",
        "provider": attempt.model.provider.id,
        "model": attempt.model.name,
        "timestamp": write_time(attempt.at),
        "error": attempt.failure and str(attempt.failure),
    }


def _verdict(attempts: Sequence[Attempt], budget: float | None, cost: float) -> dict[str, Any]:
    if budget is None:
        return {"allowed": True, "reason": "No budget was set"}
    limit = f"the budget of {dollars(budget)}"
    is_refused = any(each.failure and each.failure.cause is Cause.BUDGET for each in attempts)
    if is_refused and not any(attempt.call for attempt in attempts):
        return {"allowed": False, "reason": f"No model fits {limit}"}
    if cost > money(budget):
        reason = f"The provider reported more tokens than it was allowed, and passed {limit}"
        return {"allowed": False, "reason": reason}
    return {"allowed": True, "reason": f"Within {limit}"}
