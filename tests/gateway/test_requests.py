"""What callers send: dialects, conversations and bad options."""

import pytest

from a2a_core import Agent, Limits, Part
from a2a_core.gateway import Gateway

from ..fake_hosts import AsgiHost, WsgiHost
from ..wire import echo, omni, v03, v1
from .providers import answer, refuse

ROUTING_KEYS = {"routing_explanation", "cost_envelope", "resilience_trace", "policy_verdict"}
KEYS = {
    "smart-routing": ROUTING_KEYS,
    "fusion": ROUTING_KEYS | {"fusion"},
    "quota-management": {"queryType", "providerCount", "warnings"},
    "provider-discovery": {
        "capability",
        "totalCandidates",
        "configuredCandidates",
        "recommendedProvider",
        "candidates",
    },
    "cost-analysis": {"range", "totalCost", "totalRequests", "providerCosts", "modelCosts", "savings"},
    "health-report": {
        "status",
        "providerSummary",
        "degradedProviders",
        "activeRateLimits",
        "lockoutCount",
        "telemetry",
    },
    "list-capabilities": {"coverage", "totalSkills", "generatedAt", "source"},
}


def turns(*pairs):
    return [{"role": role, "content": content} for role, content in pairs]


@pytest.mark.parametrize("host_type", [WsgiHost, AsgiHost])
@pytest.mark.parametrize("skill", KEYS)
def test_every_skill_gives_one_text_and_its_keys_in_every_dialect(rig, skill, host_type):
    rig.add("a", answer("Hel", "lo"))
    rig.add("b", answer("Hel", "lo"))
    host, options = host_type(rig.agent), {"targets": ["a/m", "b/m"]}
    metadata = {"metadata": {"skill": skill, **options}}
    official = [host.send(v1() | metadata), host.result("message/send", v03() | metadata)]
    private, direct = (
        host.result("message/send", omni(skill=skill, metadata=options)),
        host.result(skill, omni(**options)),
    )
    host.stop()
    texts = [part["text"] for task in official for artifact in task["artifacts"] for part in artifact["parts"]]
    texts += [artifact["content"] for artifact in private["artifacts"]] + [direct["completion"]]
    assert len(texts) == 4 and all(texts)
    assert skill not in ("smart-routing", "fusion") or set(texts) == {"Hello"}
    assert all(result["metadata"].keys() >= KEYS[skill] for result in (*official, private, direct))


def test_omniroutes_stream_has_each_token_and_then_the_metadata(rig):
    rig.add("a", answer("Hel", "lo"))
    frames = [frame["params"] for frame in WsgiHost(rig.agent).call("message/stream", omni()).rest()]
    assert "".join(frame["chunk"]["content"] for frame in frames if "chunk" in frame) == "Hello"
    assert frames[-1]["task"]["state"] == "completed" and frames[-1]["metadata"].keys() >= ROUTING_KEYS


def test_a_long_list_of_messages_is_passed_on_whole(rig):
    provider = rig.add("a", answer("x"))
    dialogue = [(("user", "assistant")[number % 2], f"turn {number}") for number in range(121)]
    messages = turns(("system", "Be brief."), *dialogue)
    WsgiHost(rig.agent).result("message/send", {"messages": messages})
    assert provider.bodies[0]["messages"] == messages


def test_a_context_carries_the_conversation(rig):
    provider = rig.add("a", answer("Hello, Ada"))
    first = rig.ask("I am Ada")
    rig.agent.send("Who am I?", context_id=first.context_id)
    assert provider.bodies[1]["messages"] == turns(
        ("user", "I am Ada"), ("assistant", "Hello, Ada"), ("user", "Who am I?")
    )


def test_a_context_repeats_neither_the_system_prompt_nor_a_conversation_that_the_caller_keeps(rig):
    provider = rig.add("a", answer("ok"))
    host = WsgiHost(rig.start(limits=Limits(conversation=6)))
    whole = turns(("system", "Rule"), ("user", "1"), ("assistant", "ok"), ("user", "2"))
    for messages in (whole[:2], [whole[0], whole[3]], whole):
        host.result("message/send", {"messages": messages, "contextId": "c" * 32})
    assert [body["messages"] for body in provider.bodies] == [whole[:2], whole, whole]


def test_a_data_part_is_content_unless_it_holds_only_options(rig):
    rig.add("a", answer("a"))
    provider = rig.add("b", answer("b"))
    rig.agent.send("Sum up", data={"model": "T", "wheels": 4}, metadata={"model": "b/m"})
    assert rig.agent.send("Hi", data={"model": "b/m"}, metadata={}).text == "b"
    assert [body["messages"][0]["content"] for body in provider.bodies] == ['Sum up\n{"model": "T", "wheels": 4}', "Hi"]


def test_text_reaches_the_provider_as_valid_utf8(rig):
    provider = rig.add("a", answer("x"))
    rig.ask("日本語 \ud800")
    assert provider.bodies[0]["messages"][0]["content"] == "日本語 ?"


@pytest.mark.parametrize(
    ("params", "problem"),
    [
        (omni(budget="0.5"), "budget must be a number of 0 or more"),
        (omni(budget=-1), "budget must be a number of 0 or more"),
        (omni(budget=True), "budget must be a number of 0 or more"),
        (omni(max_tokens=1.5), "max_tokens must be a whole number of 1 or more"),
        (omni(maxTokens=1.5), "max_tokens must be a whole number of 1 or more"),
        (omni(temperature=3), "temperature must be a number from 0 to 2"),
        (omni(model="gpt"), "model names 'gpt', which is not a chat model here; there are a/m"),
        (omni(combo="x"), "combo names 'x', which is not a combo here; there are all"),
        (omni(role="a\nb"), "role must be a string of 1 to 200 printable characters"),
        ({"messages": turns(("tool", "x"))}, "role of a message must be user, assistant, system or developer"),
        ({"prompt": "Hi"}, "messages must hold a message with some text"),
        (None, "messages must hold a message with some text"),
    ],
)
def test_a_bad_request_is_named_and_not_sent(rig, params, problem):
    provider = rig.add("a", answer("x"))
    error = WsgiHost(rig.agent).error("smartRouting", params)
    assert (error["code"], error["message"], provider.bodies) == (-32602, f"Invalid params: {problem}", [])


