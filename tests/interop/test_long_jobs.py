"""Jobs of 50 steps through deploys and kills. DEPLOYS=10 KILLS=100 is the full run."""

import http.client
import json
import os
import random
import subprocess
import sys
import threading
import time
from collections import defaultdict
from contextlib import ExitStack, closing, suppress
from itertools import groupby

import psycopg
import pytest

from a2a_core import A2AError, Agent, Client, Part, PostgresStore, SQLiteStore, TaskManager

from ..envs import SDK_1, python_with
from ..processes import free_port, listening, running
from ..wire import NOW, eventually, numbers, v1

APP = "tests.interop.jobs_app"
DEPLOYS = int(os.environ.get("DEPLOYS", 3))
KILLS = int(os.environ.get("KILLS", 8))


class Fleet:
    """Two web processes and two workers."""

    def __init__(self, database, folder, stack, app=APP, **env):
        (folder / "queue").mkdir()
        (folder / "calls").touch()
        self.database, self.folder, self.stack = database, folder, stack
        self.env = {"DATABASE": database, "FOLDER": str(folder), **env}
        self.app = app
        self.webs = {}
        self.acknowledged = []
        self.processes = [self.start(place) for place in range(4)]

    def start(self, place):
        if place < 2:
            command = (
                sys.executable,
                "-m",
                "uvicorn",
                f"{self.app}:agent.asgi",
                "--port",
                "{port}",
                "--log-level",
                "error",
            )
            self.webs[place] = self.stack.enter_context(listening(*command, env=self.env))
            return self.webs[place].process
        worker = self.stack.enter_context(running(sys.executable, "-m", self.app, env=self.env, stdout=subprocess.PIPE))
        assert worker.stdout.readline() == b"ready\n"
        return worker

    def kill_one_soon(self, chance):
        time.sleep(chance.uniform(0.05, 1.5))
        victim = chance.randrange(4)
        self.processes[victim].kill()
        self.processes[victim] = self.start(victim)

    def submit(self, place, skill, pause, paced):
        request = v1(skill=skill, configuration=NOW, parts=[{"data": {"pause": pause, "paced": paced}}])
        self.acknowledged.append(self.webs[place].send(request)["id"])
        return self.acknowledged[-1]

    def allow(self, steps):
        for number in range(steps + 1):
            (self.folder / f"allowed-{number}").touch()

    def calls(self):
        """For each task, the step, result and process of each call, in order."""
        calls = defaultdict(list)
        for line in (self.folder / "calls").read_text().splitlines():
            task_id, number, token, process = line.split()
            calls[task_id].append((int(number), token, process))
        return calls

    def verify(self):
        """Let the jobs finish, check every promise against the database, and give the calls."""
        self.allow(50)
        database = self.database
        store = PostgresStore(lambda: psycopg.connect(database)) if "://" in database else SQLiteStore(database)
        with closing(TaskManager(store, name="Jobs")) as tasks:
            tasks._is_awake = True  # only look: recovery is the fleet's job

            def have_ended():
                time.sleep(0.2)
                counts = tasks.stats()["counts"]
                return counts["submitted"] + counts["working"] == 0

            eventually(have_ended, 150)
            calls = self.calls()
            assert tasks.stats()["counts"]["completed"] == tasks.stats()["total"] == len(calls)
            assert calls.keys() >= set(self.acknowledged)
            for task_id, made in calls.items():
                numbers = [number for number, _, _ in made]
                assert numbers == sorted(numbers)
                # A saved step that ran again would have a later call than the one whose result was kept.
                last_results = {number: token for number, token, _ in made}
                assert tasks.get(task_id).output.split() == [last_results[number] for number in range(50)]
        return calls


@pytest.fixture
def fleet(database, tmp_path):
    with ExitStack() as stack:
        yield Fleet(database, tmp_path, stack)


def moves(calls):
    """How often a job went on in another process."""
    return len(list(groupby(process for _, _, process in calls))) - 1


def test_rolling_deploys_repeat_no_step(fleet, capsys):
    jobs = [fleet.submit(0, skill, 0.4, paced=True) for skill in ("queued", "local")]
    for deploy in range(DEPLOYS):
        old = fleet.processes
        fleet.processes = [fleet.start(place) for place in range(4)]
        fleet.allow(min(deploy * 5 + 5, 49))
        eventually(lambda deploy=deploy: all(len(fleet.calls()[job]) > deploy * 5 for job in jobs), 60)
        for process in old:
            process.terminate()
        for process in old:
            process.wait(30)
        # Or the next deploy's processes might be the ones to take a job.
        eventually(lambda deploy=deploy: all(moves(fleet.calls()[job]) > deploy for job in jobs), 60)
    calls = fleet.verify()
    assert [(len(calls[job]), moves(calls[job])) for job in jobs] == [(50, DEPLOYS)] * 2
    with capsys.disabled():
        print(f"\n{DEPLOYS} deploys moved each job {DEPLOYS} times, and repeated no step")


