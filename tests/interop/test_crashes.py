"""Real workers that share a database, and are killed, frozen and cut off from it."""

import http.client
import json
import os
import random
import signal
import sqlite3
import sys
import threading
import time
from collections import Counter
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import takewhile

import psycopg
import pytest

from a2a_core import PostgresStore, SQLiteStore, TaskManager

from ..processes import free_port, listening
from ..wire import NOW, eventually, numbers, state_of, streamed_text, text_of, v1

APP = "tests.interop.worker_app"
UVICORN = (sys.executable, "-m", "uvicorn", f"{APP}:asgi", "--port", "{port}", "--log-level", "warning")
GUNICORN = (sys.executable, "-m", "gunicorn", f"{APP}:wsgi", "-b", "127.0.0.1:{port}", "--log-level", "warning")
KILLS = int(os.environ.get("KILLS", 8))


def worker(database, lease=2, port=None):
    return listening(*UVICORN, port=port, env={"DATABASE": database, **({"LEASE": str(lease)} if lease else {})})


@pytest.mark.parametrize(
    "command",
    [(*GUNICORN, "-w", "4", "--preload", "--threads", "8"), (*UVICORN, "--workers", "2")],
    ids=["gunicorn", "uvicorn"],
)
def test_workers_behind_one_port(database, command):
    with listening(*command, env={"DATABASE": database, "WARM_UP": "1"}) as server:

        def takes_turns_on_several():
            task_id = server.send(v1(skill="turns"))["id"]
            server.send(v1(taskId=task_id))
            workers = server.send(v1("last", taskId=task_id))["artifacts"][0]["parts"][0]["data"]
            assert len(workers) == 3
            return len(set(workers)) > 1

        eventually(takes_turns_on_several, 60)
        for _ in range(10):
            task_id = server.send(v1("1000 0.01", "count", NOW))["id"]
            stream = server.call("SubscribeToTask", {"id": task_id})
            seen = text_of(stream.next()["result"]["task"]) + streamed_text([stream.next()["result"]])
            canceled = server.result("CancelTask", {"id": task_id})
            assert seen + streamed_text(stream.results()) == text_of(canceled) == text_of(server.task(task_id))


def test_turns_chunks_and_a_cancel_cross_workers(database, tmp_path, capsys):
    with worker(database) as one, worker(database) as two:
        task_id = one.send(v1(skill="turns"))["id"]
        two.send(v1(taskId=task_id))
        workers = one.send(v1("last", taskId=task_id))["artifacts"][0]["parts"][0]["data"]
        assert workers == [one.process.pid, two.process.pid, one.process.pid]

        note = tmp_path / "canceled"
        task_id = one.send(v1(str(note), "stamps", NOW))["id"]
        stream = two.call("SubscribeToTask", {"id": task_id})
        stream.next()
        delays = [-float(streamed_text([stream.next()["result"]])) + time.time() for _ in range(50)]
        asked = time.time()
        two.result("CancelTask", {"id": task_id})
        arrived = float(eventually(lambda: note.exists() and note.read_text()))
    with capsys.disabled():  # figures to read, not to assert
        print(f"\nslowest of 50 chunks {max(delays) * 1000:.0f} ms, cancel {(arrived - asked) * 1000:.0f} ms")


def test_a_killed_workers_tasks_end_under_the_default_lease(database, capsys):
    with worker(database, lease=None) as doomed, worker(database, lease=None) as survivor:
        ids = [doomed.send(v1(text, skill, NOW))["id"] for text, skill in [("9 60", "count"), ("20 0.1", "recount")]]
        eventually(lambda: all(text_of(survivor.task(task_id)) for task_id in ids))
        stream = survivor.call("SubscribeToTask", {"id": ids[0]})
        doomed.process.kill()
        killed = time.monotonic()
        last = stream.results()[-1]["statusUpdate"]
        waited = time.monotonic() - killed
        assert (state_of(last), "worker" in str(last), text_of(survivor.task(ids[0]))) == ("failed", True, "0,")
        assert text_of(survivor.task(ids[1], "completed")) == numbers(20)
    with capsys.disabled():
        print(f"\nthe stream ended {waited:.1f} s after the kill")


def freeze(process, database):
    """SQLite cannot take its lock back from a stopped process, so stop it between two commits."""
    with ExitStack() as stack:
        if "://" not in database:
            stack.enter_context(closing(sqlite3.connect(database, timeout=20))).execute("BEGIN IMMEDIATE")
        process.send_signal(signal.SIGSTOP)
        os.waitpid(process.pid, os.WUNTRACED)


