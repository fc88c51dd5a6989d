"""Celery workers on either database, with a skill that waits. Run as a program, it prints the tasks per second."""

import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
from celery import Celery

from a2a_core import Agent, PostgresStore, SQLiteStore

from ..wire import eventually

DATABASE = os.environ["DATABASE"]
store = PostgresStore(lambda: psycopg.connect(DATABASE)) if "://" in DATABASE else SQLiteStore(DATABASE)
celery = Celery(broker=os.environ["REDIS_URL"])
celery.conf.update(task_publish_retry=False)  # it prefetches, or a free slot would wait up to a second for a task
agent = Agent("Waits", store=store, queue=lambda task_id: work.delay(task_id))


@agent.skill(restartable=True)
def wait(ctx):
    for name in "ab":
        ctx.step(name, time.sleep, 0.25)
    return "done"


@celery.task(name="work")
def work(task_id):
    agent.run(task_id)


def completed():
    return agent.stats()["counts"]["completed"]


def tasks_per_second(workers, seconds=10):
    eventually(lambda: len(celery.control.ping(limit=workers)) == workers, 60)
    with ThreadPoolExecutor(16) as pool:  # so many, and so quickly, that there is a backlog to the end
        list(pool.map(lambda _: agent.send("", wait=False), range(workers * 8 * seconds * 2)))
    time.sleep(1)
    before, began = completed(), time.monotonic()
    time.sleep(seconds)
    rate = (completed() - before) / (time.monotonic() - began)
    assert agent.stats()["counts"]["submitted"]
    return rate


if __name__ == "__main__":
    print(tasks_per_second(int(sys.argv[1])))
