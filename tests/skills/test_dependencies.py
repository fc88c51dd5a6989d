"""`Depends`: what supplies a skill's parameters, and when it cleans up."""

import asyncio
import contextvars
import functools
import threading
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from typing import Annotated

import pytest

from a2a_core import Agent, Context, Depends, InvalidParams, Rejected, SkillError, SkillRegistry

from ..wire import eventually

KINDS = ["sync", "async"]
REQUEST = contextvars.ContextVar("request", default=None)


def place():
    try:
        return asyncio.current_task()
    except RuntimeError:
        return threading.current_thread()


def transaction(kind, log, on_commit=None):
    def begin():
        log.append("begin")
        token = REQUEST.set("r1")
        where = place()
        try:
            yield "db"
        except BaseException as error:
            log.append(f"rollback {type(error).__name__}")
        else:
            if on_commit:
                on_commit()
            log.append("commit")
        assert place() is where
        REQUEST.reset(token)

    async def begin_async():
        with contextmanager(begin)() as db:
            await asyncio.sleep(0)
            yield db

    return begin if kind == "sync" else begin_async


def agent_with(kind, dependency, body):
    def plain(ctx, db: Annotated[str, Depends(dependency)]):
        return body(ctx, db)

    async def coroutine(ctx, db: Annotated[str, Depends(dependency)]):
        result = body(ctx, db)
        return await result if asyncio.iscoroutine(result) else result

    agent = Agent("Depends")
    agent.skill(plain if kind == "sync" else coroutine)
    return agent


both_ways = pytest.mark.parametrize(("skill", "dependency"), [(a, b) for a in KINDS for b in KINDS])


@both_ways
def test_it_is_cleaned_up_before_the_outcome(skill, dependency):
    log = []
    states = []
    begin = transaction(dependency, log, lambda: states.append(agent.stats()["counts"]["working"]))
    agent = agent_with(skill, begin, lambda ctx, db: f"{db} {REQUEST.get()}")
    assert (agent.send("x").text, log, states) == ("db r1", ["begin", "commit"], [1])


@both_ways
def test_it_sees_a_failure_and_cannot_swallow_it(skill, dependency):
    def fail(ctx, db):
        raise SkillError("No")

    log = []
    task = agent_with(skill, transaction(dependency, log), fail).send("x")
    assert (task.state, task.status.text, log) == ("failed", "No", ["begin", "rollback SkillError"])


@both_ways
@pytest.mark.parametrize("wait", ["ask", "receive"])
def test_a_question_or_a_wait_is_a_success(skill, dependency, wait):
    log = []
    waits = {"ask": lambda ctx, db: ctx.ask("q", "Well?"), "receive": lambda ctx, db: ctx.receive("q", str)}
    agent = agent_with(skill, transaction(dependency, log), waits[wait])
    task = agent.send("x", wait=False)
    eventually(lambda: agent.tasks.get(task.id).status.message)
    assert log == ["begin", "commit"]
    agent.send("ok", task_id=task.id) if wait == "ask" else agent.signal(task.id, "q", "ok")
    eventually(lambda: agent.tasks.get(task.id).output == "ok")
    assert log == ["begin", "commit"] * 2


@both_ways
@pytest.mark.parametrize("body", [lambda ctx, db: "done", lambda ctx, db: ctx.ask("q", "Well?")])
def test_a_failure_in_the_clean_up_fails_the_task(skill, dependency, body):
    def refuse():
        raise SkillError("Conflict")

    task = agent_with(skill, transaction(dependency, [], refuse), body).send("x")
    assert (task.state, task.status.text) == ("failed", "Conflict")


@both_ways
def test_a_canceled_run_does_not_commit(skill, dependency):
    log = []
    agent = agent_with(skill, transaction(dependency, log), lambda ctx, db: log.append("run") or ctx.wait(20))
    task = agent.send("x", wait=False)
    eventually(lambda: "run" in log)
    agent.tasks.cancel(task.id)
    eventually(lambda: not agent.running)
    assert log == ["begin", "run", "rollback CancelledError"]


