"""What is booked for a call, and what a budget or quota lets through, against providers as they really bill."""

import threading

import pytest

from a2a_core import Limits
from a2a_core.gateway import routing
from a2a_core.gateway import usage as usage_module

from ..fake_hosts import WsgiHost
from ..wire import eventually, omni, v03, v1
from .providers import DONE, answer, delta, event, refuse, stall, stream, talkative, until, usage

STOP = delta("stop")


def details(reasoning):
    return {"completion_tokens_details": {"reasoning_tokens": reasoning}}


USAGES = {
    "reasoning only in the total": ([STOP, usage(12, 2, total_tokens=331)], 319),
    "and in the details": ([STOP, usage(12, 2, total_tokens=331, **details(317))], 319),
    "only in the details": ([STOP, usage(12, 2, **details(317))], 319),
    "within the completion": ([STOP, usage(12, 319, total_tokens=331, **details(317))], 319),
    "no completion": ([STOP, usage(12, None, total_tokens=331)], 319),
    "a total that is too low": ([STOP, usage(12, 2, total_tokens=0)], 2),
    "floats": ([STOP, usage(12.0, 2.0)], 2),
    "other names": ([STOP, event({"usage": {"input_tokens": 12, "output_tokens": 2}})], 2),
    "Groq": ([STOP, event({"x_groq": {"usage": {"prompt_tokens": 12, "completion_tokens": 2}}})], 2),
    "running totals": ([usage(12, 1), "y", usage(12, 2), STOP], 2),
    "zeros at the end": ([usage(12, 2), STOP, usage(0, 0)], 2),
}


@pytest.mark.parametrize("form", USAGES)
def test_all_that_a_provider_bills_is_booked(rig, form):
    steps, output = USAGES[form]
    rig.add("a", stream("x", *steps, DONE), prices=(1, 10))
    metadata = rig.ask().metadata
    assert metadata["usage"] == {"prompt_tokens": 12, "completion_tokens": output, "estimated": False}
    [booked] = rig.report("cost-analysis")["providerCosts"]
    assert (booked["tokens"], booked["cost"]) == (12 + output, (12 + 10 * output) / 1e6)


def test_a_count_from_early_in_the_stream_is_not_taken_for_the_bill(rig):
    rig.add("a", stream(usage(12, 1), *["word"] * 50, STOP, DONE))
    assert rig.ask().metadata["usage"] == {"prompt_tokens": 12, "completion_tokens": 50, "estimated": True}


def test_reasoning_that_max_tokens_does_not_limit_stays_within_quota_and_budget(rig):
    script = stream("OK", STOP, usage(12, 2, total_tokens=331), DONE)
    provider = rig.add("a", script, prices=(3, 15), quotas=[{"cost": 0.02, "per": "day"}])
    assert rig.ask().text == "OK"
    assert rig.ask(budget=0.004).state == "rejected"
    for _ in range(10):
        rig.ask()
    assert len(provider.bodies) == 4  # at $0.004821 each


@pytest.mark.parametrize(("first", "later", "quota", "at_once"), [(None, 317, 0.02, 1), (100, 2000, 0.2, 3)])
def test_calls_that_may_reason_past_max_tokens_cannot_pass_a_quota_together(
    rig, monkeypatch, first, later, quota, at_once
):
    def thinks(tokens, *steps):
        return stream(*steps, "OK", STOP, usage(12, 2, total_tokens=14 + tokens), DONE)

    monkeypatch.setattr(routing, "HOLD_WAIT", 0)
    provider = rig.add("a", None, prices=(3, 15), quotas=[{"cost": quota, "per": "day"}])
    rig.start()
    if first:
        provider.script = thinks(first)
        rig.ask()
    gate = threading.Event()
    provider.script = thinks(later, until(gate))
    for _ in range(20):
        rig.ask(wait=False, max_tokens=16)
    eventually(lambda: len(provider.bodies) + len(rig.gateway.decisions()) == 20 + 2 * bool(first))
    gate.set()
    eventually(lambda: len(rig.gateway.decisions()) == 20 + bool(first))
    assert len(provider.bodies) - bool(first) == at_once
    assert rig.report("cost-analysis")["totalCost"] <= quota


def thoughts(count):
    return delta(reasoning_content=" hm") * count


COUNTING = "one two three four five "
WITHIN_THE_LIMIT = {
    "reasoning outside it": [thoughts(200), COUNTING, STOP, usage(5, 6, total_tokens=211)],
    "letter by letter": [*COUNTING, STOP, usage(5, 6)],
}


