"""A skill with all four checkpoints, in the fleet of jobs_app. Its child agent is at CHILD."""

import os
import time
from dataclasses import dataclass
from uuid import uuid4

from a2a_core import AsyncClient, Context, Part

from .jobs_app import FOLDER, agent, queue, work

payments = AsyncClient(os.environ["CHILD"])


@dataclass
class Claim:
    total: int
    token: str


@dataclass
class Verdict:
    ok: bool


def effect(task_id, name) -> Claim:
    token = uuid4().hex
    with (FOLDER / "calls").open("a") as calls:
        calls.write(f"{task_id} {name} {token} {os.getpid()}\n")
    time.sleep(0.1)
    return Claim(5, token)


async def claim(ctx: Context, receipt: Part):
    found = await ctx.step("read", effect, ctx.task_id, 0)
    yield f"{receipt.raw.decode()} {found.token} "
    choice = await ctx.ask("confirm", f"Claim {found.total}?", bool)
    notified = await ctx.step("notify", effect, ctx.task_id, 1)
    verdict = await ctx.receive("verdict", Verdict, timeout=3600)
    yield f"{choice} {notified.token} {verdict.ok}"
    await ctx.call("pay", payments, "count 10 0.05", forward=True)
    yield (await ctx.call("why", payments, "ask")).text


agent.skill(claim, id="queued-claim", restartable=True, queue=queue)
agent.skill(claim, id="local-claim", restartable=True)

if __name__ == "__main__":
    work()