def test_a_worker_frozen_past_its_lease_overwrites_nothing(database):
    with worker(database) as frozen, worker(database) as other:
        streams = [frozen.call("SendStreamingMessage", v1("40 0.03", skill)) for skill in ("count", "recount")]
        ids = [[stream.next() for _ in range(4)][0]["result"]["task"]["id"] for stream in streams]
        freeze(frozen.process, database)
        eventually(lambda: [state_of(other.task(task_id)) for task_id in ids] == ["failed", "completed"], 40)
        before = [other.task(task_id) for task_id in ids]
        frozen.process.send_signal(signal.SIGCONT)
        assert [state_of(stream.results()[-1]["statusUpdate"]) for stream in streams] == ["failed", "completed"]
        assert text_of(frozen.send(v1("20 0.03", "count"))) == numbers(20)
        assert [frozen.task(task_id) for task_id in ids] == before
        assert text_of(before[1]) == numbers(40)


class Load:
    """Callers who note all that they were told."""

    TOTAL = 30

    def __init__(self, servers):
        self.servers, self.told, self.statuses, self.stop = servers, {}, Counter(), threading.Event()

    def call(self, chance):
        skill, server = chance.choice(["count", "recount"]), chance.choice(self.servers)
        method = chance.choice(["SendStreamingMessage", "SendStreamingMessage", "SendMessage"])
        reply = server.call(method, v1(f"{self.TOTAL} 0.005", skill, NOW if chance.random() < 0.3 else None))
        self.statuses[reply.status] += 1
        if reply.status != 200:
            return
        frames = (
            [reply.json] if method == "SendMessage" else (json.loads(e["data"]) for e in iter(reply.next_event, None))
        )
        for result in (frame["result"] for frame in frames if "error" not in frame):
            if task := result.get("task"):
                told = self.told[task["id"]] = {"skill": skill, "text": text_of(task), "state": state_of(task)}
            elif update := result.get("statusUpdate"):
                told["state"] = state_of(update)
            else:
                told["text"] += streamed_text([result])

    def keep_calling(self, seed):
        chance, deadline = random.Random(seed), time.monotonic() + 600
        while not self.stop.wait(0.01) and time.monotonic() < deadline:
            with suppress(OSError, http.client.HTTPException, json.JSONDecodeError):
                self.call(chance)

    @contextmanager
    def running(self):
        threads = [threading.Thread(target=self.keep_calling, args=(seed,)) for seed in range(8)]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            self.stop.set()
            for thread in threads:
                thread.join()

    def verify(self, database):
        """Check every promise against the database, and return how the tasks ended."""
        whole, endings = numbers(self.TOTAL), Counter()
        with closing(open_tasks(database)) as tasks:
            eventually(lambda: tasks.stats()["counts"]["working"] == 0, 60)
            for task_id, told in self.told.items():
                task = tasks.get(task_id)
                assert task.output == whole if task.state == "completed" else whole.startswith(task.output)
                assert told["state"] in ("submitted", "working", task.state)
                # A restart voids output on purpose; the log still has it.
                first_run = takewhile(lambda event: not getattr(event, "restarted", False), tasks.events(task_id))
                logged = "".join(event.text for event in first_run if hasattr(event, "artifact_id"))
                assert logged.startswith(told["text"]) or told["text"] == task.output
                endings[told["skill"], task.state.value] += 1
        return endings


def open_tasks(database):
    store = PostgresStore(lambda: psycopg.connect(database)) if "://" in database else SQLiteStore(database)
    tasks = TaskManager(store, name="Workers")
    tasks._is_awake = True  # only look: recovery is the workers' job
    return tasks


def test_random_kills_lose_nothing_that_a_caller_saw(database, capsys):
    chance, ports, stacks = random.Random(1), [free_port(), free_port()], [ExitStack(), ExitStack()]
    with stacks[0], stacks[1]:
        load = Load(
            [stack.enter_context(worker(database, port=port)) for stack, port in zip(stacks, ports, strict=True)]
        )
        with load.running():
            for _ in range(KILLS):
                time.sleep(chance.uniform(0.05, 0.6))
                victim = chance.randrange(2)
                stacks[victim].close()  # SIGKILL
                stacks[victim].enter_context(worker(database, port=ports[victim]))
        endings = load.verify(database)
    assert endings["count", "failed"] and endings["count", "completed"] and set(load.statuses) <= {200, 503}
    with capsys.disabled():
        print(f"\n{KILLS} kills, {len(load.told)} acknowledged tasks: {dict(endings)}, HTTP {dict(load.statuses)}")


def test_a_postgres_crash_under_load(postgres):
    database = postgres.new_database()
    with worker(database) as one, worker(database) as two:
        load = Load([one, two])
        with load.running():
            eventually(lambda: len(load.told) > 30)
            postgres.crash()
            eventually(lambda: one.call("SendMessage", v1("1 0", "count")).status == 503)
            time.sleep(3)  # past every lease
            postgres.start()
            before = len(load.told)
            eventually(lambda: len(load.told) > before + 30, 30)
        assert {state for _, state in load.verify(database)} == {"completed"}
        assert set(load.statuses) <= {200, 503}
