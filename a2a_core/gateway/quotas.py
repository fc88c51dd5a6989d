"""How long an answer a budget and the quotas leave room for. There is no I/O here.

`answer_limit` takes the smallest of the caller's and the model's limits, `_share_of_budget`, and
`_share_of` each quota. A quota of tokens per minute limits no answer, and holds 500 tokens for one.

Some models bill reasoning outside `completion_tokens`, where `max_tokens` may not limit it. A call
sets aside the most that its model has so billed, which shrinks by a tenth with each call and is
forgotten after a day. A call to such a model, or to one that has yet to finish a call, holds at
least `REASONING_RESERVE`, so near a quota's end these run one at a time.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from .config import Model, Quota
from .faults import Cause, Failure
from .formats import dollars
from .prompts import Prompt

# These five are in tokens.
SHORTEST_ANSWER = 16  # with room for fewer, no call is made
DEFAULT_ANSWER = 4096  # a budget or quota needs a limit, even if caller and model set none
FAIR_ANSWER = 1024  # a call waits for running ones, rather than be cut to fewer
FALLBACK_ANSWER = 250  # what a call leaves of a budget, in case it stalls
REASONING_RESERVE = 4096  # the least that a call holds, if `max_tokens` may not bound it
LARGEST_SHARE = 0.25  # of what is free in a quota, for one call
_HELD_RETRY = 2  # seconds


@dataclass(frozen=True)
class Window:
    """A quota in the current calendar period, UTC."""

    quota: Quota
    spent: float
    estimated: float  # the part of `spent` that no provider reported
    held: float  # by running calls
    resets: float

    @property
    def unspent(self) -> float:
        """What would be left if the running calls used nothing."""
        return max(0, self.quota.limit - self.spent)

    @property
    def is_mostly_spent(self) -> bool:
        """Whether at most half is unspent."""
        return self.unspent <= self.spent

    @property
    def left(self) -> float:
        """What is neither spent nor held."""
        return max(0, self.unspent - self.held)

    @property
    def share_left(self) -> float:
        """`left` as a share, from 0 to 1."""
        return self.left / self.quota.limit if self.left else 0


@dataclass(frozen=True)
class Limit:
    """A call's `max_tokens`, and what set it."""

    tokens: int | None
    source: str
    is_callers: bool = False


@dataclass(frozen=True)
class Demand:
    """What one call asks for."""

    model: Model
    prompt: Prompt
    money: float = math.inf  # what is left of the budget
    fallbacks: Sequence[Model] = ()  # that are asked if this call fails
    extra_reasoning: int = 0  # tokens that the model has billed beyond `max_tokens`
    may_overrun: bool = False  # it may bill more than that

    @property
    def least(self) -> int:
        """The fewest tokens that are worth asking for."""
        limits = (SHORTEST_ANSWER, self.prompt.max_tokens, self.model.max_output_tokens)
        return min(filter(None, limits))

    def most_cost(self, max_tokens: int) -> float:
        """The worst case of a call with this `max_tokens`, in USD."""
        return self.model.cost(self.prompt.most_tokens, max_tokens + self.extra_reasoning)

    def affordable(self, money: float) -> float:
        """The `max_tokens` that `money` pays for in the worst case."""
        left = money - self.most_cost(0)
        if left < 0:
            return 0
        price = self.model.cost(0, 1)
        return left / price if price else math.inf

    def room(self, quota: Quota, amount: float) -> float:
        """The `max_tokens` that an `amount` of a quota allows."""
        if quota.unit == "cost":
            return self.affordable(amount)
        if quota.unit == "requests":
            return math.inf if amount >= 1 else 0
        if quota.is_estimated:
            return math.inf if amount >= self.prompt.likely_tokens + self.least else 0
        return amount - self.prompt.most_tokens - self.extra_reasoning

    def reserve(self, window: Window) -> float:
        """The tokens to hold however short the answer. Near a quota's end, calls so take turns."""
        if not self.may_overrun:
            return 0
        return min(REASONING_RESERVE, self.room(window.quota, window.unspent))


