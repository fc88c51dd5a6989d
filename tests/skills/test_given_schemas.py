"""`input_schema`, `output_schema` and `include`: skills that come from elsewhere."""

import pytest

from a2a_core import Agent, Client, Forbidden, InputRequired, InvalidParams, Part, Principal, SkillRegistry, SQLiteStore

from ..agents import served
from ..wire import echo

QUERY = {"type": "object", "properties": {"q": {"type": "string", "default": "tea"}}, "x-own": 1}
HITS = {"type": "array"}


@pytest.fixture
def agent():
    agent = Agent("Tools")
    agent.skill(lambda ctx: [ctx.data], id="search", input_schema=QUERY, output_schema=HITS)
    return agent


def test_the_card_has_them_as_they_are(agent):
    with served(agent) as url, Client(url) as client:
        assert client.schema("search") == (QUERY, HITS)
        assert '"properties": {"q"' in client.card()["skills"][0]["description"]


@pytest.mark.parametrize(
    "message",
    [
        {"data": {"q": 1}},
        {"content": '{"q": 1}'},
        {"content": '```json\n{"q": 1}\n```'},
        {"content": 'Context:\nuser: hello\n\nuser: {"q": 1}'},
        {"content": Part(data='{"q": 1}')},
    ],
)
def test_the_object_comes_unchecked_from_data_or_text(agent, message):
    task = agent.send(**message)
    assert (task.data, task.text) == ([{"q": 1}], '[{"q": 1}]')
    assert task.artifacts[0].parts[0].media_type == "application/vnd.a2a-core.search.output.v1+json"


def test_what_is_no_object_is_refused(agent):
    assert agent.send().data == agent.send(data={}).data == [{}]
    for content, problem in (
        ("find tea", "no JSON object. Its arg"),
        ('{"q": ', "not JSON"),
        (Part(data=[1]), "no JSON"),
    ):
        with pytest.raises(InvalidParams, match=problem):
            agent.send(content)


def test_the_object_stays_through_an_ask_and_an_answer_has_its_own_data():
    def tool(ctx):
        if ctx.resumed:
            return ctx.data
        ctx.ask("sure", "Sure?")
        return InputRequired(f"More than {ctx.data['q']}?")

    agent = Agent("Tools")
    agent.skill(tool, input_schema=QUERY)
    task = agent.send("yes", task_id=agent.send('{"q": "tea"}').id)
    assert task.text == "More than tea?"
    assert agent.send(data={"more": 1}, task_id=task.id).data == {"more": 1}


def test_an_output_schema_alone_takes_the_place_of_the_annotation():
    def count(word: str) -> object:
        return [len(word)]

    agent = Agent("Tools")
    agent.skill(count, output_schema=HITS)
    agent.skill(echo, output_schema=HITS)
    assert agent.send("tea", skill="count").data == [3]
    assert [(skill.input_schema is None, skill.output_schema) for skill in agent.skills] == [
        (False, HITS),
        (True, HITS),
    ]


def typed(q: str): ...


@pytest.mark.parametrize(
    ("function", "schema", "problem"),
    [(typed, QUERY, "in ctx.data"), (echo, HITS, '"object"'), (echo, "{}", "as a dict"), (echo, {"a": {1}}, "be JSON")],
)
def test_a_wrong_schema_is_refused(function, schema, problem):
    with pytest.raises(TypeError, match=problem):
        Agent("Tools").skill(function, input_schema=schema)


def registry(**options_by_id):
    skills = SkillRegistry()
    for skill_id, options in options_by_id.items():
        skills.register(echo, id=skill_id, **options)
    return skills


def test_included_skills_get_the_options_and_the_agents_queue(tmp_path):
    skills = registry(pay={"scopes": ["pay"]}, look={"queue": None})
    agent = Agent("Desk", queue=print, store=SQLiteStore(tmp_path / "tasks.db"))
    agent.include(skills, scopes=["staff"], ttl=5)
    assert [(one.scopes, one.ttl, one.queue) for one in agent.skills] == [
        (["pay", "staff"], 5, print),
        (["staff"], 5, None),
    ]
    assert skills.get("pay").scopes == ["pay"]
    assert agent.send("hi", skill="look", principal=Principal("ann", ["staff"]), trusted=False).text == "hi"
    with pytest.raises(Forbidden, match="staff"):
        agent.send("hi", skill="look", principal="ann", trusted=False)
    agent.close()


@pytest.mark.parametrize(
    ("other", "options", "error", "problem"),
    [
        ({"aliases": ["echo"]}, {}, ValueError, "already a skill called 'echo'"),
        ({"default": True}, {}, ValueError, "cannot be the default"),
        ({"public": True}, {"public": False}, ValueError, "has public=True, and is included with False"),
        ({"queue": print}, {}, ValueError, "needs a store"),
        ({}, {"id": "x"}, TypeError, "no option 'id'"),
        ({}, {"scopes": "staff"}, TypeError, "list of strings"),
    ],
)
def test_a_clash_includes_nothing(other, options, error, problem):
    agent = Agent("Desk")
    agent.skill(echo, default=True)
    with pytest.raises(error, match=problem):
        agent.include(registry(first={}, other=other), **options)
    assert [skill.id for skill in agent.skills] == ["echo"]
