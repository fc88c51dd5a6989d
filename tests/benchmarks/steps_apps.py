"""The programs that long_work.py measures. `python -m tests.benchmarks.steps_apps NAME FILE` prints its costs."""

import json
import sys
import time

RUNS = 300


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


def dbos(path):
    import sqlalchemy
    from dbos import DBOS

    @sqlalchemy.event.listens_for(sqlalchemy.Engine, "connect")
    def as_durable_as_ours(connection, _):
        assert connection.execute("PRAGMA journal_mode = WAL").fetchone() == ("wal",)
        connection.execute("PRAGMA synchronous = FULL")

    DBOS(config={"name": "steps", "system_database_url": f"sqlite:///{path}", "log_level": "ERROR"})
    step = DBOS.step()(add_one)

    @DBOS.workflow()
    def three_steps(number):
        for _ in "abc":
            number = step(number)
        return str(number)

    DBOS.launch()
    return three_steps, DBOS.destroy


def measure(call, close):
    for number in range(30):
        call(number)
    cpu, wall = time.process_time(), time.perf_counter()
    for number in range(RUNS):
        assert call(number) == str(number + 3)
    print(json.dumps([(time.process_time() - cpu) / RUNS, (time.perf_counter() - wall) / RUNS]))
    close()


if __name__ == "__main__":
    measure(*{"ours": ours, "dbos": dbos}[sys.argv[1]](sys.argv[2]))
