"""What a second run repeats, and what it does not: output, arguments, results and failures."""

import asyncio
import itertools
import sys
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date
from enum import StrEnum
from subprocess import CalledProcessError
from typing import Annotated, NamedTuple
from urllib.error import URLError

import pytest

from a2a_core import (
    Agent,
    Artifact,
    Bounds,
    Context,
    InputRequired,
    Limits,
    Metadata,
    Part,
    Principal,
    Progress,
    SQLiteStore,
    Task,
)
from a2a_core.checkpoints import reaching, saved_errors, saved_values
from a2a_core.model.events import Chunk, Step

from ..wire import eventually

pytestmark = pytest.mark.stores("memory", "shared")


@pytest.fixture
def make(new_store):
    agents = []

    def agent_with(skill, **options):
        agents.append(Agent("Desk", store=new_store(), **options))
        agents[-1].skill(skill, id="work")
        return agents[-1]

    yield agent_with
    for agent in agents:
        agent.close(0)


def finish(agent, content="go", answers=5):
    task = agent.send(content)
    while task.state == "input-required" and (answers := answers - 1) >= 0:
        task = agent.send("yes", task_id=task.id)
    return task


def test_a_loop_of_questions_stores_its_output_once(make):
    def work(ctx):
        for number in range(40):
            yield from (f"<{number}>", Progress(number), Metadata(number=number), Artifact("v" * number + "!", "draft"))
            ctx.ask(f"q:{number}", "More?")

    agent = make(work)
    task = finish(agent, answers=40)
    assert task.text == "".join(f"<{number}>" for number in range(40)) + "\n" + "v" * 39 + "!"
    events = agent.tasks.events(task.id)
    assert sum(isinstance(event, Chunk | Artifact) for event in events) == 80
    assert sum(getattr(event, "percent", None) is not None for event in events) == 40


@pytest.mark.stores("memory")
def test_one_replay_is_linear_in_the_log(make):
    async def work(ctx):
        for number in itertools.count():
            ctx.emit(await ctx.step(f"step:{number}", asyncio.sleep, 0, "text"))
            await ctx.ask(f"q:{number}", "More?")

    def count(frame, event, argument):
        lines[-1] += "a2a_core" in frame.f_globals["__name__"]
        return count

    async def answer_each():
        task = await agent.send_async("")
        for number in range(1, 91):
            if number % 30 == 0:
                lines.append(0)
                sys.settrace(count)
            await agent.send_async("yes", task_id=task.id)
            sys.settrace(tracer)

    agent, lines, tracer = make(work), [], sys.gettrace()
    asyncio.run(answer_each())
    assert 0 < lines[2] - lines[1] < 1.05 * (lines[1] - lines[0])


@pytest.mark.parametrize(
    ("second", "text"),
    [(["a", "b", "c"], "abc"), (["abcd"], "abcd"), (["a"], "a"), (["x", "b"], "xb"), ([], ""), ([{"a": 1}], "")],
)
def test_a_replay_that_differs_replaces_the_output(make, second, text):
    runs = iter([["ab"], second])

    def work(ctx):
        yield from next(runs)
        ctx.ask("q", "?")

    assert finish(make(work)).text == text


def test_a_step_emits_its_output_again_but_not_on_a_later_turn(make):
    def write():
        with ThreadPoolExecutor() as pool:  # as a library's callback would
            pool.submit(work.ctx.emit, "Draft. ").result()

    def work(ctx):
        work.ctx = ctx
        ctx.step("write", write)
        ctx.ask("q", "?")
        return "Done" if ctx.resumed else InputRequired("Sure?")

    assert [artifact.text for artifact in finish(make(work)).artifacts] == ["Draft. ", "Done"]


def test_the_context_stays_at_a_question_and_the_scopes_follow_the_answerer(make):
    seen = []

    def work(ctx):
        for name in "ab":
            ctx.ask(name, "?")
            seen.append((ctx.text, ctx.resumed, *ctx.scopes, ctx.claims["n"], len(ctx.history)))

    agent = make(work)
    task = agent.send("go", principal=Principal("ann"))
    for scope in "xy":
        agent.send("yes", task_id=task.id, principal=Principal("ann", scopes=[scope], claims={"n": scope}))
    assert seen == [("go", False, "x", "x", 3), ("go", False, "x", "x", 3), ("go", False, "y", "y", 5)]


# Arguments


class Pair(NamedTuple):
    left: int
    right: int = 2


@dataclass
class Line:
    item: str
    ref: uuid.UUID = field(default_factory=uuid.uuid4)
    made: str = field(default_factory=lambda: uuid.uuid4().hex, init=False)
    key: str = "s3cret"