def test_one_that_is_canceled_while_it_opens_is_still_closed():
    log = []
    may_open = threading.Event()

    def slow():
        log.append("opening")
        may_open.wait(20)
        try:
            yield
        finally:
            log.append("closed")

    agent = agent_with("async", slow, lambda ctx, db: log.append("run"))
    task = agent.send("x", wait=False)
    eventually(lambda: log)
    agent.tasks.cancel(task.id)
    may_open.set()
    eventually(lambda: not agent.running)
    assert log == ["opening", "closed"]


@both_ways
def test_it_may_refuse_the_caller(skill, dependency):
    def user(ctx: Context):
        raise Rejected(f"Not {ctx.principal}")

    async def user_async(ctx):
        user(ctx)

    agent = agent_with(skill, user if dependency == "sync" else user_async, lambda ctx, db: "ran")
    assert agent.send("x", principal="ann").status.text == "Not ann"


def test_a_plain_one_does_not_block_the_loop():
    agent = agent_with("async", threading.get_ident, lambda ctx, db: str(db == threading.get_ident()))
    assert agent.send("x").text == "False"


@dataclass
class Mailer:
    sent: list = field(default_factory=list)


def test_they_nest_run_once_are_no_arguments_and_can_be_overridden():
    log = []

    @functools.cache
    def settings():
        return "smtp"

    @asynccontextmanager
    async def connection(ctx, host: Annotated[str, Depends(settings)]):
        log.append("open")
        yield f"{host}:{ctx.principal}"
        log.append("close")

    class Outbox:
        def __init__(self, link: Annotated[str, Depends(connection)]):
            self.link = link

    def mailer(outbox: Annotated[Outbox, Depends()], link=Depends(connection)):  # noqa: B008
        yield [outbox.link, link]
        log.append("flush")

    skills = SkillRegistry()

    @skills.register
    def invite(name: str, mail: Annotated[Mailer, Depends(mailer)]) -> str:
        return f"{name} {mail}"

    agent = Agent("Mail")
    agent.include(skills)
    assert list(agent.skills.choose().input_schema["properties"]) == ["name"]
    assert agent.send("Bo", principal="ann").text == "Bo ['smtp:ann', 'smtp:ann']"
    assert log == ["open", "flush", "close"]
    with pytest.raises(InvalidParams, match="mail is unknown"):
        agent.send(data={"name": "Bo", "mail": {}})

    agent.overrides[settings] = lambda: "fake"
    assert agent.send("Bo", principal="ann").text == "Bo ['fake:ann', 'fake:ann']"
    agent.overrides = {mailer: Mailer}
    assert agent.send("Bo").text == "Bo Mailer(sent=[])"
    assert skills.choose().call("Bo").text == "Bo ['smtp:None', 'smtp:None']"


FastAPIs = type("Depends", (), {"__module__": "fastapi.params", "dependency": staticmethod(dict), "use_cache": True})


def paged(limit: int = 10): ...
def bare(request): ...


@pytest.mark.parametrize(
    ("mark", "problem"),
    [
        (type("Security", (FastAPIs,), {"__module__": "fastapi.params"})(), "injects fastapi.params.Security"),
        (type("Depends", (FastAPIs,), {"__module__": "fastapi.params", "use_cache": False})(), "use_cache=False"),
        (Depends(paged), "dependency paged: parameter 'limit' is neither"),
        (Depends(bare), "dependency bare: parameter 'request' is neither"),
        (Depends("name"), "takes a function"),
    ],
)
def test_what_cannot_be_supplied_is_refused(mark, problem):
    def skill(it: Annotated[str, mark]): ...

    with pytest.raises(TypeError, match=f"parameter 'it': .*{problem}"):
        Agent("Depends").skill(skill)


def test_fastapis_own_works_and_one_inside_a_type_is_refused():
    @dataclass
    class Claim:
        user: Annotated[str, Depends(dict)]

    def skill(it: Annotated[dict, FastAPIs()]):
        return repr(it)

    def nested(claim: Claim): ...

    agent = Agent("Depends")
    agent.skill(skill)
    assert agent.send().text == "{}"
    with pytest.raises(TypeError, match="Give the skill a parameter with Depends"):
        agent.skill(nested)
