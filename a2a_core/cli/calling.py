"""The commands that call an agent."""

from __future__ import annotations

import json
import mimetypes
import os
import sys
from argparse import Namespace
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from ..client import Client
from ..errors import A2AError, TaskFailed
from ..model import (
    COMPLETED,
    UNANSWERED,
    UNKNOWN,
    WAITING,
    WORKING,
    JSONObject,
    Message,
    Part,
    Status,
    Task,
)
from ..model.content import as_json
from ..model.limits import Limits
from ..model.structured_input import as_answer, is_for_programs
from ..model.updates import Update, Updates
from ..model.values import without_copied_data
from ..protocol.v1 import V1
from ..support.clocks import write_time
from ..support.logs import printable
from ..typed.arguments import readings_of
from ..typed.from_schema import plan_from
from .launch import KEY_VARIABLE
from .terminal import Screen, UsageError, one_line


class Stopped(Exception):
    """The task did not complete, though it did not fail."""


class _Writer(V1):
    states = {**V1.states, UNKNOWN: "TASK_STATE_UNSPECIFIED"}


def card(arguments: Namespace) -> None:
    """Print the agent's card."""
    _print_json(client_for(arguments).card())


def send(arguments: Namespace) -> None:
    """Send a message, print the answer as it comes, and put the agent's questions to the user."""
    client = client_for(arguments)
    stream = _first_turn(client, arguments)
    task_id = arguments.task
    try:
        while True:
            _follow(stream, arguments.json)
            task = stream.result
            if task.state not in WAITING:
                return
            task_id = task.id
            stream = client.stream(_answer(task), task_id=task.id, context_id=task.context_id)
    except (KeyboardInterrupt, BrokenPipeError) as interruption:
        if isinstance(stream.result, Task):
            task_id = stream.result.id
        if task_id:
            _cancel_interrupted(client, task_id)
            if isinstance(interruption, KeyboardInterrupt):
                raise Stopped(f"Interrupted; task {task_id} is canceled") from None
        raise
    finally:
        stream.close()
        if arguments.json and stream.result:
            _print_json(_as_json(stream.result))


def get(arguments: Namespace) -> None:
    """Print a task's output so far."""
    task = client_for(arguments).get(arguments.task)
    if arguments.json:
        _print_json(_as_json(task))
    else:
        screen = Screen()
        screen.write(task.text if task.state is COMPLETED else task.output)
        _show_other_parts(screen, [*task.output_parts(), *_answer_parts(task.status)])
        screen.end_line()
    if task.state in UNANSWERED:
        raise TaskFailed(task)
    if task.state is not COMPLETED:
        print(one_line(f"Task {task.id} is {task.state}. {_said(task.status)}"), file=sys.stderr)


def cancel(arguments: Namespace) -> None:
    """Cancel a task."""
    task = client_for(arguments).cancel(arguments.task)
    if arguments.json:
        _print_json(_as_json(task))
    else:
        print(one_line(f"Task {task.id} is {task.state}"))


def tasks(arguments: Namespace) -> None:
    """List the caller's tasks."""
    client = client_for(arguments)
    token = None
    found: list[Task] = []
    while len(found) < arguments.limit:
        page = client.list(
            state=arguments.state,
            page_size=min(arguments.limit - len(found), 100),
            page_token=token,
            include_artifacts=arguments.json,
        )
        found += page.tasks
        token = page.next_page_token
        if not (page.tasks and token):
            break
    if arguments.json:
        _print_json([_as_json(task) for task in found])
        return
    for task in found:
        updated = write_time(task.status.timestamp) if task.status.timestamp else "-"
        request = task.history[0].text if task.history else ""
        print(one_line(task.id), f"{task.state:14}", updated, one_line(request)[:40])


def client_for(arguments: Namespace) -> Client:
    """The client that a command's options describe."""
    try:
        return Client(
            arguments.url,
            endpoint=arguments.endpoint,
            token=os.environ.get(KEY_VARIABLE) or None,
            headers=dict(arguments.header),
            dialect=arguments.dialect,
            trusted_origins=arguments.trust,
            timeout=arguments.timeout,
            patience=min(arguments.timeout, 30),
        )
    except ValueError as error:
        raise UsageError(str(error)) from None


def _first_turn(client: Client, arguments: Namespace) -> Updates:
    text = arguments.text
    if text is None and arguments.data is None and not arguments.file:
        raise UsageError("There is nothing to send: give TEXT, --data or --file")
    files = [_attachment(Path(path)) for path in arguments.file]
    if text == "-":
        text = _read(sys.stdin.read)
    return client.stream(
        text,
        skill=arguments.skill,
        data=arguments.data,
        files=files,
        task_id=arguments.task,
        context_id=arguments.context,
    )


