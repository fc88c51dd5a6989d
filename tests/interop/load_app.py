"""An agent with badly behaved skills. `python -m tests.interop.load_app wsgiref|asyncio|uvicorn PORT` serves it."""

import asyncio
import gc
import json
import os
import resource
import sys
import threading
from pathlib import Path

import uvicorn

from a2a_core import Agent, BearerAuth, InputRequired, Limits
from a2a_core.cli import server
from examples import asyncio_server

AUTH = {
    "none": None,
    "token": BearerAuth({name: name for name in ("greedy", "modest")}),
    "custom": lambda request: request.headers.get("authorization"),
    "signed": lambda request: request.body and request.headers.get("authorization"),
}[os.environ.get("AUTH", "none")]
agent = Agent("Load", auth=AUTH, limits=Limits(**json.loads(os.environ.get("LIMITS", "{}"))))
agent.skill(lambda ctx: ctx.text, id="echo", default=True)
agent.skill(lambda ctx: threading.Event().wait(), id="stuck")
agent.skill(lambda ctx: InputRequired("?"), id="ask")


@agent.skill
async def count(ctx):
    total, pause, *width = ctx.text.split()
    for number in range(int(total)):
        yield f"{number},".rjust(int(*width))
        if float(pause):
            await asyncio.sleep(float(pause))


@agent.skill
async def spin(ctx):
    while True:
        yield None


@agent.skill(task=False)
async def vitals(ctx):
    gc.collect()
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    memory = {name: int(status[key].split()[0]) // 1024 for name, key in [("mib", "VmRSS"), ("peak_mib", "VmHWM")]}
    held = {"threads": threading.active_count(), "descriptors": len(os.listdir("/proc/self/fd"))}
    return {
        **agent.stats(),
        **memory,
        **held,
        "blocks": sys.getallocatedblocks(),
        "feeds": len(agent.tasks._engine.journal.feeds.all()),
    }


if __name__ == "__main__":
    kind, port = sys.argv[1], int(sys.argv[2])
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    if cap := os.environ.get("CAP_MIB"):
        resource.setrlimit(resource.RLIMIT_DATA, (int(cap) << 20,) * 2)
    server.READ_SECONDS = asyncio_server.READ_SECONDS = float(os.environ.get("READ_SECONDS", 30))
    if kind == "uvicorn":
        uvicorn.run(agent.asgi, port=port, log_level="error")
    else:
        (server if kind == "wsgiref" else asyncio_server).serve(agent, "127.0.0.1", port, bool)
