from functools import partial

import pytest

from a2a_core import Agent, SkillRegistry
from a2a_core.errors import UnknownSkill

from ..wire import echo


def plan_trip(ctx, speed=1):
    """Plan a
    trip.

    Notes for maintainers.
    """


def test_a_function_describes_itself():
    skills = SkillRegistry()
    assert skills.register(plan_trip) is plan_trip
    (skill,) = skills
    assert (skill.id, skill.name, skill.description) == ("plan_trip", "Plan trip", "Plan a trip.")
    assert skill.tags == ["plan", "trip"]


def test_options_override_and_every_spelling_finds_it():
    skills = SkillRegistry()
    skills.register(id="smart-routing", tags=["llm"], aliases=["route"])(plan_trip)
    names = ["smart-routing", "smart_routing", "smartRouting", "route"]
    assert [skills.get(name).tags for name in names] == [["llm"]] * 4


def test_methods_partials_and_callable_objects():
    class Desk:
        async def book(self, ctx): ...

        async def __call__(self, ctx): ...

    skills = SkillRegistry()
    for function in (Desk().book, Desk(), partial(plan_trip, speed=2)):
        skills.register(function)
    assert [(skill.id, skill.is_async) for skill in skills] == [
        ("book", True),
        ("Desk", True),
        ("plan_trip", False),
    ]


def test_the_choice_without_a_name():
    skills = SkillRegistry()
    skills.register(echo)
    assert skills.choose().id == "echo"
    skills.register(plan_trip)
    with pytest.raises(UnknownSkill, match="echo, plan_trip"):
        skills.choose()
    skills.unregister("plan_trip")
    skills.register(plan_trip, default=True)
    assert skills.choose().id == "plan_trip"


@pytest.mark.parametrize(
    ("function", "options", "cause"),
    [
        (echo, {}, "already a skill called 'echo'"),
        (plan_trip, {"aliases": ["echo"]}, "already a skill called 'echo'"),
        (plan_trip, {"default": True}, "cannot be the default"),
        (plan_trip, {"tags": "travel"}, "list of strings"),
        (plan_trip, {"tag": []}, "Unknown skill option 'tag'"),
        (plan_trip, {"ttl": 0}, "positive"),
        (lambda ctx: None, {}, "pass id="),
        (lambda ctx, city: None, {"id": "x"}, "parameter 'city'"),
        ("name", {}, "id=..."),
    ],
)
def test_mistakes_are_named_at_registration(function, options, cause):
    skills = SkillRegistry()
    skills.register(echo, default=True)
    with pytest.raises((TypeError, ValueError), match=cause):
        skills.register(function, **options)
    assert len(skills) == 1


def test_an_unknown_agent_option_is_named():
    with pytest.raises(TypeError, match="Agent has no option 'schemes'"):
        Agent("Desk", schemes={})
    with pytest.raises(TypeError, match="Agent has no option 'icon'"):
        Agent("Desk", extended_card={"icon": "https://example.com/icon.png"})
