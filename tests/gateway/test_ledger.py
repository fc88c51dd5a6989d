"""The ledger in a SQLite file."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing

import pytest

from a2a_core.gateway import Gateway, LedgerError, database, ledger
from a2a_core.gateway.database import Database
from a2a_core.support.sqlite_files import WAL_BYTES

from ..envs import ROOT
from ..wire import eventually
from . import released_ledger
from .providers import answer, refuse, stall, stream, until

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


def worker(rig, path, program=WORKER):
    command = [sys.executable, "-c", program, json.dumps(rig.config), path]
    return subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def test_quotas_pauses_and_spending_survive_a_restart(rig, path):
    limited = rig.add("limited", refuse(429, Retry_After="60"))
    rig.add("a", answer("x"), quotas=[{"requests": 1, "per": "day"}])
    rig.start(path)
    assert rig.chain().text == "x"
    rig.start(path)
    assert (rig.chain().state, len(limited.bodies)) == ("failed", 1)
    assert rig.report("cost-analysis")["totalCost"] == 0.000014


@pytest.mark.parametrize("whose", ["providers", "principals"])
def test_quotas_that_a_restart_would_reset_get_a_warning(rig, path, whose):
    rig.add("a", answer("x"))
    rig.config["principals"] = {"a": {}}
    assert Gateway(rig.config).warnings() == []
    rig.config[whose]["a"]["quotas"] = [{"cost": 5, "per": "month"}]
    [warning] = Gateway(rig.config).warnings()
    assert "--db" in warning and Gateway(rig.config, ledger=path).warnings() == []


def test_workers_share_one_quota(rig, path):
    provider = rig.add("a", answer("x"), quotas=[{"requests": 25, "per": "day"}])
    with worker(rig, path) as one, worker(rig, path) as two:
        assert [process.stdout.readline() for process in (one, two)] == ["ready\n"] * 2
        one.stdin.close(), two.stdin.close()
        refused = int(one.stdout.read()) + int(two.stdout.read())
    assert (len(provider.bodies), refused) == (25, 15)


STREAMS = """
import json, sys
from a2a_core.gateway import Gateway, ledger
ledger.RENEWAL_INTERVAL = 0.02
agent = Gateway(json.loads(sys.argv[1]), ledger=sys.argv[2], clock=lambda: 1.9e9).agent()
for _ in range(50):
    agent.send("Hi", wait=False)
