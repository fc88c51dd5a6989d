"""Which skill a new message is for, and whether that skill takes it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from ..errors import ContentTypeNotSupported, brief, invalid
from ..model import JSONObject
from ..skills.context import Caller, Context
from ..skills.registry import Skill, SkillRegistry
from ..support.background import Background
from ..support.logs import logger
from .requests import Send

_USUAL_TYPES = {
    "text": "text/plain",
    "data": "application/json",
    "file": "application/octet-stream",
}


@dataclass(frozen=True)
class SkillChooser:
    """An agent's skills, and its options for choosing among them."""

    skills: SkillRegistry
    choose_skill: Callable[[Context], Any] | None = None
    input_modes: Sequence[str] = ()

    async def choose(self, caller: Caller, send: Send, background: Background) -> Skill:
        """The skill that the request names, or `choose_skill` does, or else the default one."""
        name = _named_skill(send)
        if name is None and self.choose_skill:
            ctx = Context(send.turn, caller)
            name = await background.call(caller.waits, self.choose_skill, ctx)
        return self.skills.choose(name)

    def check_modes(self, skill: Skill, send: Send) -> None:
        """Refuse a message with a part of a media type that the skill does not take."""
        accepted = skill.input_modes or self.input_modes
        if not (accepted and send.has_content):
            return
        for index, part in enumerate(send.turn.messages[-1].parts):
            media_type = _essence(part.media_type or _USUAL_TYPES[part.kind])
            if not any(fnmatchcase(media_type, _essence(mode)) for mode in accepted):
                raise ContentTypeNotSupported(
                    f"Skill {skill.id} does not take {brief(media_type)}, "
                    f"only {', '.join(accepted)}",
                    field=f"message.parts[{index}]",
                )

    def warn_if_there_is_no_choice(self) -> None:
        """Say so if a caller who names no skill would be refused."""
        if self.skills.needs_choice and not self.choose_skill:
            logger.warning(
                "The agent has several skills (%s) and no default. Agent frameworks name no "
                "skill, so their calls will fail. Mark one with @agent.skill(default=True), "
                "or pass Agent(choose_skill=...).",
                ", ".join(skill.id for skill in self.skills),
            )


def _essence(media_type: str) -> str:
    return media_type.partition(";")[0].strip().lower()


def _named_skill(send: Send) -> str | None:
    if send.skill is not None:
        return send.skill
    for metadata in (send.turn.metadata, send.turn.messages[-1].metadata):
        if metadata and (name := _skill_in(metadata)):
            return name
    return None


def _skill_in(metadata: JSONObject) -> str | None:
    for key in ("skill", "skillId", "skill_id"):
        name = metadata.get(key)
        if not isinstance(name, str | None):
            raise invalid(f"metadata.{key}", "must be a string")
        if name:
            return name
    return None
