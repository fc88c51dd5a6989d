"""The cost-analysis skill: what a prompt would cost, and what was spent.

`estimates` assume 4 bytes for each token, and an answer of `max_tokens`, or else of 500 tokens.
`totalRequests` counts each request that used tokens once, however many models it tried. In fusion,
each target and the judge count as one.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any

from .. import Context, Metadata
from ..support.clocks import write_time
from ..support.markdown import plain
from .formats import dollars, money
from .options import Fields, read_options
from .periods import EXAMPLES, Period, find_period, last_days
from .principals import is_operator, payer_of
from .prompts import BYTES_PER_TOKEN, has_prompt, read_prompt
from .reports import Report, document, listing
from .router import Router
from .routing import likely_cost, likely_output
from .smart_routing import choose_models
from .totals import Spending

_DEFAULT_DAYS = 30
_HIGH_FALLBACK_RATE = 0.1
Rows = list[dict[str, Any]]


def cost_analysis(router: Router, ctx: Context) -> Report:
    """Estimate what a request or conversation would cost on each model,
    and report the spending so far.
    """
    options = read_options(ctx)
    now = router.clock()
    period, note = _read_period(ctx, options, now)
    principal = None if is_operator(ctx) else payer_of(router.config, ctx).name
    spent = router.ledger.spending(period, principal)

    total = sum(row.cost for row in spent)
    unreported = sum(row.estimated_cost for row in spent)
    requests = sum(row.requests for row in spent)
    fallback_rate = sum(row.fallbacks for row in spent) / (requests or 1)
    providers = _dearest(spent, lambda row: row.provider)
    models = _dearest(spent, lambda row: f"{row.provider}/{row.model}")
    principals = _dearest([row for row in spent if row.principal], lambda row: row.principal)
    savings = _savings(providers, models, fallback_rate)
    estimates = _estimates(router, ctx, options) if has_prompt(ctx) else []

    facts = [f"- Period: {_in_words(period)}"]
    if principal:
        facts.append(f"- Spent by: {plain(principal)}")
    facts.append(f"- Total cost: {dollars(total)}")
    if unreported:
        facts.append(f"- Of that, estimated because no usage was reported: {dollars(unreported)}")
    facts.append(f"- Requests: {requests}")
    facts.append(f"- Fallback rate: {fallback_rate:.0%}")
    yield document(
        router,
        "Cost analysis",
        *_estimate_blocks(estimates),
        f"### Spending ({period.name})",
        note,
        "\n".join(facts),
        _cost_table(providers[:5], "Provider"),
        "" if principal else _cost_table(principals[:10], "Principal"),
        "\n".join(f"- {plain(hint)}" for hint in savings),
    )
    yield Metadata(
        range=period.name,
        rangeStart=write_time(period.start),
        rangeEnd=write_time(min(period.end, now)),
        rangeWarning=note or None,
        totalCost=money(total),
        unreportedCost=money(unreported),
        totalRequests=requests,
        fallbackRate=fallback_rate,
        providerCosts=providers[:10],
        modelCosts=models[:10],
        principalCosts=principals,
        savings=savings,
        estimates=estimates,
    )


def _read_period(ctx: Context, options: Fields, now: float) -> tuple[Period, str]:
    """The period to report on, and a warning if the message seems to ask for another.

    A bad `range` is an error. The same words in the message are not, as it may be a prompt.
    """
    advice = f"Name one such as {EXAMPLES}"
    if name := options.name("range", None):
        try:
            period = find_period(name, now)
        except ValueError as problem:
            raise options.error("range", f"{problem}. {advice}") from None
        if period is None:
            raise options.error("range", f"is not a period. {advice}")
        return period, ""
    default = last_days(_DEFAULT_DAYS, now)
    try:
        return find_period(ctx.text, now) or default, ""
    except ValueError as problem:  # no error, since the message may be a prompt to price
        shown = f"so this is the last {_DEFAULT_DAYS} days"
        return default, f"The period in the message {problem}, {shown}. {advice}."


def _in_words(period: Period) -> str:
    def written(moment: float) -> str:
        return f"{datetime.fromtimestamp(moment, UTC):%Y-%m-%d %H:%M}"

    end = "now" if period.end == math.inf else written(period.end)
    return f"from {written(period.start)} UTC to {end}"


def _estimates(router: Router, ctx: Context, options: Fields) -> Rows:
    prompt = read_prompt(ctx, options)
    tiers = choose_models(router.config, options)
    models = dict.fromkeys(model for tier in tiers for model in tier)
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


def _estimate_blocks(estimates: Rows) -> list[str]:
    if not estimates:
        return []
    headings = {"id": "Model", "inputTokens": "Tokens in", "outputTokens": "Tokens out"}
    return [
        "### Estimate for this request",
        f"Nothing was sent. It assumes {BYTES_PER_TOKEN} bytes a token; "
        "`max_tokens` sets the answer's length.",
        listing(_in_dollars(estimates), **headings, cost="Estimated cost"),
    ]


def _cost_table(rows: Rows, kind: str) -> str:
    return listing(_in_dollars(rows), id=kind, requests="Requests", tokens="Tokens", cost="Cost")


def _in_dollars(rows: Rows) -> Rows:
    return [row | {"cost": dollars(row["cost"])} for row in rows]


def _dearest(spent: Sequence[Spending], name: Callable[[Spending], str]) -> Rows:
    groups = defaultdict(list)
    for row in spent:
        groups[name(row)].append(row)
    totals: Rows = [
        {
            "id": key,
            "requests": sum(row.requests for row in rows),
            "cost": money(sum(row.cost for row in rows)),
            "tokens": sum(row.tokens for row in rows),
        }
        for key, rows in groups.items()
    ]
    return sorted(totals, key=lambda total: -total["cost"])


def _savings(providers: Rows, models: Rows, fallback_rate: float) -> list[str]:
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