def test_a_file_is_refused_not_dropped(rig):
    rig.add("a", answer("x"))
    assert "no file" in rig.agent.send("Read this", files=[Part(raw=b"%PDF")]).status.text


def test_a_request_that_every_model_refuses_is_the_callers_error(rig):
    rig.add("a", refuse(400))
    assert WsgiHost(rig.agent).error("message/send", omni())["code"] == -32602


def test_the_skills_join_an_agent_that_has_its_own():
    agent = Agent("Mine")
    agent.skill(echo, default=True)
    Gateway().install(agent)
    assert agent.send("Hi").text == "Hi"
    assert {skill["id"] for skill in agent.card()["skills"]} == {"echo", *KEYS}
    assert "| echo | Echo | api |" in agent.send(skill="list-capabilities").text


def test_the_catalogue_has_schemas_and_no_hidden_skill():
    def add(first: int): ...

    agent = Agent("Mine")
    Gateway().install(agent)
    assert agent.send(skill="list-capabilities").data is None
    agent.skill(add)
    agent.skill(add, id="secret", public=False)
    result = WsgiHost(agent).result("list-capabilities", {})
    assert "first (integer, required)" in result["completion"]
    assert result["data"]["skills"][-1]["inputSchema"]["required"] == ["first"]
    assert "secret" not in str(result)


def capitalised(params):
    return {**params, "message": {**params["message"], "Metadata": {"budget": 0}}}


@pytest.mark.parametrize(
    ("method", "params"),
    [
        *(("message/send", omni(metadata={key: 0})) for key in ("budget ", "Budget", " BUDGET", "budget:")),
        *(("message/send", omni(**{key: {"budget": 0}})) for key in ("Metadata", "METADATA", "metdata", "meta")),
        ("message/send", omni(budget=0, metadata={"budget": None})),
        ("message/send", omni(metadata={"options": {"budget": 0}})),
        ("smartRouting", omni(Metadata={"budget": 0})),
        ("SendMessage", {"message": v1()["message"], "Metadata": {"budget": 0}}),
        ("SendMessage", capitalised(v1())),
        ("message/send", capitalised(v03())),
        ("SendMessage", v1(parts=[{"text": "Hi"}, {"data": {"Metadata": {"budget ": 0}}}])),
    ],
)
def test_a_budget_is_honoured_however_it_is_written(rig, method, params):
    provider = rig.add("a", answer("x"))
    assert "The budget is too small" in WsgiHost(rig.agent).call(method, params).body.decode()
    assert provider.bodies == []


@pytest.mark.parametrize("place", ["metadata", "data"])
@pytest.mark.parametrize(
    ("key", "value", "meant"),
    [
        *((key, 0.01, "budget") for key in ("budjet", "bugdet", "budge", "max_budget", "budgetUsd", "max_cost")),
        ("cost_limit", "$0.01", "budget"),
        ("max_token", 5, "max_tokens"),
        ("max_completion_token", 5, "max_tokens"),
        ("temprature", 1, "temperature"),
        ("modle", "a/m", "model"),
    ],
)
def test_a_misspelled_option_is_refused_with_the_name_meant(rig, place, key, value, meant):
    provider = rig.add("a", answer("x"))
    task = rig.agent.send("Hi", **{place: {key: value}})
    assert task.status.text == f"Invalid params: '{key}' is not an option; did you mean {meant}?"
    assert provider.bodies == []


def test_a_budget_in_a_parts_metadata_is_not_dropped(rig):
    provider = rig.add("a", answer("x"))
    task = rig.agent.send(Part("Hi", metadata={"budget": 1e-12, "model": "the caller's own"}))
    assert (task.state != "completed", "budget" in task.status.text, provider.bodies) == (True, True, [])


def test_a_callers_own_metadata_is_left_alone(rig):
    rig.add("a", answer("x"))
    own = {"mode": "chat", "widget": 3, "budget_owner": "sales", "tokens": 5, "project": {"budget": 0}, "x" * 999: 1}
    assert rig.ask(**own).text == "x"


def test_two_spellings_that_disagree_are_refused(rig):
    rig.add("a", answer("x"))
    assert rig.ask(max_tokens=5, max_completion_tokens=5).text == "x"
    assert rig.ask(budget=1, Budget=9).status.text.endswith("budget is given twice, with different values")


@pytest.mark.parametrize(
    ("options", "sent"),
    [
        ({"max_completion_tokens": 7}, {"max_tokens": 7}),
        ({"maxOutputTokens": 7}, {"max_tokens": 7}),
        ({"stop": "\n"}, {"stop": ["\n"]}),
        ({"stopSequences": ["END", "###"]}, {"stop": ["END", "###"]}),
        ({"stop": []}, {}),
    ],
)
def test_limits_on_the_answer_are_passed_on(rig, options, sent):
    provider = rig.add("a", answer("x"))
    rig.ask(**options)
    assert {key: value for key, value in provider.bodies[0].items() if key in ("max_tokens", "stop")} == sent
    assert rig.ask(stop=[1]).status.text.endswith("stop must be a string, or a list of strings")
