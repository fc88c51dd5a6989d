"""Random skills give the task and the effects of an unbroken run, whatever comes between."""

import asyncio
import os
import random
from collections import Counter
from itertools import count

import pytest

from a2a_core import Agent, Artifact, AsyncClient, Limits, Metadata, SQLiteStore

from ..agents import served
from ..wire import eventually

KINDS = {"skill": "emit emit step step gather ask receive call", "branch": "emit step step call", "step": "emit step"}


def program(chance, place, names, depth=0):
    """A list of (kind, name, details)."""
    nodes = []
    for _ in range(chance.randint(3, 7) if place == "skill" else chance.randint(0, 3 - depth)):
        kind = chance.choice(KINDS[place].split())
        details = chance.random() < 0.5
        if kind == "step":  # how often it fails, how often it is tried, whether on a thread, and its body
            body = program(chance, "step", names, depth + 1)
            details = (chance.choice([0, 0, 1, 2, 9]), chance.randint(1, 3), chance.random() < 0.4, body)
        elif kind == "gather":
            details = [program(chance, "branch", names) for _ in range(chance.randint(2, 3))]
        nodes.append((kind, f"{kind}{next(names)}", details))
    return nodes


class World:
    """Runs a program, with an interruption at some of its points."""

    def __init__(self, nodes, client, chance):
        self.nodes, self.client, self.chance = nodes, client, chance
        self.effects = Counter()
        self.crashes = 0
        self.may_crash = bool(chance and chance.random() < 0.6)
        self.left = 5 if chance else 0

    def point(self, ctx):
        run = ctx._run
        if self.left and self.chance.random() < 0.08:
            self.left -= 1
            if self.may_crash and self.chance.random() < 0.6:
                self.crashes += 1
                run.interrupt()
            else:
                run.leaves_at = 0

    async def skill(self, ctx):
        await self.perform(ctx, self.nodes, "")

    def say(self, ctx, lane, text):
        """Order holds within a branch, so each has an artifact of its own."""
        self.point(ctx)
        ctx.emit(Artifact(text, lane, append=True) if lane else text)

    async def perform(self, ctx, nodes, lane, path=""):
        for kind, name, details in nodes:
            self.point(ctx)
            result = name
            if kind == "emit" and details and not lane:
                ctx.emit(Metadata({name: 1}))
            elif kind == "step":
                result = await self.step(ctx, name, lane, path, *details)
            elif kind == "gather":
                branches = [self.perform(ctx, branch, f"{name}.{at}") for at, branch in enumerate(details)]
                await asyncio.gather(*branches)
            elif kind == "ask":
                result = await ctx.ask(name, name)
            elif kind == "receive":
                result = await ctx.receive(name, str)
            elif kind == "call":
                text = f"{name} {details}"
                result = (await ctx.call(name, self.client, text, forward=not lane)).text
            self.say(ctx, lane, f"{result};")

    async def step(self, ctx, name, lane, path, failures, tries, on_thread, body):
        def act(number):
            if not ctx.canceled:
                self.effects[f"{path}{name}#{number}"] += 1
            self.say(ctx, lane, f"in {name};")
            if number < failures:
                raise OSError(number, name)
            return f"{name} at {number}"

        async def nested(number):
            await asyncio.sleep(0)
            await self.perform(ctx, body, lane, f"{path}{name}#{number}/")
            return act(number)

        for number in range(tries):
            try:
                return await ctx.step(name, act if on_thread else nested, number)
            except OSError as error:
                self.say(ctx, lane, f"{error};")
        return await ctx.step(f"{name}:otherwise", self.effects.update, [f"{name}:otherwise"])


def outcome(world, store):
    agent = Agent("Random", store=store, limits=Limits(restarts=100))
    agent.skill(world.skill, restartable=True)
    agent.start()
    task = agent.send("", wait=False)

    def has_ended():
        now = agent.tasks.get(task.id)
        if now.state == "input-required":
            agent.send(now.text.upper(), task_id=task.id, wait=False)
        elif now.status.wait:
            agent.signal(task.id, now.status.wait.name, "signaled")
        return now.state not in ("working", "input-required") and now

    task = eventually(has_ended, 30)
    agent.close(0)
    texts = {artifact.artifact_id: artifact.text for artifact in task.artifacts}
    lanes = {name: text for name, text in texts.items() if name.startswith("gather")}
    rest = [text for name, text in texts.items() if name not in lanes]
    return task.state, rest, lanes, task.metadata, sorted(message.text for message in task.history)


@pytest.fixture(scope="module")
def child():
    agent = Agent("Child")

    @agent.skill(once=True)
    def work(ctx):
        name, asks = ctx.text.split()
        yield name
        yield ctx.ask("q", name) if asks == "True" else "!"

    with served(agent) as url:
        yield agent, AsyncClient(url)


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", 40))))
def test_interruptions_do_not_show(seed, child, tmp_path):
    remote, client = child
    nodes = program(random.Random(seed), "skill", count())
    before = remote.stats()["total"]
    calm = World(nodes, client, None)
    expected = outcome(calm, None)
    calls = remote.stats()["total"] - before
    assert expected[0] == "completed" and set(calm.effects.values()) <= {1}

    rough = World(nodes, client, random.Random(seed))
    assert outcome(rough, SQLiteStore(tmp_path / "db")) == expected
    assert rough.effects.keys() == calm.effects.keys()
    assert max(rough.effects.values(), default=0) <= 1 + rough.crashes  # what a crash cuts off runs again
    assert remote.stats()["total"] - before == 2 * calls
