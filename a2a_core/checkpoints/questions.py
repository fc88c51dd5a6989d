"""`ctx.ask`: the caller supplies the result.

An answer is a turn like any other, and is read by the next run: only the skill knows its type.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from inspect import Parameter
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from ..errors import InvalidParams, brief
from ..model import JSONObject, Message, Part, Status, TaskState
from ..model.content import as_parts
from ..model.events import Event, Step, Turn
from ..model.limits import Limits
from ..model.structured_input import URI, InputRequest, answer_in, faults_fields, request_in
from ..model.values import Wait
from ..support import jsontext
from ..support.waiting import Waits
from ..typed.arguments import readings_of
from ..typed.compiling import plan_for
from ..typed.defaults import read_with_defaults
from ..typed.files import FILE_SCHEMA, file_at, file_parameter, take_files
from ..typed.in_words import describe_value
from ..typed.plans import MAX_FAULTS, Fault, Mismatch, mismatch
from .reaching import Checkpoints, Paused, Try
from .saved_values import digest

if TYPE_CHECKING:
    from ..skills.context import Context

_FILE_URL = r"://|\bdata:"


def mark_as_answer(turn: Turn, log: Sequence[Event]) -> None:
    """Before a turn follows `log`: tie it to a checkpoint that asked, and hide any secret."""
    question = log[-1]
    if type(question) is not Status:
        return
    turn.answers = question.wait.name if question.wait else None
    message = turn.messages[-1]
    request = request_in(question)
    is_late = answer_in(message).id not in (None, request and request.id)  # to any earlier one
    if _asks_for_secret(question) or is_late or _content(message) in _secrets(log):
        turn.withheld = message
        turn.messages = [Message([Part("(withheld)")], message.role, message.message_id)]


def _asks_for_secret(event: Event) -> bool:
    return type(event) is Status and event.state is TaskState.AUTH_REQUIRED and bool(event.wait)


def _secrets(log: Sequence[Event]) -> Iterator[object]:
    """A caller who saw no reply may send one again, with any message id."""
    for question, turn in pairwise(log):
        if type(turn) is Turn and turn.withheld and _asks_for_secret(question):
            yield _content(turn.withheld)


def _content(message: Message) -> object:
    return [(part.text, part.data, part.raw, part.url) for part in message.parts]


def answer_at(log: Sequence[Event], place: int) -> Message:
    """The message of the turn at a place in the log."""
    turn = log[place]
    assert type(turn) is Turn
    return turn.withheld or turn.messages[-1]


def objection(log: Sequence[Event], place: int, request: InputRequest | None) -> str | None:
    """Why the answer at a place in the log is not one to this request, whatever it says."""
    message = answer_at(log, place)
    marks = answer_in(message)
    if marks.id not in (None, request and request.id):
        return "That was the answer to another question."
    if request and request.answer_from and marks.answered_by != request.answer_from:
        return "A person must answer this, and the answer must say so (answered_by)."
    earlier = (answer_at(log, at) for at in range(place) if type(log[at]) is Turn)
    if marks.id is None and any(_is_same(message, other) for other in earlier):
        return "That message has come before. A new answer needs a new message id."
    return None


def _is_same(one: Message, other: Message) -> bool:
    return one.message_id == other.message_id and one.parts == other.parts


def pause(checkpoints: Checkpoints, status: Status) -> Paused:
    """What ends a run with a status that waits."""
    if checkpoints.run.feed.taskless:
        raise TypeError("a skill with task=False cannot ask a question or wait for a signal")
    return Paused(status)


class Asking:
    """One question. It raises TypeError for a type that no answer can have."""

    def __init__(self, ctx: Context, prompt: Any, kind: Any, auth: bool, person: bool) -> None:
        self._ctx = ctx
        self._prompt = prompt
        self._auth = auth
        self._person = person
        self._file = file_parameter(
            Parameter("answer", Parameter.KEYWORD_ONLY, annotation=kind), ""
        )
        self._plan = plan_for(str if self._file else kind)

    async def supply(self, checkpoints: Checkpoints, attempt: Try, waits: Waits) -> Any:
        """The answer, if one has come that fits."""
        checkpoints.check_may_wait(attempt, "ask")
        run = checkpoints.run
        log = run.feed.log
        name = attempt.name
        saved = await checkpoints.saved_result(waits, name, "ask")
        place = checkpoints.answers.get(name)
        if place is None:
            raise pause(checkpoints, self._question(name, []))
        if not saved and (reason := objection(log, place, self._request(name))):
            raise pause(checkpoints, self._question(name, [Part(reason)]))
        turn = log[place]
        assert type(turn) is Turn
        try:
            stored = json.loads(saved.result) if saved else None
            value, defaults = self._read(answer_at(log, place), stored, run.journal.limits)
        except Mismatch as error:
            if saved:
                raise ValueError(
                    f"The saved answer to {brief(name)} fits its type no more"
                ) from None
            raise pause(checkpoints, self._question(name, self._faults(error, turn))) from None
        if not saved:
            await checkpoints.save(
                waits, attempt, Step(name, "ask", jsontext.dumps_exact(defaults))
            )
        if place > run.turn_at:
            run.heard = place + 1
            self._ctx._answered_by(turn)
        return value

    # The question

    def _request(self, name: str) -> InputRequest:
        schema: JSONObject = self._plan.document(for_output=False)
        if self._file:
            schema = {"type": "array", "items": FILE_SCHEMA} if self._file.is_list else FILE_SCHEMA
        request_id = digest(self._ctx.task_id, name)[:16]
        return InputRequest(jsontext.copy(schema), request_id, "person" if self._person else None)

    def _question(self, name: str, faults: list[Part]) -> Status:
        request = self._request(name)
        parts = [*faults[:1], *as_parts(self._prompt)]
        if wanted := self._in_words(request.schema):
            parts.append(Part(f"Answer with {wanted}.", metadata={"schema_in_words": True}))
        message = Message(
            [*parts, Part(**request.part_fields()), *faults[1:]], "agent", extensions=(URI,)
        )
        state = TaskState.AUTH_REQUIRED if self._auth else TaskState.INPUT_REQUIRED
        return Status(state, message=message, wait=Wait(name))

    def _in_words(self, schema: JSONObject) -> str:
        """For callers that read only text."""
        if self._file:
            return "files" if self._file.is_list else "a file"
        words = describe_value(schema)
        if words in ("string", "any"):
            return ""
        if words == "boolean":
            return "yes or no"
        return words if "enum" in schema else f"a value of this form: {words}"

    def _faults(self, error: Mismatch, turn: Turn) -> list[Part]:
        if turn.withheld:  # the faults would quote it
            error = mismatch("is not of the right form")
        faults = [(one.pointer, one.describe("the answer")) for one in error.faults[:MAX_FAULTS]]
        return [
            Part(f"That does not fit: {error.describe('the answer')}."),
            Part(**faults_fields(faults)),
        ]

    # The answer

    def _read(self, message: Message, stored: JSONObject | None, limits: Limits) -> tuple[Any, Any]:
        """The first reading of a message that fits, and its defaults. Raises `Mismatch`."""
        if self._file and not self._names_files(message):
            return self._take_files(message.files), {}
        errors = []
        for given in _readings(message, limits):
            try:
                if self._file:
                    return self._take_files(_files_at(given)), {}
                return read_with_defaults(self._plan.from_json, given, stored)
            except Mismatch as error:
                errors.append(error)
            except InvalidParams as error:  # from the type's own check
                errors.append(mismatch(f"is not valid: {brief(error)}"))
        raise errors[0] if errors else mismatch("is missing")

    def _names_files(self, message: Message) -> bool:
        """Whether its text or data must be URLs. Other text declines a file that is optional."""
        assert self._file
        has_urls = message.data is not None or re.search(_FILE_URL, message.text)
        return not message.files and bool(self._file.required or has_urls)

    def _take_files(self, files: list[Part]) -> Any:
        assert self._file
        faults: list[Fault] = []
        taken = take_files([self._file], files, faults)
        if faults:
            raise Mismatch([fault._replace(path=()) for fault in faults])
        return taken["answer"]


def _files_at(given: Any) -> list[Part]:
    urls = given if type(given) is list else str(given).split()
    return [file_at(str(url)) for url in urls]


def _readings(message: Message, limits: Limits) -> Iterator[Any]:
    """The JSON values that a message may mean, the likeliest first."""
    tagged = answer_in(message).parts
    data = tagged or [part for part in message.parts if part.kind == "data"]
    if len(data) == 1:
        value = data[0].data
        yield value
        if type(value) is dict and value.keys() == {"value"}:  # in 0.3, data is always an object
            yield value["value"]
    if not tagged and any(part.text is not None for part in message.parts):
        yield from readings_of(message.text, limits)
