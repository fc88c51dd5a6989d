"""The commands that call an agent."""

from __future__ import annotations

import json
import mimetypes
import os
import sys
from argparse import Namespace
from collections.abc import Callable, Sequence
from pathlib import Path

from ..client import Client
from ..dialects.fields import write_time
from ..dialects.v1 import V1
from ..errors import A2AError, TaskFailed
from ..launch import KEY_VARIABLE
from ..logs import printable
from ..model import UNSUCCESSFUL, WAITING, Message, Part, Task
from ..updates import Updates
from .terminal import Screen, UsageError, one_line


class Stopped(Exception):
    """The task did not complete, though it did not fail."""


def card(arguments: Namespace) -> None:
    _print_json(_client(arguments).card())


def send(arguments: Namespace) -> None:
    client, screen = _client(arguments), Screen()
    files = [_attachment(Path(path)) for path in arguments.file]
    text = _read(sys.stdin.read) if arguments.text == "-" else arguments.text
    stream = client.stream(
        text, skill=arguments.skill, files=files, task_id=arguments.task, context_id=arguments.context
    )
    task_id = arguments.task
    try:
        while isinstance(task := _follow(stream, screen, arguments.json), Task) and task.state in WAITING:
            task_id = task.id
            if (answer := _ask(task)) is None:
                raise Stopped(f"The agent asks: {task.text} (answer with --task {task.id})")
            stream = client.stream(answer, task_id=task.id, context_id=task.context_id)
    except (KeyboardInterrupt, BrokenPipeError) as interruption:
        if isinstance(stream.result, Task):
            task_id = stream.result.id
        if task_id:
            try:
                client.cancel(task_id)
            except A2AError as error:
                raise Stopped(f"Interrupted, but task {task_id} was not canceled: {error}") from None
            if isinstance(interruption, KeyboardInterrupt):
                raise Stopped(f"Interrupted; task {task_id} is canceled") from None
        raise
    finally:
        stream.close()
        if arguments.json and stream.result:
            _print_result(stream.result)


def get(arguments: Namespace) -> None:
    task, screen = _client(arguments).get(arguments.task), Screen()
    if arguments.json:
        _print_result(task)
    else:
        screen.write(task.output or ("" if task.state != "completed" else task.text))
        for artifact in task.artifacts:
            _show_other_parts(screen, artifact.parts)
        screen.end_line()
    if task.state in UNSUCCESSFUL:
        raise TaskFailed(task)
    if task.state != "completed":
        print(one_line(f"Task {task.id} is {task.state}. {task.status.text}"), file=sys.stderr)


def cancel(arguments: Namespace) -> None:
    task = _client(arguments).cancel(arguments.task)
    _print_result(task) if arguments.json else print(one_line(f"Task {task.id} is {task.state}"))


def tasks(arguments: Namespace) -> None:
    client, token = _client(arguments), None
    found: list[Task] = []
    while len(found) < arguments.limit:
        size = min(arguments.limit - len(found), 100)
        page = client.list(state=arguments.state, page_size=size, page_token=token, include_artifacts=arguments.json)
        found += page.tasks
        if not (page.tasks and (token := page.next_page_token)):
            break
    if arguments.json:
        _print_json([_as_json(task) for task in found])
        return
    for task in found:
        updated = write_time(task.status.timestamp) if task.status.timestamp else "-"
        print(
            one_line(task.id), f"{task.state:14}", updated, one_line(task.history[0].text if task.history else "")[:40]
        )


def _client(arguments: Namespace) -> Client:
    try:
        return Client(
            arguments.url,
            token=os.environ.get(KEY_VARIABLE) or None,
            dialect=arguments.dialect,
            trusted_origins=arguments.trust,
            timeout=arguments.timeout,
            patience=min(arguments.timeout, 30),
        )
    except ValueError as error:
        raise UsageError(str(error)) from None


def _attachment(path: Path) -> Part:
    try:
        return Part(raw=path.read_bytes(), filename=path.name, media_type=mimetypes.guess_type(path)[0])
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}") from None


def _follow(stream: Updates, screen: Screen, as_json: bool) -> Task | Message | None:
    try:
        for update in stream:
            if update.status and update.state == "working":
                note, percent = update.status.text or "Working", update.status.percent
                screen.progress(note if percent is None or note.endswith("%") else f"{percent:g}% {note}")
            if not as_json:
                if update.replaces:
                    screen.end_line()
                screen.write(update.text)
                if content := update.artifact or update.message:
                    _show_other_parts(screen, content.parts)
    finally:
        screen.end_line()
    return stream.result


def _show_other_parts(screen: Screen, parts: Sequence[Part]) -> None:
    for part in parts:
        if part.kind != "text":
            screen.end_line()
            size = part.url or f"{len(part.raw or b'')} bytes; --json has them"
            line = (
                json.dumps(part.data, ensure_ascii=False)
                if part.kind == "data"
                else f"[{part.filename or 'file'}: {size}]"
            )
            screen.write(line + "\n")


def _ask(task: Task) -> str | None:
    """The user's answer, or None if there is nobody to ask."""
    if sys.stdin.isatty():
        print(f"{printable(task.status.text)}\n> ".lstrip(), end="", file=sys.stderr, flush=True)
    line = _read(sys.stdin.readline)
    return line.rstrip("\r\n") if line else None


def _read(read: Callable[[], str]) -> str:
    try:
        return read()
    except UnicodeDecodeError as error:
        raise UsageError(f"Standard input is not {error.encoding} text; attach it with --file") from None


def _print_result(result: Task | Message) -> None:
    _print_json(_as_json(result))


def _as_json(result: Task | Message) -> object:
    return json.loads(V1().write_task(result) if isinstance(result, Task) else V1().write_message(result))


def _print_json(value: object) -> None:
    print(json.dumps(value, indent=2))
