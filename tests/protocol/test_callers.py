"""What each known caller is sent. tests/interop and tests/peers run the callers themselves."""

import pytest

from a2a_core import Artifact, AuthRequired, InputRequired, Part, Progress, SkillError

from ..wire import v03, v1

ADK_PARTS = [{"text": "hi", "metadata": {"is_user_input": True}}]
CREWAI = {"acceptedOutputModes": ["application/json"]}
LITELLM = {"user-agent": "litellm/1.115.1"}
MICROSOFT = {"user-agent": "agent-framework-python/1.26.0"}
STRANDS = {"user-agent": "python-httpx/0.28.1"}
NODE = {"user-agent": "node"}  # Mastra, and with a configuration Gemini CLI
GEMINI = {"blocking": True}


def count(ctx):
    yield Progress(10, "Looking")
    yield "0,"
    yield "1,"
    return "2,"


def data(ctx):
    return {"city": "Zürich"}


def texts(content):
    return [part["text"] for part in (content or {}).get("parts", ()) if "text" in part]


def stream_03(host, params=None, **options):
    """The text of the chunks, and that of the status messages."""
    frames = host.call("message/stream", params or v03(), **options).results()
    chunks = [text for frame in frames for text in texts(frame.get("artifact"))]
    notes = [text for frame in frames for text in texts(frame.get("status", {}).get("message"))]
    return chunks, notes


def artifact_updates(host, params, **options):
    frames = host.call("SendStreamingMessage", params, **options).results()
    return [frame["artifactUpdate"] for frame in frames if "artifactUpdate" in frame], frames


@pytest.mark.parametrize(
    ("params", "headers", "notes"),
    [
        (v03(), STRANDS, ["Looking", "0,1,2,"]),
        (v03(), {}, ["Looking"]),
        (v03(), NODE, ["Looking"]),
        (v03(configuration=GEMINI), NODE, ["Looking"]),
        (v03(configuration=CREWAI), {}, ["0,1,2,"]),
        (v03(), LITELLM, []),
        (v03(), MICROSOFT, ["Looking"]),
        (v03(configuration=CREWAI), {"user-agent": "a2a-core/0.2"}, ["Looking"]),
    ],
)
def test_a_0_3_stream_ends_with_a_copy_only_for_a_caller_that_needs_one(serve, params, headers, notes):
    assert stream_03(serve(count), params, headers=headers) == (["0,", "1,", "2,"], notes)


def test_progress_moves_to_metadata(serve):
    frames = serve(count).call("message/stream", v03(), headers=LITELLM).results()
    notes = [frame["metadata"] for frame in frames if "metadata" in frame]
    assert notes == [{"progress": {"text": "Looking", "percent": 10}}]


def test_a_1_0_stream_has_only_the_chunks(serve):
    updates, frames = artifact_updates(serve(count), v1(configuration=CREWAI))
    assert [texts(update["artifact"]) for update in updates] == [["0,"], ["1,"], ["2,"]]
    assert "message" not in frames[-1]["statusUpdate"]["status"]


def test_adk_gets_one_last_chunk_with_everything(serve):
    def several(ctx):
        yield from ("0,", "1,")
        yield Artifact(Part(raw=b"x"), last_chunk=True)
        return {"n": 2}

    updates, frames = artifact_updates(serve(several), v1(parts=ADK_PARTS))
    assert [update["lastChunk"] for update in updates] == [False] * 4 + [True]
    parts = [{"text": '0,1,\n{"n": 2}'}, {"data": {"n": 2}}, {"raw": "eA=="}]
    assert (updates[-1]["artifact"], updates[-1]["append"]) == ({"artifactId": "answer", "parts": parts}, False)
    assert frames[-1]["statusUpdate"]["status"]["state"] == "TASK_STATE_COMPLETED"


def test_adk_gets_each_turn_once_though_its_reply_has_no_mark(serve):
    def ask(ctx):
        yield from ("c", "d") if ctx.resumed else ("a", "b", InputRequired("Which?"))

    host = serve(ask)
    first, _ = artifact_updates(host, v1(parts=ADK_PARTS))
    second, _ = artifact_updates(host, v1(taskId=first[0]["taskId"]))
    assert [texts(update["artifact"]) for update in first + second if update["lastChunk"]] == [["ab"], ["cd"]]


