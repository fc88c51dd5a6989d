"""smart-routing: choosing, streaming, failing over and cancelling."""

import threading

import pytest

from a2a_core.gateway import router, routing, upstream
from a2a_core.gateway import usage as usage_module

from ..fake_hosts import WsgiHost
from ..wire import eventually
from .providers import (
    DONE,
    SECRET,
    Providers,
    answer,
    break_off,
    delta,
    event,
    keep_alive,
    refuse,
    reply,
    stall,
    stream,
    until,
    usage,
)

SSE = {"Content-Type": "text/event-stream"}


def test_an_answer_comes_with_its_real_figures(rig):
    provider = rig.add("a", answer("Hel", "lo", tokens=(1000, 500)), prices=(3, 15), api_key="k-1")
    task = rig.ask("12345678", temperature=0.5)
    assert task.text == "Hello"
    assert provider.bodies == [
        {
            "model": "m",
            "messages": [{"role": "user", "content": "12345678"}],
            "stream": True,
            "stream_options": {"include_usage": True},
            "temperature": 0.5,
        }
    ]
    assert provider.exchanges[0].path.endswith("/v1/chat/completions")
    assert provider.exchanges[0].headers["Authorization"] == "Bearer k-1"
    explanation = task.metadata["routing_explanation"]
    assert explanation.startswith('Selected m via provider "a" (latency: ') and explanation.endswith("cost: $0.0105)")
    assert task.metadata["cost_envelope"] == {"estimated": 0.007518, "actual": 0.0105, "currency": "USD"}
    assert task.metadata["usage"] == {"prompt_tokens": 1000, "completion_tokens": 500, "estimated": False}
    assert task.metadata["policy_verdict"] == {"allowed": True, "reason": "No budget was set"}
    [step] = task.metadata["resilience_trace"]
    assert (step["event"], step["provider"], step["timestamp"]) == ("primary_selected", "a", "2030-03-17T17:46:40.000Z")


def test_the_request_bends_to_a_providers_settings(rig):
    provider = rig.add("a", answer("x"), max_tokens_field="max_completion_tokens", stream_usage=False)
    rig.config["providers"]["a"]["base_url"] += "/?api-version=1"
    rig.ask(max_tokens=7.0)
    assert provider.bodies[0].keys() == {"model", "messages", "stream", "max_completion_tokens"}
    assert repr(provider.bodies[0]["max_completion_tokens"]) == "7"
    assert provider.exchanges[0].path.endswith("/v1/chat/completions?api-version=1")
    assert "Authorization" not in provider.exchanges[0].headers


def test_tokens_leave_before_the_provider_has_finished(rig):
    gate = threading.Event()
    rig.add("a", answer("first", until(gate), "second"))
    texts = (update.text for update in rig.agent.stream("Hi") if update.text)
    assert next(texts) == "first"
    assert rig.gateway.decisions() == []
    gate.set()
    assert list(texts) == ["second"]


SPLIT = 'data: {"choices":[{"delta":{"content":"ok é"}}]}\r\n\r\n'.encode()


@pytest.mark.parametrize(
    "script",
    [
        stream(*(bytes([byte]) for byte in SPLIT), DONE),
        stream(b": comment\n\n", event({"choices": []}), delta(content=None), "ok é", DONE),
        stream(delta(reasoning_content="hmm"), delta("stop", content="ok é")),
        stream("ok é", delta("stop"), break_off),
        reply(200, delta("stop", content="ok é"), SSE),
    ],
    ids=["byte by byte", "empty events", "reasoning and no DONE", "cut after the finish", "content-length"],
)
def test_streams_that_differ_in_form_give_the_same_answer(rig, script):
    rig.add("a", script)
    assert rig.ask().text == "ok é"


def test_missing_usage_is_estimated_and_marked(rig):
    rig.add("a", answer("a" * 20, "b" * 20, tokens=None))
    metadata = rig.ask("x" * 40).metadata
    assert metadata["usage"] == {"prompt_tokens": 14, "completion_tokens": 10, "estimated": True}
    assert metadata["cost_envelope"]["actual"] == rig.report("cost-analysis")["unreportedCost"] == 0.000034


FAULTS = {
    "it refused the request (HTTP 400)": refuse(400),
    "it refused the gateway's key (HTTP 401)": refuse(401),
    "it is rate-limited (HTTP 429)": refuse(429),
    "it reported an error (HTTP 500)": refuse(500),
    "it reported an error": stream(event({"error": {"message": SECRET}})),
    "its stream broke off": stream(break_off),
    "its answer was empty (finish reason: other)": stream(delta(SECRET), DONE),
    "it sent something other than a chat-completion chunk": stream(delta(content={"secret": SECRET})),
    "it did not answer with an event stream": reply(200, SECRET.encode(), {"Content-Type": "text/html"}),
    "it sent an event of over 1048576 bytes": stream("x" * upstream.LARGEST_EVENT),
}


