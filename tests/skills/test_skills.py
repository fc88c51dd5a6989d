"""The skill API, on both hosts."""

import asyncio
import contextvars
import functools
import threading
import time
from contextlib import asynccontextmanager, contextmanager

import pytest

from a2a_core import (
    Artifact,
    AuthRequired,
    BearerAuth,
    InputRequired,
    Limits,
    Metadata,
    Part,
    Progress,
    Rejected,
    SkillError,
)

from ..scenes import recall
from ..wire import NOW, Clock, echo, engine, eventually, omni, state_of, text_of, v03, v1

pytestmark = pytest.mark.stores("memory", "shared")


async def coroutine(ctx):
    return ctx.text


def generator(ctx):
    yield from ctx.text


async def async_generator(ctx):
    for letter in ctx.text:
        yield letter


def callbacks(ctx):
    ctx.emit(ctx.text[0])
    return ctx.text[1:]


def generator_with_return(ctx):
    yield ctx.text[0]
    return ctx.text[1:]


async def returns_a_stream(ctx):
    return async_generator(ctx)


def decorated(function):
    return functools.wraps(function)(lambda ctx: function(ctx))


KINDS = [echo, coroutine, generator, async_generator, callbacks, generator_with_return, returns_a_stream]


@pytest.mark.parametrize("skill", [*KINDS, decorated(coroutine), decorated(async_generator)])
def test_every_kind_of_function_answers_in_one_part(serve, skill):
    task = serve(skill).send(v1("abc"))
    assert state_of(task) == "completed"
    assert [artifact["parts"] for artifact in task["artifacts"]] == [[{"text": "abc"}]]


def test_files_data_artifacts_and_metadata(serve):
    def report(ctx):
        yield {"got": ctx.data, "name": ctx.files[0].filename}
        yield Part(raw=ctx.files[0].raw[::-1], filename="b.bin", media_type="application/x-b")
        yield Artifact("no", artifact_id="log", append=True)
        yield Artifact("tes", artifact_id="log", name="Log", append=True)
        yield Artifact([Part(url="https://example.invalid/x")])
        yield Metadata(a=1, b=1)
        yield Metadata({"b": 2})

    task = serve(report).send(v1(parts=[{"data": [10**30]}, {"raw": "AAH_", "filename": "a.bin"}]))
    answer, log, link = task["artifacts"]
    assert answer["parts"] == [
        {"data": {"got": [10**30], "name": "a.bin"}},
        {"raw": "/wEA", "filename": "b.bin", "mediaType": "application/x-b"},
    ]
    assert log == {"artifactId": "log", "name": "Log", "parts": [{"text": "notes"}]}
    assert link["parts"] == [{"url": "https://example.invalid/x"}]
    assert task["metadata"] == {"a": 1, "b": 2}


def test_changing_a_value_later_changes_no_task(serve):
    def meddle(ctx):
        ctx.data["n"] = 1
        yield ctx.data
        ctx.data["n"] = 2

    task = serve(meddle).send(v1(parts=[{"data": {"n": 0}}]))
    assert (task["history"][0]["parts"], task["artifacts"][0]["parts"]) == ([{"data": {"n": 0}}], [{"data": {"n": 1}}])


def test_progress_shows_to_a_poller_and_stays_out_of_the_history(serve):
    def slow(ctx):
        yield Progress(30, "Searching")
        yield Metadata(step=1)
        ctx.wait(20)

    host = serve(slow)
    task_id = host.send(v1(configuration=NOW))["id"]
    eventually(lambda: "metadata" in host.task(task_id))
    task = host.task(task_id)
    note = task["status"]["message"]
    assert (note["parts"], len(task["history"])) == ([{"text": "Searching"}], 1)
    assert note["metadata"] == {"progress": True, "percent": 30}


