"""`GET /healthz` and `agent.health()`."""

import asyncio
import threading
from contextlib import asynccontextmanager, contextmanager

import pytest

from a2a_core import Agent, BearerAuth, SQLiteStore, errors
from a2a_core.service import lifespan as lifespan_module
from a2a_core.workers import store_calls

from ..wire import echo, eventually


def status(host, **options):
    reply = host.get("/healthz", **options)
    assert reply.json == {"status": "Healthy" if reply.status == 200 else "Unhealthy"}
    return reply.status


def test_it_needs_no_credentials_and_follows_the_switch_and_closing(serve):
    host = serve(auth=BearerAuth("t"))
    assert (status(host), status(host, prefix="/mount"), host.agent.health()) == (200, 200, True)
    assert host.request("HEAD", "/healthz").headers["cache-control"] == "no-store"
    host.agent.enabled = False
    assert (status(host), host.agent.health()) == (503, False)
    host.agent.enabled = True
    host.agent.close()
    assert (status(host), host.agent.health()) == (503, False)


def test_its_path_can_change_and_a_wrapped_app_keeps_its_own(serve):
    assert [serve(health_path="/ping").get(path).status for path in ("/ping", "/healthz")] == [200, 404]
    assert serve(health_path=None).get("/healthz").status == 404
    wrapped = Agent("Desk").wsgi.wrap(lambda environ, start: ["the app's"])
    assert wrapped({"PATH_INFO": "/healthz", "REQUEST_METHOD": "GET"}, None) == ["the app's"]
    for path in ("healthz", "/a2a"):
        with pytest.raises(ValueError, match="health_path"):
            Agent("Desk", health_path=path)


def test_it_is_503_while_the_store_fails_or_hangs(serve, tmp_path, monkeypatch):
    monkeypatch.setattr(store_calls, "_FRESH_SECONDS", 0)
    host = serve(store=SQLiteStore(tmp_path / "tasks.db"))
    store = host.agent.tasks.store
    assert status(host) == 200
    with monkeypatch.context() as patch:
        patch.setattr(store, "probe", lambda *_: 1 / 0)
        assert status(host) == 503
    calls = []
    back = threading.Event()
    with monkeypatch.context() as patch:
        patch.setattr(store_calls, "_PATIENCE_SECONDS", 0.05)
        patch.setattr(store, "probe", lambda *_: calls.append(1) or back.wait(10))
        assert ([status(host) for _ in range(5)], calls) == ([503] * 5, [1])
    back.set()
    eventually(lambda: status(host) == 200)


def test_many_probes_share_one_write(serve, tmp_path, monkeypatch):
    monkeypatch.setattr(store_calls, "_FRESH_SECONDS", 60)
    host = serve(store=SQLiteStore(tmp_path / "tasks.db"))
    sizes = []
    monkeypatch.setattr(host.agent.tasks.store, "probe", sizes.append)
    assert ({status(host) for _ in range(20)}, sizes) == ({200}, [0])


def test_it_is_503_until_the_lifespan_is_entered(serve):
    attempts = []

    @contextmanager
    def lifespan():
        attempts.append(1)
        yield 1 / max(len(attempts) - 2, 0)

    host = serve(lifespan=lifespan)
    assert status(host) == 503
    eventually(lambda: status(host) == 200)
    assert len(attempts) == 3


def test_a_probe_that_starts_the_agent_waits_for_the_lifespan_but_not_for_good(serve, monkeypatch):
    def lifespan(is_ready, seconds):
        @asynccontextmanager
        async def enter():
            await asyncio.to_thread(is_ready.wait, seconds)
            yield

        return enter

    is_ready = threading.Event()
    assert status(serve(lifespan=lifespan(is_ready, 0.05))) == 200
    monkeypatch.setattr(lifespan_module, "_PROBE_SECONDS", 0.01)
    assert status(serve(lifespan=lifespan(is_ready, 10))) == 503
    is_ready.set()


def test_a_lifespan_that_failed_in_process_is_unhealthy_until_it_works():
    attempts = []

    @contextmanager
    def lifespan():
        attempts.append(1)
        yield 1 / max(len(attempts) - 2, 0)

    agent = Agent("Desk", lifespan=lifespan)
    agent.skill(echo)
    assert (agent.health(), attempts) == (True, [])  # it may be asked before a fork
    with pytest.raises(errors.Unavailable):
        agent.send("hi")
    assert [agent.health(), agent.health()] == [False, True]
    agent.close()