@pytest.mark.parametrize("reason", FAULTS)
def test_it_fails_over_before_the_first_token_and_leaks_nothing(rig, reason, caplog):
    rig.add("bad", FAULTS[reason], api_key="sk-private")
    rig.add("good", answer("fine"))
    task = rig.chain()
    assert task.text == "fine"
    trace = [(step["event"], step["provider"], step["error"]) for step in task.metadata["resilience_trace"]]
    assert trace == [("primary_selected", "bad", reason), ("fallback_needed", "good", None)]
    assert rig.gateway.decisions()[0]["fallbacksTriggered"] == [{"provider": "bad", "model": "m", "reason": reason}]
    seen = repr([task, rig.ask(model="bad/m"), rig.ask(skill="health"), rig.gateway.decisions()])
    assert SECRET not in seen and "sk-private" not in seen + caplog.text
    assert f"bad/m: {reason}" in caplog.text and "\x1b" not in caplog.text


@pytest.mark.parametrize("script", [stall, stream(stall), stream(keep_alive)], ids=["head", "body", "keep-alive"])
def test_it_fails_over_from_a_stall(rig, script):
    rig.add("slow", script, timeout=0.05)
    rig.add("good", answer("fine"))
    task = rig.chain()
    assert (task.text, task.metadata["resilience_trace"][0]["error"]) == ("fine", "it sent no token for 0.05 s")


def test_providers_that_cannot_be_asked_are_passed_over_and_named(rig, dead_url, monkeypatch):
    monkeypatch.setenv("BROKEN_KEY", "two\nlines")
    rig.add("dead", None, base_url=dead_url)
    rig.add("off", None, enabled=False)
    keyed = rig.add("keyed", answer("fine"), api_key_env="BROKEN_KEY")
    assert rig.chain().status.text == (
        "No model answered. dead/m: it could not be reached; off/m: it is disabled; "
        "keyed/m: the variable that its api_key_env names holds no key"
    )
    monkeypatch.setenv("BROKEN_KEY", "mended\n")
    assert rig.chain().text == "fine"
    assert keyed.exchanges[0].headers["Authorization"] == "Bearer mended"


def test_the_key_goes_only_to_a_provider_with_a_trusted_certificate(rig, tls, monkeypatch):
    with Providers() as server:
        server.socket = tls.server.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        provider = server.add(answer("fine"))
        rig.add("a", None, base_url=provider.url.replace("http:", "https:"), api_key="sk-private")
        assert ("could not be reached" in rig.ask().status.text, provider.bodies) == (True, [])
        monkeypatch.setenv("SSL_CERT_FILE", str(tls.file))
        rig.start()
        assert rig.ask().text == "fine"
        assert provider.exchanges[0].headers["Authorization"] == "Bearer sk-private"
        server.shutdown()


def test_a_redirect_is_not_followed(rig):
    elsewhere = rig.add("elsewhere", answer("x"))
    rig.add("a", refuse(307, Location=elsewhere.url + "/chat/completions"), api_key="sk-private")
    assert "HTTP 307" in rig.ask(model="a/m").status.text
    assert elsewhere.bodies == []


@pytest.mark.parametrize(
    "ending",
    [[break_off], [], [event({"error": {"message": SECRET}}), DONE], [delta("error"), DONE], [b"data: {\n\n"]],
    ids=["cut", "early end", "error event", "error finish", "not JSON"],
)
def test_a_stream_cut_after_the_first_token_fails_the_task(rig, ending):
    rig.add("a", stream("Half", *ending))
    spare = rig.add("spare", answer("other"))
    task = rig.chain()
    assert (task.state, task.output, spare.bodies) == ("failed", "Half", [])
    assert task.status.text.startswith("The answer is incomplete. a/m: ")
    [decision] = rig.gateway.decisions()
    assert (decision["success"], decision["cost"]) == (False, 0.000007)


def test_an_endless_answer_is_cut(rig, monkeypatch):
    monkeypatch.setattr(upstream, "LARGEST_ANSWER", 10)
    rig.add("a", stream("12345", "67890", "1", stall))
    task = rig.ask()
    assert (task.output, task.status.text) == (
        "1234567890",
        "The answer is incomplete. a/m: its answer passed 10 bytes",
    )


