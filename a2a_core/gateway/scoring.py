"""How good a choice each model is for a prompt, right now."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .config import Model, Provider
from .ledger import Standing
from .monitor import CLOSED, DEGRADED, HALF_OPEN, OPEN, Monitor
from .request import TYPICAL_ANSWER, Prompt

_HEALTH = {CLOSED: 1, DEGRADED: 1, HALF_OPEN: 0.5, OPEN: 0}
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
    records = {model: monitor.record(model) for model in pool}
    cheap = _inverse({model: likely_cost(model, prompt) for model in pool})
    quick = _inverse({model: record.p95 or 0 for model, record in records.items()})
    steady = _inverse({model: record.deviation or 0 for model, record in records.items()})
    scores = {}
    for model, record in records.items():
        answered = 1 - record.failures / (record.calls or 1)
        values = {
            "quota": standings[model.provider].share_left,
            "health": _HEALTH[monitor.breakers[model.provider].state] * answered,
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
