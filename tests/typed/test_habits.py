"""Arguments as models send them: what has one meaning is taken, and what is ambiguous is refused."""

from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from typing import Annotated, Any, Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from a2a_core import Agent, Bounds, InvalidParams, Limits, Message, Part, SkillRegistry

NONE = object()


@dataclass
class Filter:
    page: int = 1
    tags: list[str] = field(default_factory=list)


@dataclass
class Sort:
    by: str = "date"


def received(kind, sent, default=NONE):
    seen = []

    def skill(first: int, the_value):
        seen.append(the_value)

    skill.__annotations__["the_value"] = kind
    skill.__defaults__ = None if default is NONE else (default,)
    skills = SkillRegistry()
    skills.register(skill)
    if cause := getattr(skills.choose().call({"first": 1, "theValue": sent}), "_cause", None):
        raise cause
    return seen[0]


@pytest.mark.parametrize(
    ("kind", "sent", "default", "meant"),
    [
        (list[str], '["a", "b"]', NONE, ["a", "b"]),
        (dict[str, int] | None, ' {"a": 1}', None, {"a": 1}),
        (Filter, '{"page": null, "tags": "[\\"a\\"]"}', NONE, Filter(1, ["a"])),
        (list[Filter], [{"page": ""}, '{"page": 2}'], NONE, [Filter(1), Filter(2)]),
        (tuple[str, list[int]], ["[1]", "[1]"], NONE, ("[1]", [1])),
        (str | list[str], '["a"]', NONE, '["a"]'),
        *((int, sent, 10, 10) for sent in (None, "", "null")),
        (str, None, "x", "x"),
        (str, "", "x", ""),
        (str | None, "null", None, "null"),
        (Any, "null", 1, "null"),
        (int | None, "", 5, 5),
        (int | None, None, 5, None),
        (int | None, "null", 5, None),
        (int | None, "null", NONE, None),
        (date, "", date.min, date.min),
        (Literal["a", "b"], "", "b", "b"),
        (Annotated[str, Bounds(min_length=1)], "", "x", "x"),
        *((date, sent, NONE, date(2030, 1, 31)) for sent in ("20300131", "2030-W05-4", "2030-031")),
        (date, "2030-01-31T00:00:00.000Z", NONE, date(2030, 1, 31)),
        (date | datetime, "2030-01-31T00:00:00", NONE, datetime(2030, 1, 31)),
        *((time, sent, NONE, time(12, 30)) for sent in ("1230", "T12:30", "T123000", "12:30:00,0")),
        (datetime, "20300131T1230Z", NONE, datetime(2030, 1, 31, 12, 30, tzinfo=UTC)),
        (timedelta, "P1W2DT3H4M5.5S", NONE, timedelta(9, 3 * 3600 + 245.5)),
        (timedelta, "-PT90M", NONE, timedelta(minutes=-90)),
    ],
)
def test_what_has_one_meaning_is_taken(kind, sent, default, meant):
    assert received(kind, sent, default) == meant


@pytest.mark.parametrize(
    ("kind", "sent", "default", "problem"),
    [
        (int, None, NONE, "must be an integer, not null"),
        (int | None, "", NONE, 'not ""'),
        (int, "none", 1, 'not "none"'),
        (list[str], "a, b", NONE, "must be a list"),
        (list[str], "['a']", NONE, "must be a list"),
        (list[int], '["a"]', NONE, r"theValue\[0\] must be an integer"),
        (dict[str, int], {"a": None}, NONE, "theValue.a must be an integer"),
        (Filter, {"pgae": None}, NONE, "pgae is unknown"),
        (Annotated[timedelta, Bounds(le=timedelta(1))], "P2D", NONE, "must be at most 1 day"),
    ],
)
def test_what_is_ambiguous_is_refused(kind, sent, default, problem):
    with pytest.raises(InvalidParams, match=problem):
        received(kind, sent, default)


@given(st.timedeltas())
def test_a_duration_comes_back_as_it_was(duration):
    assert received(timedelta, duration) == duration


def test_a_duration_is_written_as_rfc_3339_has_it():
    lengths = [timedelta(0), timedelta(2), timedelta(hours=1), timedelta(seconds=3605), timedelta(1, 600)]
    assert received(list[str], lengths) == ["PT0S", "P2D", "PT1H", "PT1H0M5S", "P1DT10M"]


def agent_with(function, **options):
    agent = Agent("Habits", **options)
    agent.skill(function)
    return agent


def test_an_empty_object_is_a_sole_record_with_its_defaults():
    def find(where: Filter):
        return where.page

    def either(how: Filter | Sort): ...

    agent = agent_with(find)
    sent = [{"data": {}}, {"content": "{}"}, {"data": {"page": None}}, {"content": Part(data='{"page": 1}')}]
    assert [agent.send(**message).data for message in sent] == [1] * 4
    with pytest.raises(InvalidParams, match="where is required"):
        agent.send("the third page, please")
    with pytest.raises(InvalidParams, match="how is required"):
        agent_with(either).send(data={})


def test_a_transcript_gives_its_last_entry():
    def add(a: int, b: int = 0):
        return a + b

    def count(text: str, unit: str = "words"):
        return text

    agent = agent_with(add)
    earlier = 'Context:\nuser: {"a": 5}\n\n'
    assert agent.send(earlier + 'user: {"a": 1,\n "b": 2}').data == 3
    for last in ('user: {"a": 1} or so', 'user: {"a": 1}\nassistant: Sure'):
        with pytest.raises(InvalidParams, match="amid other text"):
            agent.send(earlier + last)
    assert agent_with(count).send('A log:\nuser: {"a": 5}').text == 'A log:\nuser: {"a": 5}'


def test_quoted_values_count_towards_the_limit():
    def total(rows: list[list[int]]): ...

    with pytest.raises(InvalidParams, match="Limits.values"):
        agent_with(total, limits=Limits(values=50)).send(data={"rows": ["[1, 1, 1, 1, 1, 1, 1, 1, 1]"] * 9})


@pytest.mark.parametrize("other", [Part(data={"dryRun": True}), Part('{"dry_run": true}')])
def test_an_argument_in_another_part_is_not_passed_over(other):
    def clean(days: int, dry_run: bool = False) -> bool:
        return dry_run

    agent = Agent("Cleaner")
    agent.skill(clean)
    with pytest.raises(InvalidParams, match="send one object"):
        agent.send(Message([Part(data={"days": 5}), other]))
    assert agent.send(Message([Part(data={"days": 5, "dry_run": False}), other])).data is False