@pytest.mark.parametrize(("question", "state"), [(InputRequired, "input-required"), (AuthRequired, "auth-required")])
def test_a_question_ends_the_run_and_the_answer_starts_another(serve, question, state):
    def plan(ctx):
        if not ctx.resumed:
            ctx.state["wish"] = ctx.text
            yield "Noted."
            yield question("Where to?")
            yield "never sent"
        yield f"{ctx.state['wish']} to {ctx.text} after {[message.text for message in ctx.history]}"

    host = serve(plan, echo)
    first = host.send(v1("fly", "plan"))
    assert (state_of(first), first["status"]["message"]["parts"]) == (state, [{"text": "Where to?"}])
    assert "wish" not in str(first)
    second = host.send(v1("Rome", "echo", taskId=first["id"]))  # the task's own skill comes first
    assert (second["id"], second["contextId"], state_of(second)) == (first["id"], first["contextId"], "completed")
    assert text_of(second) == "Noted.fly to Rome after ['fly', 'Where to?', 'Rome']"


def test_messages_that_a_task_cannot_take(serve):
    def ask(ctx):
        return ctx.wait(20) if ctx.resumed else InputRequired("?")

    host = serve(ask)
    task_id = host.send(v1())["id"]
    assert host.error("SendMessage", v1(taskId="none"))["code"] == -32001
    assert host.error("SendMessage", v1(taskId=task_id, contextId="other"))["code"] == -32602
    host.send(v1(taskId=task_id, configuration=NOW))
    assert "is working" in host.error("SendMessage", v1(taskId=task_id))["message"]
    host.result("CancelTask", {"id": task_id})
    assert host.error("SendMessage", v1(taskId=task_id))["code"] == -32004
    assert len(host.task(task_id)["history"]) == 3


@pytest.mark.parametrize(("error", "state"), [(SkillError, "failed"), (Rejected, "rejected")])
def test_a_skills_own_error_reaches_the_caller_with_partial_output(serve, error, state):
    def refuse(ctx):
        yield "so far"
        raise error("Not today")

    task = serve(refuse).send(v1())
    assert (state_of(task), text_of(task)) == (state, "so far")
    assert task["status"]["message"]["parts"] == [{"text": "Not today"}]


@pytest.mark.parametrize("error", [ValueError, SystemExit, StopIteration])
@pytest.mark.parametrize("is_async", [False, True])
def test_any_other_error_is_logged_as_text_and_withheld(serve, caplog, error, is_async):
    def crash(ctx):
        raise error(f"secret {ctx.text}")

    async def crash_async(ctx):
        crash(ctx)

    task = serve(crash_async if is_async else crash).send(v1("\x1b[2J\nERROR forged"))
    assert state_of(task) == "failed"
    assert "secret" not in str(task)
    assert task["id"] in caplog.text
    assert "secret \\x1b[2J\n  ERROR forged" in caplog.text


@pytest.mark.parametrize(
    "value",
    [1j, [Part("a"), "b"], {"a": float("nan")}, Part(text=1), Part("a", data=1), Part(raw="a"), Artifact([])],
    ids=repr,
)
def test_a_value_that_cannot_be_sent_fails_only_its_task(serve, value):
    host = serve(decorated(echo))
    host.agent.skill(lambda ctx: value, id="bad")
    assert state_of(host.task(host.send(v1(skill="bad"))["id"])) == "failed"
    assert text_of(host.send(v1("ok", "echo"))) == "ok"


def stoppable(kind, stopped):
    def plain(ctx):
        ctx.emit("partial")
        if ctx.wait(20) and ctx.canceled:
            stopped.set()
        return "late"

    def generator(ctx):
        thread = threading.get_ident()
        try:
            yield "partial"
            while True:
                yield time.sleep(0.001)
        finally:
            if threading.get_ident() == thread:
                stopped.set()

    async def coroutine(ctx):
        ctx.emit("partial")
        try:
            await ctx.wait(20)
            await asyncio.sleep(20)
        except asyncio.CancelledError:
            stopped.set()
            return "late"

    async def never_awaits(ctx):
        try:
            yield "partial"
            while True:
                yield None
        finally:
            stopped.set()

    return {skill.__name__: skill for skill in (plain, generator, coroutine, never_awaits)}[kind]


