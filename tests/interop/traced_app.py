"""Two agents and their caller, with the manual's `tracing` module. Each process adds its spans to one file."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor
from tracing import trace_request, trace_run

from a2a_core import A2AError, Agent, AsyncClient, Client, InputRequired, Limits, SQLiteStore

provider = TracerProvider()
exporter = ConsoleSpanExporter(out=open("spans", "a"), formatter=lambda span: span.to_json(None) + "\n")  # noqa: SIM115
provider.add_span_processor(SimpleSpanProcessor(exporter))
trace.set_tracer_provider(provider)

hooks = {"tracer": trace_request, "around": trace_run}
a = Agent("A", "Plans.", version="2.0", store=SQLiteStore("a.db"), limits=Limits(lease=2), grace=0, **hooks)
b = Agent("B", **hooks)
to_b = AsyncClient(os.environ.get("B", "http://127.0.0.1"), tracer=trace_request)


def is_first_time(name):
    with suppress(FileExistsError):
        Path(name).touch(exist_ok=False)
        return True


@b.skill
def search(ctx):
    yield from "x" * 50


@a.skill(default=True)
async def plan(ctx):
    async for update in to_b.stream(ctx.text):
        yield update.text


@a.skill(restartable=True, queue=lambda task_id: subprocess.Popen([sys.executable, __file__, "work", task_id]))
async def queued(ctx):
    if not ctx.resumed:
        return InputRequired("Sure?")
    if is_first_time("crashed"):
        os._exit(1)
    return (await to_b.send(ctx.text)).text


@a.skill(restartable=True)
async def slow(ctx):
    if is_first_time("begun"):
        await ctx.wait()
    return (await to_b.send(ctx.text)).text


@a.skill
def broken(ctx):
    raise ZeroDivisionError


def call(url, skill):
    client = Client(url, tracer=trace_request, timeout=40)
    task = client.send("secret", skill=skill, wait=skill != "slow")
    if skill == "broken":
        with suppress(A2AError):
            client.cancel(task)
    print(task.id, task.context_id)


def peek(url):
    for _ in Client(url, tracer=trace_request).stream("hi"):
        break


if __name__ == "__main__":
    {"work": a.run, "call": call, "peek": peek}[sys.argv[1]](*sys.argv[2:])
