import threading
import uuid
from contextlib import suppress

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from a2a_core import Artifact, Limits, MemoryStore, Part, TaskFailed, TaskManager
from a2a_core.errors import InvalidTransition, TaskNotCancelable, TaskNotFound, Unavailable

from ..wire import Clock, eventually

FINAL = {"completed", "failed", "canceled", "rejected"}
ALLOWED = {
    "submitted": {"working", "failed", "canceled", "rejected"},
    "working": {"working", "input-required", "auth-required", *FINAL},
    "input-required": {"working", "failed", "canceled"},
    "auth-required": {"working", "failed", "canceled"},
}
STATES = sorted({*ALLOWED, *FINAL})


class Lifecycle(RuleBasedStateMachine):
    """The manager against a plain model, with a TTL of 10 s, 100 s for input and a retention of 50 s."""

    def __init__(self):
        super().__init__()
        self.clock = Clock()
        self.tasks = TaskManager(MemoryStore(retention=50), limits=Limits(ttl=10, input_ttl=100), clock=self.clock)
        self.model, self.gone = {}, []

    def pick(self, index):
        task_id = list(self.model)[index % len(self.model)]
        return task_id, self.model[task_id]

    @rule()
    def create(self):
        self.model[self.tasks.create("hi").id] = {"state": "submitted", "text": "", "touched": self.clock.now}

    @precondition(lambda self: self.model)
    @rule(index=st.integers(0, 9), state=st.sampled_from([*STATES, "working", "working"]))
    def transition(self, index, state):
        task_id, task = self.pick(index)
        if state in ALLOWED.get(task["state"], ()):
            assert self.tasks.transition(task_id, state).status.timestamp == self.clock.now
            task.update(state=state, touched=self.clock.now)
        else:
            with pytest.raises(InvalidTransition):
                self.tasks.transition(task_id, state)

    @precondition(lambda self: self.model)
    @rule(index=st.integers(0, 9), text=st.sampled_from("abc"))
    def add_output(self, index, text):
        task_id, task = self.pick(index)
        chunk = Artifact([Part(text)], "out", append=True)
        if task["state"] in FINAL:
            with pytest.raises(InvalidTransition):
                self.tasks.add_artifact(task_id, chunk)
        else:
            self.tasks.add_artifact(task_id, chunk)
            task.update(text=task["text"] + text, touched=self.clock.now)

    @precondition(lambda self: self.model)
    @rule(index=st.integers(0, 9))
    def cancel(self, index):
        task_id, task = self.pick(index)
        if task["state"] in FINAL:
            with pytest.raises(TaskNotCancelable):
                self.tasks.cancel(task_id)
        else:
            assert self.tasks.cancel(task_id).state == "canceled"
            task.update(state="canceled", touched=self.clock.now)

    @rule(seconds=st.sampled_from([1, 9, 10, 51, 100]))
    def time_passes(self, seconds):
        self.clock.now += seconds
        self.tasks.sweep()
        for task_id, task in list(self.model.items()):
            silent = self.clock.now - task["touched"]
            if task["state"] in FINAL:
                if silent > 50:
                    del self.model[task_id]
                    self.gone.append(task_id)
            elif silent >= (100 if task["state"].endswith("required") else 10):
                task.update(state="failed", touched=self.clock.now)

    @invariant()
    def agrees_with_the_model(self):
        for task_id, expected in self.model.items():
            task = self.tasks.get(task_id)
            assert (task.state, task.output) == (expected["state"], expected["text"])
        for task_id in self.gone:
            with pytest.raises(TaskNotFound):
                self.tasks.get(task_id)
        states = [task["state"] for task in self.model.values()]
        stats = self.tasks.stats()
        assert (stats["counts"], stats["total"]) == ({state: states.count(state) for state in STATES}, len(states))

    def teardown(self):
        self.tasks.close()


TestLifecycle = Lifecycle.TestCase
TestLifecycle.settings = settings(max_examples=40, stateful_step_count=30)


def test_the_log_holds_every_change_in_order():
    tasks = TaskManager()
    task_id = tasks.create("hi").id
    tasks.transition(task_id, "working")
    tasks.add_artifact(task_id, "done")
    assert tasks.transition(task_id, "completed").text == "done"
    assert [type(event).__name__ for event in tasks.events(task_id)] == ["Turn", "Status", "Artifact", "Status"]
    assert tasks.events(task_id, after=3)[0].state == "completed"


def test_a_failed_task_has_no_answer():
    tasks = TaskManager()
    task = tasks.transition(tasks.create("hi").id, "failed", "no luck")
    for view in ("text", "data", "files"):
        with pytest.raises(TaskFailed, match="failed: no luck"):
            getattr(task, view)


def test_a_snapshot_is_the_callers_own():
    tasks = TaskManager()
    task = tasks.create("hi")
    task.history[0].parts[0].text = "changed"
    assert tasks.get(task.id).history[0].text == "hi"


def test_the_background_sweep_expires_and_then_deletes():
    clock, seen = Clock(), []
    tasks = TaskManager(limits=Limits(lease=0.04), clock=clock, observer=lambda notice: seen.append(notice.state))
    tasks.create("hi")
    clock.now += 300
    eventually(lambda: seen == ["submitted", "failed"])
    clock.now += 301
    eventually(lambda: tasks.stats()["total"] == 0)
    tasks.close()


def test_of_racing_ends_exactly_one_wins():
    tasks = TaskManager()

    def end(task_id, state, start, winners):
        start.wait()
        with suppress(InvalidTransition):
            winners.append(tasks.transition(task_id, state).state)

    for _ in range(30):
        task_id, start, winners = tasks.create("hi").id, threading.Barrier(len(FINAL)), []
        tasks.transition(task_id, "working")
        threads = [threading.Thread(target=end, args=(task_id, state, start, winners)) for state in FINAL]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        assert winners == [tasks.get(task_id).state]


def test_unfinished_tasks_are_limited_for_each_owner():
    tasks = TaskManager(limits=Limits(unfinished=1))
    first = tasks.create("hi", owner="alice")
    assert tasks.create("hi", owner="bob").state == "submitted"
    with pytest.raises(Unavailable, match="Limits.unfinished"):
        tasks.create("hi", owner="alice")
    tasks.cancel(first.id)
    assert tasks.create("hi", owner="alice").state == "submitted"


def test_a_memory_store_is_not_shared_by_mistake():
    store = MemoryStore()
    TaskManager(store)
    with pytest.raises(ValueError, match="its own"):
        TaskManager(store)


def test_ids_are_random_uuids():
    tasks = TaskManager()
    made = [tasks.create("hi") for _ in range(100)]
    ids = [text for task in made for text in (task.id, task.context_id, task.history[0].message_id)]
    assert len(set(ids)) == 300
    assert {(str(uuid.UUID(text)) == text, uuid.UUID(text).version) for text in ids} == {(True, 4)}
    tasks.close()