@pytest.mark.parametrize("form", WITHIN_THE_LIMIT)
@pytest.mark.parametrize("budget", [None, 1])
@pytest.mark.parametrize("quotas", [[], [{"cost": 1, "per": "day"}], [{"tokens": 200, "per": "day"}]])
def test_an_answer_within_max_tokens_is_whole_however_many_chunks_come(rig, form, budget, quotas):
    provider = rig.add("a", stream(*WITHIN_THE_LIMIT[form], DONE), quotas=quotas)
    rig.warm_up(provider)
    task = rig.ask(max_tokens=8, budget=budget)
    assert (task.text, task.metadata["finish_reason"]) == (COUNTING, "stop")


def test_nor_do_small_chunks_use_up_a_budget(rig):
    rig.add("a", stream(*WITHIN_THE_LIMIT["letter by letter"], DONE), prices=(0, 1e6))
    assert rig.ask(max_tokens=8, budget=8).text == COUNTING


@pytest.mark.parametrize("limit", ["budget", "provider", "principal"])
def test_reasoning_is_cut_where_the_money_ends(rig, limit):
    quotas = {"quotas": [{"cost": 100, "per": "day"}]}
    provider = rig.add("a", stream(thoughts(200), stall), prices=(0, 1e6), **(quotas if limit == "provider" else {}))
    rig.config["principals"] = {"ann": quotas if limit == "principal" else {}}
    rig.warm_up(provider)
    options = {"max_tokens": 8, "budget": 100 if limit == "budget" else None}
    task = rig.agent.send("Hi", principal="ann", metadata=options)
    assert task.status.text.endswith("its reasoning used up the budget or a cost quota, and it gave no answer")
    assert task.metadata["cost_envelope"]["actual"] == 100


def test_a_call_that_outgrows_its_hold_takes_only_what_others_do_not_hold(rig):
    provider = rig.add("a", stream(thoughts(40), stall), prices=(0, 1e6), quotas=[{"cost": 100, "per": "day"}])
    rig.warm_up(provider)
    rig.ask(wait=False, max_tokens=8)
    eventually(lambda: rig.quota()["quotaHeld"] == 64)
    assert rig.ask(max_tokens=8).metadata["cost_envelope"]["actual"] == 100 - 64


def test_a_model_that_never_reports_usage_needs_no_reserve_once_it_has_answered(rig):
    provider = rig.add("a", answer("x", tokens=None), quotas=[{"tokens": 9000, "per": "day"}])
    rig.ask()
    provider.script = stall
    rig.ask(wait=False, max_tokens=16)
    assert provider.stalled.wait(10) and rig.quota()["quotaHeld"] == 74 + 16


def test_a_call_that_stalls_leaves_some_of_the_budget_for_the_fallback(rig):
    slow = rig.add("slow", stall, prices=(0, 1e6), timeout=0.03, stops_on_close=False)
    good = rig.add("good", talkative, prices=(0, 1e6))
    assert rig.chain(budget=1000).text == "word"
    eventually(lambda: slow.bodies)
    assert (slow.bodies[0]["max_tokens"], good.bodies[0]["max_tokens"]) == (750, 250)


@pytest.mark.parametrize(
    ("options", "fallback", "tokens"),
    [
        ({"budget": 1000, "max_tokens": 900}, {}, 900),
        ({"budget": 1000, "max_tokens": 10**6}, {}, 750),
        ({"budget": 400}, {}, 400),
        ({"budget": 1000}, {"prices": (0, 0)}, 1000),
        ({"budget": 1000}, {"enabled": False}, 1000),
    ],
)
def test_but_not_at_any_price_to_its_own_answer(rig, options, fallback, tokens):
    first = rig.add("first", talkative, prices=(0, 1e6))
    rig.add("fallback", None, **{"prices": (0, 1e6)} | fallback)
    assert (rig.chain(**options).text, first.bodies[0]["max_tokens"]) == ("word", tokens)


def test_a_model_is_not_priced_out_for_good_by_one_long_thought(rig):
    provider = rig.add("a", stream("OK", STOP, usage(12, 2, total_tokens=90_000), DONE))
    rig.ask()
    provider.script = answer("OK")
    assert rig.ask(budget=0.01).state == "rejected"
    rig.clock.now += 86400
    assert rig.ask(budget=0.01).text == "OK"


