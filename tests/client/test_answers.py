"""The client never reports a wrong or missing answer as a success."""

import io
import json
import sys

import pytest

from a2a_core import Agent, Client, InputRequired, Message, Progress, TaskFailed, errors
from a2a_core.cli import main
from a2a_core.client import ConnectionLost

from ..mock_servers import agent_with
from ..replies import ASKED, THOUGHT, card, chunk, parts, read, said, status, task

NOT_FOUND = {"error": {"code": -32001, "message": "No such task"}}


@pytest.fixture
def peer(mock):
    """Starts an agent with fixed replies, and gives its URL. Without `stored` it keeps no tasks."""

    def start(*frames, stored=None, later=(), version="1.0"):
        def script(handler):
            method = (handler.rpc or "").lower()
            if not method:
                handler.reply(card(version))
            elif "stream" in method:
                handler.stream(*frames)
            elif "subscribe" in method and later:
                handler.stream(*later)
            elif "subscribe" in method or not stored:
                handler.reply(NOT_FOUND)
            elif "list" in method:
                handler.result({"tasks": [stored, task("completed", "fine", id="other")]})
            else:
                handler.result({"task": stored} if "send" in method else stored)

        return mock(script).url

    return start


@pytest.fixture
def cli(capsys, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO())
    return lambda *arguments: (main(arguments), *capsys.readouterr())


@pytest.mark.parametrize("version", ["1.0", "0.3"])
@pytest.mark.parametrize(
    "later",
    [
        [chunk("deploy."), status("completed")],
        [{"task": task("working", "Do ")}, chunk("deploy."), status("completed")],
        [],
    ],
    ids=["from the present", "after a stale snapshot", "task not found"],
)
def test_a_resume_without_proof_is_not_trusted(peer, version, later):
    stored = task("completed", "Do not deploy.")
    url = peer({"task": task("working")}, chunk("Do "), stored=stored, later=later, version=version)
    stream = Client(url).stream("go")
    assert read(stream) == stream.result.text == "Do not deploy."


def test_a_drop_between_two_frames_with_one_id_loses_neither(mock):
    frames = [(1, {"task": task("working")}), (2, chunk("Do ")), (2, chunk("not "))]
    frames += [(4, chunk("deploy.")), (5, status("completed"))]

    def script(handler):
        if not handler.rpc:
            return handler.reply(card())
        after = int(handler.headers.get("Last-Event-ID", 0))
        sent = [frame for frame in frames if frame[0] > after] if after else frames[:2]
        body = "".join(f"id: {id}\ndata: {json.dumps({'result': item})}\n\n" for id, item in sent)
        headers = {"Content-Type": "text/event-stream", "A2A-Resumed-After": after}
        return handler.reply(body.encode(), **headers)

    assert read(Client(mock(script).url).stream("go")) == "Do not deploy."


@pytest.mark.parametrize("first", [chunk("Do it now"), chunk("Draft", name="unstored")])
def test_after_a_drop_the_stored_answer_wins(peer, first):
    stream = Client(peer(first, stored=task("completed", "Do it"))).stream("go")
    assert read(stream) == stream.result.text == "Do it"


def test_half_an_answer_that_was_never_stored_is_an_error(peer):
    with pytest.raises(errors.InvalidAgentResponse, match="has not stored"):
        read(Client(peer(chunk("Do "), stored=task("completed"))).stream("go"))


def test_an_artifact_that_comes_again_shorter_is_corrected(peer):
    url = peer(chunk("Do it now"), chunk("Do it", append=False), status("completed"))
    assert read(Client(url).stream("go")) == "Do it"


def test_a_subscription_that_is_refused_falls_back_on_polling(mock):
    states = [task("completed", "ab"), task("working", "a")]

    def script(handler):
        if handler.rpc == "GetTask":
            return handler.result(states.pop())
        if handler.rpc:  # the Go SDK's answer for a task that has just ended
            refusal = f"data: {json.dumps(NOT_FOUND)}\n\n".encode()
            return handler.reply(refusal, Content_Type="text/event-stream")
        return handler.reply(card())

    assert read(Client(mock(script).url).subscribe("t")) == "ab"