@pytest.mark.parametrize("script", [stall, stream(stall), stream("Half", stall)], ids=["head", "body", "answer"])
def test_cancel_closes_the_upstream_call(rig, script):
    provider = rig.add("a", script, breaker_failures=1)
    spare = rig.add("spare", answer("other"))
    task = rig.chain(wait=False)
    assert provider.stalled.wait(10)
    WsgiHost(rig.agent).result("CancelTask", {"id": task.id})
    assert provider.hung_up.wait(10)
    assert eventually(rig.gateway.decisions)[0]["error"] == "a/m: the task was stopped"
    assert spare.bodies == [] and rig.report("health")["status"] == "healthy"


def test_a_model_is_named_with_or_without_its_provider(rig):
    rig.add("a", refuse(500), models={"org/big": {}})
    rig.add("b", answer("from b"), models={"org/big": {}})
    rig.add("c", answer("from c"))
    assert rig.ask(model="a/org/big").state == "failed"
    assert rig.ask(model="org/big").text == "from b"
    assert rig.ask(model="c/m", combo="all").text == "from c"
    assert rig.ask(model="auto", combo="all").text == "from b"


def test_auto_logs_the_weighted_factors(rig):
    rig.add("dear", answer("dear"), prices=(4, 8))
    rig.add("cheap", answer("cheap"), model={"fit": {"coding": 0.7}}, quotas=[{"requests": 10, "per": "day"}])
    assert rig.ask(role="coding").text == "cheap"
    [decision] = rig.gateway.decisions()
    assert [(factor["name"], factor["value"], factor["weight"]) for factor in decision["factors"]] == [
        ("quota", 1, 0.2),
        ("health", 1, 0.25),
        ("costInv", pytest.approx(0.75), 0.2),
        ("latencyInv", 1, 0.15),
        ("taskFit", 0.7, 0.1),
        ("stability", 1, 0.1),
    ]
    assert decision["score"] == pytest.approx(0.92) == sum(factor["contribution"] for factor in decision["factors"])
    assert (decision["taskType"], decision["comboId"], decision["providerSelected"]) == ("coding", "default", "cheap")
    assert (decision["success"], decision["cost"]) == (True, 0.000014)


@pytest.mark.parametrize(("profile", "winner"), [("cost-saver", "cheap"), ("quality-first", "able")])
def test_a_profile_shifts_the_choice(rig, profile, winner):
    rig.add("able", answer("able"), prices=(9, 9), model={"fit": {"general": 0.9}})
    rig.add("cheap", answer("cheap"))
    rig.config["profile"] = profile
    assert rig.ask().text == winner


@pytest.fixture
def seconds(monkeypatch):
    """Makes a step by which a provider takes that long, on a stopwatch that nothing else moves."""
    elapsed = []
    for module in (usage_module, routing):
        monkeypatch.setattr(module, "monotonic", lambda: sum(elapsed))
    return lambda *times: lambda exchange: elapsed.append(times[(len(exchange.provider.bodies) - 1) % len(times)])


@pytest.mark.parametrize(
    ("first", "second", "p95"), [((2,), (1,), 2000), ((1, 2), (2,), 2000)], ids=["latency", "stability"]
)
def test_auto_follows_what_it_measured(rig, seconds, first, second, p95):
    rig.add("a", answer(seconds(*first), "a"))
    rig.add("b", answer(seconds(*second), "b"))
    for model in ("a/m", "b/m") * 2:
        rig.ask(model=model)
    assert rig.ask().text == "b"
    assert rig.gateway.decisions()[-1]["latencyMs"] == second[0] * 1000
    assert rig.report("health")["telemetry"]["p95"] == p95


def test_auto_spreads_load_by_the_quota_left(rig):
    for name in "ab":
        rig.add(name, answer(name), quotas=[{"requests": 4, "per": "day"}])
    rig.ask(model="a/m")
    rig.clock.now += 301  # its latency is forgotten, so only the quota tells them apart
    assert rig.ask().text == "b"


def test_auto_avoids_a_failing_model_and_gives_it_another_chance_later(rig):
    flaky = rig.add("flaky", refuse(500))
    rig.add("sound", answer("sound"), prices=(9, 9))
    assert [rig.ask().text for _ in range(3)] == ["sound"] * 3
    assert len(flaky.bodies) == 1
    flaky.script = answer("mended")
    rig.clock.now += 301
    assert rig.ask().text == "mended"


def test_the_routing_log_is_bounded_and_holds_no_prompt(rig, monkeypatch):
    monkeypatch.setattr(router, "LOG_SIZE", 3)
    rig.add("a", stream("x", usage(1, 1), DONE))
    for number in range(5):
        rig.ask("a private matter", role=f"role-{number}")
    assert [decision["taskType"] for decision in rig.gateway.decisions()] == ["role-2", "role-3", "role-4"]
    assert "private" not in repr(rig.gateway.decisions())
