"""JSON-RPC, SSE, `TaskManager` and `SkillRegistry`, alone and together."""

import asyncio
import json
import threading
from types import SimpleNamespace

import pytest

from a2a_core import InputRequired, Progress, SkillError, SkillRegistry, TaskFailed, TaskManager, jsonrpc
from a2a_core.errors import TaskNotFound
from examples import pieces_server

from .fake_hosts import AsgiHost
from .wire import NOW, eventually, rpc, state_of, streamed_text, text_of, v1


def skill_of(function):
    skills = SkillRegistry()
    skills.register(function, id="it")
    return skills.get("it")


def test_jsonrpc_serves_async_functions():
    async def double(params):
        await asyncio.sleep(0)
        return params[0] * 2

    body = json.dumps([rpc("double", [2]), rpc("count", [1, 2, 3], id=2)])
    replies = json.loads(asyncio.run(jsonrpc.dispatch_async(body, {"double": double, "count": len})))
    assert [reply["result"] for reply in replies] == [4, 3]


def plain(ctx):
    yield Progress(50)
    yield from (ctx.principal, ctx.text)


async def typed(text: str, times: int = 2):
    return text * times


def test_a_registered_skill_can_be_called():
    events = []
    assert skill_of(plain).call("!", principal="ann", on_event=events.append).text == "ann!"
    assert [getattr(event, "state", None) for event in events] == ["working", "working", None, None, "completed"]
    assert skill_of(typed).call({"text": "a", "times": 3}).text == "aaa"
    assert skill_of(lambda ctx: InputRequired("Sure?")).call().state == "input-required"


def test_a_call_fails_as_a_task_does():
    def refuse(ctx):
        raise SkillError("Sold out")

    assert skill_of(refuse).call().status.text == "Sold out"
    assert "times" in skill_of(typed).call({"text": "a", "times": "x"}).status.text
    with pytest.raises(TaskFailed, match="unexpectedly") as failure:
        assert skill_of(lambda ctx: 1 / 0).call().text
    assert isinstance(failure.value.__cause__, ZeroDivisionError)


@pytest.mark.parametrize("is_async", [False, True])
def test_to_cancel_a_call_stops_its_skill(is_async):
    begun, seen = threading.Event(), []

    def on_thread(ctx):
        begun.set()
        seen.append(ctx.wait(20))

    async def on_loop(ctx):
        try:
            begun.set()
            await asyncio.sleep(20)
        finally:
            seen.append(ctx.canceled)

    async def cancel():
        call = asyncio.create_task(skill_of(on_loop if is_async else on_thread).call_async())
        await asyncio.to_thread(begun.wait, 10)
        call.cancel()
        with pytest.raises(asyncio.CancelledError):
            await call

    asyncio.run(cancel())
    assert eventually(lambda: seen) == [True]


def test_an_error_in_on_event_stops_the_skill_and_the_call():
    letters = iter("abc")
    with pytest.raises(AttributeError, match="state"):
        skill_of(lambda ctx: letters).call(on_event=lambda event: event.state)
    assert list(letters) == ["b", "c"]


@pytest.mark.stores("memory", "shared")
def test_a_manager_follows_a_task(new_store):
    tasks = TaskManager(new_store())
    task = tasks.create("!", owner="ann")
    with pytest.raises(TaskNotFound):
        tasks.follow(task.id, owner="bob")
    updates = tasks.follow(task.id)
    skill_of(plain).call(task.history[0], principal="ann", on_event=lambda event: tasks.add_event(task.id, event))
    assert [(update.state, update.text) for update in updates] == [
        *[("submitted", ""), ("working", ""), ("working", "")],
        *[("working", "ann"), ("working", "!"), ("completed", "")],
    ]
    assert updates.result == tasks.get(task.id)
    assert [update.state for update in tasks.follow(task.id)] == ["completed"]
    assert tasks.stats()["active_streams"] == 0
    tasks.close()


def test_the_four_pieces_serve_a2a_together():
    host = AsgiHost(SimpleNamespace(asgi=pieces_server.app))
    card = host.get("/.well-known/agent-card.json").json
    assert ([skill["id"] for skill in card["skills"]], len(card["supportedInterfaces"])) == (["spell"], 1)
    task = host.send(v1("hi"))
    assert (text_of(task), host.task(task["id"])) == ("hi", task)
    results = host.call("SendStreamingMessage", v1("abc")).results()
    assert (streamed_text(results), state_of(results[-1]["statusUpdate"])) == ("abc", "completed")
    task_id = host.send(v1("x" * 1000, configuration=NOW))["id"]
    assert state_of(host.result("CancelTask", {"id": task_id})) == "canceled"
    eventually(lambda: not pieces_server.running)
    assert host.error("SendMessage", {})["code"] == -32602
    host.stop()
