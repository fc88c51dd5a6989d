"""The memory store keeps older finished tasks packed. Nobody should be able to tell."""

import gc
from dataclasses import fields
from enum import StrEnum

import pytest

from a2a_core import Agent, Artifact, Limits, MemoryStore, Message, Part, Progress, SkillError, TaskState
from a2a_core.errors import TaskNotCancelable
from a2a_core.model import Webhook
from a2a_core.model.events import Head, Turn, weigh
from a2a_core.stores import memory, packing
from a2a_core.stores.contract import EVENTS, StoreContract
from a2a_core.tasks import webhooks

from .wire import echo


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


def test_every_field_survives():
    head = Head(*(TaskState.FAILED if field.name == "state" else field.name for field in fields(Head)))
    log = [
        *EVENTS,
        Artifact([Part("a", media_type="b", metadata={"c": 1})], append=True),
        Artifact([], last_chunk=True),
    ]
    assert repr(packing.unpack_head(packing.pack_head(head))) == repr(head)
    assert repr(packing.unpack_log(packing.pack_log(log))) == repr(log)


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
    assert not agent.tasks.store._entries
    assert (agent.tasks.get(task.id), task.output, task.status.text) == (task, "word", "word")


def test_what_many_messages_share_is_packed_once():
    context_id = "c" * 500
    messages = [Message([Part("a")], message_id="m", context_id=context_id) for _ in range(1000)]
    assert len(packing.pack_log([Turn(messages)])) < weigh(Turn(messages)) / 2


def test_a_task_that_cannot_be_packed_is_still_kept():
    odd = type("Local", (list,), {})()
    store = MemoryStore().open("agent", Limits())
    with store.transaction(["t"]) as tx:
        tx.save(Head("t", "c", None, "skill", 0, 1, TaskState.COMPLETED, seq=1), [Artifact([Part(data=odd)])])
    assert store.read("t").log[0].data is odd
    store.purge(1)
    assert store.read("t") is None


def test_a_packed_task_refuses_a_cancel_and_takes_a_webhook(agent):
    agent.skill(echo)
    task, store = agent.send("hi"), agent.tasks.store
    with pytest.raises(TaskNotCancelable):
        agent.tasks.cancel(task.id)
    with store.transaction([task.id]) as tx:
        webhooks.put(task.id, Webhook("http://127.0.0.1/hook", "hook"), agent.limits, tx)
    assert [webhook.id for webhook in store.read(task.id).head.webhooks] == ["hook"]
    assert agent.tasks.get(task.id) == task
    store.purge(float("inf"))
    assert (store.read(task.id), store._bytes) == (None, 0)