@pytest.mark.parametrize("frames", [False, True], ids=["plain", "stream"])
def test_a_reply_to_another_request_is_refused(mock, frames):
    reply = json.dumps({"id": "earlier", "result": {"task": task("completed", "not yours")}})

    def script(handler):
        if not handler.rpc:
            return handler.reply(card())
        if frames:
            return handler.reply(f"data: {reply}\n\n".encode(), Content_Type="text/event-stream")
        return handler.reply(reply.encode())

    client = Client(mock(script).url)
    with pytest.raises(errors.InvalidAgentResponse, match="another request"):
        read(client.stream("a")) if frames else client.send("a")


def test_another_task_is_refused(peer):
    client = Client(peer({"task": task("working", id="mine")}, chunk("x"), stored=task()))
    for call in (lambda: client.get("mine"), lambda: read(client.stream("a"))):
        with pytest.raises(errors.InvalidAgentResponse, match="task t in place of mine"):
            call()


def test_a_reply_in_the_other_versions_form_is_read(peer, cli):
    failed = task("TASK_STATE_FAILED", message=said("No fuel"))
    url = peer({"task": failed}, stored=failed, version="0.3")
    with pytest.raises(TaskFailed, match="No fuel"):
        assert Client(url).send("a").text
    assert cli("send", url, "a") == (1, "", "a2a-core: Task t failed: No fuel\n")

    file = {"kind": "file", "file": {"uri": "https://files.test/a", "name": "a"}}
    stream = Client(peer({"kind": "task", **task("completed", "hi", file)})).stream("a")
    assert (read(stream), stream.result.files[0].filename) == ("hi", "a")


@pytest.mark.parametrize("version", ["1.0", "0.3"])
@pytest.mark.parametrize(
    "result",
    [{}, None, {"answer": "hi"}, {"kind": "message"}, {"message": {"parts": [{"image": "x"}]}}],
    ids=str,
)
def test_a_reply_with_no_readable_answer_is_an_error(mock, version, result):
    server = mock(lambda h: h.result(result) if h.rpc else h.reply(card(version)))
    with pytest.raises(errors.InvalidAgentResponse):
        Client(server.url).send("a")
    with pytest.raises((errors.InvalidAgentResponse, ConnectionLost)):
        read(Client(server.url).stream("a"))


ANSWERS = {
    "after reasoning": (
        [chunk(THOUGHT), chunk("Yes"), status("completed")],
        task("completed", THOUGHT, "Yes"),
    ),
    "after reasoning, with a drop": ([chunk(THOUGHT)], task("completed", THOUGHT, THOUGHT, "Yes")),
    "in the status, beside reasoning": (
        [chunk(THOUGHT), status("completed", said(THOUGHT, "Yes"))],
        task("completed", THOUGHT, message=said(THOUGHT, "Yes")),
    ),
    "stored but not streamed": ([status("completed")], task("completed", "Yes")),
    "stored, with a last word": (
        [status("completed", said("Done"))],
        task("completed", "Yes", message=said("Done")),
    ),
    "in the history": (
        [status("completed")],
        task(history=[said("Old"), ASKED, said("Yes"), said("90%", percent=90), said(THOUGHT)]),
    ),
    "in the history, after a drop": (
        [status("working", said("Y"))],
        task(history=[ASKED, said("Y"), said("es")]),
    ),
}


@pytest.mark.parametrize("case", ANSWERS)
def test_the_answer_is_found_wherever_it_is(peer, cli, case):
    frames, stored = ANSWERS[case]
    url = peer(*frames, stored=stored)
    client = Client(url)
    stream = client.stream("a")
    assert read(stream) == stream.result.text == read(client.subscribe("t")) == "Yes"
    assert client.send("a").text == client.get("t").text == client.list().tasks[0].text == "Yes"
    assert cli("send", url, "a") == cli("get", url, "t") == (0, "Yes\n", "")


@pytest.mark.parametrize(
    "mark",
    [
        {"thought": True},
        {"adk_thought": "true"},
        {"kagent_thought": True},
        {"kagent.dev/a2a/thought": True},
        {"type": "thinking"},
    ],
    ids=str,
)
def test_reasoning_is_left_out_whoever_marked_it(peer, mark):
    thought = {"text": "Hmm. ", "metadata": mark}
    answer = {"text": "Yes", "metadata": dict.fromkeys(mark, False)}
    frames = chunk(thought), chunk(answer), status("completed")
    client = Client(peer(*frames, stored=task("completed", thought, answer)))
    assert client.send("a").text == read(client.stream("a")) == "Yes"


