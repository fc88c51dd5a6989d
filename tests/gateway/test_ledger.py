"""The ledger in a SQLite file."""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from a2a_core.gateway import Gateway, LedgerError

from .providers import answer, refuse, stall

WORKER = """
import json, sys
from a2a_core.gateway import Gateway
agent = Gateway(json.loads(sys.argv[1]), ledger=sys.argv[2], clock=lambda: 1.9e9).agent()
print("ready", flush=True)
sys.stdin.read()
print(sum("its quota" in agent.send("Hi").status.text for _ in range(20)))
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "usage ?#%.db"


def sql(path, statement):
    with closing(sqlite3.connect(path)) as db, db:
        return db.execute(statement).fetchall()


def worker(rig, path):
    command = [sys.executable, "-c", WORKER, json.dumps(rig.config), path]
    root = Path(__file__).parents[2]
    return subprocess.Popen(command, cwd=root, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def test_quotas_pauses_and_spending_survive_a_restart(rig, path):
    limited = rig.add("limited", refuse(429, Retry_After="60"))
    rig.add("a", answer("x"), quotas=[{"requests": 1, "per": "day"}])
    rig.start(path)
    assert rig.chain().text == "x"
    rig.start(path)
    assert (rig.chain().state, len(limited.bodies)) == ("failed", 1)
    assert rig.report("cost-analysis")["totalCost"] == 0.000014


def test_workers_share_one_quota(rig, path):
    provider = rig.add("a", answer("x"), quotas=[{"requests": 25, "per": "day"}])
    with worker(rig, path) as one, worker(rig, path) as two:
        assert [process.stdout.readline() for process in (one, two)] == ["ready\n"] * 2
        one.stdin.close(), two.stdin.close()
        refused = int(one.stdout.read()) + int(two.stdout.read())
    assert (len(provider.bodies), refused) == (25, 15)


def test_what_a_killed_worker_held_stays_taken_but_is_not_called_spent(rig, path):
    provider = rig.add("a", stall, quotas=[{"tokens": 1000, "per": "day"}])
    with worker(rig, path) as process:
        process.stdin.close()
        provider.stalled.wait(10)
        process.kill()
    rig.start(path)
    assert rig.report("quota-management")["quotas"][0]["quotaUsed"] == 1000
    assert rig.report("cost-analysis")["totalCost"] == 0


def test_old_rows_are_dropped(rig, path):
    rig.add("a", answer("x"))
    rig.start(path)
    for days in (0, 0, 402):
        rig.clock.now += days * 86400
        rig.ask()
    assert sql(path, "SELECT requests FROM a2a_gateway_usage") == [(1,)] * 3


def test_an_answer_outlives_its_ledger_but_no_new_call_is_made(rig, path, caplog):
    provider = rig.add("a", answer(lambda _: path.unlink(), "x"))
    rig.start(path)
    assert rig.ask().text == "x" and "The ledger missed a call to a/m" in caplog.text
    assert (rig.ask().state, rig.chain(skill="fusion", judge="m").state) == ("failed", "failed")
    assert len(provider.bodies) == 1 and not path.exists()


@pytest.mark.skipif(os.name != "posix", reason="file modes")
def test_a_new_file_is_for_its_owner_only(path):
    Gateway(ledger=path)
    assert path.stat().st_mode & 0o777 == 0o600


def test_the_file_can_hold_other_tables(path):
    sql(path, "CREATE TABLE mine AS SELECT 7")
    sql(path, "PRAGMA user_version = 42")
    Gateway(ledger=path)
    assert sql(path, "SELECT * FROM mine") + sql(path, "PRAGMA user_version") == [(7,), (42,)]


def test_a_path_is_read_as_people_write_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    Gateway(ledger=":memory:"), Gateway(ledger="~/usage.db")
    assert os.listdir() == ["usage.db"]


def newer(path):
    Gateway(ledger=path)
    sql(path, "UPDATE a2a_gateway_format SET version = 2")


@pytest.mark.parametrize(
    ("make", "problem"),
    [
        (newer, "its format is version 2"),
        (lambda path: path.write_text("notes\n" * 100), "not a database"),
        (lambda path: path.write_text("\n"), "not a SQLite database"),
        (lambda path: sql(path, "CREATE TABLE a2a_gateway_usage (x)"), "did not make"),
    ],
    ids=["newer", "text", "one byte", "foreign"],
)
def test_a_newer_or_foreign_file_is_refused_untouched(path, make, problem):
    make(path)
    before = path.read_bytes()
    with pytest.raises(LedgerError, match=problem):
        Gateway(ledger=path)
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(LedgerError, match="absent.*No such file"):
        Gateway(ledger=tmp_path / "absent" / "usage.db")
