"""An agent on the database in $DATABASE, for release 0.1 and for the present one.

As a program, `crash N` dies before the Nth statement, and `damage` tries to write with 0.1.
"""

import asyncio
import itertools
import os
import signal
import sys

import psycopg

from a2a_core import Agent, InputRequired, Limits, PostgresStore, Push, SQLiteStore


def new_store(database):
    if "://" in database:
        return PostgresStore(lambda: psycopg.connect(database))
    return SQLiteStore(database)


def new_agent(database, is_slow=False, **options):
    agent = Agent(
        "Archive",
        store=new_store(database),
        auth=lambda request: "alice",
        push=Push(allow=["127.0.0.1"], attempts=1000),
        **options,
    )

    @agent.skill(once=True)
    def pay(ctx):
        return f"{ctx.text} was paid by {os.getpid()}"

    @agent.skill
    def ask(ctx):
        if ctx.state:
            return f"{ctx.state['wish']}, {ctx.text}, after {len(ctx.conversation)} messages"
        ctx.state["wish"] = ctx.text
        return InputRequired("When?")

    @agent.skill
    async def work(ctx):
        yield "begun"
        while is_slow:
            await asyncio.sleep(0.01 if ctx.text == "chatter" else 600)
            yield "."
        yield " and done"

    agent.skill(work, id="rework", restartable=True)
    return agent


def asgi():
    return new_agent(os.environ["DATABASE"], is_slow=True).asgi


def crash(database, statements):
    kind = type(new_store(database))
    execute = kind._execute
    count = itertools.count(1)

    def execute_or_die(*arguments):
        if next(count) == int(statements):
            os.kill(os.getpid(), signal.SIGKILL)
        return execute(*arguments)

    kind._execute = execute_or_die
    new_store(database).open("Archive", Limits()).census()


def damage(database, task_id):
    """Each attempt has its own connection, which was opened before the line on the input came."""

    def write(store):
        with store.transaction([]) as transaction:
            transaction.save(head, [])

    def purge(store):
        store.purge(float("inf"))

    def finish_a_purge(store):
        with store.transaction([]) as transaction:
            transaction.run("DELETE FROM @events")

    attempts = [write, purge, finish_a_purge]
    stores = [new_store(database).open("Archive", Limits()) for _ in attempts]
    for store in stores:
        head = store.read(task_id).head
        write(store)
    print("connected", flush=True)
    input()
    for attempt, store in zip(attempts, stores, strict=True):
        try:
            attempt(store)
        except Exception as error:
            print(type(error).__name__)


if __name__ == "__main__":
    {"crash": crash, "damage": damage}[sys.argv[1]](os.environ["DATABASE"], *sys.argv[2:])
