"""`ctx.receive` and `agent.signal`."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import Annotated, Literal

import pytest

from a2a_core import Agent, Bounds, InputRequired, InvalidParams, Limits, Principal
from a2a_core.checkpoints import signals
from a2a_core.errors import TaskNotFound, UnsupportedOperation
from a2a_core.model.events import Head

from ..wire import Clock, eventually, has_no_feeds

pytestmark = pytest.mark.stores("memory", "shared")


@dataclass
class Verdict:
    ok: bool
    level: Annotated[int, Bounds(le=3)] = 0
    notes: list[tuple[Literal["a"], date]] | None = None


def judge(ctx):
    return f"{ctx.receive('verdict', Verdict, timeout=1000).ok} {sorted(ctx.scopes)}"


@pytest.fixture
def make(new_store):
    agents = []

    def agent_with(skill=judge, queue=None, **options):
        agents.append(Agent("Desk", store=new_store(), **options))
        if skill:
            agents[-1].skill(skill, id="work", queue=queue)
        return agents[-1]

    yield agent_with
    for agent in agents:
        agent.close(0)


def parked(agent, task=None, **options):
    task = task or agent.send("", wait=False, **options)
    eventually(lambda: agent.tasks.get(task.id).status.wait and not agent.running)
    return task


def ended(agent, task):
    return eventually(lambda: (now := agent.tasks.get(task.id)).state != "working" and now)


def test_the_first_signal_wins_and_the_run_has_its_turn_s_scopes(make):
    agent = make()
    task = parked(agent, principal=Principal("ann", scopes=["spend"]))
    assert agent.tasks.get(task.id).state == "working"
    with pytest.raises(UnsupportedOperation):
        agent.send("forged", task_id=task.id, principal="ann")
    with ThreadPoolExecutor() as pool:
        firsts = list(pool.map(lambda _: agent.signal(task.id, "verdict", Verdict(True)), range(6)))
    assert (sum(firsts), ended(agent, task).text) == (1, "True ['spend']")
    assert not agent.signal(task.id, "other")
    with pytest.raises(TaskNotFound):
        agent.signal("none", "verdict")


@pytest.mark.parametrize(
    "value",
    [
        None,
        {},
        {"ok": "maybe"},
        {"ok": True, "levle": 1},
        {"ok": True, "level": 4},
        {"ok": True, "notes": [["a", "x"]]},
    ],
)
def test_a_value_that_does_not_fit_is_the_signaller_s_error(make, value):
    agent = make()
    task = parked(agent)
    with pytest.raises(ValueError, match="verdict does not fit"):
        agent.signal(task.id, "verdict", value)
    assert agent.signal(task.id, "verdict", {"ok": "false", "notes": [["a", date(2030, 1, 2)]]})
    assert ended(agent, task).text == "False []"


@pytest.mark.parametrize(
    ("kind", "wrong", "right"),
    [
        (Decimal, "much", Decimal("1.50")),
        (bytes, "no base64", b"a"),
        (dict[int, str], {"a": "b"}, {1: "b"}),
        (dict[date, int], {"a": 1}, {date(2030, 1, 2): 1}),
        (dict[Literal[1, 2], int], {3: 1}, {2: 1}),
        (dict[Annotated[str, Bounds(max_length=1)], int], {"ab": 1}, {"a": 1}),
        (Annotated[Decimal, Bounds(gt=0.1)], "0.1", Decimal("0.2")),
        (Annotated[bytes, Bounds(max_length=1)], b"ab", b"a"),
        (Annotated[datetime, Bounds(ge=datetime(2030, 1, 2))], datetime(2030, 1, 1), datetime(2030, 1, 2)),
        (Annotated[int, Bounds(multiple_of=2), Bounds(multiple_of=3)], 3, 6),
    ],
)
def test_the_signaller_is_held_to_the_whole_type(make, kind, wrong, right):
    agent = make(lambda ctx: repr(ctx.receive("a", kind)))
    task = parked(agent)
    with pytest.raises(ValueError, match="a does not fit"):
        agent.signal(task.id, "a", wrong)
    assert (agent.signal(task.id, "a", right), ended(agent, task).text) == (True, repr(right))


def test_a_signal_that_a_validator_refuses_is_a_value_error_in_the_skill(make):
    @dataclass
    class Never:
        def __post_init__(self):
            raise InvalidParams("Not so")

    def work(ctx):
        with pytest.raises(ValueError, match="Not so"):
            ctx.receive("a", Never)

    agent = make(work)
    task = parked(agent)
    agent.signal(task.id, "a", {})
    assert ended(agent, task).state == "completed"


def test_a_signal_after_the_timeout_is_too_late(make):
    clock = Clock()
    firsts = []

    def work(ctx):
        if waited:  # the run that will raise has begun, and has saved nothing yet
            firsts.append(agent.signal(ctx.task_id, "a"))
        with pytest.raises(TimeoutError):
            ctx.receive("a", timeout=10)
        ctx.ask("q", "?")

    waited = False
    agent = make(work, clock=clock)
    task = parked(agent)
    waited = True
    clock.now += 11
    agent.tasks.sweep()
    assert ended(agent, task).state == "input-required"
    assert [*firsts, agent.signal(task.id, "a")] == [False, False]


@pytest.mark.parametrize("value", [{"ok": True}, 5])
def test_a_signal_that_comes_early_is_kept(make, value, caplog):
    agent = make(lambda ctx: judge(ctx) if ctx.resumed else InputRequired("?"))
    task = agent.send("")
    assert [agent.signal(task.id, "verdict", value) for _ in range(2)] == [True, False]
    assert agent.send("", task_id=task.id).output == ("" if value == 5 else "True []")
    assert ("verdict does not fit" in caplog.text) == (value == 5)


def test_a_signal_that_comes_as_the_run_ends_is_not_missed(make):
    def work(ctx):
        try:
            yield judge(ctx)
        finally:
            agent.signal(ctx.task_id, "verdict", {"ok": True})

    agent = make(work)
    assert ended(agent, agent.send("", wait=False)).text == "True []"


def test_a_second_signal_loses_to_one_that_a_run_takes_meanwhile(make, monkeypatch):
    agent = make(lambda ctx: str(ctx.receive("a")) + ctx.ask("q", "?"))
    task = parked(agent)
    check = signals._check

    def overtaken(*arguments):
        monkeypatch.setattr(signals, "_check", check)
        assert agent.signal(task.id, "a", 1)
        ended(agent, task)

    monkeypatch.setattr(signals, "_check", overtaken)
    assert not agent.signal(task.id, "a", 2)


def test_the_wait_is_no_silence_and_its_timeout_is_replayed(make):
    clock = Clock()

    def work(ctx):
        for _ in range(2):
            try:
                return judge(ctx)
            except TimeoutError:
                ctx.emit("Late. ")
        return "Too late"

    agent = make(work, clock=clock)
    task = parked(agent)
    for seconds, output in (999, ""), (2, "Late. "), (900, "Late. "):
        clock.now += seconds
        agent.tasks.sweep()
        eventually(lambda output=output: agent.tasks.get(task.id).output == output)
        parked(agent, task)
    agent.signal(task.id, "verdict", {"ok": True})
    assert ended(agent, task).text == "Late. True []"


@pytest.mark.stores("shared")
def test_any_process_signals_and_the_run_goes_through_its_queue(make):
    queued = []
    web, worker, app = make(queue=queued.append), make(queue=queued.append), make(None)
    task = web.send("", wait=False)
    assert worker.run(queued.pop())
    with pytest.raises(ValueError, match="ok is required"):
        app.signal(task.id, "verdict", {})
    assert app.signal(task.id, "verdict", {"ok": True})
    web.tasks.sweep()
    assert worker.run(queued.pop()) and web.tasks.get(task.id).text == "True []"


@pytest.mark.stores("shared")
def test_a_script_that_only_signals_does_not_take_the_run(make):
    server, script = make(), make()
    task = parked(server)
    server.close(0)
    script.signal(task.id, "verdict", {"ok": True})
    assert script.tasks.store.read({task.id: 0})[task.id].head.ticket
    script.start()
    assert ended(script, task).text == "True []"


def test_a_send_that_waits_counts_as_a_stream(make):
    agent = make(limits=Limits(streams=1))
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(agent.send, "")
        eventually(lambda: agent.stats()["active_streams"])
        assert agent.send("").state == "working"
        for task_id in agent.tasks.store.due("expiry", float("1e18")):
            agent.signal(task_id, "verdict", {"ok": True})
        assert (waiting.result().text, agent.stats()["active_streams"]) == ("True []", 0)


@pytest.mark.stores("memory")
def test_waiting_tasks_hold_no_thread_and_an_idle_sweep_does_not_read_them(make, monkeypatch):
    async def work(ctx):
        await ctx.receive("a")

    agent = make(work)
    parked(agent)
    threads = threading.active_count()
    tasks = [agent.send("", wait=False) for _ in range(500)]
    parked(agent, tasks[-1])
    assert threading.active_count() <= threads
    eventually(lambda: has_no_feeds(agent))
    agent.tasks.sweep()
    looks = []
    monkeypatch.setattr(Head, "expiry", property(lambda head: looks.append(head) or 1e18))
    agent.tasks.sweep()
    assert looks == []