@pytest.mark.parametrize("kind", ["plain", "generator", "coroutine", "never_awaits"])
def test_cancel_reaches_the_skill_and_keeps_partial_output(serve, kind):
    stopped = threading.Event()
    host = serve(stoppable(kind, stopped))
    task_id = host.send(v1(configuration=NOW))["id"]
    eventually(lambda: text_of(host.task(task_id)))
    assert state_of(host.result("CancelTask", {"id": task_id})) == "canceled"
    assert stopped.wait(10)
    task = host.task(task_id)
    assert (state_of(task), text_of(task)) == ("canceled", "partial")
    assert host.error("CancelTask", {"id": task_id})["code"] == -32002


def test_a_stuck_skill_holds_up_neither_its_caller_nor_others(serve):
    release, ids, replies = threading.Event(), [], []

    def stuck(ctx):
        ids.append(ctx.task_id)
        release.wait(20)

    host = serve(stuck, echo)
    caller = threading.Thread(target=lambda: replies.append(host.send(v1(skill="stuck"))))
    caller.start()
    eventually(lambda: ids)
    assert text_of(host.send(v1("next", "echo"))) == "next"
    host.result("CancelTask", {"id": ids[0]})
    caller.join(10)
    assert [state_of(task) for task in replies] == ["canceled"]
    release.set()


@pytest.mark.parametrize("is_async", [False, True])
def test_cancel_racing_completion_reports_the_state_that_won(serve, is_async):
    def brief(ctx):
        ctx.wait(float(ctx.text))
        return "done"

    async def brief_async(ctx):
        await asyncio.sleep(float(ctx.text))
        return "done"

    host = serve(brief_async if is_async else brief)
    for round in range(60):
        stream = host.call("SendStreamingMessage", v1(str(round % 10 * 0.0002)))
        task_id = stream.next()["result"]["task"]["id"]
        reply = host.call("CancelTask", {"id": task_id}).json
        winner = "canceled" if "result" in reply else "completed"
        assert winner in (state_of(reply["result"]) if "result" in reply else reply["error"]["message"])
        assert state_of(stream.results()[-1]["statusUpdate"]) == state_of(host.task(task_id)) == winner


def test_the_ttl_ends_silent_work_and_output_restarts_it(serve):
    clock, contexts = Clock(), []

    def long(ctx):
        contexts.append(ctx)
        ctx.wait(20)

    host = serve(clock=clock)
    host.agent.skill(long, ttl=10)
    task_id = host.send(v1(configuration=NOW))["id"]
    ctx = eventually(lambda: contexts)[0]
    for count in (1, 2, 3):
        clock.now += 9
        ctx.emit("x")
        eventually(lambda count=count: len(text_of(host.task(task_id))) == count)
    lease = engine(host.agent).journal.feeds.get(task_id).lease
    eventually(lambda: lease.flushing_since is None)  # the silence begins when the run hears of its commit
    clock.now += 10
    task = host.task(task_id)
    assert (state_of(task), text_of(task), ctx.wait(10)) == ("failed", "xxx", True)
    assert "expired" in task["status"]["message"]["parts"][0]["text"]


def test_a_message_only_skill_makes_no_task(serve):
    host = serve()
    host.agent.skill(generator, task=False)
    message = host.result("SendMessage", v1("abc", configuration=NOW, contextId="c"))["message"]
    assert (message["role"], message["parts"], message["contextId"]) == ("ROLE_AGENT", [{"text": "abc"}], "c")
    assert "taskId" not in message
    (frame,) = host.call("message/stream", v03("abc")).results()
    assert (frame["kind"], frame["parts"]) == ("message", [{"kind": "text", "text": "abc"}])
    assert host.result("message/send", omni("abc"))["artifacts"] == [{"type": "text", "content": "abc"}]
    assert host.agent.stats()["total"] == 0


def test_a_message_only_skill_fails_and_expires_with_an_error(serve):
    def moody(ctx):
        if ctx.text == "hang":
            ctx.wait(20)
        raise SkillError("Not today")

    host = serve()
    host.agent.skill(moody, task=False, ttl=0.05)
    assert "Not today" in host.error("SendMessage", v1())["message"]
    assert "Not today" in host.call("SendStreamingMessage", v1()).rest()[0]["error"]["message"]
    assert "no output" in host.error("SendMessage", v1("hang"))["message"]


