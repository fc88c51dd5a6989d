"""An agent that hands each task to another, and passes on its stream, questions and cancels."""

import argparse
import asyncio
import os
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from threading import Thread
from typing import Any

from a2a_core import (
    A2AError,
    Agent,
    AsyncClient,
    AuthRequired,
    Context,
    InputRequired,
    Message,
    Notice,
    Progress,
    SkillError,
    Task,
    TaskFailed,
    Update,
    cli,
)


def outputs(update: Update) -> Iterator[object]:
    """What a skill yields to pass on one of the expert's updates."""
    yield update.text
    if content := update.artifact or update.message:
        yield from (part for part in content.parts if part.text is None)
    if update.status and update.status.percent is not None:
        yield Progress(update.status.percent, update.status.text)


def front_desk(expert: AsyncClient, **options: Any) -> Agent:
    """An agent whose one skill asks `expert`. `options` are those of `Agent`."""
    waiting: dict[str | None, str] = {}  # the expert's task for each of ours that waits for input

    def observer(notice: Notice) -> None:
        """No skill runs while a task waits, so its cancel or expiry is passed on from here."""
        if notice.state not in ("canceled", "failed"):
            return
        if task_id := waiting.pop(notice.task_id, None):
            Thread(target=asyncio.run, args=(cancel(task_id),)).start()

    async def cancel(task: Task | str) -> None:
        with suppress(A2AError):  # it has ended meanwhile
            await expert.cancel(task)

    agent = Agent(
        "Front desk", "Passes each request on to an expert.", observer=observer, **options
    )

    @agent.skill
    async def delegate(ctx: Context) -> AsyncIterator[object]:
        """Ask the expert. The metadata key `expert_skill` picks its skill."""
        waiting.pop(ctx.task_id, None)
        skill = ctx.metadata.get("expert_skill")
        task_id = ctx.state.get("task_id")
        stream = expert.stream(Message(ctx.message.parts), skill=skill, task_id=task_id)
        # The first update names the expert's task, which even an early cancel must learn.
        first = asyncio.ensure_future(anext(stream))
        try:
            update: Update | None = await asyncio.shield(first)
            while update:
                for value in outputs(update):
                    yield value
                update = await anext(stream, None)
        except TaskFailed as failure:
            status = failure.task.status
            raise SkillError(f"The expert's task {status.state}: {status.text}") from None
        except A2AError as error:
            raise SkillError(f"The expert gave no answer ({error.reason})") from None
        finally:
            await asyncio.gather(first, return_exceptions=True)
            stream.close()
            task = stream.result
            if isinstance(task, Task) and (ctx.canceled or task.state in ("submitted", "working")):
                await cancel(task)
        if isinstance(task, Task) and task.state != "completed":
            waiting[ctx.task_id] = ctx.state["task_id"] = task.id
            question = AuthRequired if task.state == "auth-required" else InputRequired
            yield question(task.text)

    return agent


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "expert", metavar="URL", help="the other agent; its token, if any, is in EXPERT_API_KEY"
    )
    cli.add_arguments(parser)
    parser.set_defaults(port=20129)
    arguments = parser.parse_args()
    client = AsyncClient(arguments.expert, token=os.environ.get("EXPERT_API_KEY"))
    cli.run(cli.serve, front_desk(client, **cli.agent_options(arguments)), arguments)
