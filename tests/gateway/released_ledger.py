"""A ledger from release 0.1, and what the present release must read in it.

Run from the folder that `tests.envs.released()` gives, this writes the ledger at the path that it is given, and prints
what 0.1 reports of it. So tests/data/ledger-v1.db and .json were made. Release 0.2 made ledger-v2 in the same way.
"""

import json
import os
import sqlite3
import sys
import threading
from contextlib import closing, contextmanager

from a2a_core.gateway import Gateway

from .providers import Providers, answer, refuse, stall

NOW = 1_900_000_000.0
QUOTAS = [{"requests": 99, "tokens": 90_000, "cost": 5, "per": per} for per in ("minute", "hour", "day", "month")]


@contextmanager
def gateway(path, clock):
    scripts = {"exact": answer("x", tokens=(1000, 500)), "silent": answer("é" * 40, tokens=None), "stuck": stall}
    scripts["paused"] = refuse(429, Retry_After="600")
    with Providers() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        models = {"m": {"input_price": 3, "output_price": 15}}
        providers = {name: server.add(script) for name, script in scripts.items()}
        config = {name: {"base_url": each.url, "models": models, "quotas": QUOTAS} for name, each in providers.items()}
        config = {"providers": config, "combos": {"both": ["paused/m", "exact/m"]}}
        agent = Gateway(config, ledger=path, clock=clock).agent()
        yield agent, providers
        agent.close(0)
        server.shutdown()


def figures(agent):
    keys = ("totalCost", "unreportedCost", "totalRequests", "fallbackRate", "providerCosts", "modelCosts")
    found = {}
    for period in ("1d", "7d", "30d", "90d", "ytd"):
        report = agent.send(skill="cost-analysis", metadata={"range": period}).metadata
        found[period] = {key: report[key] for key in keys}
    for row in agent.send(skill="quota-management").metadata["quotas"]:
        if (row["unit"], row["per"]) != ("tokens", "minute"):  # which no longer counts a worst case
            found[f"{row['provider']} {row['unit']} {row['per']}"] = [row["quotaUsed"], row["retryAfterMs"]]
    return found


def write(path):
    now = [NOW]
    with gateway(path, lambda: now[0]) as (agent, providers):
        for days_ago in (85, 40, 20, 10, 3, 0.5, 0):
            now[0] = NOW - days_ago * 86400
            for options in ({"model": "exact/m"}, {"model": "silent/m"}, {"combo": "both"}):
                assert agent.send("Hi", metadata=options).state == "completed"
        agent.send("Hi", metadata={"model": "stuck/m"}, wait=False)
        assert providers["stuck"].stalled.wait(10)
        print(json.dumps(figures(agent), sort_keys=True), flush=True)
        os._exit(0)  # with a call still running


def usage_rows(path, columns):
    with closing(sqlite3.connect(path)) as db:
        sql = f"""SELECT span, start, provider, model, requests, served, fallbacks, tokens, cost, estimated_cost,
            {columns} FROM a2a_gateway_usage WHERE span != 'month'"""
        return sorted(db.execute(sql))


def check(path, expected):
    before = usage_rows(path, "held_tokens, held_cost")
    assert expected["90d"]["totalRequests"] == 21 and expected["stuck cost month"][0] > 0
    for _ in ("migrating", "migrated"):
        with gateway(path, lambda: NOW) as (agent, _):
            assert figures(agent) == expected
    assert usage_rows(path, "margin_tokens, margin_cost") == before
    with gateway(path, lambda: NOW) as (agent, providers):
        assert agent.send("Hi", metadata={"combo": "both"}).text == "x" and providers["paused"].bodies == []
        assert figures(agent)["exact tokens month"][0] == expected["exact tokens month"][0] + 1500


if __name__ == "__main__":
    write(sys.argv[1])