def check_budget(demand: Demand) -> None:
    """Raise `Failure` if the budget does not pay for the shortest answer."""
    if demand.affordable(demand.money) < demand.least:
        needed = demand.most_cost(demand.least)
        raise Failure(Cause.BUDGET, f"it needs a budget of {dollars(needed)} or more")


def shortage(demand: Demand, windows: Sequence[Window], now: float) -> Failure | None:
    """Why the quotas would refuse a call even if no other were running."""
    for window in windows:
        quota = window.quota
        if demand.room(quota, quota.limit) < demand.least:
            size = dollars(quota.limit) if quota.unit == "cost" else f"{quota.limit:.0f}"
            return Failure(Cause.REQUEST, f"the request can never fit {quota}, which is {size}")
    used_up = [each for each in windows if demand.room(each.quota, each.unspent) < demand.least]
    if not used_up:
        return None
    last = max(used_up, key=lambda window: window.resets)
    wait = last.resets - now
    reason = f"{last.quota} has too little left, and resets in {math.ceil(wait)} s"
    return Failure(Cause.LIMITED, reason, retry_after=wait)


def answer_limit(demand: Demand, windows: Sequence[Window]) -> Limit:
    """The longest answer to ask for, given that there is no `shortage`.

    Raises:
        Failure: Running calls hold too much of a quota.
    """
    asked = [
        Limit(demand.prompt.max_tokens, "the request's max_tokens", is_callers=True),
        Limit(demand.model.max_output_tokens, "the model's max_output_tokens"),
    ]
    limits = [limit for limit in asked if limit.tokens]
    caps = []
    affordable = _share_of_budget(demand)
    if affordable < math.inf:
        caps.append(Limit(int(affordable), "what the budget pays for", is_callers=True))

    wanted = min(limit.tokens or math.inf for limit in asked + caps)
    for window in windows:
        tokens = _share_of(window, demand, wanted)
        if tokens < math.inf:
            is_callers = window.quota.of == "principal"
            caps.append(Limit(int(tokens), f"what {window.quota} leaves", is_callers))

    if caps and not limits:
        source = "the default under a budget or quota, which max_tokens or max_output_tokens raises"
        limits.append(Limit(DEFAULT_ANSWER, source))
    unlimited = Limit(None, "the provider's own")
    return min(limits + caps, key=lambda limit: limit.tokens or 0, default=unlimited)


def held_output(demand: Demand, limit: Limit, windows: Sequence[Window]) -> int:
    """The output tokens that a call with this limit holds."""
    reserve = min((demand.reserve(window) for window in windows), default=0)
    return int(max(limit.tokens or 0, reserve)) + demand.extra_reasoning


def _share_of_budget(demand: Demand) -> float:
    """One call's part of the budget, in tokens of answer.

    A call that stalls may be billed in full, so it leaves enough for the cheapest fallback,
    unless that would halve its own answer or deny the caller's `max_tokens`.
    """
    prompt = demand.prompt
    whole = demand.affordable(demand.money)
    if prompt.max_tokens and prompt.max_tokens <= whole:
        return whole
    costs = [Demand(model, prompt).most_cost(FALLBACK_ANSWER) for model in demand.fallbacks]
    share = demand.affordable(demand.money - min(costs, default=0))
    return share if share >= max(whole / 2, demand.least) else whole


def _share_of(window: Window, demand: Demand, wanted: float) -> float:
    """One call's part of a quota, in tokens of answer, so that others find room beside it.

    If the quota covers the caller's `max_tokens`, the call waits for that rather than get less.
    """
    free = demand.room(window.quota, window.left)
    unspent = demand.room(window.quota, window.unspent)
    is_covered = demand.prompt.max_tokens and wanted <= unspent
    fair = wanted if is_covered else min(wanted, FAIR_ANSWER, unspent)
    if free < int(max(fair, demand.reserve(window))):
        reason = f"running calls hold what is left of {window.quota}"
        raise Failure(Cause.HELD, reason, retry_after=_HELD_RETRY)
    return max(fair, free * LARGEST_SHARE)