def test_random_kills_repeat_no_saved_step(fleet, capsys):
    chance, stop = random.Random(1), threading.Event()
    paced = [fleet.submit(place, skill, 0.05, paced=True) for place in (0, 1) for skill in ("queued", "local")]

    def keep_submitting(chance):
        while not stop.wait(0.3):
            with suppress(OSError, http.client.HTTPException, json.JSONDecodeError):
                fleet.submit(chance.randrange(2), chance.choice(["queued", "queued", "local"]), 0.02, paced=False)

    caller = threading.Thread(target=keep_submitting, args=(random.Random(2),))
    caller.start()
    try:
        for kill in range(KILLS):
            fleet.allow(49 * (kill + 1) // KILLS)
            fleet.kill_one_soon(chance)
    finally:
        stop.set()
        caller.join()
    calls = fleet.verify()
    assert sum(map(moves, calls.values())) > 0
    repeats = sum(len(made) - 50 for made in calls.values())
    with capsys.disabled():
        print(
            f"\n{KILLS} kills: {len(calls)} jobs completed, of which {len(fleet.acknowledged)} were acknowledged.",
            f"The four long ones moved {[moves(calls[job]) for job in paced]} times.",
            f"{repeats} steps were cut off before their commit and ran again",
        )


def test_every_kind_of_checkpoint_passes_through_random_kills(database, tmp_path, capsys):
    """Half of the tasks go through the queue. The child agent is on the official SDK."""
    chance, stop = random.Random(3), threading.Event()
    store = PostgresStore(lambda: psycopg.connect(database)) if "://" in database else SQLiteStore(database)
    app = Agent("Jobs", store=store)  # it has no skill, so it only reads and signals
    started, unfinished = [], set()

    def move_on(fleet):
        client = Client(fleet.webs[chance.randrange(2)].url, patience=0)
        if not stop.is_set() and len(unfinished) < 8:
            skill = ("queued-claim", "local-claim")[len(started) % 2]
            started.append(client.send(skill=skill, files=[Part(raw=b"tea")], wait=False).id)
            unfinished.add(started[-1])
        for task in map(app.tasks.get, list(unfinished)):
            if task.state == "input-required":
                client.answer(task, True if task.schema else "because", wait=False)
            elif task.status.message and task.status.message.metadata.get("waiting"):
                app.signal(task.id, "verdict", {"ok": True})
            elif task.state not in ("submitted", "working"):
                unfinished.remove(task.id)

    def be_the_callers(fleet):
        deadline = time.monotonic() + 120 + 5 * KILLS
        while (unfinished or not stop.is_set()) and time.monotonic() < deadline:
            time.sleep(0.1)
            with suppress(A2AError):
                move_on(fleet)

    with ExitStack() as stack:
        port = free_port()
        command = (python_with(*SDK_1), "-m", "uvicorn", "tests.interop.sdk_server:app", "--log-level", "error")
        child = stack.enter_context(listening(*command, "--port", "{port}", port=port, env={"PORT": str(port)}))
        fleet = Fleet(database, tmp_path, stack, "tests.interop.expenses_app", CHILD=child.url)
        stack.callback(app.close)
        callers = threading.Thread(target=be_the_callers, args=(fleet,))
        callers.start()
        try:
            for _ in range(KILLS):
                fleet.kill_one_soon(chance)
        finally:
            stop.set()
            callers.join()

        calls = fleet.calls()
        for task in map(app.tasks.get, started):
            last = {number: token for number, token, _ in calls[task.id]}
            assert task.text == f"tea {last[0]} True {last[1]} True\n{numbers(10)}\nbecause"
            assert [message.text for message in task.history if message.role == "agent"][1:] == ["Why?"]
        restarts = sum(app.tasks.store.read({task_id: 0})[task_id].head.restarts for task_id in started)
        assert started and not unfinished
    with capsys.disabled():
        print(f"\n{KILLS} kills: {len(started)} tasks completed, through {restarts} restarts")
