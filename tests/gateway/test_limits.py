"""Budgets, quotas, rate limits and the circuit breaker."""

import threading
from email.utils import formatdate

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from a2a_core.gateway import routing

from ..fake_hosts import WsgiHost
from ..wire import eventually
from .conftest import Rig
from .providers import DONE, answer, delta, refuse, stall, stream, talkative, until, usage


def test_a_budget_that_is_too_small_is_refused_before_spending(rig):
    provider = rig.add("a", answer("x"), prices=(0, 1000))
    task = rig.ask(budget=0.01)
    assert (task.state, provider.bodies) == ("rejected", [])
    assert task.status.text.endswith("nothing was spent. a/m: it needs a budget of $0.016 or more")
    assert task.metadata["policy_verdict"] == {"allowed": False, "reason": "No model fits the budget of $0.01"}
    assert rig.gateway.decisions()[0]["success"] is False
    assert rig.ask(budget=0.016).text == "x"


@settings(max_examples=25)
@given(
    text=st.text(min_size=1, max_size=300).filter(str.strip),
    prices=st.tuples(st.floats(0, 100), st.floats(0.1, 100)),
    budget=st.floats(0.001, 0.2),
    skill=st.sampled_from(["smart-routing", "fusion"]),
)
def test_providers_that_use_all_they_may_stay_within_the_budget(providers, text, prices, budget, skill):
    rig = Rig(providers)
    asked = [rig.add(name, talkative, prices) for name in "ab"]
    task = rig.ask(text, skill, budget=budget, targets=["a/m", "b/m"])
    spent = rig.report("cost-analysis")["totalCost"]
    rig.agent.close(0)
    assert task.state == ("completed" if any(provider.bodies for provider in asked) else "rejected")
    assert task.metadata["cost_envelope"]["actual"] == pytest.approx(spent)
    assert spent <= budget + 1e-12


def test_a_budget_of_zero_admits_only_free_models(rig):
    rig.add("paid", answer("paid"))
    free = rig.add("free", answer("free"), prices=(0, 0))
    assert rig.chain(budget=0).text == "free"
    assert "max_tokens" not in free.bodies[0]


def test_auto_prefers_a_model_whose_whole_answer_fits_the_budget(rig):
    rig.add("able", answer("able"), prices=(0, 100), model={"fit": {"general": 1}})
    rig.add("cheap", answer("cheap"), prices=(0, 10), model={"fit": {"general": 0}})
    rig.config["profile"] = "quality-first"
    assert [rig.ask(budget=budget).text for budget in (0.01, 1)] == ["cheap", "able"]


def test_what_a_failed_attempt_cost_is_gone_from_the_budget(rig):
    rig.add("empty", stream(delta("length"), usage(0, 60), DONE), prices=(0, 1e6))
    second = rig.add("second", talkative, prices=(0, 1e6))
    assert rig.chain(budget=100).metadata["cost_envelope"]["actual"] == 100
    assert second.bodies[0]["max_tokens"] == 40


def test_a_provider_that_ignores_the_limit_is_cut_off(rig):
    provider = rig.add("a", stream(*["word "] * 30, stall), prices=(0, 1e6))
    task = rig.ask(budget=20)
    assert (task.text, task.metadata["finish_reason"]) == ("word " * 20, "length")
    assert task.metadata["cost_envelope"]["actual"] == 20
    assert len(provider.bodies) == 1


def test_a_bill_beyond_the_budget_is_not_hidden(rig):
    rig.add("a", answer("x", tokens=(1, 500)), prices=(0, 1e6))
    metadata = rig.ask(budget=20).metadata
    assert (metadata["cost_envelope"]["actual"], metadata["policy_verdict"]["allowed"]) == (500, False)


@pytest.mark.parametrize(("per", "wait"), [("minute", 20), ("hour", 800), ("day", 22400), ("month", 1232000)])
def test_a_quota_resets_with_the_calendar(rig, per, wait):
    rig.add("a", answer("a"), quotas=[{"requests": 2, "per": per}])
    assert [rig.ask().output for _ in range(3)] == ["a", "a", ""]
    rig.clock.now += wait - 1
    assert rig.ask().status.text.endswith(f"its quota of requests per {per} has too little left, and resets in 1 s")
    rig.clock.now += 1
    assert rig.ask().text == "a"


@pytest.mark.parametrize("quota", [{"tokens": 1000}, {"cost": 0.001}])
def test_a_quota_of_tokens_or_money_limits_the_answer(rig, quota):
    provider = rig.add("a", talkative, prices=(1, 1), quotas=[{**quota, "per": "day"}])
    assert [rig.ask().state for _ in range(2)] == ["completed", "failed"]
    assert provider.bodies[0]["max_tokens"] in (925, 926)  # 74 are held for the prompt
    assert 0 < rig.report("quota-management")["quotas"][0]["percentRemaining"] < 4