def test_a_whole_artifact_or_message_may_be_marked_as_reasoning(peer):
    mark = {"agno_content_category": "reasoning"}
    stored = task(history=[ASKED, said("Hmm. ", **mark), said("Yes")])
    stored["artifacts"] = [{"artifactId": "steps", "parts": parts("Hmm. "), "metadata": mark}]
    result = Client(peer(stored=stored)).send("a")
    assert (result.text, result.artifacts[0].parts[0].is_thought) == ("Yes", True)


@pytest.mark.parametrize("key", ["adk_type", "kagent_type", "kagent.dev/a2a/part-type"])
def test_a_tool_s_call_does_not_hide_the_answer(peer, key):
    call = {"data": {"name": "look_up"}, "metadata": {key: "function_call"}}
    assert Client(peer(stored=task("completed", call, history=[ASKED, said("Yes")]))).send("a").text == "Yes"


STOCK_PHRASE = "Task completed successfully"
TOOL_RESULTS = said({"data": {"tool_results": []}})


@pytest.mark.parametrize(
    ("task_id", "history", "answer"),
    [
        ("c:run", [ASKED, said("Let me look."), TOOL_RESULTS, said("Yes")], "Yes"),
        ("c:run", [said("An earlier answer"), ASKED], ""),
        ("t", [ASKED, said("A note")], STOCK_PHRASE),
    ],
    ids=["an answer", "no answer", "another server"],
)
def test_langgraph_s_stock_phrase_is_no_answer(peer, task_id, history, answer):
    stored = task(id=task_id, message=said(STOCK_PHRASE), history=history) | {"contextId": "c"}
    client = Client(peer(stored=stored))
    assert client.get(task_id).text == client.wait(task_id).text == read(client.subscribe(task_id)) == answer


@pytest.mark.parametrize("stored", [None, task()], ids=["no store", "no history"])
def test_the_answer_in_the_last_working_status(peer, stored):
    notes = [said("Looking", percent=0), said("Yes"), said("Tidying", progress=True), ASKED]
    url = peer(*[status("working", note) for note in notes], status("completed"), stored=stored)
    stream = Client(url).stream("a")
    assert read(stream) == stream.result.text == "Yes"


@pytest.mark.parametrize(
    "stored",
    [
        task(history=[ASKED, said("Searching", progress=True), said("50%", percent=50)]),
        task(message=said("Searching", progress=True)),
        task(history=[said("An earlier question"), ASKED]),
        task(history=[{"parts": parts("Who said this?")}]),
    ],
    ids=["progress", "progress at the end", "an earlier turn", "no role"],
)
def test_what_is_never_the_answer(peer, stored):
    client = Client(peer({"statusUpdate": {"taskId": "t", **stored}}, stored=stored))
    assert client.send("a").text == read(client.stream("a")) == ""


@pytest.mark.parametrize("dialect", ["1.0", "0.3", "omniroute"])
def test_our_own_progress_is_never_the_answer(mock, dialect):
    agent = agent_with(lambda ctx: iter([Progress(text="Searching")]))
    client = Client(mock(lambda handler: handler.relay(agent)).url, dialect=dialect)
    assert client.send("a").text == read(client.stream("a")) == ""


def test_a_note_is_no_answer_in_a_list_without_artifacts(peer):
    client = Client(peer(stored=task(history=[ASKED, said("Looking")])))
    assert client.list(include_artifacts=False).tasks[0].text == ""


def test_an_answer_that_cannot_be_fetched_is_an_error(mock):
    def script(handler):
        if handler.rpc == "GetTask":
            return handler.reply(b"", 503)
        return handler.stream(status("completed")) if handler.rpc else handler.reply(card())

    with pytest.raises(errors.Unavailable) as refusal:
        read(Client(mock(script).url, patience=0.1).stream("a"))
    assert refusal.value.task_id == "t"


def test_data_in_a_question_or_a_last_status_is_shown(peer, cli):
    call = {"data": {"approve": "rm"}}
    waiting = task("input-required", "So far", message=said(THOUGHT, call))
    url = peer({"task": waiting}, stored=waiting)
    code, _, error = cli("send", url, "a")
    assert (code, 'The agent asks: {"approve": "rm"} (answer' in error) == (1, True)
    assert cli("get", url, "t")[2] == 'Task t is input-required. {"approve": "rm"}\n'
    result = Client(url).send("a")
    assert (result.text, result.data) == ("", {"approve": "rm"})

    url = peer(status("completed", said(call)), stored=task(message=said(call)))
    assert cli("send", url, "a") == cli("get", url, "t") == (0, '{"approve": "rm"}\n', "")


