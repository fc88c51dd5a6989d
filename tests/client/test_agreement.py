"""`send` and `stream` give the same answer, however an agent spreads it over its replies."""

import pytest

from a2a_core import Client, errors

from ..replies import ASKED, THOUGHT, card, chunk, parts, read, said, status, task

DATA = {"data": {"rows": 1}}
TOOL_RESULT = {"data": {"name": "log"}, "metadata": {"adk_type": "function_response"}}


@pytest.fixture
def client_of(mock):
    """A client of an agent with fixed replies. Until a message comes, it stores `before`."""

    def start(frames, stored, before=None, **card_fields):
        def script(handler):
            if not handler.rpc:
                return handler.reply(card() | card_fields)
            if handler.rpc == "GetTask":
                return handler.result(versions[-1])
            versions.append(stored)
            if handler.rpc == "SendMessage":
                return handler.result(stored)
            return handler.stream(*frames)

        versions = [before]
        return Client(mock(script).url)

    return start


@pytest.fixture
def answer(client_of):
    """The text on which a send, a stream's updates and its result agree."""

    def ask(frames, stored, before=None):
        options = {"task_id": "t"} if before else {}
        text = client_of(frames, stored, before).send("a", **options).text
        stream = client_of(frames, stored, before).stream("a", **options)
        assert read(stream) == stream.result.text == text
        return text

    return ask


def while_working(*messages):
    """The frames and the stored task of an agent that speaks only in working statuses."""
    frames = [status("working", message) for message in messages]
    return [*frames, status("completed")], task(history=[ASKED, *messages])


@pytest.mark.parametrize(
    ("pieces", "text"),
    [
        (["Do ", "not ", "deploy."], "Do not deploy."),
        (["Do", " not", " dep", "loy", "."], "Do not deploy."),
        (["Hel", "lo"], "Hello"),
        (["不要", "部署"], "不要部署"),
        (["Working", " on", " it"], "Working on it"),
        (["Do ", "not", "Do not"], "Do not"),
        (["Counting", "42"], "Counting\n42"),
        (["Let me look.", "Do not deploy."], "Let me look.\nDo not deploy."),
        (["Searching...", "Do ", "not"], "Searching...\nDo not"),
    ],
)
def test_no_unmarked_message_is_lost(answer, pieces, text):
    assert answer(*while_working(*map(said, pieces))) == text


def test_a_store_that_lags_repeats_no_token(client_of):
    frames, _ = while_working(said("Do "), said("not"))
    stored = task("working", message=said("Do "))
    assert read(client_of(frames, stored).stream("a")) == "Do not"


@pytest.mark.parametrize("mark", [True, 0, 0.5, 40, {"step": 1}, "half"], ids=str)
def test_any_mark_of_progress_counts(answer, mark):
    note = said("Searching", progress=mark)
    assert answer(*while_working(note)) == ""
    assert answer(*while_working(note, said("Yes", progress=False), note)) == "Yes"


def test_a_mark_on_the_event_counts(client_of):
    frames, stored = while_working(said("Searching"), said("Yes"))
    frames[0]["statusUpdate"]["metadata"] = {"percent": 10}
    updates = list(client_of(frames, stored).stream("a"))
    assert [update.text for update in updates if update.text] == ["Yes"]
    assert updates[1].status.percent == 10


ASIDES = [said("Searching", progress=True), said(THOUGHT), ASKED]


@pytest.mark.parametrize("aside", [*ASIDES, said(TOOL_RESULT)])
def test_an_aside_as_the_first_frame_does_not_end_the_stream(answer, aside):
    first = {"message": aside}
    assert answer([first, chunk("Yes"), status("completed")], task("completed", "Yes")) == "Yes"
    assert answer([first, {"message": said("Yes")}], {"message": said("Yes")}) == "Yes"


@pytest.mark.parametrize("aside", ASIDES)
def test_an_aside_alone_is_an_error(client_of, aside):
    client = client_of([{"message": aside}], {"message": aside})
    for call in (lambda: client.send("a"), lambda: read(client.stream("a"))):
        with pytest.raises(errors.InvalidAgentResponse, match="no answer"):
            call()


@pytest.mark.parametrize("marks", [{"percent": 100}, {"progress": 1.0}, {"progress": 100}])
def test_an_answer_may_say_that_the_work_is_done(answer, marks):
    message = said("Yes", **marks)
    assert answer([status("completed", message)], task(message=message)) == "Yes"
    assert answer([{"message": message}], {"message": message}) == "Yes"