@pytest.mark.parametrize("quota", [{"requests": 3}, {"tokens": 3 * 174}, {"cost": 3 * 174}])
def test_concurrent_requests_cannot_overspend_a_quota(rig, quota, monkeypatch):
    monkeypatch.setattr(routing, "HOLD_WAIT", 0)
    gate = threading.Event()
    provider = rig.add("a", answer(until(gate), "x"), prices=(1e6, 1e6), quotas=[{**quota, "per": "day"}])
    rig.warm_up(provider)
    for _ in range(12):
        rig.ask(wait=False, max_tokens=100)
    eventually(lambda: len(rig.gateway.decisions()) == 1 + 9)
    gate.set()
    eventually(lambda: len(rig.gateway.decisions()) == 1 + 12)
    assert len(provider.bodies) == 3
    assert rig.report("quota-management")["quotas"][0]["quotaUsed"] == (3 if "requests" in quota else 36)


def test_a_call_that_never_connected_uses_no_quota(rig, dead_url):
    rig.add("a", None, base_url=dead_url, quotas=[{"requests": 1, "tokens": 999, "per": "day"}])
    rig.ask()
    assert [row["quotaUsed"] for row in rig.report("quota-management")["quotas"]] == [0, 0]


@pytest.mark.parametrize(
    ("status", "retry_after", "pause"),
    [
        (429, "120", 120),
        (429, formatdate(1_900_000_045, usegmt=True), 45),
        (429, "soon", 10),
        (429, "9" * 400, 86400),
        (503, "7", 7),
    ],
    ids=["seconds", "date", "unreadable", "endless", "503"],
)
def test_retry_after_is_respected(rig, status, retry_after, pause):
    limited = rig.add("limited", refuse(status, Retry_After=retry_after))
    rig.add("spare", answer("spare"))
    assert rig.chain().text == "spare"
    limited.script = answer("back")
    rig.clock.now += pause - 1
    assert (rig.chain().text, rig.report("health")["lockoutCount"]) == ("spare", 1)
    rig.clock.now += 1
    assert (rig.chain().text, rig.report("health")["lockoutCount"]) == ("back", 0)


def test_the_breaker_opens_probes_once_and_closes(rig):
    provider = rig.add("a", refuse(500))
    rig.add("spare", answer("spare"))
    assert {rig.chain().text for _ in range(7)} == {"spare"}
    assert len(provider.bodies) == 5 + 1  # and the gateway's own check
    rig.clock.now += 30
    rig.chain()
    rig.clock.now += 29
    assert rig.chain().metadata["resilience_trace"][0]["error"] == "its circuit breaker is open"
    assert len(provider.bodies) == 6 + 2
    rig.clock.now += 1
    gate = threading.Event()
    provider.script = answer(until(gate), "back")
    probe = rig.chain(wait=False)
    eventually(lambda: len(provider.bodies) == 9)
    assert rig.chain().text == "spare"
    gate.set()
    WsgiHost(rig.agent).task(probe.id, "completed")
    assert (rig.chain().text, rig.report("health")["status"]) == ("back", "healthy")


def test_only_failures_in_a_row_open_the_breaker(rig):
    provider = rig.add("a", None, breaker_failures=2)
    for provider.script in (refuse(500), answer("x"), refuse(500), answer("last")):
        task = rig.ask()
    assert task.text == "last"


@pytest.mark.parametrize("status", [400, 403, 404, 413, 422, 429])
def test_a_refused_request_does_not_trip_the_breaker(rig, status):
    provider = rig.add("a", refuse(status, Retry_After="0"), breaker_failures=1)
    rig.ask()
    provider.script = answer("fine")
    assert rig.ask().text == "fine"


@pytest.mark.parametrize("script", [refuse(400), stream(delta("length"), DONE), stream(delta("content_filter"), DONE)])
def test_one_callers_request_does_not_lower_a_models_score_for_others(rig, script):
    provider = rig.add("a", script)
    assert rig.ask().status.error_code == -32602
    provider.script = answer("fine")
    assert rig.ask().metadata["routing_decision"]["factors"][1] == {
        "name": "health",
        "value": 1,
        "weight": 0.25,
        "contribution": 0.25,
    }


def test_a_probe_that_proves_nothing_makes_way_for_the_next(rig):
    provider = rig.add("a", refuse(500), breaker_failures=1)
    rig.ask()
    rig.clock.now += 30
    provider.script = refuse(400)
    rig.ask()
    assert rig.report("health")["degradedProviders"][0]["state"] == "HALF_OPEN"
    provider.script = answer("fine")
    assert rig.ask().text == "fine"


def test_a_full_provider_is_passed_over(rig):
    provider = rig.add("a", stall, max_concurrent=1)
    rig.add("spare", answer("spare"))
    rig.chain(wait=False)
    assert provider.stalled.wait(10)
    assert rig.chain().text == "spare"
    health = rig.report("health")
    assert health["activeRateLimits"] == [{"key": "a", "queued": 0, "running": 1, "maxConcurrent": 1}]
    assert health["status"] == "healthy"
