"""An agent with a job of 50 steps. Run as a program, it is a worker with eight slots.

Its queue is a folder, which loses a message when the worker that took it is killed.
"""

import os
import signal
import threading
import time
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

import psycopg

from a2a_core import Agent, Limits, PostgresStore, SQLiteStore
from a2a_core.errors import A2AError

DATABASE = os.environ["DATABASE"]
FOLDER = Path(os.environ["FOLDER"])


def queue(task_id):
    time.sleep(0.05)  # time for a kill between the commit and the message
    (FOLDER / "queue" / f"{time.time()} {task_id}").touch()


def perform(task_id, number, pause):
    token = uuid4().hex
    with (FOLDER / "calls").open("a") as calls:
        calls.write(f"{task_id} {number} {token} {os.getpid()}\n")
    time.sleep(0.01 if (FOLDER / "allowed-50").exists() else pause)
    return token


def job(ctx, pause: float, paced: bool):
    """A paced job takes each step only when the test allows it, and so lasts as long as the test."""
    for number in range(50):
        while paced and not (FOLDER / f"allowed-{number + 1}").exists() and not ctx.wait(0.02):
            pass
        yield ctx.step(f"step:{number}", perform, ctx.task_id, number, pause) + " "


def take_messages(stop):
    while not stop.wait(0.05):
        for message in sorted((FOLDER / "queue").iterdir())[:1]:
            with suppress(FileNotFoundError, A2AError):
                message.unlink()
                agent.run(message.name.split()[1])


store = PostgresStore(lambda: psycopg.connect(DATABASE)) if "://" in DATABASE else SQLiteStore(DATABASE)
agent = Agent("Jobs", store=store, limits=Limits(lease=2), grace=2)
agent.skill(job, id="queued", restartable=True, queue=queue)
agent.skill(job, id="local", restartable=True, default=True)


def work():
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    agent.close_on_signal()
    slots = [threading.Thread(target=take_messages, args=(stop,)) for _ in range(8)]
    for slot in slots:
        slot.start()
    print("ready", flush=True)
    for slot in slots:
        slot.join()


if __name__ == "__main__":
    work()
