"""`ctx.ask`: its answers, its form on the wire, and the client's side."""

import inspect
import io
import sys
from dataclasses import dataclass, field
from datetime import date
from typing import Annotated, Literal
from uuid import uuid4

import pytest

from a2a_core import Agent, Bounds, Client, InputRequired, InvalidParams, Message, Part, cli

from ..agents import served
from ..wire import state_of, text_of, v03, v1

URI = "https://github.com/a2aproject/experimental-ext-structured-input/tree/main/v1"


@dataclass
class Decision:
    approve: bool
    amount: float = 0


@dataclass
class Never:
    def __post_init__(self):
        raise InvalidParams("Not so")


def asking(kind, **options):
    agent = Agent("Desk", input_modes=["text/plain"])
    agent.skill(lambda ctx: repr(ctx.ask("q", "Well?", kind, **options)), id="work")
    return agent


def tagged(data, **marks):
    return {"data": data, "metadata": {URI: {"type": "structured_input", **marks}}}


def marks_of(task):
    parts = task["status"]["message"]["parts"]
    return [part["metadata"][URI] for part in parts if URI in part.get("metadata", ())]


@pytest.mark.parametrize(
    ("kind", "answer", "value"),
    [
        (str, ' {"a": 1} ', ' {"a": 1} '),
        (str, Part(data="text"), "text"),
        (int, " 42\n", 42),
        (int, Part(data=42), 42),
        (int, {"value": 42}, 42),
        (bool, "Yes.", True),
        (bool, "false", False),
        (Literal["tea", "no"], "No", "no"),
        (date, "2030-01-02", date(2030, 1, 2)),
        (int | None, "null", None),
        (list[int], "[1, 2]", [1, 2]),
        (Decision | str, '{"approve": true}', Decision(True)),
        (Decision, '```json\n{"approve": true}\n```', Decision(True)),
        (Decision, {"approve": False, "amount": 5}, Decision(False, 5.0)),
        (Part, Part(raw=b"x", filename="a"), Part(raw=b"x", filename="a")),
        (Part, "data:text/plain;base64,eA==", Part(raw=b"x", media_type="text/plain")),
        (list[Part], Part(url="https://files.test/a"), [Part(url="https://files.test/a")]),
        (list[Part], "https://files.test/a data:,x", [Part(url="https://files.test/a"), Part(raw=b"x")]),
        (list[Part], '["https://files.test/a"]', [Part(url="https://files.test/a")]),
        (list[Part], {"value": ["https://files.test/a"]}, [Part(url="https://files.test/a")]),
        (list[Part], "I have none", []),
        (Part | None, "https://files.test/A", Part(url="https://files.test/A")),
        (Part | None, "no", None),
    ],
)
def test_an_answer_is_read_as_its_type(kind, answer, value):
    agent = asking(kind)
    assert agent.send(answer, task_id=agent.send("").id).text == repr(value)


@pytest.mark.parametrize(
    ("kind", "answer", "fault"),
    [
        (int, "many", "must be an integer"),
        (Annotated[int, Bounds(le=9)], "10", "must be at most 9"),
        (bool, "yes and no", "must be true or false"),
        (str, Part(raw=b"x"), "is missing"),
        (Part, "here it is", "must be a file"),
        (Part | None, "see https://files.test/a", "must be a file"),
        (Never, "{}", "is not valid: Not so"),
        (Decision, {"approve": True, "amout": 5}, "did you mean amount?"),
        (Decision, "[" * 5000, "must be an object"),
    ],
)
def test_an_answer_that_does_not_fit_gets_the_question_again(kind, answer, fault):
    agent = asking(kind)
    first = agent.send("")
    again = agent.send(answer, task_id=first.id)
    assert (again.state, again.schema) == ("input-required", first.schema)
    assert fault in again.text and first.text in again.text


