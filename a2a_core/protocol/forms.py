"""The wire forms of A2A 1.0, for a server that is put together without an `Agent`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Unpack

from ..jsonrpc import Call
from ..model import JSONObject, Task
from ..model.requests import Send
from ..model.updates import Update
from ..service.profile import CardOptions, Profile
from ..skills.registry import Skill
from . import card
from .dialects import Dialects

__all__ = ["read_send", "read_task_id", "write_card", "write_task", "write_update"]

_DIALECTS = Dialects(["1.0"])
_V1 = _DIALECTS.v1


def read_send(params: Any) -> Send:
    """The message in the `params` of a send or a stream. What is wrong raises `InvalidParams`."""
    return _V1.read_send(Call("SendMessage", params))


def read_task_id(params: Any) -> str:
    """The task's id in the `params` of a get or a cancel. What is wrong raises `InvalidParams`."""
    return _V1.read_task_query(params)[0]


def write_task(task: Task) -> JSONObject:
    """A `task` as the result of a get or a cancel. A send and a stream put it under "task"."""
    return _V1.write_task(task)


def write_update(task: Task, update: Update) -> JSONObject:
    """An `update` of `task` as one result in a stream.

    Raises:
        ValueError: It has neither an artifact nor a status.
    """
    event = update.artifact or update.status
    result = _V1.write_update(task, event, last=False) if event else None
    if result is None:
        raise ValueError("This update is the message of a skill that makes no task")
    return result


def write_card(
    name: str,
    description: str,
    url: str,
    skills: Iterable[Skill],
    version: str = "1.0.0",
    **options: Unpack[CardOptions],
) -> JSONObject:
    """The card of an agent that serves JSON-RPC.

    Args:
        name, description, version: The agent's.
        url: Where it serves.
        skills: Such as a `SkillRegistry`. Those that are not `public` are left out.
        **options: `provider`, `documentation_url`, `icon_url`, `input_modes`, `output_modes`,
            `extensions`, `interfaces`, `security`, `tenant` and `streaming`, as for `Agent`.
    """
    profile = Profile(name=name, description=description, version=version, options=options)
    written = card.write_card(profile, [skill for skill in skills if skill.public], _DIALECTS, url)
    del written["supportedInterfaces"][1]  # REST
    return written