@pytest.mark.parametrize("bytes_per_token", [1, 2])
def test_streams_that_are_left_early_never_pass_a_cost_quota(rig, bytes_per_token):
    provider = rig.add("a", stream("word", stall), prices=(2.5, 10), quotas=[{"cost": 0.25, "per": "day"}])
    rig.start()
    for _ in range(30):
        rig.leave("x" * 16_000)
    billed = len(provider.bodies) * (16_000 / bytes_per_token * 2.5 + 50 * 10) / 1e6
    quota = rig.quota()
    assert 0.1 < billed <= quota["quotaUsed"] == quota["quotaEstimated"] <= 0.25


def test_a_stream_that_is_left_counts_for_the_time_that_it_may_have_reasoned_unseen(rig, monkeypatch):
    elapsed = []
    monkeypatch.setattr(usage_module, "monotonic", lambda: sum(elapsed))
    script = stream(lambda _: elapsed.append(seconds), "word", stall)
    rig.add("a", script, prices=(0, 1), quotas=[{"cost": 1, "per": "day"}])
    rig.start()
    used = [0]
    for seconds in (0, 4, 60):  # noqa: B007
        rig.leave()
        used.append(round(rig.quota()["quotaUsed"] * 1e6) - sum(used))
    assert used[1:] == [4 + 100, 4 + 100 + 4 * 500, 4096]
    assert rig.report("cost-analysis")["totalCost"] == 3 / 1e6


def test_a_provider_that_finishes_and_bills_a_closed_stream_never_passes_a_quota(rig):
    quotas = [{"cost": 0.25, "per": "day"}]
    provider = rig.add("a", stream("word", stall), prices=(0, 10), stops_on_close=False, quotas=quotas)
    rig.start()
    for _ in range(20):
        rig.leave()
    billed = sum(body["max_tokens"] for body in provider.bodies) * 10 / 1e6
    assert 0.24 < billed == rig.quota()["quotaUsed"] <= 0.25


def test_an_estimate_takes_its_upper_bound_from_the_budget(rig):
    rig.add("silent", stream(STOP, DONE), prices=(1e6, 0))
    second = rig.add("second", talkative, prices=(0, 1e6))
    rig.chain("x" * 100, budget=200)
    assert second.bodies[0]["max_tokens"] == 200 - (100 + 72)


@pytest.mark.parametrize(
    ("calls", "options", "model"), [(1, {"max_tokens": 10**6}, {}), (10, {}, {"max_output_tokens": 32_000})]
)
def test_running_calls_leave_room_for_others(rig, calls, options, model):
    gate = threading.Event()

    def script(exchange):
        if exchange.body["messages"][0]["content"] == "Hi":
            gate.wait(20)
        talkative(exchange)

    provider = rig.add("a", script, prices=(2.5, 10), model=model, quotas=[{"cost": 2, "per": "day"}])
    for _ in range(calls):
        rig.ask(wait=False, **options)
    eventually(lambda: len(provider.bodies) == calls)
    assert rig.ask("Me too").text == "word"
    gate.set()
    eventually(lambda: len(rig.gateway.decisions()) == calls + 1)
    assert rig.report("cost-analysis")["totalCost"] <= 2


@pytest.mark.parametrize("quota", [{"tokens": 20_000}, {"cost": 20_000}])
def test_a_max_tokens_that_a_quota_covers_is_not_lowered_to_leave_room(rig, quota, monkeypatch):
    monkeypatch.setattr(routing, "HOLD_WAIT", 0)
    provider = rig.add("a", stall, prices=(0, 1e6), quotas=[{**quota, "per": "day"}])
    rig.ask(wait=False, max_tokens=12_000)
    assert provider.stalled.wait(10) and provider.bodies[0]["max_tokens"] == 12_000
    assert WsgiHost(rig.agent).call("message/send", omni(max_tokens=12_000)).status == 429


@pytest.fixture
def all_held(rig):
    gate = threading.Event()
    provider = rig.add("a", answer(until(gate), "x"), quotas=[{"tokens": 1000, "per": "day"}])
    rig.ask(wait=False)
    eventually(lambda: provider.bodies)
    yield gate
    gate.set()


def test_a_call_waits_for_the_holds_of_others(rig, all_held, monkeypatch):
    monkeypatch.setattr(routing.Stop, "wait", lambda self, seconds: all_held.set())
    task = rig.ask()
    assert (task.text, len(task.metadata["resilience_trace"])) == ("x", 1)
    assert rig.report("cost-analysis")["fallbackRate"] == 0