sys.stdin.read()
"""


def test_a_killed_workers_holds_are_settled_at_an_estimate(rig, path):
    provider = rig.add("a", stream("four", "more", stall), prices=(1, 10), quotas=[{"cost": 2, "per": "month"}])
    rig.start(path)
    rig.warm_up(provider)
    with worker(rig, path, STREAMS) as process:
        try:
            eventually(lambda: sql(path, "SELECT sum(tokens) FROM a2a_gateway_holds") == [(50 * (5 + 2),)], 30)
        finally:
            process.kill()
    assert rig.quota()["quotaHeld"] > 1.9 and rig.report("cost-analysis")["totalCost"] == 0

    rig.clock.now += ledger.LEASE + 1
    costs = rig.ask(skill="cost-analysis")
    assert costs.metadata["totalCost"] == costs.metadata["unreportedCost"] == 0.00125
    assert costs.metadata["totalRequests"] == 50 and "estimated because no usage was reported: $0.00125" in costs.text
    quota = rig.quota()
    assert quota["quotaHeld"] == 0 and 0.00125 < quota["quotaEstimated"] == quota["quotaUsed"] < 1


def test_a_dead_workers_call_counts_in_full_where_the_provider_goes_on(rig, path, monkeypatch):
    monkeypatch.setattr(ledger.Ledger, "_renew", lambda self, holds: None)
    provider = rig.add("a", stall, prices=(0, 10), stops_on_close=False, quotas=[{"cost": 2, "per": "month"}])
    rig.start(path).send("Hi", wait=False)
    assert provider.stalled.wait(10)
    rig.clock.now += ledger.LEASE + 1
    rig.start(path)
    assert (rig.quota()["quotaHeld"], rig.quota()["quotaEstimated"]) == (0, 0.04096)


def test_a_live_workers_hold_is_renewed(rig, path, monkeypatch):
    monkeypatch.setattr(ledger, "RENEWAL_INTERVAL", 0.01)
    provider = rig.add("a", stall, quotas=[{"tokens": 1000, "per": "day"}])
    rig.start(path).send("Hi", wait=False)
    assert provider.stalled.wait(10)
    rig.clock.now += 600
    eventually(lambda: sql(path, "SELECT lease_end FROM a2a_gateway_holds") == [(rig.clock.now + ledger.LEASE,)])
    rig.start(path)
    assert rig.quota()["quotaHeld"] == 1000


def test_a_worker_that_was_taken_for_dead_replaces_the_estimate_by_the_bill(rig, path, monkeypatch):
    monkeypatch.setattr(ledger.Ledger, "_renew", lambda self, holds: None)
    gate = threading.Event()
    provider = rig.add("a", answer(until(gate), "x"), quotas=[{"tokens": 1000, "per": "day"}])
    rig.start(path).send("Hi", wait=False)
    frozen = rig.gateway
    eventually(lambda: provider.bodies)
    rig.clock.now += ledger.LEASE + 1
    rig.start(path)
    assert rig.report("cost-analysis")["unreportedCost"] > 0
    gate.set()
    eventually(frozen.decisions)
    costs = rig.report("cost-analysis")
    assert (costs["totalCost"], costs["unreportedCost"], costs["totalRequests"]) == (0.000014, 0, 1)
    assert rig.quota()["quotaUsed"] == 12


def test_one_workers_failures_show_in_anothers_reports(rig, path):
    rig.add("a", refuse(404))
    rig.start(path).send("Hi")
    rig.start(path)
    assert rig.report("health")["status"] == "degraded"


def test_beside_a_task_store_it_checkpoints_only_under_the_write_lock(path, monkeypatch):
    """The WAL-reset bug takes a commit during a checkpoint, and SQLite's own take no lock."""
    was_locked = []
    sizes = []
    connect = sqlite3.connect

    def note_checkpoint(statement):
        if "wal_checkpoint" in statement:
            with closing(connect(path, timeout=0)) as other, pytest.raises(sqlite3.OperationalError, match="locked"):
                other.execute("BEGIN IMMEDIATE")
            was_locked.append(path.stat().st_size == sizes[-1])

    def traced(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_trace_callback(note_checkpoint)
        return connection

    with closing(connect(path)) as store:
        store.executescript("PRAGMA journal_mode = WAL; CREATE TABLE filler (x)")
        monkeypatch.setattr(sqlite3, "connect", traced)
        ledgers = Database(path)
        for _ in range(15):
            sizes.append(path.stat().st_size)
            with ledgers.transaction() as db:
                db.execute("INSERT INTO filler VALUES (zeroblob(1000000))")
        assert len(was_locked) >= 2 and all(was_locked)
        assert os.path.getsize(f"{path}-wal") < 2 * WAL_BYTES


def test_a_ledger_that_release_0_1_wrote_opens_whole(path):
    shutil.copy(ROOT / "tests" / "data" / "ledger-v1.db", path)
    assert sql(path, "SELECT version FROM a2a_gateway_format") == [(1,)]
    released_ledger.check(path, json.loads((ROOT / "tests" / "data" / "ledger-v1.json").read_text()))


@pytest.mark.parametrize("paused", ["m", ""], ids=["a model", "a whole provider"])
def test_a_ledger_that_release_0_2_wrote_opens_whole(path, paused):
    shutil.copy(ROOT / "tests" / "data" / "ledger-v2.db", path)
    sql(path, f"UPDATE a2a_gateway_conditions SET model = '{paused}' WHERE provider = 'paused'")
    expected = json.loads((ROOT / "tests" / "data" / "ledger-v2.json").read_text())
    with released_ledger.gateway(path, lambda: released_ledger.NOW) as (agent, providers):
        assert released_ledger.figures(agent) == expected
        assert agent.send("Hi", metadata={"combo": "both"}).text == "x" and providers["paused"].bodies == []


def test_a_migration_that_fails_leaves_the_file_as_it_was(path, monkeypatch):
    shutil.copy(ROOT / "tests" / "data" / "ledger-v1.db", path)
    before = path.read_bytes()
    monkeypatch.setattr(database, "_FROM_VERSION_1", (*database._FROM_VERSION_1, "SELECT * FROM absent"))
    with pytest.raises(LedgerError):
        Gateway(ledger=path)
    assert path.read_bytes() == before


def test_old_rows_are_dropped(rig, path):
    rig.add("a", answer("x"))
    rig.start(path)
    for days in (0, 0, 402):
        rig.clock.now += days * 86400
        rig.ask()
    assert sql(path, "SELECT requests FROM a2a_gateway_usage") == [(1,)] * 4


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
    sql(path, "UPDATE a2a_gateway_format SET version = 3")


@pytest.mark.parametrize(
    ("make", "problem"),
    [
        (newer, "its format is version 3"),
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
