"""The short cuts for plain text give just what the general code does."""

from dataclasses import fields, replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from a2a_core import Artifact, Message, Part, Status, TaskState
from a2a_core.dialects import plain
from a2a_core.dialects.official import Official
from a2a_core.dialects.v1 import V1
from a2a_core.jsonrpc import Call
from a2a_core.model.events import Chunk, Head, Turn
from a2a_core.model.plain import expand, flatten
from a2a_core.model.snapshots import Record
from a2a_core.support.jsontext import dumps

from ..strategies import texts

MESSAGE = {"messageId": "m", "role": "ROLE_USER", "parts": [{"text": "a"}]}


def log_of(text="a"):
    message = Message([Part(text)], "user", text, "t", text or "c")
    answer = Artifact([Part(text)], text, last_chunk=True)
    return [Turn([message]), Status(TaskState.WORKING, 1.0), answer, Status(TaskState.COMPLETED, 2.5)]


def record_of(log):
    return Record(Head("t", log[0].messages[0].context_id, None, "skill", 0, 1), log)


@given(texts)
def test_a_plain_message(text):
    value = {**MESSAGE, "parts": [{"text": text}]}
    assert plain.read_message(value) == Official.read_message(V1(), value, "message")
    for params in ({"message": value}, {"message": value, "metadata": {"skill": text}}):
        assert plain.read_send(params) == Official.read_send(V1(), Call("SendMessage", params))


@given(texts.filter(bool), st.lists(texts, max_size=3), st.booleans())
def test_a_plain_answer_whole_or_in_chunks(text, chunks, is_last):
    turn, start, answer, end = log_of(text)
    log = [turn, start, replace(answer, last_chunk=is_last), *(Chunk(text, chunk) for chunk in chunks), end]
    record = record_of(log)
    assert plain.write_task(record) == dumps(V1().write_task(record.task()))
    assert repr(expand(flatten(log), "t", text)) == repr(log)  # `==` does not look at `last_chunk`


@pytest.mark.parametrize(
    "params",
    [
        *(None, [MESSAGE], {}, {"metadata": {}}, {"skill": "a", "metadata": {}}),
        *({"message": MESSAGE, **more} for more in ({"skill": "a"}, {"metadata": 1}, {"metadata": {}, "skill": "a"})),
    ],
)
def test_any_other_send_is_left_to_the_general_code(params):
    assert plain.read_send(params) is None


@pytest.mark.parametrize(
    "change",
    [
        {"taskId": "t"},
        {"role": "ROLE_AGENT"},
        *({"messageId": value} for value in ("", 1, "m" * 513)),
        *({"parts": value} for value in ("a", [], ["a"], [{"text": 1}], [{"text": "a"}] * 2)),
        {"parts": [{"text": "a", "filename": "f"}]},
    ],
)
def test_any_other_message_is_left_to_the_general_code(change):
    assert plain.read_message({**MESSAGE, **change}) is None


def variations():
    turn, start, answer, end = log_of()
    (message,) = turn.messages
    parts = [[Part("a", **{name: value})] for name in ("filename", "media_type", "metadata") for value in ("x", "")]
    contents = [{"parts": value} for value in (*parts, [Part(data=1)], [Part("a")] * 2)]
    contents += [{"metadata": {"a": 1}}, {"extensions": ["e"]}]
    for change in (*contents, {"role": "agent"}, {"role": "system"}, {"reference_task_ids": ["r"]}):
        yield [Turn([replace(message, **change)]), start, answer, end]
    labels = [{name: value} for name in ("name", "description") for value in ("x", "")]
    for change in (*contents, *labels, {"append": True}, {"parts": [Part("")]}):
        yield [turn, start, replace(answer, **change), end]
    for change in ({"state": TaskState.FAILED}, {"message": message}, {"metadata": {"a": 1}}, {"timestamp": None}):
        yield [turn, start, answer, replace(end, **change)]
    yield [Turn([message, message]), start, answer, end]
    yield [turn, replace(start, metadata={"a": 1}), answer, end]
    yield [turn, replace(start, message=message), answer, end]
    yield [turn, answer, start, end]
    yield [turn, start, start, end]
    yield [turn, start, answer]
    yield [turn, start, answer, Chunk("another", "b"), end]
    yield [turn, start, answer, answer, end]


@pytest.mark.parametrize("log", list(variations()))
def test_any_other_task_is_left_to_the_general_code(log):
    assert flatten(log) is None
    assert plain.write_task(record_of(log)) is None


def test_a_flat_task_keeps_every_field_of_its_turn():
    turn, *rest = log_of()
    log = [replace(turn, **{field.name: field.name for field in fields(Turn)[1:-1]}), *rest]
    assert expand(flatten(log), "t", "a") == log


def test_a_copy_of_a_head_has_every_field():
    head = Head(*range(len(fields(Head))))
    assert head.copy() == head
