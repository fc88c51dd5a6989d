import threading

import pytest

from ..fake_hosts import WsgiHost
from ..wire import eventually, omni, v1
from .providers import answer, break_off, refuse, stall, stream, until


def fuse(rig, **options):
    return rig.chain("Why?", skill="fusion", **options)


def test_the_panel_runs_side_by_side_and_the_judge_sees_unnamed_answers(rig):
    both = threading.Barrier(2)
    rig.add("alpha", answer(lambda _: both.wait(10), "One"))
    rig.add("beta", answer(lambda _: both.wait(10), "Two"), models={"solo": {"input_price": 1, "output_price": 2}})
    judge = rig.add("judge", answer("Verdict"))
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Why?"}]
    params = {"messages": messages, "targets": ["alpha/m", "solo"], "judgeModel": "judge/m"}
    result = WsgiHost(rig.agent).result("fusion", params)
    assert result["completion"] == "Verdict"
    system, brief = judge.bodies[0]["messages"]
    assert system == messages[0] and brief["content"].startswith("Why?\n\n")
    assert brief["content"].endswith("Answer 1:\nOne\n\nAnswer 2:\nTwo") and "alpha" not in brief["content"]
    assert result["metadata"]["cost_envelope"]["actual"] == 0.000042
    assert [member["model"] for member in result["metadata"]["fusion"]["panel"]] == ["alpha/m", "beta/solo"]
    assert [decision["comboId"] for decision in rig.gateway.decisions()] == ["fusion", "fusion", "fusion-judge"]


def test_failures_and_stragglers_are_left_out(rig):
    rig.add("broken", stream("Half", break_off))
    slow = rig.add("slow", stall, breaker_failures=1)
    first = rig.add("first", answer(lambda _: slow.stalled.wait(10), "One"))
    rig.add("second", answer(lambda _: eventually(lambda: rig.report("health")["degradedProviders"]), "Two"))
    task = fuse(rig, stragglerGraceMs=0)
    assert slow.hung_up.wait(10)
    assert task.text == "One" and task.metadata["fusion"]["judge"]["model"] == "first/m"
    assert "Half" not in first.bodies[1]["messages"][0]["content"]
    panel = task.metadata["fusion"]["panel"]
    assert [member["success"] for member in panel] == [False, False, True, True]
    assert panel[1]["error"] == "slow/m: it was too slow for the panel"
    assert [row["provider"] for row in rig.report("health")["degradedProviders"]] == ["broken"]


def test_with_no_answer_each_reason_is_given(rig):
    rig.add("a", stall)
    rig.add("b", None, enabled=False)
    assert fuse(rig, panelHardTimeoutMs=100).status.text.startswith(
        "No model answered. a/m: it was too slow for the panel; b/m: it "
    )


def test_a_lone_answer_is_not_paid_for_twice(rig):
    rig.add("a", refuse(500))
    provider = rig.add("b", answer("On", "ly"))
    assert [fuse(rig).text, fuse(rig, targets=["b/m"]).text] == ["Only", "Only"]
    assert len(provider.bodies) == 2


def test_a_failed_judge_is_replaced_by_a_panel_member(rig):
    rig.add("judge", refuse(500))
    provider = rig.add("a", answer("One"))
    task = fuse(rig, targets=["a/m"], judge="judge/m")
    assert (task.text, task.metadata["fusion"]["judge"]["model"], len(provider.bodies)) == ("One", "a/m", 2)


def test_without_any_judge_the_first_answer_stands(rig):
    for name in "ab":
        rig.add(name, answer(name), quotas=[{"requests": 1, "per": "day"}])
    task = fuse(rig)
    assert (task.text, task.metadata["fusion"]["judge"]["success"]) == ("a", False)


def test_a_judge_that_breaks_off_fails_the_task(rig):
    rig.add("a", answer("One"))
    rig.add("judge", stream("Half", break_off))
    task = fuse(rig, targets=["a/m"], judge="judge/m")
    assert (task.output, task.status.text) == ("Half", "The answer is incomplete. judge/m: its stream broke off")


def test_cancel_closes_every_call(rig):
    panel = [rig.add(name, stall) for name in "ab"]
    task = fuse(rig, wait=False)
    assert all(provider.stalled.wait(10) for provider in panel)
    WsgiHost(rig.agent).result("CancelTask", {"id": task.id})
    assert all(provider.hung_up.wait(10) for provider in panel)
    eventually(lambda: len(rig.gateway.decisions()) == 2)


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({}, "targets must list 1 to 16 models"),
        ({"targets": ["m"] * 17}, "targets must list 1 to 16 models"),
        ({"targets": "a/m"}, "targets must be a list"),
        ({"targets": ["a/m", "x"]}, "targets names 'x'"),
        ({"targets": ["a/m"], "judge": "x"}, "judge names 'x'"),
        ({"targets": ["a/m"], "minPanel": 0}, "minPanel must be"),
    ],
)
def test_a_bad_panel_is_refused_before_anything_is_sent(rig, options, problem):
    provider = rig.add("a", answer("x"))
    error = WsgiHost(rig.agent).error("fusion", omni(**options))
    assert (error["code"], provider.bodies) == (-32602, []) and problem in error["message"]


def test_progress_is_reported_as_the_panel_answers(rig):
    gate = threading.Event()
    rig.add("quick", answer("One"))
    rig.add("slow", answer(until(gate), "Two"))
    events = WsgiHost(rig.agent).call("SendStreamingMessage", v1() | {"metadata": {"skill": "fusion", "combo": "all"}})

    def next_note():
        while not (note := events.next()["result"].get("statusUpdate", {}).get("status", {}).get("message")):
            pass
        return note["metadata"]["percent"], note["parts"][0]["text"]

    assert next_note() == (33, "1 of 2 models have answered")
    gate.set()
    assert [next_note(), next_note()] == [(67, "2 of 2 models have answered"), (67, "Judging 2 of 2 answers")]
    events.rest()