def test_the_wire_form_and_a_late_answer(serve):
    def work(ctx):
        return str([ctx.ask(name, "Approve?", Decision).approve for name in "ab"])

    host = serve(work)
    first = host.send(v1())
    prompt, words, schema = first["status"]["message"]["parts"]
    assert (prompt["text"], "{approve: boolean, amount?: number}" in words["text"]) == ("Approve?", True)
    assert (schema["mediaType"], schema["data"]["required"]) == ("application/schema+json", ["approve"])
    (request,) = marks_of(first)

    def answer(*parts):
        return host.send(v1(taskId=first["id"], parts=parts))

    wrong = answer(tagged({}, id=request["id"]), {"text": '{"approve": true}'})
    assert marks_of(wrong) == [request, {"type": "validation_error"}]
    assert wrong["status"]["message"]["parts"][-1]["data"] == {
        "valid": False,
        "errors": [{"keywordLocation": "", "instanceLocation": "/approve", "error": "approve is required"}],
    }
    (second,) = marks_of(answer(tagged({"approve": True}, id=request["id"])))
    assert second["id"] != request["id"]
    assert marks_of(answer(tagged({"approve": True}, id=request["id"]))) == [second]
    assert text_of(answer({"data": {"approve": False}})) == "[True, False]"


def test_a_message_that_is_sent_twice_answers_one_question(serve):
    host = serve(lambda_with_id(lambda ctx: ctx.ask("a", "A?") + ctx.ask("b", "B?")))
    answer = v1("yes", taskId=host.send(v1())["id"])
    assert [state_of(host.send(answer)) for _ in range(2)] == ["input-required"] * 2


def lambda_with_id(function):
    function.__name__ = "work"
    return function


def test_a_caller_who_reads_only_text_is_not_shown_the_schema(serve):
    host = serve(lambda_with_id(lambda ctx: str(ctx.ask("a", "Sure?", bool))))
    task = host.call("message/send", v03(), headers={"user-agent": "litellm/1"}).json["result"]
    texts = [part["text"] for part in task["status"]["message"]["parts"] if "text" in part]
    assert texts == ["Sure?", "Answer with yes or no."]


@pytest.mark.stores("memory", "shared")
def test_the_answer_to_auth_required_is_never_served(serve):
    secret = 864297531864297  # too long to occur in an id by chance

    def work(ctx):
        pin = ctx.ask("pin", "PIN?", int, auth=True)
        ctx.ask("sure", "Sure?")
        return str([pin == secret, [message.text for message in ctx.conversation]])

    host = serve(work)
    task = host.send(v1())
    (request,) = marks_of(task)
    replies = [task]
    for parts in (
        [{"text": f"{secret}?"}],
        [{"text": str(secret)}],
        [tagged(secret, id=request["id"])],
        [{"text": "ok"}],
    ):
        replies += host.call("SendStreamingMessage", v1(taskId=task["id"], parts=parts)).results()
    replies.append(host.task(task["id"]))
    assert (state_of(task), text_of(replies[-1])) == ("auth-required", "[True, []]")
    assert str(secret) not in str(replies)


@pytest.mark.parametrize("has_new_id", [False, True])
@pytest.mark.parametrize("further", [str, int, InputRequired])
def test_that_answer_is_not_served_when_it_comes_again_after_a_further_question(further, has_new_id):
    def work(ctx):
        ctx.ask("token", "Token?", auth=True)
        if further is not InputRequired:
            ctx.ask("count", "How many?", further)
        return f"{ctx.text == 's3cret'} {ctx.context_id}" if ctx.resumed else InputRequired("Sure?")

    agent = Agent("Desk")
    agent.skill(work)
    task = agent.send("")
    message = Message([Part("s3cret")])
    agent.send(message, task_id=task.id)
    task = agent.send("s3cret" if has_new_id else message, task_id=task.id)
    assert "s3cret" not in str(task)
    assert further is not InputRequired or task.text == f"True {task.context_id}"


