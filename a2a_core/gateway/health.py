"""Whether a provider's calls can be made, and succeed. Two reports share this verdict."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .. import Context, Metadata
from ..support.clocks import write_time
from ..support.markdown import plain
from .conditions import RECENT, Condition
from .config import CAPABILITIES, Model, Provider
from .formats import milliseconds
from .ledger import Standing
from .monitor import CLOSED, HALF_OPEN, Breaker, p95
from .options import read_options
from .prompts import Prompt
from .quotas import Demand, shortage
from .reports import Report, document, intent, listing
from .router import Router

# With a breaker's OPEN and HALF_OPEN, these are the states of a `Trouble`.
DEGRADED = "DEGRADED"  # its calls fail, and it still gets them
NO_KEY = "NO_KEY"
NO_QUOTA = "NO_QUOTA"
PAUSED = "PAUSED"
_SMALLEST_PROMPT = Prompt([{"role": "user", "content": "Hi"}])
_CAPABILITY_INTENTS = {
    "images": ("image", "vision"),
    "video": ("video",),
    "audio": ("audio", "transcription", "speech"),
    "embeddings": ("embed",),
    "rerank": ("rerank",),
    "search": ("search", "web"),
    "local": ("local", "self-hosted"),
}
_HEALTH_POINTS = {"healthy": 20, "unknown": 0, "recovering": -50, "down": -100}
_TROUBLE_HEADINGS = {
    "state": "State",
    "failures": "Failures",
    "retryAfterMs": "Retry in ms",
    "lastFailure": "Last failure",
    "reason": "Reason",
}


@dataclass(frozen=True)
class Trouble:
    """Why a model or a provider does not answer."""

    state: str
    reason: str
    retry_after: float = 0
    condition: Condition = Condition()

    @property
    def is_lockout(self) -> bool:
        """Whether calls are not made, as opposed to failing."""
        return self.state in (NO_QUOTA, PAUSED)


@dataclass(frozen=True)
class Health:
    """A provider's own trouble, if it cannot be relied on at all, and its models' troubles."""

    trouble: Trouble | None
    models: Mapping[Model, Trouble]
    has_answered: bool


def diagnose(router: Router) -> dict[Provider, Health]:
    """The health of each provider."""
    standings = router.ledger.standings(router.config.providers)
    return {provider: _health(router, provider, each) for provider, each in standings.items()}


def _health(router: Router, provider: Provider, standing: Standing) -> Health:
    has_answered = bool(standing.last_success)
    if not provider.configured:
        return Health(Trouble(NO_KEY, provider.problem or ""), {}, has_answered)
    troubles = {}
    untroubled = []
    for model in router.config.chat_models_of(provider):
        breaker = router.monitor.breakers[model]
        trouble = _lockout(model, standing) or _failing(model, standing, breaker)
        if trouble:
            troubles[model] = trouble
        else:
            untroubled.append(standing.condition(model))
    return Health(_providers_trouble(list(troubles.values()), untroubled), troubles, has_answered)


def _providers_trouble(troubles: list[Trouble], untroubled: list[Condition]) -> Trouble | None:
    if not untroubled:
        return min(troubles, key=lambda trouble: trouble.retry_after, default=None)
    # A model that has not been asked is no evidence against one that fails.
    last_success = max(condition.last_success for condition in untroubled)
    for trouble in troubles:
        if not trouble.is_lockout and last_success < trouble.condition.last_failure - RECENT:
            return trouble
    return None


def _lockout(model: Model, standing: Standing) -> Trouble | None:
    now = standing.now
    condition = standing.condition(model)
    smallest = Demand(model, _SMALLEST_PROMPT, extra_reasoning=condition.expected_reasoning(now))
    if failure := shortage(smallest, standing.windows, now):
        reason = str(failure) if failure.retry_after else "its quota is too small for any request"
        return Trouble(NO_QUOTA, reason, failure.retry_after, condition)
    if condition.exhausted_until > now:
        reason = "its quota had too little left for the latest request"
        return Trouble(NO_QUOTA, reason, condition.exhausted_until - now, condition)
    if failure := standing.pause(model):
        return Trouble(PAUSED, str(failure), failure.retry_after, condition)
    return None


def _failing(model: Model, standing: Standing, breaker: Breaker) -> Trouble | None:
    condition = standing.condition(model)
    is_old = condition.last_failure < standing.now - RECENT
    if is_old and standing.last_success > condition.last_failure:
        return None  # the provider has answered since, and this model may never be asked again
    if breaker.state != CLOSED:
        return Trouble(breaker.state, condition.reason, breaker.retry_after, condition)
    if condition.is_failing(standing.now):
        return Trouble(DEGRADED, condition.reason, 0, condition)
    return None


def provider_discovery(router: Router, ctx: Context) -> Report:
    """Find the providers that have a capability, and recommend one."""
    in_words = intent(ctx, _CAPABILITY_INTENTS, "chat")
    capability = read_options(ctx).choice("capability", in_words, CAPABILITIES)
    described = [_candidate(router, *item) for item in diagnose(router).items()]
    candidates = [each for each in described if capability in each["capabilities"]]
    candidates.sort(key=_points, reverse=True)
    best = next((each["id"] for each in candidates if _can_be_recommended(each)), None)

    verdict = "No provider with this capability is available."
    if best:
        verdict = f"Recommended: {plain(best)}"
    rows = [
        each
        | {"active": "yes" if each["active"] else "no"}
        | {"capabilities": ", ".join(each["capabilities"])}
        for each in candidates[:10]
    ]
    headings = {"id": "Provider", "health": "Health", "active": "Active", "modelCount": "Models"}
    found = listing(rows, **headings, capabilities="Capabilities")
    yield document(router, f"Providers for {capability}", verdict, found)
    yield Metadata(
        capability=capability,
        totalCandidates=len(candidates),
        configuredCandidates=sum(candidate["configured"] for candidate in candidates),
        recommendedProvider=best,
        candidates=candidates[:10],
    )


def _candidate(router: Router, provider: Provider, health: Health) -> dict[str, Any]:
    models = [model for model in router.config.models if model.provider is provider]
    capabilities = {name for model in models for name in model.capabilities}
    return {
        "id": provider.id,
        "name": provider.id,
        "capabilities": [name for name in CAPABILITIES if name in capabilities],
        "configured": provider.configured,
        "active": not provider.problem,
        "health": "unknown" if provider.problem else _in_a_word(health),
        "modelCount": len(models),
    }


def _in_a_word(health: Health) -> str:
    if health.trouble:
        return "recovering" if health.trouble.state == HALF_OPEN else "down"
    return "healthy" if health.has_answered else "unknown"


def _can_be_recommended(candidate: Mapping[str, Any]) -> bool:
    return candidate["active"] and candidate["health"] in ("healthy", "unknown")


def _points(candidate: Mapping[str, Any]) -> int:
    setup = 30 * candidate["active"] + 20 * candidate["configured"]
    return int(setup + _HEALTH_POINTS[candidate["health"]] + min(25, candidate["modelCount"]))


def health_report(router: Router, ctx: Context) -> Report:
    """Report circuit breakers, rate limits, failures and latency."""
    healths = {provider: each for provider, each in diagnose(router).items() if provider.enabled}
    providers = []
    models = []  # of the providers that work otherwise
    lockouts = 0
    for provider, health in healths.items():
        if health.trouble:
            providers.append({"provider": provider.id, **_row(health.trouble)})
        else:
            models += [{"model": model.id, **_row(each)} for model, each in health.models.items()]
        lockouts += any(trouble.is_lockout for trouble in health.models.values())

    status = "healthy"
    if not healths:
        status = "unconfigured"
    elif providers or models:
        status = "degraded"
    healthy = len(healths) - len(providers)
    running = _running_calls(router)
    telemetry = _telemetry(router)
    latency = "not measured yet" if telemetry["p95"] is None else f"{telemetry['p95']} ms"
    facts = (
        f"- Status: {status}",
        f"- Healthy providers: {healthy}/{len(healths)}",
        f"- Running calls: {sum(row['running'] for row in running)}",
        f"- Providers that are rate-limited or out of quota: {lockouts}",
        f"- Requests in the routing log: {telemetry['count']}, "
        f"of which {telemetry['failures']} failed",
        f"- p95 latency: {latency}",
    )
    yield document(
        router,
        "Health report",
        "\n".join(facts),
        listing(providers[:8], provider="Provider", **_TROUBLE_HEADINGS),
        listing(models[:8], model="Model", **_TROUBLE_HEADINGS),
        listing(
            telemetry["models"],
            id="Model",
            calls="Recent calls",
            failures="Failures",
            firstTokenP95="p95 to first token, ms",
        ),
    )
    yield Metadata(
        status=status,
        providerSummary={
            "total": len(healths),
            "healthy": healthy,
            "degradedCount": len(providers),
        },
        degradedProviders=providers,
        degradedModels=models,
        activeRateLimits=running[:10],
        lockoutCount=lockouts,
        telemetry=telemetry,
    )


def _row(trouble: Trouble) -> dict[str, Any]:
    last_failure = trouble.condition.last_failure
    return {
        "state": trouble.state,
        "failures": trouble.condition.failures,
        "retryAfterMs": milliseconds(trouble.retry_after),
        "lastFailure": write_time(last_failure) if last_failure else None,
        "reason": trouble.reason,
    }


def _running_calls(router: Router) -> list[dict[str, Any]]:
    return [
        {
            "key": provider.id,
            "queued": 0,
            "running": count,
            "maxConcurrent": provider.max_concurrent,
        }
        for provider, count in router.monitor.running.copy().most_common()
        if count
    ]


def _telemetry(router: Router) -> dict[str, Any]:
    decisions = router.log.copy()
    latencies = [decision["latencyMs"] for decision in decisions if decision["success"]]
    models = []
    for model in router.config.chat_models:
        measured = router.monitor.measurements(model)
        if measured.calls:
            figures = {"calls": measured.calls, "failures": measured.failures}
            models.append({"id": model.id, **figures, "firstTokenP95": milliseconds(measured.p95)})
    return {
        "count": len(decisions),
        "failures": len(decisions) - len(latencies),
        "p95": p95(latencies),
        "models": models,
    }
