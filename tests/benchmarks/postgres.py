"""Measure workers on PostgreSQL: `python -m tests.benchmarks.postgres`.

It needs Linux, wrk and PostgreSQL's server programs, and installs the rest.
"Far" means through a loopback proxy that adds 10 ms to each round trip.
"""

import argparse
import json
import os
import re
import selectors
import shutil
import socket
import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from statistics import median, quantiles

from ..databases import running_postgres
from ..receiver import receiver
from ..wire import NOW, eventually, rpc, v1
from .postgres_rig import Fleet, seconds_of, seconds_until

FAR = 0.010
SECONDS = 3
CALLERS = 128
RECOVERY_LIMIT = 32
BACKLOG_LIMIT = 35


def unique(skill="echo", **message):
    return v1("hello", skill, messageId="UNIQUE", **message)


def send_all(worker, requests):
    with ThreadPoolExecutor(32) as pool:
        return [task["id"] for task in pool.map(worker.send, requests)]


def round_trips(fleet):
    """The median of 21 calls. Whatever the worker does meanwhile counts too."""
    proxy = fleet.proxy()
    worker = fleet.worker(proxy.url)

    def count(method, params):
        counts = []
        for _ in range(21):
            before = proxy.round_trips
            worker.result(method, params)
            counts.append(proxy.round_trips - before)
        return median(counts)

    yield "Round trips: a lone send", count("SendMessage", v1())
    send_all(worker, [v1(contextId="chat") for _ in range(60)])
    in_context = v1(skill="chat", contextId="chat")
    yield "Round trips: an async skill, 60 tasks in its context", count("SendMessage", in_context)
    yield "Round trips: a page of 100", count("ListTasks", {"pageSize": 100})


def latency(fleet):
    """The median of 21 calls."""
    for place, url in (("local", fleet.url), ("far", fleet.proxy(FAR).url)):
        worker = fleet.worker(url)
        times = [seconds_of(worker.send, v1()) for _ in range(21)]
        yield f"A lone send, {place}: ms", median(times) * 1000


