"""What the default store keeps, and what it says of a task that it lacks."""

import os

import pytest

from a2a_core import Agent, Limits, MemoryStore, Message, Part
from a2a_core.errors import TaskNotFound

from ..wire import Clock, echo, engine, stop_ticking, v1

HOUR = 3600


def recall(ctx):
    return str(len(ctx.conversation))


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def make(clock):
    def make(**options):
        agents.append(Agent("Chat", clock=clock, **options))
        agents[-1].skill(recall, default=True)
        agents[-1].skill(echo)
        return agents[-1]

    agents = []
    yield make
    for agent in agents:
        agent.close()


def pause(agent, clock, seconds):
    clock.now += seconds
    agent.tasks.sweep()


def test_a_conversation_that_was_read_lasts_a_day_from_its_last_turn(make, clock):
    agent = make()
    context_id = agent.send("a").context_id
    unread = agent.send("b", skill="echo")
    pause(agent, clock, 23 * HOUR)
    with pytest.raises(TaskNotFound):
        agent.tasks.get(unread.id)
    agent.send("a turn that does not read it", skill="echo", context_id=context_id)
    pause(agent, clock, 23 * HOUR)
    assert agent.send("c", context_id=context_id).text == "4"
    pause(agent, clock, 25 * HOUR)
    assert agent.stats()["total"] == 0
    assert agent.send("d", context_id=context_id).text == "0"


def test_the_day_can_be_shortened(make, clock):
    agent = make(store=MemoryStore(conversations=0))
    agent.send("a")
    pause(agent, clock, 301)
    assert agent.stats()["total"] == 0


def test_old_conversations_make_room_for_new_tasks(make, clock):
    agent = make(limits=Limits(stored_tasks=3))
    oldest, *others = (agent.send("a") for _ in range(3))
    pause(agent, clock, HOUR)
    assert agent.send("new").text == "0"
    assert [agent.tasks.get(task.id).text for task in others] == ["0", "0"]
    with pytest.raises(TaskNotFound):
        agent.tasks.get(oldest.id)


def test_another_workers_task_is_not_found_and_the_cause_is_named(serve, caplog):
    one, other = serve(echo), serve(echo)
    for _ in range(2):
        error = other.error("GetTask", {"id": one.send(v1())["id"]})
        assert (error["code"], "several workers" in error["message"]) == (-32001, True)
    assert ["several workers" in message for message in caplog.messages] == [True]


def test_a_running_task_that_a_forked_process_inherits_expires(make, clock, monkeypatch):
    agent = make()
    agent.skill(lambda ctx: ctx.wait(20), id="hold")
    task = agent.send(skill="hold", wait=False)
    stop_ticking(agent, "sweep")
    with monkeypatch.context() as fork:
        fork.setattr(os, "getpid", lambda: 0)
        engine(agent).is_awake = True
        clock.now += Limits().ttl
        assert agent.tasks.get(task.id).state == "failed"
    agent.close(0)


def test_a_once_task_is_kept_for_a_day_while_there_is_room(make, clock):
    agent = make(limits=Limits(stored_tasks=3))
    agent.skill(echo, id="pay", once=True)

    def pay(order):
        return agent.send(Message([Part("5")], message_id=order), skill="pay").id

    first = pay("a")
    pause(agent, clock, 23 * HOUR)
    assert pay("a") == first
    pause(agent, clock, 2 * HOUR)
    assert pay("a") != first
    for order in "bcdef":
        pause(agent, clock, 301)
        pay(order)
    assert agent.stats()["total"] == 3
