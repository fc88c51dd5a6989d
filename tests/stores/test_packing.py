"""The memory store keeps older finished tasks packed. Nobody should be able to tell."""

import gc
from dataclasses import fields
from enum import StrEnum

import pytest

from a2a_core import Agent, Artifact, MemoryStore, Message, Part, Progress, Push, SkillError
from a2a_core.errors import TaskNotCancelable
from a2a_core.model.events import Head
from a2a_core.stores import memory
from a2a_core.stores.base import Query
from a2a_core.stores.contract import StoreContract

from ..wire import echo, v1


@pytest.fixture(autouse=True)
def pack_at_once(monkeypatch):
    monkeypatch.setattr(memory, "_RECENT", 0)


@pytest.fixture
def agent():
    agent = Agent("Test agent")
    yield agent
    agent.close()


class TestPackedTasks(StoreContract):
    new_store = MemoryStore


def test_finished_tasks_leave_nothing_for_the_garbage_collector_to_visit(agent):
    agent.skill(echo)

    def objects_after(total):
        assert all(agent.send("hi").text == "hi" for _ in range(total))
        gc.collect()
        return len(gc.get_objects())

    assert -objects_after(10) + objects_after(500) < 100
    assert agent.stats()["counts"]["completed"] == 510


def test_subclasses_of_str_and_float_are_kept_as_plain_values(agent):
    word = StrEnum("Words", ["word"]).word

    @agent.skill
    def label(ctx):
        yield word
        yield Progress(type("Share", (float,), {})(1), word)
        yield Artifact([Part(url=word, filename=word)], word, word, word, {word: word}, [word])
        raise SkillError(word)

    task = agent.send(Message([Part(word)], word, word, None, word, None, [word], [word]))
    assert not agent.tasks.store._table.unpacked_heads()
    assert (agent.tasks.get(task.id), task.output, task.status.text) == (task, "word", "word")


def test_a_packed_task_refuses_a_cancel_and_takes_a_webhook(serve):
    host = serve(echo, push=Push(allow=["127.0.0.1"]))
    task, store = host.send(v1()), host.agent.tasks.store
    with pytest.raises(TaskNotCancelable):
        host.agent.tasks.cancel(task["id"])
    host.result(
        "CreateTaskPushNotificationConfig", {"taskId": task["id"], "id": "hook", "url": "http://127.0.0.1:1/hook"}
    )
    configs = host.result("ListTaskPushNotificationConfigs", {"taskId": task["id"]})["configs"]
    assert ([config["id"] for config in configs], host.task(task["id"])) == (["hook"], task)
    store.purge(float("inf"))
    assert (store._table.count, store._table.size) == (0, 0)


def test_a_context_has_the_tasks_from_before_and_after_the_first_look_at_it(agent):
    agent.skill(echo)
    store = agent.tasks.store

    def found():
        return {record.head.id for record in store.find(Query(None, "ours"))}

    sent = {agent.send("a", context_id="ours").id for _ in range(2)}
    agent.send("a", context_id="theirs")
    assert found() == sent
    sent.add(agent.send("a", context_id="ours").id)
    assert found() == sent
    store.purge(float("inf"))
    assert found() == set()


def test_a_copy_of_a_head_has_every_field():
    head = Head(*range(len(fields(Head))))
    assert head.copy() == head