def test_the_conversation_is_the_callers_own_with_answers(serve):
    async def ask(ctx):
        return recall(ctx) if ctx.resumed else InputRequired("why?")

    host = serve(recall, generator, ask, auth=BearerAuth({"a": "alice", "b": "bob"}))
    host.send(v1("one", "generator", contextId="c"), token="a")
    assert text_of(host.send(v1("x", "recall", contextId="c"), token="b")) == "nothing"
    task_id = host.send(v1("two", "ask", contextId="c"), token="a")["id"]
    assert text_of(host.send(v1("three", taskId=task_id), token="a")) == "user:one|agent:one|user:two|agent:why?"


def test_the_conversation_is_bounded_and_needs_an_unguessable_id_without_auth(serve):
    host = serve(recall, echo, limits=Limits(conversation=3))
    context_id = host.send(v1("1", "echo"))["contextId"]
    for text in "23":
        host.send(v1(text, "echo", contextId=context_id))
    assert text_of(host.send(v1("x", "recall", contextId=context_id))) == "agent:2|user:3|agent:3"
    assert "32 characters" in str(host.send(v1("x", "recall", contextId="short"))["status"])


def test_what_the_context_shows(serve):
    def show(ctx):
        fields = "task_id context_id principal headers metadata params accepted_output_modes resumed"
        return {name: getattr(ctx, name) for name in fields.split()}

    host = serve(show, auth=BearerAuth({"t": "alice"}))
    params = v1(configuration={"acceptedOutputModes": ["text/html"]}, metadata={"a": 1, "b": 1})
    headers = {"X-Trace": "7", "Cookie": "s=1", "X-Api-Key": "k", "X-Auth-Token": "k"}
    task = host.send({**params, "metadata": {"b": 2}, "extra": 3}, token="t", headers=headers)
    seen = task["artifacts"][0]["parts"][0]["data"]
    assert seen.pop("headers").keys() - {"host", "content-type", "content-length"} == {"x-trace"}
    assert seen == {
        "task_id": task["id"],
        "context_id": task["contextId"],
        "principal": "alice",
        "metadata": {"a": 1, "b": 2},
        "params": {"extra": 3},
        "accepted_output_modes": ["text/html"],
        "resumed": False,
    }


@pytest.mark.parametrize("is_async", [False, True])
def test_the_order_in_which_a_skill_is_chosen(serve, is_async):
    def choose(ctx):
        return "chosen" if ctx.text == "pick" else None

    async def choose_async(ctx):
        return choose(ctx)

    host = serve(choose_skill=choose_async if is_async else choose)
    for name in ("named", "request", "message", "chosen", "default"):
        host.agent.skill(lambda ctx: ctx.skill, id=name, default=name == "default")
    tagged = v1("pick", "request", metadata={"skill": "message"})
    requests = [{**tagged, "skill": "named"}, tagged, {**tagged, "metadata": None}, v1("pick"), v1()]
    assert [text_of(host.send(params)) for params in requests] == ["named", "request", "message", "chosen", "default"]


def test_every_agent_lists_its_capabilities(serve):
    host = serve(echo)
    assert [s["id"] for s in host.result("list-capabilities")["data"]["skills"]] == ["echo", "list-capabilities"]
    assert "| echo | Echo | Repeat the message. |" in text_of(host.send(v1(skill="list-capabilities")))


@pytest.mark.parametrize("is_async", [False, True])
def test_around_encloses_the_whole_run(serve, is_async):
    inside, steps = contextvars.ContextVar("inside"), []

    @contextmanager
    def around(ctx):
        inside.set(ctx.task_id)
        try:
            yield
        except SkillError:
            steps.append("saw the error")  # and swallows it

    def skill(ctx):
        yield inside.get()
        raise SkillError("no")

    async def skill_async(ctx):
        for value in skill(ctx):
            yield value

    task = serve(skill_async if is_async else skill, around=around).send(v1())
    assert (text_of(task), state_of(task), steps) == (task["id"], "failed", ["saw the error"])


def test_around_may_be_async_and_take_nothing(serve):
    @asynccontextmanager
    async def transaction():
        yield
        raise SkillError("The commit failed")

    assert "The commit failed" in str(serve(coroutine, around=transaction).send(v1())["status"])
