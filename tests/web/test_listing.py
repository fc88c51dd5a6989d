import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from a2a_core import BearerAuth, InputRequired, Limits

from ..wire import Clock, echo, v1

pytestmark = pytest.mark.stores("memory", "shared")


def ask(ctx):
    return InputRequired("?") if ctx.text == "ask" else ctx.text


def ids(page):
    return [task["id"] for task in page["tasks"]]


def test_filters_order_and_scope(serve):
    clock = Clock()
    host = serve(ask, auth=BearerAuth({"a": "alice", "b": "bob"}), clock=clock)
    made = []
    for text, context in [("ask", "c"), ("one", "c"), ("ask", "d")]:
        clock.now += 1
        made.append(host.send(v1(text, contextId=context), token="a"))
    host.send(v1(contextId="c"), token="b")
    first, second, third = (task["id"] for task in made)
    for filters, expected in [
        (None, [third, second, first]),
        ({"contextId": "c"}, [second, first]),
        ({"status": "TASK_STATE_INPUT_REQUIRED"}, [third, first]),
        ({"status": "TASK_STATE_UNSPECIFIED", "context_id": "d"}, [third]),
        ({"statusTimestampAfter": made[1]["status"]["timestamp"]}, [third, second]),
        ({"contextId": "none"}, []),
    ]:
        page = host.result("ListTasks", filters, token="a")
        assert (ids(page), page["totalSize"], page["nextPageToken"], page["pageSize"]) == (
            expected,
            len(expected),
            "",
            50,
        )
        assert not any("artifacts" in task for task in page["tasks"])
    tasks = host.result("ListTasks", {"includeArtifacts": True, "historyLength": 0}, token="a")["tasks"]
    assert [(len(task["artifacts"]), "history" in task) for task in tasks] == [(0, False), (1, False), (0, False)]


def test_paging_while_tasks_change(serve):
    clock = Clock()  # it stands still, so only the ids order these tasks
    host = serve(ask, auth=lambda request: "alice", clock=clock)
    waiting = {host.send(v1("ask"))["id"] for _ in range(9)}
    seen, changed, token = [], set(), None
    while token != "":
        page = host.result("ListTasks", {"pageSize": 2, "pageToken": token})
        seen, token = seen + ids(page), page["nextPageToken"]
        clock.now += 1
        host.send(v1("new"))
        for task_id in (seen[-1], min(waiting - changed)):
            host.send(v1("ask", taskId=task_id))
            changed |= {task_id} - set(seen)
    assert sorted(seen) == sorted(waiting - changed)
    assert changed and len(seen) > 4


def test_large_tasks_make_short_pages(serve):
    host = serve(echo, auth=lambda request: "alice", limits=Limits(output=30_000))
    made = {host.send(v1("x" * 10_000))["id"] for _ in range(2)}
    first = host.result("ListTasks", {})
    second = host.result("ListTasks", {"pageToken": first["nextPageToken"]})
    assert (len(ids(first)), {*ids(first), *ids(second)}, second["nextPageToken"]) == (1, made, "")


def test_refusals(serve):
    assert "needs authentication" in serve(echo).error("ListTasks", {})["message"]
    host = serve(echo, auth=lambda request: "alice")
    bad = [("pageSize", 0), ("pageSize", 101), ("pageToken", "é"), ("pageToken", "bmFuIHg="), ("status", "DONE")]
    for field, value in [*bad, ("statusTimestampAfter", "today")]:
        error = host.error("ListTasks", {field: value})
        assert (error["code"], field in error["message"]) == (-32602, True)


def test_a_scan_of_the_store_does_not_hold_up_other_callers(serve, monkeypatch):
    host = serve(echo, auth=BearerAuth("t"))
    store, scanning, served = host.agent.tasks.store, threading.Event(), threading.Event()
    census = store.census
    monkeypatch.setattr(store, "census", lambda query: scanning.set() or (served.wait(5) and census(query)))
    with ThreadPoolExecutor() as pool:
        page = pool.submit(host.result, "ListTasks", {}, token="t")
        assert scanning.wait(5)
        host.send(v1(), token="t")
        served.set()
        assert page.result()["totalSize"] == 1