def test_the_wait_is_brief_and_so_is_the_time_to_try_again(rig, all_held, monkeypatch):
    monkeypatch.setattr(routing, "HOLD_WAIT", 0.05)
    reply = WsgiHost(rig.agent).call("message/send", omni())
    assert (reply.status, reply.headers["retry-after"]) == (429, "2")
    assert reply.json["error"]["message"].endswith("running calls hold what is left of its quota of tokens per day")
    assert rig.report("health")["status"] == "healthy"


def test_a_process_never_takes_its_own_hold_for_a_dead_workers(rig, all_held):
    rig.clock.now += 600
    assert rig.quota()["quotaHeld"] == 1000


def test_a_cancel_ends_the_wait(rig, all_held, monkeypatch):
    waiting = threading.Event()
    wait = routing.Stop.wait
    monkeypatch.setattr(routing.Stop, "wait", lambda self, seconds: (waiting.set(), wait(self, 20)))
    task = rig.ask(wait=False)
    assert waiting.wait(10)
    rig.agent.tasks.cancel(task.id)
    assert eventually(rig.gateway.decisions, 5)[0]["error"] == "a/m: the task was stopped"


def test_many_callers_who_use_all_they_may_never_overspend(rig):
    rig.add("a", talkative, prices=(2.5, 10), quotas=[{"cost": 0.1, "per": "day"}])
    for _ in range(30):
        rig.ask(wait=False, max_tokens=10**6)
    eventually(lambda: len(rig.gateway.decisions()) == 30)
    assert 0.099 < rig.report("cost-analysis")["totalCost"] <= 0.1


def test_a_token_quota_for_a_minute_admits_on_an_estimate(rig):
    provider = rig.add("a", answer("x", tokens=(8200, 100)), quotas=[{"tokens": 30_000, "per": "minute"}])
    assert [rig.ask("x" * 32_768).state for _ in range(4)] == ["completed"] * 3 + ["failed"]
    assert "max_tokens" not in provider.bodies[0]
    rig.clock.now += 20
    assert rig.ask("x" * 32_768).text == "x"


@pytest.mark.parametrize(
    ("quota", "size", "named"),
    [
        ({"tokens": 30_000, "per": "minute"}, 130_000, "tokens per minute, which is 30000"),
        ({"tokens": 30_000, "per": "day"}, 32_768, "tokens per day, which is 30000"),
        ({"cost": 0.03, "per": "minute"}, 32_768, "cost per minute, which is $0.03"),
    ],
)
def test_what_can_never_fit_says_so_and_names_no_time(rig, quota, size, named):
    provider = rig.add("a", answer("x"), quotas=[quota])
    reply = WsgiHost(rig.agent).call("message/send", omni("x" * size))
    assert (reply.json["error"]["code"], "retry-after" in reply.headers, provider.bodies) == (-32602, False, [])
    assert reply.json["error"]["message"].endswith(f"a/m: the request can never fit its quota of {named}")
    assert rig.report("health")["status"] == "healthy"


@pytest.mark.parametrize(
    ("method", "params"),
    [("message/send", omni()), ("smartRouting", omni()), ("SendMessage", v1()), ("message/send", v03())]
    + [("fusion", omni(combo="all"))],
)
def test_a_refusal_for_quota_says_when_to_try_again(rig, method, params):
    rig.add("a", answer("x"), quotas=[{"requests": 1, "per": "minute"}, {"requests": 1, "per": "hour"}])
    rig.add("b", answer("x"), quotas=[{"requests": 1, "per": "day"}])
    rig.chain(), rig.chain()
    host = WsgiHost(rig.agent)
    reply = host.call(method, params)
    assert (reply.status, reply.headers["retry-after"]) == (429, "800")
    rig.clock.now += 800
    assert "result" in host.call(method, params).json


@pytest.mark.parametrize("status", [429, 503])
def test_a_providers_own_wait_is_passed_on(rig, status):
    rig.add("a", refuse(status, Retry_After="7"))
    replies = [WsgiHost(rig.agent).call("message/send", omni()) for _ in range(2)]
    assert [(reply.status, reply.headers["retry-after"]) for reply in replies] == [(429, "7")] * 2


def test_a_refusal_for_budget_is_the_callers_error(rig):
    rig.add("a", answer("x"))
    rig.add("off", None, enabled=False)
    reply = WsgiHost(rig.agent).call("message/send", omni(budget=0))
    assert (reply.status, reply.json["error"]["code"]) == (200, -32602)
    task = rig.ask(budget=0)
    assert (task.state, task.metadata["policy_verdict"]["allowed"]) == ("rejected", False)


