"""Each measure gives one round's figures, by contestant."""

import asyncio
import json
import random
import resource
import socket
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from statistics import median

from a2a_core import Agent, SQLiteStore

from ..envs import ROOT
from ..processes import environment
from ..wire import rpc, sse_events
from .apps import act, add
from .captured import captured
from .rig import FAIR, VERSION, message, python, started

SECONDS = 2
CALLERS = ("sdk_1", "sdk_03", "adk", "strands")
# The rows that need another of our servers: the request, and that server.
OTHER_SERVERS = {
    "send, auth and contextId": ("send, auth and contextId", "guarded"),
    "send, plain def": ("send", "threaded"),
    "send, WSGI": ("send", "wsgi"),
    "stream of 50 chunks, WSGI": ("stream of 50 chunks", "wsgi"),
}


def replay(server, request, expect=None):
    """The server's CPU for a captured request, in microseconds, after a warm-up."""
    path, headers, body = request
    expect = expect or ("TASK_STATE_COMPLETED" if headers.get("a2a-version") == "1.0" else '"completed"')
    if server.name in ("sdk", "fasta2a"):
        path = server.path if path == "/a2a" else path.removeprefix("/a2a")
    if b"GetTask" in body:
        task_id = server.call("SendMessage", message()).json["result"]["task"]["id"]
        body = body.replace(json.loads(body)["params"]["id"].encode(), task_id.encode())
    server.post(path, body, expect, 1, headers)
    return server.post(path, body, expect, SECONDS, headers).cpu_microseconds


def requests(order):
    """Server CPU for each captured request, in microseconds. Each row has fresh servers, which take turns."""
    known = {name: request for caller in CALLERS for name, request in captured(caller).items()}
    figures = {}
    for row, (name, ours) in ({name: (name, "ours") for name in known} | OTHER_SERVERS).items():
        for contestant in order([ours, "sdk"]):
            with started(contestant) as server:
                figures[row, "sdk" if contestant == "sdk" else "ours"] = replay(server, known[name])
                if (row, contestant) == ("send", "ours"):
                    reply = server.call("SendMessage", message()).body.decode()
        if row == "send":
            for contestant in order(["floor", "fasta2a"]):
                with started(contestant, REPLY=reply) as server:  # fasta2a answers before the task has run
                    figures[row, contestant] = replay(server, known[name], "TASK_STATE_")
    return figures


def mcp(order):
    """Server CPU for a captured call of a tool, in microseconds."""
    figures = {}
    for name in order(["ours", "official", "fastmcp"]):
        with started(name) as server:
            for row, request in captured("mcp").items():
                figures[row, name] = replay(server, request, '"isError":false')
    return figures


def clients(order):
    """The CPU of each client, in microseconds, as it calls our agent."""
    figures = {}
    with started("ours") as server:
        for name in order(["sync_client", "async_client", "sdk"]):
            command = [python(), "-m", "tests.benchmarks.client_costs", name, server.remote.url]
            costs = json.loads(subprocess.check_output(command, cwd=ROOT, env=environment(no_proxy="*", **FAIR)))
            figures |= {(f"client: {row}", name): cost for row, cost in costs.items()}
    return figures


def microseconds_of(call, times):
    start = time.process_time()
    for _ in range(times):
        call()
    return (time.process_time() - start) / times * 1e6


def growth(order):
    """In process, in microseconds: a send; registering one of many skills; a conversation's turn among many tasks."""
    figures = {}
    for total in order([100, 1000]):
        agent = Agent("Benchmark")
        names = (f"skill_{number}" for number in range(total))
        figures["register", total] = microseconds_of(lambda: agent.skill(add, id=next(names)), total)  # noqa: B023
    for total in order([0, 99_000]):
        agent = Agent("Benchmark")
        agent.skill(act, default=True)
        agent.skill(lambda ctx: str(len(ctx.conversation)), id="chat")
        start = time.process_time()
        asyncio.run(send_in_turn(agent, total))
        if total:
            figures["send, in process", "ours"] = (time.process_time() - start) / total * 1e6
        contexts = (f"{number // 5:032}" for number in range(200))
        figures["turn", total] = microseconds_of(lambda: agent.send(skill="chat", context_id=next(contexts)), 200)  # noqa: B023
        agent.close()
    return figures


def task_memory(order):
    """Resident memory for a finished task, in KiB."""
    figures = {}
    for name in order(["ours", "sdk"]):
        with started(name) as server:
            server.load("SendMessage", message(), 1)
            before = server.resident_kib()
            load = server.load("SendMessage", message(), SECONDS)
            figures["task memory", name] = (server.resident_kib() - before) / load.count
    return figures


