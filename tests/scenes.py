"""Skills and workers that a test directs."""

import queue
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from a2a_core import InputRequired

from .wire import Clock


class Puppet:
    """A skill that yields what the test hands it, until it gets None."""

    def __init__(self):
        self.values = queue.SimpleQueue()

    def __call__(self, ctx):
        yield from iter(self.values.get, None)

    def give(self, *values):
        for value in values:
            self.values.put(value)


def recall(ctx):
    return "|".join(f"{message.role}:{message.text}" for message in ctx.conversation) or "nothing"


def count(ctx):
    ctx.state["seen"] = [*ctx.state.get("seen", []), ctx.text]
    return "".join(ctx.state["seen"]) if ctx.text == "." else InputRequired("More?")


class Deaths:
    """Workers whose clocks stand still, so that to a later one they look frozen or dead."""

    def __init__(self, serve, limits=None, **options):
        self.limits = limits
        self.serve, self.options, self.runs, self.now = serve, options, [], Clock().now

    def worker(self):
        clock, puppet = Clock(), Puppet()
        clock.now = self.now + 16

        def work(ctx):
            self.runs.append(ctx)
            yield from puppet(ctx)

        host = self.serve(clock=clock, limits=self.limits)
        host.agent.skill(work, **self.options)
        host.give, host.clock = puppet.give, clock
        host.agent.tasks.sweep()  # the last chance for leases that have run out
        clock.now = self.now = clock.now + 10
        return host


def before_each_write(agent, hook):
    """Call `hook` with each group of writes that the agent is about to commit."""
    store = agent.tasks.store
    write = store.write

    def hooked(writes):
        hook(writes)
        return write(writes)

    store.write = hooked


@contextmanager
def held_at_its_next_write(host, action):
    """Run `action` up to the host's next commit. That goes on after the block."""
    reached, released = threading.Event(), threading.Event()
    before_each_write(host.agent, lambda writes: reached.set() or released.wait(20))
    with ThreadPoolExecutor(1) as pool:
        outcome = pool.submit(action)
        assert reached.wait(10)
        try:
            yield outcome
        finally:
            released.set()
