"""The programs that long_work.py measures: `python -m tests.benchmarks.steps_apps NAME FILE`."""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

RUNS = 48


def add_one(number):
    return number + 1


def ours(path):
    from a2a_core import Agent, SQLiteStore

    agent = Agent("Steps", store=SQLiteStore(path))

    @agent.skill(restartable=True)
    def three_steps(ctx, number: int) -> str:
        for name in "abc":
            number = ctx.step(name, add_one, number)
        return str(number)

    return lambda number: agent.send(data={"number": number}).text, agent.close


def dbos(path, wal=False):
    import sqlalchemy
    from dbos import DBOS

    @sqlalchemy.event.listens_for(sqlalchemy.Engine, "connect")
    def as_durable_as_ours(connection, _):
        if wal:
            assert connection.execute("PRAGMA journal_mode = WAL").fetchone() == ("wal",)
        assert connection.execute("PRAGMA synchronous").fetchone() == (2,)  # FULL

    DBOS(config={"name": "steps", "system_database_url": f"sqlite:///{path}", "log_level": "ERROR"})
    step = DBOS.step()(add_one)

    @DBOS.workflow()
    def three_steps(number):
        for _ in "abc":
            number = step(number)
        return str(number)

    DBOS.launch()
    return three_steps, DBOS.destroy


def serve_turns(call, close):
    """Each line of input is a number of callers, and gets the CPU and the time of one run, in ms."""
    with ThreadPoolExecutor(16) as pool:
        for line in sys.stdin:
            each = map if int(line) == 1 else pool.map
            cpu, wall = time.process_time(), time.perf_counter()
            assert list(each(call, range(RUNS))) == [str(number + 3) for number in range(RUNS)]
            costs = (time.process_time() - cpu, time.perf_counter() - wall)
            print(json.dumps([seconds / RUNS * 1000 for seconds in costs]), flush=True)
    close()


APPS = {"ours": ours, "dbos": dbos, "dbos-wal": partial(dbos, wal=True)}
if __name__ == "__main__":
    serve_turns(*APPS[sys.argv[1]](sys.argv[2]))
