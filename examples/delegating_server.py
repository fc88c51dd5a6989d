"""An agent that hands each task to another, and passes on its stream, questions and cancels."""

import argparse
import os
from typing import Any

from a2a_core import Agent, AsyncClient, Context, Message, SkillError, cli


def front_desk(expert: AsyncClient, **options: Any) -> Agent:
    """An agent whose one skill asks `expert`. `options` are those of `Agent`."""
    agent = Agent("Front desk", "Passes each request on to an expert.", **options)

    @agent.skill(restartable=True)
    async def delegate(ctx: Context) -> None:
        """Ask the expert. The metadata key `expert_skill` picks its skill."""
        skill = ctx.metadata.get("expert_skill")
        task = await ctx.call("ask", expert, Message(ctx.message.parts), skill=skill, forward=True)
        if task.state != "completed":
            raise SkillError(f"The expert's task {task.state}: {task.status.text}")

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
