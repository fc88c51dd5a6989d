"""The quota-management skill."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from .. import Context, Metadata
from ..support.clocks import write_time
from ..support.markdown import plain, table
from .config import ANY_PRINCIPAL, Provider
from .formats import dollars, milliseconds, money
from .health import NO_QUOTA, PAUSED, Health, diagnose
from .ledger import Payer, Standing
from .periods import Period, calendar_period
from .principals import is_operator, payer_of
from .quotas import Window
from .reports import Report, document, intent, listing
from .router import Router

LOW_QUOTA = 0.1
_INTENTS = {"ranking": ("ranking", "most quota", "best"), "free_suggestion": ("free", "suggest")}
_AMOUNTS = ("quotaUsed", "quotaTotal", "quotaHeld", "quotaEstimated")
_HEADINGS = {
    "unit": "Quota",
    "per": "Per",
    "quotaUsed": "Used",
    "quotaTotal": "Limit",
    "percentRemaining": "% left",
    "resetAt": "Resets",
    "quotaHeld": "Held by running calls",
    "quotaEstimated": "Estimated",
}


def quota_management(router: Router, ctx: Context) -> Report:
    """Report each provider's quota, rank the providers by what is left, or suggest free combos."""
    query = intent(ctx, _INTENTS, "summary")
    if query == "free_suggestion":
        yield from _free_combos(router)
        return
    standings = router.ledger.standings(router.config.providers)
    healths = diagnose(router)
    providers = list(standings)
    if query == "ranking":
        providers = _most_left_first(standings, healths)

    quotas = []
    warnings = []
    for provider in providers:
        quotas += _providers_rows(provider, standings[provider], healths[provider])
        warnings += _warnings(provider, standings[provider], healths[provider])
    if not is_operator(ctx):  # these amounts are everyone's spending
        quotas = [row | dict.fromkeys(_AMOUNTS) for row in quotas]
    principal_quotas = [
        {"principal": name, **_row(window)}
        for name, windows in router.ledger.windows(_visible_payers(router, ctx)).items()
        for window in windows
    ]

    shown = [row | {"unit": row["unit"] or "unlimited"} for row in quotas]
    blocks = (
        listing(shown, provider="Provider", **_HEADINGS),
        listing(principal_quotas, principal="Principal", **_HEADINGS),
        *warnings,
    )
    if query == "ranking":
        yield document(router, "Providers by quota left", *blocks)
        yield Metadata(providers=[provider.id for provider in providers])
    else:
        limited = sum(bool(provider.quotas) for provider in providers)
        totals = f"Providers: {len(providers)}. With a quota: {limited}."
        yield document(router, "Quota summary", totals, *blocks)
        yield Metadata(providerCount=len(providers), warnings=len(warnings))
    yield Metadata(queryType=query, quotas=quotas, principalQuotas=principal_quotas)


def _visible_payers(router: Router, ctx: Context) -> list[Payer]:
    """The caller or, for an operator, all who are configured or have spent this month."""
    if not is_operator(ctx):
        return [payer_of(router.config, ctx)]
    quotas = dict(router.config.principals)
    if for_anyone := quotas.pop(ANY_PRINCIPAL, None):
        start, _ = calendar_period("month", router.clock())
        for row in router.ledger.spending(Period("mtd", start), None):
            if row.principal:
                quotas.setdefault(row.principal, for_anyone)
    return [Payer(name, each) for name, each in quotas.items()]


def _most_left_first(
    standings: Mapping[Provider, Standing], healths: Mapping[Provider, Health]
) -> list[Provider]:
    units = {standing.tightest.quota.unit for standing in standings.values() if standing.tightest}

    def left(provider: Provider) -> float:
        window = standings[provider].tightest
        trouble = healths[provider].trouble
        if provider.problem or (trouble and trouble.is_lockout):
            return -1
        if window is None:
            return math.inf
        return window.left if len(units) == 1 else window.share_left

    return sorted(standings, key=left, reverse=True)


def _providers_rows(provider: Provider, standing: Standing, health: Health) -> list[dict[str, Any]]:
    pause = 0.0
    if health.trouble and health.trouble.state == PAUSED:
        pause = health.trouble.retry_after
    rows = [_row(window) for window in standing.windows] or [dict.fromkeys(_HEADINGS)]
    return [{"provider": provider.id, **row, "retryAfterMs": milliseconds(pause)} for row in rows]


def _row(window: Window) -> dict[str, Any]:
    exact = money if window.quota.unit == "cost" else int
    return {
        "unit": window.quota.unit,
        "per": window.quota.per,
        "quotaUsed": exact(window.spent + window.held),
        "quotaTotal": window.quota.limit,
        "percentRemaining": round(100 * window.share_left, 1),
        "resetAt": write_time(window.resets),
        "quotaHeld": exact(window.held),
        "quotaEstimated": exact(window.estimated),
    }


def _warnings(provider: Provider, standing: Standing, health: Health) -> list[str]:
    troubles = {model.id: trouble for model, trouble in health.models.items()}
    if health.trouble:
        troubles = {provider.id: health.trouble}
    warnings = [
        f"Warning: {plain(name)} is rate-limited for {math.ceil(trouble.retry_after)} s more."
        for name, trouble in troubles.items()
        if trouble.state == PAUSED
    ]
    is_used_up = any(trouble.state == NO_QUOTA for trouble in troubles.values())
    if is_used_up or standing.share_left <= LOW_QUOTA:
        share = f"{standing.share_left:.0%}"
        warnings.append(f"Warning: {plain(provider.id)} has {share} of its quota left.")
    return warnings


def _free_combos(router: Router) -> Report:
    free = [model.id for model in router.config.chat_models if not model.cost(1, 1)]
    combos = {
        name: models
        for name, models in router.config.combos.items()
        if "free" in name.lower() or "gratis" in name.lower()
    }
    rows = [
        (name, model.id, dollars(model.input_price), dollars(model.output_price))
        for name, models in combos.items()
        for model in models
    ]
    prices = 'No combo has "free" or "gratis" in its name.'
    if rows:
        prices = table(("Combo", "Model", "Per million tokens in", "Per million tokens out"), rows)
    names = ", ".join(map(plain, free)) or "none"
    yield document(router, "Free combos", prices, f"Models that cost nothing: {names}.")
    yield Metadata(queryType="free_suggestion", freeCombos=len(combos), freeModels=free)
