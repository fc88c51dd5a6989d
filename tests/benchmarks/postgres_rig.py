"""Workers on a database of their own, and load for them."""

import json
import os
import subprocess
import tempfile
import time
import uuid
from contextlib import ExitStack
from pathlib import Path

from ..envs import HOSTS, TEST, python_with
from ..processes import listening
from ..proxy import Proxy
from ..wire import rpc, v1

APP = "tests.benchmarks.postgres_app:app"


class Fleet(ExitStack):
    """All that it starts ends with its block."""

    def __init__(self, postgres):
        super().__init__()
        self.postgres = postgres
        self.url = postgres.new_database()
        self.callback(self._drop_database)

    def _drop_database(self):
        """Or its vacuuming would fall in a later measure."""
        name = self.url.rpartition("/")[2]
        self.postgres.run(self.postgres.url(), f"DROP DATABASE {name} WITH (FORCE)")

    def proxy(self, delay=0.0):
        return self.enter_context(Proxy(self.url, delay))

    def worker(self, url=None, **env):
        """A uvicorn process that has made one task, and so its connections."""
        command = [python_with(*TEST, *HOSTS), "-m", "uvicorn", APP, "--port", "{port}"]
        command += ["--no-access-log", "--log-level", "critical"]
        env["DATABASE"] = url or self.url
        worker = self.enter_context(listening(*command, env=env, stderr=subprocess.DEVNULL))
        worker.first_task = worker.send(v1())["id"]
        return worker

    def sql(self, script):
        return self.postgres.run(self.url, script)

    def count(self, condition):
        return int(self.sql(f"SELECT count(*) FROM a2a_tasks WHERE {condition}"))

    def load(self, worker, params, connections, seconds, method="SendMessage", callers=None):
        """Start wrk. The function that this gives waits for it, and gives successes a second."""
        script = Path(self.enter_context(tempfile.TemporaryDirectory()), "load.lua")
        parts = [Path(__file__).with_name(name) for name in ("check.lua", "callers.lua")]
        script.write_text("".join(part.read_text() for part in parts))
        body = script.with_name("body")
        body.write_text(json.dumps(rpc(method, params)))
        env = {
            "BODY": str(body),
            "EXPECT": "TASK_STATE_COMPLETED",
            "CALLERS": str(callers or connections),
            "NAME": f"{uuid.uuid4().hex}-",
        }
        command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "60s"]
        command += ["-H", "A2A-Version: 1.0", "-H", "Content-Type: application/json", "-s", script, worker.url + "/a2a"]
        wrk = subprocess.Popen(command, env=os.environ | env, stdout=subprocess.PIPE, text=True)
        self.enter_context(wrk)
        self.callback(wrk.kill)

        def rate():
            good, bad, microseconds = map(int, wrk.communicate()[0].split("RESULT")[1].split())
            if bad:
                print(f"  ({bad} replies were not successes, and are not counted)")
            return good / microseconds * 1e6

        return rate

    def copy_task(self, task_id, total):
        """Fill the tables with copies of a finished task."""
        columns = self.sql(
            "SELECT column_name FROM information_schema.columns "
            "WHERE table_name = 'a2a_tasks' ORDER BY ordinal_position"
        ).split()
        changed = {
            "id": "'copy-' || n",
            "context": "'copy-' || n",
            "created": f"created - {total} + n",
            "updated": f"updated - {total} + n",
        }
        values = ", ".join(changed.get(column, column) for column in columns)
        numbers = f"generate_series(1, {total}) AS n"
        self.sql(
            f"""
            INSERT INTO a2a_tasks SELECT {values} FROM a2a_tasks, {numbers} WHERE id = '{task_id}';
            INSERT INTO a2a_events
            SELECT 'copy-' || n, seq, events FROM a2a_events, {numbers}
            WHERE task = '{task_id}' AND n > {total} - 1000;
            VACUUM ANALYZE;
            CHECKPOINT"""
        )


def seconds_of(call, *arguments):
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def seconds_until(condition, start, limit):
    """From `start` on the monotonic clock until `condition()`, or None if `limit` came first."""
    while not condition():
        if time.monotonic() - start > limit:
            return None
        time.sleep(0.1)
    return time.monotonic() - start