def test_every_run_has_the_arguments_of_the_first(make):
    seen = []

    def work(ctx: Context, lines: dict[str, list[Line | int]], pair: Pair, count: int = None, token: bytes = b"t0ken"):
        seen.append((lines, pair, count, token))
        ctx.ask("q", "?")

    agent = make(work)
    task = finish(agent, {"lines": {"a": [1, {"item": "tea", "made": "forged"}]}, "pair": [1]})
    assert task.state == "completed" and seen[0] == seen[1]
    assert seen[0][0]["a"][1].made != "forged"
    assert "s3cret" not in str(agent.tasks.events(task.id))


def test_across_a_deploy_only_a_default_of_text_follows_the_code(tmp_path):
    def version(euros, day, key):
        def pay(ctx: Context, euros: int = euros, day: date = day, key: str = key):
            ctx.ask("q", f"Pay {euros}?")
            return f"{euros} {day} {key}"

        agent = Agent("Shop", store=SQLiteStore(tmp_path / "db"))
        agent.skill(pay)
        return agent

    old, new = version(5, date(2030, 1, 1), "old"), version(500, date(2040, 1, 1), "new")
    assert new.send("yes", task_id=old.send(data={}).id).text == "5 2030-01-01 new"
    old.close()
    new.close()


# Results


@dataclass
class Quote:
    day: date
    seats: tuple[int, ...]


def test_a_result_has_its_annotated_type_in_every_run(make):
    other = Agent("Other")
    other.skill(lambda ctx: iter(["hi", Part(raw=b"\0"), Metadata(a=1)]), id="hi")
    seen = []

    def quote() -> Quote | None:
        return Quote(date(2030, 1, 2), (1, 2))

    async def later() -> dict[int, date]:
        return {1: date(2030, 1, 2)}

    def work(ctx):
        functions = [quote, later, lambda: quote(), lambda: Part(raw=b"x"), other.send]
        seen.append([ctx.step(str(number), function) for number, function in enumerate(functions)])
        ctx.ask("q", "?")

    finish(make(work))
    *values, task = seen[0]
    assert values == [quote(), {1: date(2030, 1, 2)}, {"day": "2030-01-02", "seats": [1, 2]}, Part(raw=b"x")]
    assert (type(task), task, seen[1]) == (Task, other.tasks.get(task.id), seen[0])
    other.close()


@dataclass
class Paid:
    ref: str


@dataclass
class Refused:
    ref: str


@dataclass
class Receipt:
    outcome: Paid | Refused
    next: "Receipt | str | date | None" = None


class Color(StrEnum):
    RED = "red"


def returning(kind, value):
    def function():
        return value

    function.__annotations__["return"] = kind
    return function


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        (Paid | Refused | None, [Paid("a"), Refused("a"), None]),
        (bytes | str, [b"abc", "YWJj"]),
        (Annotated[bytes | str, Bounds(max_length=9)], [b"abc", "YWJj"]),
        (str | date, ["2030-01-02", date(2030, 1, 2)]),
        (float | int, [2, 2.0]),
        (str | Color, ["red", Color.RED]),
        (Color | str, ["red", Color.RED]),
        (list[int] | tuple[int, ...], [[1], (1,)]),
        (list[Paid] | list[Refused], [[Paid("a")], [Refused("a")]]),
        (dict[str, list[Paid | Refused]], [{"a": [Refused("a"), Paid("a")]}]),
        (Receipt, [Receipt(Refused("a"), Receipt(Paid("b"), date(2030, 1, 2)))]),
    ],
)
def test_a_result_is_the_member_of_its_union_that_was_returned(make, kind, values):
    seen = []

    def work(ctx):
        seen.append(repr([ctx.step(str(at), returning(kind, value)) for at, value in enumerate(values)]))
        ctx.ask("q", "?")

    finish(make(work))
    assert seen == [repr(values)] * 2


def test_a_saved_member_outlasts_a_change_to_its_union_and_one_without_a_name_is_still_read():
    old, new = (saved_values.result_plan("s", returning(kind, None)) for kind in (Paid | Refused, Refused | int | Paid))
    assert saved_values.result_of(saved_values.as_step("s", "", Paid("a"), old), new) == Paid("a")
    assert saved_values.result_of(Step("s", "", '{"ref": "a"}'), old) == Paid("a")


def test_a_type_that_cannot_be_saved_is_refused_before_the_function_runs(make):
    calls = []

    def connect() -> threading.Event:
        calls.append(1)

    task = make(lambda ctx: ctx.step("connect", connect)).send("")
    assert ("step connect cannot be saved" in str(task._cause), calls) == (True, [])


# Failures


class Declined(Exception):
    def __init__(self, code, *, bank):
        super().__init__(f"Declined: {code}")
        self.code = code
        self.bank = bank
        self.connection = object()


