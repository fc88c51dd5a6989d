"""However a run ends, the skill's own clean-up is done whole, and the process goes on."""

import asyncio
import contextvars
import sys
import threading
from contextlib import asynccontextmanager

import pytest

from a2a_core import Agent, InputRequired, Limits, SkillError
from a2a_core.skills.invoke import SkillCall

from ..wire import NOW, echo, eventually, state_of, text_of, v1


@pytest.mark.parametrize("pause", [None, 0, 20], ids=["never-awaits", "at-a-yield", "at-an-await"])
def test_a_cancel_does_not_interrupt_a_generators_finally(serve, pause):
    steps = []

    async def stream(ctx):
        try:
            while True:
                yield "x"
                if pause is not None:
                    await asyncio.sleep(pause)
        finally:
            steps.append("begun")
            await asyncio.sleep(0.02)
            steps.append("done")

    host = serve(stream)
    task_id = host.send(v1(configuration=NOW))["id"]
    eventually(lambda: host.agent.tasks.get(task_id).output)
    host.agent.tasks.cancel(task_id)
    host.agent.close(0)  # a second reason to stop it
    eventually(lambda: steps == ["begun", "done"])


def test_too_much_output_does_not_interrupt_a_generators_finally(serve):
    done = threading.Event()

    async def flood(ctx):
        try:
            yield "x" * 20_000
        finally:
            await asyncio.sleep(0.02)
            done.set()

    assert state_of(serve(flood, limits=Limits(output=10_000)).send(v1())) == "failed"
    assert done.wait(5)


async def exit_now():
    sys.exit(1)


def plain_exits(ctx):
    sys.exit(1)


async def coroutine_exits(ctx):
    await exit_now()


def wrapped_coroutine_exits(ctx):
    return exit_now()


@pytest.mark.parametrize("skill", [plain_exits, coroutine_exits, wrapped_coroutine_exits])
def test_a_skill_that_exits_fails_its_own_task_only(serve, skill):
    async def alive(ctx):
        return "alive"

    host = serve(skill, alive)
    assert state_of(host.send(v1(skill=skill.__name__))) == "failed"
    assert text_of(host.send(v1(skill="alive"))) == "alive"


def test_a_child_task_that_exits_does_not_end_the_background_loop(serve):
    async def parent(ctx):
        return await asyncio.gather(exit_now()) if ctx.text == "exit" else "alive"

    agent = serve(parent).agent
    assert (agent.send("exit").state, agent.send("hi").text) == ("failed", "alive")


def test_an_async_around_holds_plain_skills_too(serve):
    session, seen = contextvars.ContextVar("session"), []

    @asynccontextmanager
    async def around(ctx):
        token = session.set(f"for {ctx.skill}")
        try:
            yield
        except SkillError as error:
            seen.append(str(error))  # and swallows it
        finally:
            session.reset(token)

    def plain(ctx):
        if ctx.text == "fail":
            raise SkillError("no")
        return f"{session.get()} on {threading.current_thread().name}"

    host = serve(plain, around=around)
    assert text_of(host.send(v1())) == "for plain on a2a-skill"
    assert "plain" in text_of(host.send(v1(skill="list-capabilities")))
    assert (state_of(host.send(v1("fail"))), seen) == ("failed", ["no"])


def test_an_async_around_that_fails_to_enter_fails_a_plain_skill(serve):
    @asynccontextmanager
    async def around():
        raise SkillError("closed")
        yield

    task = serve(echo, around=around).send(v1())
    assert (state_of(task), text_of(task)) == ("failed", "")


@pytest.mark.parametrize("how", ["yield", "return", "break", "cycle"])
def test_a_question_waits_for_the_clean_up_of_nested_generators(serve, how):
    saved = []

    async def saving(name, inner=None):
        try:
            async for _ in inner or shared:
                yield
        finally:
            await asyncio.sleep(0.02)
            saved.append(name)

    async def endless():
        while True:
            yield

    async def yields(ctx):
        async for _ in saving("outer", saving("inner")):
            yield InputRequired("?")

    async def returns(ctx):
        async for _ in saving("outer", saving("inner")):
            if how == "return":
                return InputRequired("?")
            break
        return InputRequired("?")

    async def keeps_an_error(ctx):
        stream = saving("outer", saving("inner"))
        try:
            raise ValueError
        except ValueError as error:
            kept = error  # its traceback holds this frame
        async for _ in stream:
            yield InputRequired(repr(kept))

    shared = endless()
    host = serve({"yield": yields, "cycle": keeps_an_error}.get(how, returns))
    assert (state_of(host.send(v1())), sorted(saved)) == ("input-required", ["inner", "outer"])
    assert shared.ag_frame is not None  # one that someone else holds stays open


def test_an_exit_in_an_around_or_a_nested_generator_does_not_end_the_hosts_loop(serve):
    @asynccontextmanager
    async def around(ctx):
        if ctx.skill == "echo":
            sys.exit(1)
        yield

    async def exits_at_last():
        try:
            yield
        finally:
            sys.exit(1)

    async def ask(ctx):
        async for _ in exits_at_last():
            yield InputRequired("?")

    host = serve(echo, ask, around=around)
    states = [state_of(host.send(v1(skill=skill))) for skill in ("echo", "ask", "echo")]
    assert states == ["failed", "input-required", "failed"]


def test_closing_lets_a_canceled_coroutine_clean_up():
    agent, cleaned = Agent("A"), []

    @agent.skill
    async def work(ctx):
        try:
            await asyncio.sleep(20)
        finally:
            await asyncio.sleep(0.02)
            cleaned.append(True)

    async def main():
        await agent.send_async(wait=False)
        await asyncio.sleep(0)
        await agent.close_async(0)

    asyncio.run(main())
    assert cleaned == [True]


def test_a_canceled_coroutine_sees_the_flag_in_its_finally(monkeypatch):
    """The loop gets to the coroutine before the canceling thread takes its next step."""
    seen = []
    cancel = SkillCall.cancel
    monkeypatch.setattr(SkillCall, "cancel", lambda call: (cancel(call), eventually(lambda: seen)))
    agent = Agent("Desk")

    @agent.skill
    async def wait(ctx):
        try:
            ctx.emit("begun")
            await asyncio.sleep(20)
        finally:
            seen.append(ctx.canceled)

    task_id = agent.send(wait=False).id
    eventually(lambda: agent.tasks.get(task_id).artifacts)
    agent.tasks.cancel(task_id)
    assert seen == [True]
    agent.close()


def test_a_skill_error_in_a_task_group_keeps_its_text(serve):
    async def fail(error):
        raise error

    async def both(ctx):
        async with asyncio.TaskGroup() as group:
            group.create_task(fail(ValueError("a secret")))
            group.create_task(fail(SkillError("Sold out")))

    status = serve(both).send(v1())["status"]
    assert status["message"]["parts"] == [{"text": "Sold out"}]