def typed(order):
    """Server CPU per request with five arguments, in microseconds. The untyped code gets the same JSON, unchecked."""
    booking = {"flight": "LH1", "day": "2030-01-31", "seats": 2, "cabin": "first", "names": ["Ada", "Alan"]}
    runs = defaultdict(list)
    with started("typed") as ours, started("fastapi") as fastapi:
        for kind in list(order(["typed", "untyped"])) * 5:  # short turns, as the difference is less than the drift
            params = message(skill=kind)
            params["message"]["parts"] = [{"data": booking}]
            sent = ours.post("/a2a", rpc("SendMessage", params), "booked LH1", 1)
            runs[f"{kind} call", "ours"].append(sent.cpu_microseconds)
            runs[f"{kind} call", "fastapi"].append(fastapi.post(f"/{kind}", booking, "booked LH1", 1).cpu_microseconds)
    return {key: median(values[1:]) for key, values in runs.items()}  # the first warms up


def chunk_microseconds(server, total):
    request = json.dumps(rpc("SendStreamingMessage", message(f"count {total} 0")))
    with closing(HTTPConnection("127.0.0.1", server.remote.port, timeout=60)) as connection:
        start = time.perf_counter()
        connection.request("POST", server.path, request, VERSION)
        body = connection.getresponse().read()
        elapsed = time.perf_counter() - start
    results = [json.loads(event["data"])["result"] for event in sse_events(body) if "data" in event]
    texts = [
        result["artifactUpdate"]["artifact"]["parts"][0]["text"] for result in results if "artifactUpdate" in result
    ]
    assert texts == [f"{number}," for number in range(total)] and "COMPLETED" in str(results[-1])
    return elapsed / total * 1e6


def streams(order):
    """Wall time per chunk at the caller, in microseconds."""
    figures = {}
    for name in order(["ours", "sdk"]):
        with started(name) as server:
            chunk_microseconds(server, 100)
            for total in (1000, 10_000, 100_000) if name == "ours" else (1000,):
                figures[f"{total} chunks", name] = median(chunk_microseconds(server, total) for _ in range(3))
    return figures


def subscribers(order, total=5000):
    """Resident memory per idle subscriber, in KiB."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    figures = {}
    for name in order(["ours", "sdk", "fasta2a"]):
        with started(name) as server, ExitStack() as stack:
            task = server.call("SendMessage", message("count 1 250", returnImmediately=True)).json["result"]["task"]
            body = json.dumps(rpc("SubscribeToTask", {"id": task["id"]}))
            head = f"POST {server.path} HTTP/1.1\r\nHost: x\r\nA2A-Version: 1.0\r\nContent-Type: application/json\r\n"
            for number in range(total + 100):
                if number == 100:
                    before = server.resident_kib()
                connection = stack.enter_context(socket.create_connection(("127.0.0.1", server.remote.port), 30))
                connection.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode())
                received = b""
                while b"TASK_STATE_" not in received:
                    received += connection.recv(4096) or sys.exit(f"{name} refused a subscriber: {received}")
            figures["subscriber", name] = (server.resident_kib() - before) / total
    return figures


IMPORTS = {
    "ours": "from a2a_core import Agent; Agent('a').skill(lambda ctx: '', id='a')",
    "sdk": "import tests.interop.sdk_server",
}


def imports(order):
    """Importing and making an agent, in milliseconds."""
    runs, env = {name: [] for name in IMPORTS}, environment(PORT="1", **FAIR)
    for name in list(order(list(IMPORTS))) * 6:
        program = f"import time; start = time.perf_counter(); {IMPORTS[name]}; print(time.perf_counter() - start)"
        runs[name].append(float(subprocess.check_output([python(), "-c", program], cwd=ROOT, env=env)))
    return {("import", name): median(seconds[1:]) * 1000 for name, seconds in runs.items()}  # the first may compile


def sqlite(order):
    """On SQLite: sends per second, and microseconds per chunk."""
    figures = {}
    for name in order(["ours", "sdk"]):
        with started(name, sqlite=True) as server:
            server.call("SendMessage", message())
            for total in (1000, 10_000) if name == "ours" else ():
                figures[f"sqlite {total} chunks", name] = chunk_microseconds(server, total)
            figures["sqlite sends", name] = server.load("SendMessage", message(), 2 * SECONDS).per_second
    return figures


def stored_tasks(order):
    """A get of a random task on SQLite, in process, in microseconds."""
    figures, ids, chance = {}, [], random.Random(1)
    with tempfile.TemporaryDirectory() as folder:
        agent = Agent("Benchmark", store=SQLiteStore(f"{folder}/tasks.db"))
        agent.skill(act)
        for total in (10_000, 100_000):
            ids += asyncio.run(fill(agent, total - len(ids)))
            start = time.perf_counter()
            assert all(agent.tasks.get(task_id).text == "hello" for task_id in chance.sample(ids, 3000))
            figures[f"get among {total}", "ours"] = (time.perf_counter() - start) / 3000 * 1e6
        agent.close()
    return figures


async def send_in_turn(agent, total):
    for _ in range(total):
        await agent.send_async("hello")


async def fill(agent, total):
    batches = [await asyncio.gather(*(agent.send_async("hello") for _ in range(500))) for _ in range(total // 500)]
    return [task.id for batch in batches for task in batch]


MEASURES = {measure.__name__: measure for measure in (requests, mcp, clients, typed, streams, imports, sqlite)}
MEASURES |= {measure.__name__: measure for measure in (growth, task_memory, subscribers, stored_tasks)}
