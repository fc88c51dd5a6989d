"""An agent that gives one answer in each of the ways that a skill can. The message names the way."""

import time
from dataclasses import dataclass

from a2a_core import Agent, Artifact, AuthRequired, InputRequired, Metadata, Progress, SkillError


def yielded():
    yield from ("0,", "1,", "2,")


def mixed():
    yield "0,"
    yield "1,"
    return "2,"


def progress():
    yield Progress(10, "Looking")
    yield "0,"
    yield Progress()
    yield Metadata(cost=1)
    yield "1,2,"
    yield Progress(100, "Done")


def both():
    yield from yielded()
    yield {"city": "Zürich"}


def artifacts():
    yield Artifact("0,1,", last_chunk=True)
    yield Artifact("2,")


def slow():
    time.sleep(7)  # longer than the official Python client's patience
    return "0,1,2,"


def failure():
    raise SkillError("No luck")


def broken():
    yield "0,"
    failure()


def draft():
    yield "Draft."
    yield InputRequired("Which?")


WAYS = {
    "yielded": yielded,
    "returned": lambda: "0,1,2,",
    "mixed": mixed,
    "progress": progress,
    "data": lambda: {"city": "Zürich"},
    "both": both,
    "artifacts": artifacts,
    "question": lambda: InputRequired("Which?"),
    "choice": lambda: InputRequired({"pick": ["a"]}),
    "login": lambda: AuthRequired("Which?"),
    "draft": draft,
    "slow": slow,
    "failure": failure,
    "broken": broken,
}


def answer(ctx):
    """Give the answer in the way that the message names."""
    if ctx.resumed:
        if ctx.text != "Those":
            raise SkillError(f"The reply to the question came as {ctx.message.parts}")
        return yielded()
    return WAYS[ctx.text.split()[-1]]()  # LiteLLM puts "user: " first


@dataclass
class Place:
    city: str


def typed(city: str, country: str = "") -> Place:
    """Give a typed answer, to arguments that came as text."""
    return Place(city)


def choose_skill(ctx):
    return "typed" if ctx.text.endswith("}") else "answer"


def make_agent(tenant=None, task=True, **options):
    made = Agent("Answers", choose_skill=choose_skill, **options, **({"tenant": tenant} if tenant else {}))
    made.skill(answer, task=task)
    made.skill(typed, task=task)
    return made


agent = make_agent(tenants=[make_agent("buffered", streaming=False), make_agent("bare", task=False)])
