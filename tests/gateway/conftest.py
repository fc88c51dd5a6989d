import socket
import threading
from contextlib import suppress

import pytest

from a2a_core import TaskFailed
from a2a_core.gateway import Gateway

from ..wire import Clock, eventually
from .providers import Providers, answer


@pytest.fixture(scope="session")
def providers():
    with Providers() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def dead_url():
    """A port that is ours, and refuses connections."""
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unheard.getsockname()[1]}/v1"


class Rig:
    """A gateway over scripted providers. Each has the model `m`, and the combo `all` lists them in order."""

    def __init__(self, providers):
        self.clock = Clock()  # at 17:46:40 UTC on 17 March 2030
        self.config = {"providers": {}, "combos": {}}
        self.agents = []
        self._providers = providers

    def add(self, name, script, prices=(1, 2), model=(), **settings):
        provider = self._providers.add(script)
        models = {"m": {"input_price": prices[0], "output_price": prices[1], **dict(model)}}
        self.config["providers"][name] = {"base_url": provider.url, "models": models, **settings}
        self.config["combos"].setdefault("all", []).append(name + "/" + next(iter(settings.get("models", "m"))))
        return provider

    def start(self, ledger=None, **options):
        self.gateway = Gateway(self.config, ledger=ledger, clock=self.clock)
        self.agents.append(self.gateway.agent(**options))
        return self.agent

    @property
    def agent(self):
        return self.agents[-1] if self.agents else self.start()

    def ask(self, text="Hi", skill=None, wait=True, **metadata):
        task = self.agent.send(text, skill=skill, wait=wait, metadata=metadata)
        self.finish_checks()
        return task

    def finish_checks(self):
        for thread in threading.enumerate():
            if thread.name == "gateway-check":
                thread.join(10)

    def chain(self, text="Hi", **metadata):
        return self.ask(text, combo="all", **metadata)

    def report(self, skill, text="Report", **metadata):
        return self.ask(text, skill, **metadata).metadata

    def quota(self):
        return self.report("quota-management")["quotas"][0]

    def warm_up(self, provider):
        """Show the gateway a bill without reasoning, in a month that is over."""
        script, provider.script = provider.script, answer("x")
        self.clock.now -= 40 * 86400
        assert self.agent.send("Hi").text == "x"
        self.clock.now += 40 * 86400
        provider.script = script
        provider.bodies.clear()

    def leave(self, text="Hi", **metadata):
        """Cancel a request at its first word, and wait until that is booked."""
        before = len(self.gateway.decisions())
        updates = self.agent.stream(text, metadata=metadata)
        with suppress(TaskFailed):
            next(update for update in updates if update.text)
            self.agent.tasks.cancel(updates.result.id)
        eventually(lambda: len(self.gateway.decisions()) > before)


@pytest.fixture(autouse=True)
def no_keys(monkeypatch):
    for name in ("A2A_API_KEY", "OMNIROUTE_API_KEY"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def rig(providers):
    rig = Rig(providers)
    yield rig
    for agent in rig.agents:
        agent.close(0)