def test_a_question_that_is_only_in_the_history(peer):
    url = peer(stored=task("input-required", history=[ASKED, said("Where?")]))
    assert Client(url).send("a").text == "Where?"


def test_a_question_from_an_agent_that_keeps_no_tasks(peer):
    stream = Client(peer({"task": task("input-required", message=said("Where?"))})).stream("a")
    assert (read(stream), stream.result.text) == ("", "Where?")


@pytest.mark.parametrize("state", ["unknown", "TASK_STATE_UNSPECIFIED", "", 0, 99, None, "PAUSED"])
def test_an_unknown_state_is_read_but_is_no_success(peer, cli, state):
    url = peer({"task": task(state, "half")}, stored=task(state, "half"))
    client = Client(url)
    assert [each.state for each in client.list().tasks] == ["unknown", "completed"]
    for call in (lambda: client.send("a").text, lambda: read(client.stream("a"))):
        with pytest.raises(TaskFailed, match="Task t unknown"):
            call()
    code, out, _ = cli("get", url, "t", "--json")
    assert (code, json.loads(out)["status"]["state"]) == (1, "TASK_STATE_UNSPECIFIED")


def test_a_stream_goes_on_after_an_unspecified_state(peer):
    url = peer({"task": {"id": "t", "status": {}}}, status(0), chunk("Yes"), status(3))
    assert read(Client(url).stream("a")) == "Yes"


@pytest.mark.parametrize(
    ("state", "meaning"),
    [(3, "completed"), (6, "input-required"), ("TASK_STATE_CANCELLED", "canceled")],
)
def test_other_legal_spellings(peer, state, meaning):
    history = [said("a", role=1), said("b", role=2), said({}, role="ROLE_UNSPECIFIED")]
    stored = task(state, history=history)
    stored["status"]["timestamp"] = "yesterday"
    found = Client(peer(stored=stored)).get("t")
    assert found.state == meaning
    assert [each.role for each in found.history] == ["user", "agent", "user"]


def test_artifacts_without_ids_as_in_the_specification(peer):
    stored = task() | {"artifacts": [{"parts": parts("one")}, {"parts": parts("two")}]}
    frames = [chunk(text, name=None, append=None) for text in ("o", "ne")]
    assert read(Client(peer(*frames, status("completed"))).stream("a")) == "one"
    assert read(Client(peer(*frames, stored=stored)).stream("a")) == "one\ntwo"


def test_a_message_has_a_state_and_is_the_agents(mock):
    answer = {"kind": "message", "parts": parts("hi")}
    result = Client(mock(lambda h: h.result(answer) if h.rpc else h.reply(card())).url).send("a")
    assert (type(result), result.state, result.role) == (Message, "completed", "agent")


def test_a_question_of_our_own_that_is_data():
    agent = Agent("Forms")
    agent.skill(lambda ctx: iter(["So far", InputRequired({"field": "age"})]), id="form")
    waiting = agent.send("a")
    assert (waiting.text, waiting.data, waiting.output) == ("", {"field": "age"}, "So far")


@pytest.mark.parametrize("result", [None, [{"url": "https://hooks.test", "id": "one"}]])
def test_push_configs_as_the_go_sdk_lists_them(mock, result):
    server = mock(lambda h: h.result(result) if h.rpc else h.reply(card()))
    assert len(Client(server.url).list_push_configs("t")) == len(result or ())


@pytest.mark.parametrize("binding", ["JSONRPC", "HTTP+JSON"])
def test_push_configs_are_read_from_every_page(mock, binding):
    def script(handler):
        if "well-known" in handler.path:
            return handler.reply(card(binding=binding))
        token = handler.call["params"].get("pageToken") if handler.rpc else handler.path.partition("pageToken=")[2]
        names, following = {"b": ("", "c"), "c": ("c", "")}.get(token, ("ab", "b"))
        page = {"configs": [{"id": name, "url": "https://hooks.test"} for name in names], "nextPageToken": following}
        return handler.result(page) if handler.rpc else handler.reply(page)

    assert [config.id for config in Client(mock(script).url).list_push_configs("t")] == ["a", "b", "c"]


def test_pages_of_push_configs_that_never_end_are_an_error(mock):
    server = mock(lambda h: h.result({"nextPageToken": "again"}) if h.rpc else h.reply(card()))
    with pytest.raises(errors.InvalidAgentResponse, match="over 100 pages"):
        Client(server.url).list_push_configs("t")