def test_a_request_that_times_out_and_falls_back_is_one_request(rig):
    rig.add("slow", stall, timeout=0.03)
    rig.add("good", answer("x"))
    assert [rig.chain().text for _ in range(4)] == ["x"] * 4
    report = rig.report("cost-analysis")
    assert (report["totalRequests"], report["fallbackRate"]) == (4, 1)
    assert [(row["id"], row["requests"], row["tokens"]) for row in report["providerCosts"]] == [
        ("good", 4, 48),
        ("slow", 0, 20),
    ]


def test_a_request_that_costs_and_gets_no_answer_is_one_request_too(rig):
    rig.add("a", stream(STOP, usage(10, 0), DONE))
    rig.add("b", stream(STOP, usage(10, 0), DONE))
    rig.add("c", refuse(500))
    rig.chain(), rig.ask(model="c/m")
    report = rig.report("cost-analysis")
    assert (report["totalRequests"], report["fallbackRate"], report["totalCost"]) == (1, 1, 0.00002)


def thinks_to_the_limit(*steps):
    return lambda exchange: stream(*steps, delta("length"), usage(12, exchange.body["max_tokens"]), DONE)(exchange)


@pytest.mark.parametrize("steps", [[], [delta(reasoning_content="Hm")], [delta(reasoning="Hm"), "\n\n"]])
@pytest.mark.parametrize(
    ("options", "model", "tokens", "source", "code"),
    [
        ({}, {}, 4096, "the default under a budget or quota, which max_tokens or max_output_tokens raises", -32603),
        ({}, {"max_output_tokens": 900}, 900, "the model's max_output_tokens", -32603),
        ({"max_tokens": 50}, {}, 50, "the request's max_tokens", -32602),
        ({"budget": 64}, {}, 64, "what the budget pays for", -32602),
    ],
)
def test_an_answer_that_reasoning_used_up_names_the_limit(rig, steps, options, model, tokens, source, code):
    rig.add("a", thinks_to_the_limit(*steps), prices=(0, 1e6), model=model, quotas=[{"cost": 1e6, "per": "day"}])
    error = WsgiHost(rig.agent).error("message/send", omni(metadata=options))
    assert error["message"].endswith(f"spent {tokens} tokens on reasoning, and gave no answer; the limit is {source}")
    assert (error["code"], rig.report("cost-analysis")["totalCost"]) == (code, tokens)


def test_a_callers_own_quota_that_reasoning_used_up_is_no_fault_of_the_model(rig):
    rig.add("a", thinks_to_the_limit())
    rig.config["principals"] = {"ann": {"quotas": [{"tokens": 500, "per": "day"}]}}
    status = rig.agent.send("Hi", principal="ann").status
    assert status.error_code == -32602 and status.text.endswith("what your quota of tokens per day leaves")
    assert rig.report("health")["status"] == "healthy"


THOUGHTS = [
    delta(reasoning_content="Hm"),
    delta(reasoning_details=[{"type": "reasoning.encrypted", "data": "AAAA"}]),
    delta(content=[{"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]}]),
]


@pytest.mark.parametrize("thought", THOUGHTS, ids=["text", "encrypted", "pieces"])
def test_reasoning_counts_as_a_token_for_the_timeout(rig, thought, monkeypatch):
    elapsed = []
    monkeypatch.setattr("a2a_core.gateway.upstream.monotonic", lambda: sum(elapsed))
    add_piece = usage_module.Meter.add_piece

    def slowly(self, *piece):
        elapsed.append(40)
        add_piece(self, *piece)

    monkeypatch.setattr(usage_module.Meter, "add_piece", slowly)
    rig.add("a", answer(*[thought] * 5, "42"))
    assert (rig.ask().text, sum(elapsed)) == ("42", 240)


def test_a_task_does_not_expire_while_its_model_thinks(rig):
    gate = threading.Event()
    for name in "ab":
        rig.add(name, answer(THOUGHTS[0], until(gate), "42"))
    host = WsgiHost(rig.start(limits=Limits(ttl=0.8)))
    tasks = [rig.chain(skill=skill, wait=False) for skill in ("smart-routing", "fusion")]
    assert not gate.wait(1.1)
    rig.agent.tasks.sweep()
    gate.set()
    for task in tasks:
        host.task(task.id, "completed")
