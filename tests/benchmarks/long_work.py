"""Measure steps and queues: `python -m tests.benchmarks.long_work steps`, or `workers`.

`steps` compares the CPU of three steps with DBOS's. `workers` compares four Celery workers with one, and needs
redis-server and PostgreSQL's server programs. Both install the rest.
"""

import argparse
import json
import subprocess
import tempfile
from contextlib import ExitStack
from statistics import median

from ..databases import running_postgres
from ..envs import QUEUES, ROOT, program, python_with
from ..processes import environment, listening, running
from .steps_apps import APPS


def summary(values, digits=2):
    return f"{median(values):.{digits}f} ({min(values):.{digits}f} to {max(values):.{digits}f})"


def take_turn(app, callers):
    """The CPU and the time of one run, in ms."""
    print(callers, file=app.stdin, flush=True)
    return json.loads(app.stdout.readline())


def steps(rounds):
    command = (python_with("dbos==3.9.0"), "-m", "tests.benchmarks.steps_apps")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        apps = {name: stack.enter_context(running(*command, name, f"{folder}/{name}.db", **pipes)) for name in APPS}
        for callers in (1, 16):
            # In short turns, because the machine's speed drifts. The first warms up.
            turns = [{name: take_turn(app, callers) for name, app in apps.items()} for _ in range(5 * rounds + 1)][1:]
            for name in apps:
                cpu, time = zip(*(turn[name] for turn in turns), strict=True)
                ratios = [turn["ours"][0] / turn[name][0] for turn in turns]
                print(f"{callers:2} at once, {name:9} CPU {summary(cpu)}, time {summary(time)} ms", end="")
                print(f"; our CPU over theirs {summary(ratios)}" * (name != "ours"))


def rate_of(count, postgres):
    python, app = python_with(*QUEUES), "tests.benchmarks.celery_app"
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        command = (program("redis-server"), "--bind", "127.0.0.1", "--port", "{port}", "--save", "")
        redis = stack.enter_context(listening(*command, stdout=subprocess.DEVNULL))
        database = postgres.new_database() if postgres else f"{folder}/tasks.db"
        env = {"DATABASE": database, "REDIS_URL": f"redis://127.0.0.1:{redis.port}"}
        for number in range(count):
            command = f"celery -q -A {app} worker --pool threads --concurrency 4 --hostname w{number}"
            stack.enter_context(running(python, "-m", *command.split(), env=env, stderr=subprocess.DEVNULL))
        return float(subprocess.check_output([python, "-m", app, str(count)], cwd=ROOT, env=environment(**env)))


def workers(rounds):
    with running_postgres() as server:
        for name, postgres in [("SQLite", None), ("PostgreSQL", server)]:
            rates = [(rate_of(1, postgres), rate_of(4, postgres)) for _ in range(rounds)]
            one, four = zip(*rates, strict=True)
            ratios = summary([many / few for few, many in rates])
            print(f"{name}, tasks a second: one worker {summary(one, 1)}, four {summary(four, 1)}, ratio {ratios}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["steps", "workers"])
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    {"steps": steps, "workers": workers}[arguments.what](arguments.rounds)