class Lost(Exception):
    """Its text needs what cannot be saved."""

    def __init__(self):
        self.lock = threading.Lock()
        self.itself = self

    def __str__(self):
        return f"Locked: {self.lock.locked()}"


class Picky(Exception):
    def __new__(cls, *, code):
        return super().__new__(cls)

    def __init__(self, *, code):
        super().__init__(code)


def facts(error):
    names = ("bank", "errno", "reason", "object", "start", "output")
    return repr([error, str(error), *(getattr(error, name, 0) for name in names)])


@pytest.mark.parametrize(
    "error",
    [
        Declined(51, bank="B"),
        FileNotFoundError(2, "Gone", "a.txt"),
        KeyError("a"),
        KeyError(("a", 1)),
        ValueError({1: (b"a",), "$tuple": []}, {"$tuple": []}),
        ExceptionGroup("2", [OSError()]),
        URLError(ConnectionRefusedError(111, "Refused")),
        UnicodeDecodeError("utf-8", b"a\xff", 1, 2, "invalid start byte"),
        CalledProcessError(1, ("ls", "a"), b"out"),
        Lost(),
        Picky(code=1),
    ],
)
def test_a_failure_that_the_skill_acted_on_is_raised_again(make, error):
    effects = []
    caught = []

    def card():
        effects.append("card")
        raise error

    def work(ctx):
        try:
            ctx.step("card", card)
        except type(error) as failure:
            caught.append(facts(failure))
            ctx.step("invoice", effects.append, "invoice")
        ctx.ask("wrap", "?")

    assert finish(make(work)).state == "completed"
    assert (effects, caught[1]) == (["card", "invoice"], caught[0])


def test_a_failure_keeps_its_text_and_one_in_the_earlier_form_is_still_read():
    class Local(Exception):
        pass

    for error in KeyError(date(2030, 1, 2)), URLError(Local("Down")):
        again = saved_errors.read(saved_errors.write(error))
        assert isinstance(again, type(error)) and str(again) == str(error)
    earlier = '{"module": "builtins", "class": "KeyError", "attributes": {"a": [1]}, "args": [{"b": 2}]}'
    again = saved_errors.read(earlier)
    assert (type(again), again.args, again.a) == (KeyError, ({"b": 2},), [1])


async def in_task(awaitable):
    return await asyncio.create_task(awaitable)


@pytest.mark.parametrize("wrap", [lambda step: step, lambda step: in_task(in_task(in_task(step)))])
def test_failures_side_by_side_come_again_in_the_order_that_they_came(make, wrap):
    caught = []

    async def work(ctx):
        is_noticed = asyncio.Event()

        async def late():
            await is_noticed.wait()
            raise KeyError

        async def early():
            raise OSError

        first = asyncio.create_task(ctx.step("late", late))
        try:
            await asyncio.gather(first, wrap(ctx.step("early", early)))
        except (KeyError, OSError) as error:
            caught.append(type(error))
        is_noticed.set()
        if len(caught) == 1:  # in place of a slow step, which takes no time on a replay
            await asyncio.wait([first])
        await ctx.step("late", str)
        await ctx.ask("q", "?")

    assert (finish(make(work)).state, caught) == ("completed", [OSError, OSError])


def test_a_step_that_runs_again_does_not_fail_before_a_saved_failure(make):
    caught = []

    async def work(ctx):
        is_noticed = asyncio.Event()

        async def late():
            if not ctx.resumed:
                await is_noticed.wait()
            raise KeyError

        async def early():
            raise OSError

        try:
            await asyncio.gather(ctx.step("late", late), ctx.step("early", early))
        except (KeyError, OSError) as error:
            caught.append(type(error))
        await ctx.step("otherwise", str)
        is_noticed.set()
        return None if ctx.resumed else InputRequired("?")

    assert (finish(make(work)).state, caught) == ("completed", [OSError] * 2)


def test_a_task_group_has_the_same_failures_on_a_replay(make):
    caught = []

    async def work(ctx):
        barrier = asyncio.Barrier(2)

        async def fail(name):
            while name == "b" and not barrier.n_waiting:  # the last to come is the first to go on
                await asyncio.sleep(0.001)
            await barrier.wait()
            raise KeyError(name)

        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(ctx.step("slow", asyncio.sleep, 60))
                for name in "ab":
                    group.create_task(ctx.step(name, fail, name))
        except ExceptionGroup as error:
            caught.append(repr(error.exceptions))
        await ctx.ask("q", "?")

    assert (finish(make(work)).state, caught) == ("completed", [repr((KeyError("b"), KeyError("a")))] * 2)


def test_a_replay_goes_on_without_an_earlier_failure_that_it_does_not_reach(make, monkeypatch):
    monkeypatch.setattr(reaching, "_TIME_TO_FAIL", 0.01)

    def work(ctx):
        for name in "b" if ctx.resumed else "ab":
            with pytest.raises(ZeroDivisionError):
                ctx.step(name, lambda: 1 / 0)
        ctx.step("otherwise", str)
        return None if ctx.resumed else InputRequired("?")

    assert finish(make(work)).state == "completed"


