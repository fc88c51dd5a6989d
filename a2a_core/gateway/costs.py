"""The cost-analysis skill: what a prompt would cost, and what was spent."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any

from .. import Context, Metadata
from ..support.markdown import plain, table
from .formats import dollars, money
from .ledger import DAY, Spending
from .reports import Report, document, intent
from .request import BYTES_PER_TOKEN, has_prompt, read_options, read_prompt
from .routing import Router
from .scoring import likely_cost, likely_output
from .smart_routing import choose_models

_RANGES = ("1d", "7d", "30d", "90d", "ytd")
_RANGE_INTENTS = {
    "1d": ("today", "24h"),
    "7d": ("week", "7d"),
    "90d": ("quarter", "90d"),
    "ytd": ("year", "ytd"),
}
_HIGH_FALLBACK_RATE = 0.1


def cost_analysis(router: Router, ctx: Context) -> Report:
    """Estimate what a request or conversation would cost on each model,
    and report the spending so far.
    """
    period = read_options(ctx).choice("range", intent(ctx, _RANGE_INTENTS, "30d"), _RANGES)
    spent = router.ledger.spending(_start(period, router.clock()))
    total, requests = sum(row.cost for row in spent), sum(row.requests for row in spent)
    unreported = sum(row.estimated_cost for row in spent)
    fallback_rate = sum(row.fallbacks for row in spent) / (requests or 1)
    providers = _dearest(spent, lambda row: row.provider)
    models = _dearest(spent, lambda row: f"{row.provider}/{row.model}")
    savings = _savings(providers, models, fallback_rate)
    estimates = _estimates(router, ctx) if has_prompt(ctx) else []
    facts = [
        f"- Total cost: {dollars(total)}",
        f"- Requests: {requests}",
        f"- Fallback rate: {fallback_rate:.0%}",
    ]
    if unreported:
        facts.insert(
            1, f"- Of that, estimated because no usage was reported: {dollars(unreported)}"
        )
    rows = [
        (row["id"], row["requests"], row["tokens"], dollars(row["cost"])) for row in providers[:5]
    ]
    yield document(
        router,
        "Cost analysis",
        *(_estimate_blocks(estimates) if estimates else ()),
        f"### Spending ({period})",
        "\n".join(facts),
        table(("Provider", "Requests", "Tokens", "Cost"), rows) if rows else "",
        "\n".join(f"- {plain(hint)}" for hint in savings),
    )
    yield Metadata(
        range=period,
        totalCost=money(total),
        unreportedCost=money(unreported),
        totalRequests=requests,
        fallbackRate=fallback_rate,
        providerCosts=providers[:10],
        modelCosts=models[:10],
        savings=savings,
        estimates=estimates,
    )


def _estimates(router: Router, ctx: Context) -> list[dict[str, Any]]:
    options = read_options(ctx)
    prompt = read_prompt(ctx, options)
    models = dict.fromkeys(
        model for tier in choose_models(router.config, options) for model in tier
    )
    return [
        {
            "id": model.id,
            "inputTokens": prompt.likely_tokens,
            "outputTokens": likely_output(model, prompt),
            "cost": money(likely_cost(model, prompt)),
            "estimated": True,
        }
        for model in sorted(models, key=lambda model: likely_cost(model, prompt))
    ]


def _estimate_blocks(estimates: Sequence[dict[str, Any]]) -> tuple[str, ...]:
    rows = [
        (row["id"], row["inputTokens"], row["outputTokens"], dollars(row["cost"]))
        for row in estimates
    ]
    return (
        "### Estimate for this request",
        f"Nothing was sent. It assumes {BYTES_PER_TOKEN} bytes a token; "
        "`max_tokens` sets the answer's length.",
        table(("Model", "Tokens in", "Tokens out", "Estimated cost"), rows),
    )


def _start(period: str, now: float) -> float:
    if period == "ytd":
        return datetime(datetime.fromtimestamp(now, UTC).year, 1, 1, tzinfo=UTC).timestamp()
    return now - int(period.removesuffix("d")) * DAY


def _dearest(spent: Sequence[Spending], name: Callable[[Spending], str]) -> list[dict[str, Any]]:
    groups = defaultdict(list)
    for row in spent:
        groups[name(row)].append(row)
    totals: list[dict[str, Any]] = [
        {
            "id": key,
            "requests": sum(row.requests for row in rows),
            "cost": money(sum(row.cost for row in rows)),
            "tokens": sum(row.tokens for row in rows),
        }
        for key, rows in groups.items()
    ]
    return sorted(totals, key=lambda total: -total["cost"])


def _savings(
    providers: Sequence[dict[str, Any]], models: Sequence[dict[str, Any]], fallback_rate: float
) -> list[str]:
    hints = [
        f"The {kind} that cost most is {rows[0]['id']}, at {dollars(rows[0]['cost'])}."
        for kind, rows in (("provider", providers), ("model", models))
        if rows and rows[0]["cost"]
    ]
    if fallback_rate > _HIGH_FALLBACK_RATE:
        hints.append(
            f"{fallback_rate:.0%} of requests went to a fallback: "
            "check the first choices in health-report."
        )
    return hints or ["There is nothing to save: nothing was spent."]
