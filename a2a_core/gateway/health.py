"""Whether a provider's calls can be made, and succeed. Two reports share this verdict."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from .conditions import RECENT, Condition
from .config import Model, Provider
from .ledger import Standing
from .monitor import CLOSED, Breaker
from .quotas import Demand, shortage
from .request import Prompt
from .router import Router

# With a breaker's OPEN and HALF_OPEN, these are the states of a `Trouble`.
DEGRADED = "DEGRADED"  # its calls fail, and it still gets them
NO_KEY = "NO_KEY"
NO_QUOTA = "NO_QUOTA"
PAUSED = "PAUSED"
_SMALLEST_PROMPT = Prompt([{"role": "user", "content": "Hi"}])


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
    has_answered = bool(standing.account.last_success)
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
    condition = _failure_record(model, standing)
    own = standing.condition(model)
    smallest = Demand(model, _SMALLEST_PROMPT, extra_reasoning=own.expected_reasoning(now))
    if failure := shortage(smallest, standing.windows, now):
        reason = str(failure) if failure.retry_after else "its quota is too small for any request"
        return Trouble(NO_QUOTA, reason, failure.retry_after, condition)
    if own.exhausted_until > now:
        reason = "its quota had too little left for the latest request"
        return Trouble(NO_QUOTA, reason, own.exhausted_until - now, condition)
    if failure := standing.pause(model):
        return Trouble(PAUSED, str(failure), failure.retry_after, condition)
    return None


def _failing(model: Model, standing: Standing, breaker: Breaker) -> Trouble | None:
    condition = _failure_record(model, standing)
    is_old = condition.last_failure < standing.now - RECENT
    if is_old and standing.account.last_success > condition.last_failure:
        return None  # the provider has answered since, and this model may never be asked again
    if breaker.state != CLOSED:
        return Trouble(breaker.state, condition.reason, breaker.retry_after, condition)
    if standing.account.failures or condition.is_failing(standing.now):
        return Trouble(DEGRADED, condition.reason, 0, condition)
    return None


def _failure_record(model: Model, standing: Standing) -> Condition:
    """The account's condition while that fails, and otherwise the model's."""
    return standing.account if standing.account.failures else standing.condition(model)
