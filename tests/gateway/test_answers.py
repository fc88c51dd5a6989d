"""Answers in the forms that providers give them, whole and broken."""

import pytest

from a2a_core import Limits

from ..fake_hosts import WsgiHost
from ..wire import omni
from .providers import DONE, SECRET, answer, delta, error, event, refuse, stream, usage

BREAKS = {
    "DeepSeek": delta("insufficient_system_resource"),
    "vLLM": delta("abort"),
    "Zhipu": delta("network_error"),
    "capitals": delta("ERROR"),
    "a later stop": delta("abort") + delta("stop"),
    "llama.cpp": f'error: {{"code": 500, "message": "{SECRET}"}}\n\n'.encode(),
    "a named event": f"event: error\ndata: {SECRET}\n\n".encode(),
    "an error object": event({"object": "error", "message": SECRET}),
    "in the choice": event({"choices": [{"delta": {}, "error": {"message": SECRET}}]}),
    "Groq": event({"choices": [], "x_groq": {"error": SECRET}}),
}


@pytest.mark.parametrize("form", BREAKS)
def test_an_answer_that_the_provider_broke_off_fails(rig, form, caplog):
    rig.add("a", stream("The dose is 1", BREAKS[form], DONE))
    task = rig.ask()
    assert (task.state, task.output, task.metadata["finish_reason"]) == ("failed", "The dose is 1", None)
    assert task.status.text.startswith("The answer is incomplete. a/m: ") and SECRET not in repr(task)
    assert SECRET in caplog.text or "finish reason" in caplog.text


@pytest.mark.parametrize("form", BREAKS)
def test_a_break_before_the_first_word_fails_over(rig, form):
    rig.add("a", stream("\n", BREAKS[form], DONE))
    rig.add("b", answer("fine"))
    assert rig.chain().text == "fine"


def test_a_broken_answer_is_booked_as_reported(rig):
    rig.add("a", stream("The dose is 1", delta("abort"), usage(30, 5), DONE))
    assert rig.ask().metadata["usage"] == {"prompt_tokens": 30, "completion_tokens": 5, "estimated": False}


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [("eos", "stop"), ("end_turn", "stop"), ("STOP", "stop"), ("model_length", "length"), ("MAX_TOKENS", "length")]
    + [("SAFETY", "content_filter"), ("sensitive", "content_filter"), ("tool_calls", "other")],
)
def test_other_words_for_an_ending_are_understood(rig, theirs, ours):
    rig.add("a", stream("x", delta(theirs), DONE))
    task = rig.ask()
    assert (task.text, task.metadata["finish_reason"]) == ("x", ours)


@pytest.mark.parametrize(("steps", "text"), [([], ""), (["\n"], "\n"), ([delta(reasoning_content="Hm")], "")])
def test_a_stop_before_the_first_word_gives_an_empty_answer(rig, steps, text):
    rig.add("a", answer(*steps))
    spare = rig.add("spare", answer("other"))
    for _ in range(3):
        result = WsgiHost(rig.agent).result("message/send", omni(metadata={"combo": "all", "stop": "The"}))
        assert result["artifacts"] == [{"type": "text", "content": text}]
        assert result["metadata"]["finish_reason"] == "stop"
    health = rig.report("health")
    assert (health["status"], spare.bodies) == ("healthy", [])
    assert not any(model["failures"] for model in health["telemetry"]["models"])
    assert rig.chain().text == "other"  # without a `stop`, nothing explains it


def test_content_in_pieces_is_read_without_its_reasoning(rig):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "Let me see."}]}
    pieces = [[thinking], [thinking, {"type": "text", "text": " Par"}], [{"type": "reference"}], ["i"], [], "s"]
    rig.add("a", answer("\n", *(delta(content=each) for each in pieces), b"event: ping\ndata: alive\n\n"))
    assert rig.ask().text == "\n Paris"


def alternating(exchange):
    """Like llama.cpp with a template that demands alternation, and a context that is too small for "long"."""
    roles = [message["role"] for message in exchange.body["messages"] if message["role"] != "system"]
    if roles != [("user", "assistant")[index % 2] for index in range(len(roles))]:
        error(500, {"error": {"message": "Conversation roles must alternate user/assistant/..."}})(exchange)
    elif "long" in str(exchange.body["messages"]):
        refuse(400)(exchange)
    else:
        answer("ok")(exchange)


def contents(provider):
    return [message["content"] for message in provider.bodies[-1]["messages"]]


@pytest.mark.parametrize(
    ("texts", "sent"), [(["1", "long", "2", "3"], ["1", "ok", "2", "ok", "3"]), (["long", "long", "1"], ["1"])]
)
def test_a_conversation_goes_on_after_a_failed_turn(rig, texts, sent):
    provider = rig.add("a", alternating)
    states = [rig.agent.send(text, context_id="c" * 32).state for text in texts]
    assert states == ["failed" if text == "long" else "completed" for text in texts]
    assert contents(provider) == sent


def test_a_conversation_that_is_cut_to_its_limit_begins_with_a_question(rig):
    provider = rig.add("a", alternating)
    rig.start(limits=Limits(conversation=3))
    assert [rig.agent.send(text, context_id="c" * 32).output for text in "123"] == ["ok"] * 3
    assert contents(provider) == ["2", "ok", "3"]


def test_a_callers_own_list_with_an_unanswered_turn_loses_nothing(rig):
    provider = rig.add("a", alternating)
    turns = [("user", "1"), ("assistant", "ok"), ("user", "2"), ("user", "3")]
    WsgiHost(rig.agent).result("message/send", {"messages": [{"role": role, "content": text} for role, text in turns]})
    assert contents(provider) == ["1", "ok", "2\n\n3"]
