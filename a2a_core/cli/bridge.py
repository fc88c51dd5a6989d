"""A remote agent's skills as those of a local one, so that any protocol can serve them."""

from __future__ import annotations

from contextlib import suppress
from functools import partial

from ..agent import Agent
from ..client import Client
from ..client.failures import parsing
from ..errors import A2AError, Rejected, SkillError
from ..model import ACTIVE, COMPLETED, WAITING, Message, TaskState
from ..protocol.card_schemas import read_schema
from ..skills.context import Context
from ..stores.base import Query


def bridge(client: Client) -> Agent:
    """An agent with a skill for each on the remote one's card."""
    card = client.card()
    with suppress(A2AError):  # most have none
        card = client.extended_card()
    name = str(card.get("name") or "Agent")
    agent = Agent(name, str(card.get("description", "")), version=str(card.get("version") or "1"))
    listed = [entry for entry in card.get("skills") or () if isinstance(entry, dict)]
    entries = {entry["id"]: entry for entry in listed if str(entry.get("id") or "").strip()}
    if not entries:
        agent.skill(partial(_call, client=client, skill=None), id="send", description=name)
    for skill_id, entry in entries.items():
        with parsing("The agent's card is malformed"):
            taken, given = read_schema(card, skill_id)
        modes = entry.get("inputModes") or card.get("defaultInputModes") or ()
        takes_files = not all(str(mode).endswith(("text", "plain", "json")) for mode in modes)
        agent.skill(
            partial(_call, client=client, skill=skill_id),
            id=str(skill_id),
            name=str(entry.get("name") or skill_id),
            description=str(entry.get("description") or skill_id),
            default=not agent.skills,  # or it would warn that it has none
            input_modes=["*/*"] if takes_files else [],
            input_schema=taken if taken and taken.get("type") == "object" else None,
            output_schema=given,
        )
    return agent


def cancel_unfinished(agent: Agent, owner: str) -> None:
    """Before a bridge closes: nobody could go on with its remote tasks."""
    query = Query(owner, states=ACTIVE | WAITING, limit=agent.limits.unfinished)
    for record in agent.tasks.store.find(query):
        with suppress(A2AError):
            if not isinstance(record, A2AError):
                agent.tasks.cancel(record.head.id)
    agent.tasks.sweep()


def _call(ctx: Context, client: Client, skill: str | None) -> None:
    message = Message(ctx.message.parts, context_id=ctx.context_id)
    try:
        result = ctx.call("call", client, message, skill=skill, forward=True)
    except A2AError as error:  # the remote agent's text is for this caller
        raise SkillError(error.message) from None
    if result.state is not COMPLETED:
        reason = result.status.text or f"The task was {result.state}"
        raise Rejected(reason) if result.state is TaskState.REJECTED else SkillError(reason)
