"""A remote agent's skills as those of a local one, so that any protocol can serve them."""

from __future__ import annotations

from contextlib import suppress
from functools import partial

from ..agent import Agent
from ..client import Client
from ..errors import A2AError, Rejected, SkillError
from ..model import COMPLETED, Message, TaskState
from ..skills.context import Context


def bridge(client: Client) -> Agent:
    """An agent with a skill for each on the remote one's card."""
    card = client.card()
    with suppress(A2AError):  # most have none
        card = client.extended_card()
    name = str(card.get("name") or "Agent")
    agent = Agent(name, str(card.get("description", "")), version=str(card.get("version") or "1"))
    entries = {str(entry["id"]): entry for entry in card.get("skills") or ()}
    if not entries:
        agent.skill(partial(_call, client=client, skill=None), id="send", description=name)
    for skill_id, entry in entries.items():
        schema = client.schema(skill_id)
        modes = entry.get("inputModes") or card.get("defaultInputModes") or ()
        takes_files = not all(str(mode).endswith(("text", "plain", "json")) for mode in modes)
        agent.skill(
            partial(_call, client=client, skill=skill_id),
            id=skill_id,
            name=str(entry.get("name") or skill_id),
            description=str(entry.get("description") or skill_id),
            default=not agent.skills,  # or it would warn that it has none
            input_modes=["*/*"] if takes_files else [],
            input_schema=schema.input,
            output_schema=schema.output,
        )
    return agent


def _call(ctx: Context, client: Client, skill: str | None) -> None:
    message = Message(ctx.message.parts, context_id=ctx.context_id)
    try:
        result = ctx.call("call", client, message, skill=skill, forward=True)
    except A2AError as error:  # the remote agent's text is for this caller
        raise SkillError(error.message) from None
    if result.state is not COMPLETED:
        reason = result.status.text or f"The task was {result.state}"
        raise Rejected(reason) if result.state is TaskState.REJECTED else SkillError(reason)