def test_a_failure_whose_class_cannot_be_had_fails_the_task_and_says_why(make):
    class Local(Exception):
        pass

    def card():
        raise Local

    def work(ctx):
        try:
            ctx.step("card", card)
        except BaseException:
            ctx.ask("q", "?")

    assert "cannot make a test_a_failure_whose_class" in finish(make(work)).status.text


def test_a_plain_question_after_a_failure_still_retries_and_its_sibling_is_saved(make):
    effects = []

    def charge():
        eventually(lambda: "mail" in effects)
        threading.Event().wait(0.05)
        effects.append("charge")

    async def mail():
        effects.append("mail")
        if effects.count("mail") == 1:
            raise OSError

    async def work(ctx):
        try:
            await asyncio.gather(ctx.step("mail", mail), ctx.step("charge", charge))
        except OSError:
            return InputRequired("Retry?")

    assert (finish(make(work)).state, effects) == ("completed", ["mail", "charge", "mail"])


@pytest.mark.parametrize("is_retried", [False, True])
def test_a_step_that_timed_out_is_never_under_way_twice(make, is_retried):
    effects = []
    go_on = threading.Event()

    async def work(ctx):
        loop = asyncio.get_running_loop()

        def slow():
            loop.call_soon_threadsafe(limit.reschedule, 0)  # its time is up once it is under way
            go_on.wait(10)
            effects.append("slow")
            return "slow"

        try:
            async with asyncio.timeout(30) as limit:
                result = await ctx.step("pay", slow)
        except TimeoutError:
            loop.call_later(0.02, go_on.set)
            result = "late " + await (ctx.step("pay", slow) if is_retried else ctx.step("other", str, "other"))
        await ctx.ask("q", "?")
        return result

    assert (finish(make(work)).text, effects) == ("late slow" if is_retried else "late other", ["slow"])


def test_an_inner_success_holds_for_later_tries_of_the_outer_step(make):
    effects = []

    def work(ctx):
        def outer(number):
            ctx.step("inner", effects.append, "inner")
            return 1 / number

        with pytest.raises(ZeroDivisionError):
            ctx.step("outer", outer, 0)
        ctx.step("outer", outer, 1)
        ctx.ask("q", "?")

    assert (finish(make(work)).state, effects) == ("completed", ["inner"])


def test_a_later_try_of_a_step_replays_the_inner_failures_that_it_acted_on(make):
    effects = []

    def once_down(name):
        effects.append(name)
        if effects.count(name) == 1:
            raise OSError

    def work(ctx):
        def buy():
            try:
                ctx.step("card", once_down, "card")
            except OSError:
                ctx.step("invoice", effects.append, "invoice")
            ctx.step("mail", once_down, "mail")

        with pytest.raises(OSError):
            ctx.step("buy", buy)
        ctx.step("buy", buy)

    assert (make(work).send("").state, effects) == ("completed", ["card", "invoice", "mail", "mail"])


# Ending


def test_the_end_of_a_run_is_not_an_exception_and_finally_does_nothing(make):
    effects = []

    @contextmanager
    def around():
        yield
        effects.append("success")

    def work(ctx):
        try:
            ctx.ask("q", "?")
        except Exception:
            effects.append("caught")
        finally:
            ctx.emit("Bye")
            ctx.step("clean", effects.append, "clean")

    agent = make(work, around=around)
    task = agent.send("")
    assert (task.output, effects) == ("", ["success"])
    assert (agent.send("a", task_id=task.id).text, effects) == ("Bye", ["success", "clean", "success"])


@pytest.mark.parametrize("use", ["ask", "receive"])
def test_a_wait_in_a_branch_or_a_step_is_refused(make, use):
    def wait(ctx):
        return ctx.ask("w", "?") if use == "ask" else ctx.receive("w")

    async def in_gather(ctx):
        await asyncio.gather(wait(ctx))

    def in_thread(ctx):
        with ThreadPoolExecutor() as pool:
            pool.submit(wait, ctx).result()

    assert "has spawned" in str(make(in_gather).send("")._cause)
    assert "has spawned" in str(make(in_thread).send("")._cause)
    assert "inside a step" in str(make(lambda ctx: ctx.step("s", wait, ctx)).send("")._cause)


def test_a_step_s_output_counts_towards_the_limit(make):
    agent = make(lambda ctx: ctx.step("s", ctx.emit, "x" * 6000), limits=Limits(output=10_000))
    task = agent.send("")
    assert "Limits.output" in task.status.text and Step not in map(type, agent.tasks.events(task.id))
