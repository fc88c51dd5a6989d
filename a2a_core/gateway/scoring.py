"""How good a choice each model is for a prompt, right now."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .config import Model, Provider
from .ledger import Standing
from .monitor import CLOSED, HALF_OPEN, OPEN, Monitor
from .request import TYPICAL_ANSWER, Prompt

_HEALTH = {CLOSED: 1, HALF_OPEN: 0.5, OPEN: 0}
_UNKNOWN_FIT = 0.5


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