@pytest.mark.stores("memory", "shared")
@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("is_resumed", [False, True])
def test_the_conversation_does_not_change_at_a_question(new_store, is_async, is_resumed):
    seen = []

    def plain(ctx):
        if is_resumed and not ctx.resumed:
            return InputRequired("Sure?")
        seen.append(ctx.conversation)
        return ctx.ask("q", "?")

    async def coroutine(ctx):
        return await reply if inspect.isawaitable(reply := plain(ctx)) else reply

    agent = Agent("Desk", store=new_store())
    agent.skill(coroutine if is_async else plain, id="work")
    agent.skill(lambda ctx: ctx.ask("q", "Name?"), id="other")
    earlier = agent.send("earlier", skill="other")
    task = agent.send("", skill="work", context_id=earlier.context_id)
    if is_resumed:
        agent.send("yes", task_id=task.id)
    agent.send("Ann", task_id=earlier.id)
    agent.send("later", skill="other", context_id=earlier.context_id)
    assert (agent.send("a", task_id=task.id).text, seen[1]) == ("a", seen[0])
    assert seen[0][0].text == "earlier"
    agent.close(0)


def test_the_client_answers_with_a_list_of_parts():
    files = [Part(raw=b"a"), Part(raw=b"b")]
    with served(asking(list[Part])) as url:
        client = Client(url)
        for content in files, ["Here", *files]:
            assert client.answer(client.send(""), content).text == repr(files)


def test_the_defaults_of_an_answer_are_the_same_in_every_run():
    @dataclass
    class Order:
        ref: str = field(default_factory=lambda: uuid4().hex)

    seen = []
    agent = Agent("Desk")
    agent.skill(lambda ctx: seen.append(ctx.ask("a", "?", Order)) or ctx.ask("b", "?"), id="work")
    agent.send("b", task_id=agent.send("{}", task_id=agent.send("").id).id)
    assert seen[0] == seen[1]


def test_a_misspelt_answer_to_a_plain_question_names_the_field():
    agent = Agent("Desk")
    agent.skill(lambda ctx: ctx.message.parse(Decision) if ctx.resumed else InputRequired("?"), id="work")
    assert "approve is required" in agent.send({"aprove": True}, task_id=agent.send("").id).status.text


@pytest.mark.parametrize("dialect", ["1.0", "1.0-rest", "0.3"])
def test_the_client_answers_with_a_value_and_only_that_question(dialect):
    agent = Agent("Desk")

    @agent.skill
    def work(ctx):
        return repr([ctx.ask("a", "?", Decision, person=True), ctx.ask("b", "?", bool), ctx.ask("c", "?")])

    with served(agent) as url:
        client = Client(url, dialect=dialect)
        first = client.send("")
        assert first.schema["title"] == "Decision"
        assert "A person must" in client.answer(first, Decision(True)).text
        second = client.answer(first, Decision(True), answered_by="person")
        assert client.answer(second, False).schema == {"type": "string"}
        assert "another question" in client.answer(second, "no").text
        done = client.answer(client.get(first), Message([Part("c")]))
        assert (done.text, done.schema) == (repr([Decision(True, 0.0), False, "c"]), None)


@pytest.mark.parametrize(
    ("is_terminal", "typed"), [(True, "maybe\n\nyes\n2.5\n"), (False, '{"approve": true, "amount": 2.5}\n')]
)
def test_the_command_line_prompts_for_it(is_terminal, typed, monkeypatch, capsys, tmp_path):
    (tmp_path / "a.txt").write_text("file")
    stdin = io.StringIO(f"{typed}{tmp_path / 'a.txt'}\n")
    stdin.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stdin", stdin)
    agent = Agent("Desk")
    agent.skill(lambda ctx: repr([ctx.ask("a", "?", Decision), ctx.ask("b", "?", Part).raw]), id="work")
    with served(agent) as url:
        assert cli.main(["send", url, "go"]) == 0
    printed = capsys.readouterr()
    assert (printed.out, "amount (optional)>" in printed.err) == (f"{[Decision(True, 2.5), b'file']}\n", is_terminal)