def _attachment(path: Path) -> Part:
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}") from None
    return Part(raw=raw, filename=path.name, media_type=mimetypes.guess_type(path)[0])


def _cancel_interrupted(client: Client, task_id: str) -> None:
    try:
        client.cancel(task_id)
    except A2AError as error:
        raise Stopped(f"Interrupted, but task {task_id} was not canceled: {error}") from None


def _follow(stream: Updates, as_json: bool) -> None:
    screen = Screen()
    try:
        for update in stream:
            if update.status and update.state is WORKING:
                screen.progress(_progress_line(update.status))
            if not as_json:
                _show(screen, update)
    finally:
        screen.end_line()


def _progress_line(status: Status) -> str:
    note = status.text or "Working"
    if status.percent is None or note.endswith("%"):
        return note
    return f"{status.percent:g}% {note}"


def _show(screen: Screen, update: Update) -> None:
    if update.replaces:
        screen.end_line()
    screen.write(update.text)
    content = update.artifact or update.message
    if content:
        _show_other_parts(screen, content.parts)
    if update.status:
        _show_other_parts(screen, _answer_parts(update.status))


def _answer_parts(status: Status) -> Sequence[Part]:
    """Some agents answer in their last status."""
    if status.state is COMPLETED and status.content:
        return status.content.parts
    return ()


def _show_other_parts(screen: Screen, parts: Sequence[Part]) -> None:
    for part in without_copied_data(parts):
        if part.kind != "text" and not part.is_thought:
            screen.end_line()
            screen.write(_describe(part) + "\n")


def _describe(part: Part) -> str:
    if part.text is not None:
        return part.text
    if part.kind == "data":
        return json.dumps(part.data, ensure_ascii=False)
    where = part.url or f"{len(part.raw or b'')} bytes; --json has them"
    return f"[{part.filename or 'file'}: {where}]"


def _said(status: Status) -> str:
    """All of a status's message: a question may be a form, or a call to approve."""
    parts = status.message.parts if status.message else ()
    shown = [part for part in parts if not (part.is_thought or is_for_programs(part))]
    return "\n".join(map(_describe, shown))


def _answer(task: Task) -> Message:
    """The user's answer. At a terminal, a record is asked for field by field."""
    schema = task.schema or {}
    is_terminal = sys.stdin.isatty()
    if is_terminal:
        print(printable(_said(task.status)), file=sys.stderr)
    if is_terminal and schema.get("properties"):
        parts = [Part(data=_fields(task, schema))]
    elif "contentMediaType" in schema.get("items", schema):
        typed = _line(task, "file")
        parts = [Part(url=typed) if "://" in typed else _attachment(Path(typed).expanduser())]
    else:
        typed = _line(task)
        parts = [_as_part(typed, schema) if schema else Part(typed)]
    return as_answer(Message(parts), task.status, "person" if is_terminal else None)


def _fields(task: Task, schema: JSONObject) -> JSONObject:
    values = {}
    for name, inner in schema["properties"].items():
        is_required = name in schema.get("required", ())
        typed = _line(task, name if is_required else f"{name} (optional)")
        if typed or is_required:
            part = _as_part(typed, {"anyOf": [inner], "$defs": schema.get("$defs", {})})
            values[name] = typed if part.text is not None else part.data
    return values


def _as_part(typed: str, schema: JSONObject) -> Part:
    """Data if the line fits the schema, since other agents take no text for that."""
    for value in readings_of(typed, Limits()):
        with suppress(ValueError, TypeError, LookupError):  # the schema may be any agent's
            return Part(data=as_json(plan_from(schema).from_json(value)))
    return Part(typed)


def _line(task: Task, label: str = "") -> str:
    """Raises Stopped if there is nobody to ask."""
    if sys.stdin.isatty():
        print(f"{one_line(label)}> ", end="", file=sys.stderr, flush=True)
    line = _read(sys.stdin.readline)
    if not line:
        question = _said(task.status) or task.text
        raise Stopped(f"The agent asks: {question} (answer with --task {task.id})")
    return line.rstrip("\r\n")


def _read(read: Callable[[], str]) -> str:
    try:
        return read()
    except UnicodeDecodeError as error:
        problem = f"Standard input is not {error.encoding} text; attach it with --file"
        raise UsageError(problem) from None


def _as_json(result: Task | Message) -> object:
    if isinstance(result, Task):
        return _Writer().write_task(result)
    return _Writer().write_message(result)


def _print_json(value: object) -> None:
    print(json.dumps(value, indent=2))