def test_a_stream_cannot_resume_between_the_copy_and_the_end(serve):
    stream = serve(count).call("SendStreamingMessage", v1(parts=ADK_PARTS))
    *_, copy, end = iter(stream.next_event, None)
    assert ("id" in copy, "id" in end) == (False, True)


def test_data_also_comes_as_text_where_only_text_is_read(serve):
    host = serve(data)
    text = '{"city": "Zürich"}'
    assert stream_03(host, headers=STRANDS) == ([], [text])
    assert stream_03(host, v03(configuration=GEMINI), headers=NODE) == ([], [])
    assert stream_03(host, headers=LITELLM) == ([text], [])
    assert texts(host.result("message/send", v03(), headers=STRANDS)["status"]["message"]) == [text]
    assert texts(host.send(v1(parts=ADK_PARTS))["artifacts"][0]) == [text]
    assert texts(host.send(v1())["artifacts"][0]) == []
    host.agent.skill(data, id="bare", task=False)
    assert texts(host.result("message/send", v03(skill="bare"), headers=STRANDS)) == [text]
    assert texts(host.result("SendMessage", v1(skill="bare"))["message"]) == []


def test_the_result_of_a_send_has_the_answer_where_the_caller_looks(serve):
    host = serve(count)
    assert "message" not in host.result("message/send", v03(), headers=STRANDS)["status"]
    assert texts(host.result("message/send", v03(), headers=LITELLM)["status"]["message"]) == ["0,1,2,"]
    assert texts(host.result("message/send", v03(configuration=CREWAI))["history"][-1]) == ["0,1,2,"]


def test_microsoft_gets_a_failure_s_reason_and_not_its_own_message(serve):
    def fail(ctx):
        raise SkillError("No luck")

    task = serve(fail).send(v1(), headers=MICROSOFT)
    assert ([texts(artifact) for artifact in task["artifacts"]], task.get("history")) == ([["No luck"]], None)


def test_mastra_gets_data_as_the_text_of_an_artifact(serve):
    host = serve(data)
    text = '{"city": "Zürich"}'
    assert stream_03(host, headers=NODE) == ([text], [])
    assert texts(host.result("message/send", v03(), headers=NODE)["artifacts"][0]) == [text]
    assert texts(host.send(v1(), headers=NODE)["artifacts"][0]) == [text]


def test_mastra_gets_a_failure_s_reason_as_a_chunk_and_gemini_does_not(serve):
    def fail(ctx):
        raise SkillError("No luck")

    host = serve(fail)
    assert stream_03(host, headers=NODE) == (["No luck"], ["No luck"])
    assert stream_03(host, v03(configuration=GEMINI), headers=NODE) == ([], ["No luck"])


def test_a_question_is_shown_in_a_form_that_the_caller_reads(serve):
    def ask(ctx):
        yield "Draft"
        yield AuthRequired({"at": 1})

    host = serve(ask)
    assert stream_03(host, headers=STRANDS) == (["Draft"], ['{"at": 1}'])
    assert "artifacts" not in host.send(v1(parts=ADK_PARTS))
    crew = host.result("message/send", v03(configuration=CREWAI))
    assert (crew["status"]["state"], texts(crew["history"][-1])) == ("input-required", ['{"at": 1}'])
    assert host.send(v1(), headers=MICROSOFT)["status"]["state"] == "TASK_STATE_INPUT_REQUIRED"
    assert host.send(v1())["status"]["state"] == "TASK_STATE_AUTH_REQUIRED"


def test_the_task_itself_has_one_copy(serve):
    host = serve(count)
    task_id = host.call("message/stream", v03(), headers=STRANDS).results()[0]["id"]
    for reply in (host.call("tasks/get", {"id": task_id}, headers=LITELLM), host.call("GetTask", {"id": task_id})):
        assert reply.body.count(b"0,1,2,") == 1
    assert host.agent.tasks.get(task_id).status.message is None
