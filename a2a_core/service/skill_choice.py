"""Which skill a message is for, whether the caller may run it, and whether it takes the message."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from ..errors import ContentTypeNotSupported, Forbidden, brief
from ..model.caller import Caller, authorize
from ..model.identity import scope_choices
from ..model.requests import Send
from ..model.values import essence
from ..skills.context import Context
from ..skills.registry import CATALOGUE, Skill, SkillRegistry
from ..support.background import Background
from ..support.logs import logger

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
    extended_card: object = False  # the agent's option, which says who sees hidden skills

    def choose(self, caller: Caller, send: Send, background: Background) -> Awaitable[Skill]:
        """The skill that the request names or hints at, or `choose_skill` picks, or the default."""
        name = send.named_skill()
        if name is None and (self.skills.by_media_type or self.choose_skill):
            return self._guess(caller, send, background)
        return self.named(caller, name, background)

    async def _guess(self, caller: Caller, send: Send, background: Background) -> Skill:
        name = await self._hinted(caller, send, background)
        if name is None and self.choose_skill:
            ctx = Context(send.turn, caller)
            name = await background.call(caller.waits, self.choose_skill, ctx, caller.variables)
            if self.skills.find(name) and not await self.find(caller, name, background):
                name = None  # an error would name the hidden skill
        return await self.named(caller, name, background)

    async def named(self, caller: Caller, name: str | None, background: Background) -> Skill:
        """The skill with this name, if it exists for the caller and they may run it."""
        skill = self.skills.find(name)
        if skill and not skill.public:
            skill = await self.find(caller, name, background)
        if skill is None:
            raise self.skills.unknown(name, await self._sees_hidden(caller, background))
        if skill.scopes or skill.security:
            try:
                _authorize(caller, skill)
            except Forbidden as refusal:
                refusal.skill = skill.id
                raise
        if skill.id == CATALOGUE:
            await self._sees_hidden(caller, background)  # it reads the answer from the caller
        return skill

    async def find(self, caller: Caller, name: str | None, background: Background) -> Skill | None:
        """A hidden skill exists for those who get the extended card, or else hold its scopes."""
        skill = self.skills.find(name)
        if skill is None or skill.public or caller.is_trusted:
            return skill
        if self.extended_card is False:
            return skill if _is_unlocked_by_scopes(caller, skill) else None
        return skill if await self._sees_hidden(caller, background) else None

    async def runnable(self, caller: Caller, background: Background) -> list[Skill]:
        """The skills that exist for the caller, and that they may run."""
        allowed = []
        for skill in self.skills:
            if await self.find(caller, skill.id, background):
                with suppress(Forbidden):
                    allowed.append(await self.named(caller, skill.id, background))
        return allowed

    async def _hinted(self, caller: Caller, send: Send, background: Background) -> str | None:
        """The one skill whose media type a data part has. A hidden one's is like any other."""
        hinted = set()
        for part in send.turn.messages[-1].parts:
            if part.media_type and part.kind == "data":
                skill = self.skills.by_media_type.get(essence(part.media_type))
                if skill and await self.find(caller, skill.id, background):
                    hinted.add(skill.id)
        return hinted.pop() if len(hinted) == 1 else None

    async def _sees_hidden(self, caller: Caller, background: Background) -> bool:
        if caller.sees_hidden_skills is None:
            card: Any = self.extended_card
            has_hidden = not all(skill.public for skill in self.skills)
            if callable(card) and not caller.is_trusted and has_hidden:
                card = await background.call(caller.waits, card, caller.principal, caller.variables)
            caller.sees_hidden_skills = card is not None and card is not False
        return caller.sees_hidden_skills

    def check_modes(self, skill: Skill, send: Send) -> None:
        """Refuse a message with a part of a media type that the skill does not take."""
        accepted = skill.input_modes or self.input_modes
        if not (accepted and send.has_content):
            return
        if skill.input:
            accepted = [*accepted, "application/json", skill.input.media_type]
        for index, part in enumerate(send.turn.messages[-1].parts):
            media_type = essence(part.media_type or _USUAL_TYPES[part.kind])
            if not any(fnmatchcase(media_type, essence(mode)) for mode in accepted):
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


def _authorize(caller: Caller, skill: Skill) -> None:
    if not caller.is_trusted and caller.principal is None and (skill.scopes or all(skill.security)):
        raise Forbidden(f"Forbidden: the skill {skill.id} is only for callers who are known")
    authorize(caller, f"the skill {skill.id}", skill.security, skill.scopes)


def _is_unlocked_by_scopes(caller: Caller, skill: Skill) -> bool:
    """A way in that asks for no scope does not count."""
    choices = [{*skill.scopes, *choice} for choice in scope_choices(skill.security, caller.scheme)]
    held = caller.identity.scopes if caller.identity else set()
    return any(choice and choice <= held for choice in choices)