@pytest.mark.parametrize("content", ["Yes", parts("Yes")])
def test_content_in_place_of_parts(answer, content):
    message = {"role": "ROLE_AGENT", "content": content}
    for stored in (task(message=message), task() | {"artifacts": [{"content": content}]}, message):
        assert answer([stored], stored) == "Yes"


@pytest.mark.parametrize("artifact", [{"content": {"a": 1}}, {"artifactId": "a", "body": "Yes"}])
def test_content_that_cannot_be_read_is_an_error(client_of, artifact):
    with pytest.raises(errors.InvalidAgentResponse):
        client_of([], task() | {"artifacts": [artifact]}).send("a")


def test_text_that_was_stored_beside_streamed_data(answer):
    stored = task("completed", "Yes")
    stored["artifacts"].insert(0, {"artifactId": "d", "parts": [DATA]})
    assert answer([chunk(DATA, name="d"), status("completed")], stored) == "Yes"


def test_an_answer_in_a_working_status_that_was_never_stored(client_of):
    with pytest.raises(errors.InvalidAgentResponse, match="has not stored"):
        read(client_of([status("working", said("Do "))], task()).stream("a"))


def test_the_same_for_a_send_that_has_to_poll(mock):
    replies = [task(), task("working", message=said("Do "))]
    server = mock(lambda handler: handler.result(replies.pop()))
    with pytest.raises(errors.InvalidAgentResponse, match="has not stored"):
        Client(server.url, card=card()).send("a")


def test_a_tools_result_does_not_displace_the_answer(answer):
    frames, stored = while_working(said("Yes"), said(TOOL_RESULT))
    assert answer(frames, stored) == "Yes"
    as_artifact = stored | {"artifacts": [{"artifactId": "a", "parts": [TOOL_RESULT]}]}
    assert answer([*frames[:-1], chunk(TOOL_RESULT), frames[-1]], as_artifact) == "Yes"
    as_status = task(message=said(TOOL_RESULT), history=[ASKED, said("Yes")])
    assert answer([frames[0], status("completed", said(TOOL_RESULT))], as_status) == "Yes"


DRAFTED = task("input-required", "Draft", message=said("Deploy?"))


@pytest.mark.parametrize("frames", [[], [chunk("Draft", append=False)]], ids=["plain", "resent"])
def test_an_earlier_turn_does_not_hide_this_ones_answer(answer, frames):
    stored = task("completed", "Draft", message=said("Cancelled"))
    assert answer([*frames, status("completed", said("Cancelled"))], stored, DRAFTED) == "Cancelled"


def test_nor_an_answer_that_is_in_the_history(answer, client_of):
    frames, stored = while_working(said("Cancelled"))
    stored["artifacts"] = DRAFTED["artifacts"]
    assert answer(frames, stored, DRAFTED) == "Cancelled"
    client = client_of(frames, stored, DRAFTED)
    result = client.answer("t", "no")
    assert client.wait(result).text == client.get(result).text == "Cancelled"
    assert result.output == "Draft"


def test_a_last_note_stays_out_of_its_turns_artifacts(answer):
    frames = [chunk("Final", append=False), status("completed", said("Done"))]
    assert answer(frames, task("completed", "Final", message=said("Done")), DRAFTED) == "Final"


@pytest.mark.parametrize(
    ("frames", "final", "text"),
    [
        ([chunk("Do "), chunk("not")], {"z": "Do not"}, "Do not"),
        ([chunk("Do ")], {"z": "Do not"}, "Do not"),
        ([chunk("Do "), chunk("not")], {None: "Do not"}, "Do not"),
        ([chunk("A", name="x"), chunk("B", name="y")], {"y": "B", "z": "C"}, "B\nC"),
        ([chunk("A", name=None), chunk("B", name=None)], {None: "A", "": "B"}, "A\nB"),
    ],
)
def test_the_completed_tasks_artifacts_are_the_answer(answer, client_of, frames, final, text):
    artifacts = [{"artifactId": name, "parts": parts(each)} for name, each in final.items()]
    stored = task() | {"artifacts": artifacts}
    assert answer([*frames, {"task": stored}], stored) == text
    client = client_of([*frames, {"task": stored}], stored)
    stream = client.stream("a")
    updates = list(stream)
    assert not any(update.replaces for update in updates[:-1])
    assert updates[-1].replaces == (len(final) > 1)
    assert stream.result.artifacts == client.get("t").artifacts


def test_the_users_own_words_are_never_the_answer(answer):
    assert answer([status("completed", ASKED)], task(message=ASKED)) == ""
    stored = task(message=ASKED, history=[ASKED, said("Yes")])
    assert answer([status("completed", ASKED)], stored) == "Yes"