def send_rates(fleet, groups, params, rounds=1):
    """Sends a second for each group of workers, which share the 128 callers.

    The groups take turns forwards and then backwards, because the machine's speed drifts.
    """
    rates = [0.0] * len(groups)
    for number in (*range(len(groups)), *reversed(range(len(groups)))) * rounds:
        group = groups[number]
        loads = [fleet.load(worker, params, CALLERS // len(group), SECONDS) for worker in group]
        rates[number] += sum(rate() for rate in loads) / (2 * rounds)
    return rates


def distance(fleet):
    """One worker. Each caller is its own principal. A context lasts for five sends."""
    groups = [[fleet.worker()], [fleet.worker(fleet.proxy(FAR).url)]]
    kinds = {
        "Sends": unique(),
        "Sends with once": unique("once"),
        "Sends in conversations": unique(contextId="CONTEXT"),
        "Sends that read their conversations": unique("chat", contextId="CONTEXT"),
    }
    for kind, params in kinds.items():
        local, far = send_rates(fleet, groups, params)
        yield f"{kind} a second, local", local
        yield f"{kind} a second, far", far
        yield f"{kind}, far as % of local", 100 * far / local


def workers(fleet):
    """An echo keeps the database and the load generator busy too. Some work leaves a core free."""
    local = [fleet.worker() for _ in range(4)]
    url = fleet.proxy(FAR).url
    cases = [
        ("local", local, unique(), (2, 4)),
        ("local, some work in the skill", local, unique("work"), (2,)),
        ("far", [fleet.worker(url) for _ in range(4)], unique(), (2, 4)),
    ]
    for case, started, params, totals in cases:
        one, *more = send_rates(fleet, [started[:total] for total in (1, *totals)], params, rounds=3)
        yield f"1 worker, {case}: sends a second", one
        for total, rate in zip(totals, more, strict=True):
            yield f"{total} workers, {case}: % of that", 100 * rate / one


def neighbour(fleet):
    """A worker's rate beside a CPU-bound one. For the base, that one uses another database."""
    worker = fleet.worker()
    rates = []
    for url in (fleet.postgres.new_database(), fleet.url):
        busy = fleet.worker(url)
        computing = fleet.load(busy, unique("compute"), 8, SECONDS + 1)
        time.sleep(0.5)
        rates.append(fleet.load(worker, unique(), 32, SECONDS)())
        computing()
        busy.process.kill()
    yield "Sends beside a CPU-bound worker, % of base", 100 * rates[1] / rates[0]


def following(fleet):
    """200 tasks make five chunks a second each. From a yield to the caller of a far worker."""
    runner = fleet.worker()
    proxy = fleet.proxy()
    follower = fleet.worker(proxy.url)
    streams = fleet.enter_context(selectors.DefaultSelector())
    for task_id in send_all(runner, [v1(skill="stamps", configuration=NOW) for _ in range(200)]):
        body = json.dumps(rpc("SubscribeToTask", {"id": task_id}))
        stream = fleet.enter_context(socket.create_connection(("127.0.0.1", follower.port)))
        head = f"POST /a2a HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: {len(body)}"
        stream.sendall(f"{head}\r\n\r\n{body}".encode())
        streams.register(stream, selectors.EVENT_READ)

    def lags(seconds):
        found = defaultdict(list)
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            for key, _ in streams.select(0.1):
                stamps = re.findall(rb"<([\d.]+)>", key.fileobj.recv(1 << 20))
                found[key.fd] += [(time.time() - float(stamp)) * 1000 for stamp in stamps]
        return found

    lags(2)  # past the opening snapshots
    proxy.delay = FAR
    lags(1)
    before = proxy.round_trips
    by_stream = lags(6)
    every = [lag for stream in by_stream.values() for lag in stream]
    yield "Following 200 streams, far: median lag, ms", median(every)
    yield "Following 200 streams, far: 99th percentile, ms", quantiles(every, n=100)[-1]
    yield "Following 200 streams, far: silent for all 6 s", 200 - sum(map(bool, by_stream.values()))
    yield "Following 200 streams, far: round trips a second", (proxy.round_trips - before) / 6


def recovery(fleet):
    """From a worker's kill until a far one has run its async tasks again. The lease is 15 s."""
    doomed = fleet.worker(JOB_SECONDS="600")
    fleet.worker(fleet.proxy(FAR).url)
    send_all(doomed, [v1(skill="job", configuration=NOW) for _ in range(1000)])
    doomed.process.kill()

    def done():
        return fleet.count("skill = 'job' AND state = 'completed'")

    seconds = seconds_until(lambda: done() == 1000, time.monotonic(), RECOVERY_LIMIT)
    yield "Recovering 1,000 tasks, far: seconds", seconds or f"{done()} in {RECOVERY_LIMIT} s*"


def listing(fleet):
    """One caller gets a task again and again, while 16 others list a million."""
    worker = fleet.worker()
    fleet.copy_task(worker.first_task, 1_000_000)
    statuses = []

    def get():
        statuses.append(worker.call("GetTask", {"id": worker.first_task}).status)

    def gets(seconds):
        times = []
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            times.append(seconds_of(get) * 1000)
            time.sleep(0.01)
        return times

    yield "GetTask among a million, alone: median, ms", median(gets(1))
    lists = fleet.load(worker, {"pageSize": 10}, 16, 8, "ListTasks", callers=1)
    time.sleep(1)
    times = gets(6)
    yield "GetTask while 16 list: median, ms", median(times)
    yield "GetTask while 16 list: slowest, ms", max(times)
    yield "GetTask while 16 list: errors", len(statuses) - statuses.count(200)
    yield "Pages a second meanwhile", lists()


def turns(fleet):
    """The median of ten turns at the start of a task, and of ten at turn 1,000."""
    worker = fleet.worker()
    kinds = {"historyLength 0": {"historyLength": 0}, "whole history": None}

    def turn(task_id, configuration):
        reply = worker.call("SendMessage", v1(taskId=task_id, configuration=configuration))
        assert b"INPUT_REQUIRED" in reply.body

    young, old = (worker.send(v1(skill="ask"))["id"] for _ in range(2))
    for _ in range(990):
        turn(old, {"historyLength": 0})
    for kind, configuration in kinds.items():
        # In alternation, because the machine's speed drifts.
        pairs = [[seconds_of(turn, one, configuration) for one in (young, old)] for _ in range(10)]
        first, last = map(median, zip(*pairs, strict=True))
        yield f"Turn 1,000, {kind}: ms", last * 1000
        yield f"Turn 1,000, {kind}: times the first", last / first


def backlog(fleet):
    """A worker finds tasks whose one receiver is back. Meanwhile a silent task is due to expire."""
    for total in (500, 4000):
        with receiver() as hook:
            yield from drain(fleet, hook, total)


def drain(fleet, hook, total):
    fleet.sql("SET client_min_messages = error; DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    first = fleet.worker()
    configuration = {"taskPushNotificationConfig": {"url": hook.url}}
    send_all(first, [v1(configuration=configuration) for _ in range(total)])
    eventually(lambda: len(hook.refused) >= total, 120)
    first.process.kill()

    hook.is_up = True
    worker = fleet.worker(AHEAD="700")  # past the pause after a failure
    eventually(lambda: hook.taken, 60)
    start = time.monotonic()
    worker.send(v1(skill="silent", configuration=NOW))

    def done():
        return sum(b"COMPLETED" in body for body in hook.taken)

    def has_expired():
        return fleet.count("skill = 'silent' AND state = 'failed'")

    with ThreadPoolExecutor(1) as pool:
        expiry = pool.submit(seconds_until, has_expired, time.monotonic() + 1, BACKLOG_LIMIT)
        seconds = seconds_until(lambda: done() >= total, start, BACKLOG_LIMIT)
        cut_short = f"{done()} in {BACKLOG_LIMIT} s*"
    label = f"Push backlog of {total:,} tasks"
    yield f"{label}: ms a task", seconds / total * 1000 if seconds else cut_short
    yield f"{label}: an expiry is late by, s", expiry.result() or f"over {BACKLOG_LIMIT}*"
    worker.process.kill()


# Each yields pairs of label and figure.
MEASURES = {
    measure.__name__: measure
    for measure in (
        *(round_trips, latency, distance, workers, neighbour, following),
        *(recovery, listing, turns, backlog),
    )
}


def show(label, figure):
    text = f"{figure:,.1f}" if isinstance(figure, float) else str(figure)
    print(f"{label:60}{text:>16}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=MEASURES, default=list(MEASURES))
    arguments = parser.parse_args()
    if not shutil.which("wrk"):
        sys.exit("The benchmark needs wrk: apt-get install wrk")

    with running_postgres() as postgres:
        version = postgres.run(postgres.url(), "SHOW server_version").split()[0]
        print(f"PostgreSQL {version}; {os.cpu_count()} cores for everything. A star means cut short.")
        for name in arguments.only:
            with Fleet(postgres) as fleet:
                for label, figure in MEASURES[name](fleet):
                    show(label, figure)


if __name__ == "__main__":
    main()
