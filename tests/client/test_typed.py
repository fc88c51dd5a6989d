"""The client and the command line with the demo agent's typed skills."""

import asyncio
import json
import threading
from dataclasses import dataclass
from datetime import date

import pytest

from a2a_core import AsyncClient, BearerAuth, Client, InvalidParams
from a2a_core.cli import main
from a2a_core.cli.demo import Day, demo_agent
from a2a_core.cli.server import Server
from a2a_core.errors import InvalidAgentResponse, UnknownSkill
from a2a_core.protocol.card_schemas import HINTS, SCHEMAS

ANSWER = Day(date(2030, 2, 2), "Saturday")
AS_TEXT = '{"date": "2030-02-02", "weekday": "Saturday"}'


@dataclass
class Question:
    start: date
    days: int


def hidden(code: int): ...


@pytest.fixture(scope="module")
def url():
    agent = demo_agent(auth=BearerAuth({"t": "alice", "g": "guest"}), extended_card=lambda name: name == "alice")
    agent.skill(hidden, public=False)
    server = Server(agent, "127.0.0.1", 0)
    threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
    yield f"http://127.0.0.1:{server.server_port}"
    agent.close(0)
    server.stop()


@pytest.mark.parametrize("dialect", ["1.0", "1.0-rest", "0.3"])
def test_types_go_out_and_come_back(url, dialect):
    client = Client(url, token="t", dialect=dialect)
    question = Question(date(2030, 1, 31), 2)
    task = client.send(skill="add_days", data=question)
    assert (task.parse(Day), task.text, client.get(task).parse(Day)) == (ANSWER, AS_TEXT, ANSWER)
    stream = client.stream(skill="add_days", data=question)
    assert ("".join(update.text for update in stream), stream.result.parse(Day)) == (AS_TEXT, ANSWER)
    with pytest.raises(InvalidParams) as caught:
        client.send(skill="add_days", data={"days": 0.5})
    assert [place for place, _ in caught.value.violations] == ["/days", "/start"]


def test_omniroutes_dialect_takes_the_arguments_as_params(url):
    client = Client(url, token="t", dialect="omniroute")
    task = client.send("Count", skill="add_days", params={"start": date(2030, 1, 31), "days": 2})
    assert task.parse(Day) == ANSWER


def test_the_client_gives_a_skills_schema(url):
    client = Client(url, token="t")
    schema = client.schema("add_days")
    assert (schema.input["required"], schema.output["required"]) == (["start"], ["date", "weekday"])
    assert asyncio.run(AsyncClient(url, token="t").schema("add_days")) == schema
    assert (client.schema("echo").output, client.schema("ask")) == (None, (None, None))
    assert client.schema("hidden").input["required"] == ["code"]
    for token, skill in (("t", "nothing"), ("g", "hidden")):
        with pytest.raises(UnknownSkill, match="The skills are: echo, stream"):
            Client(url, token=token).schema(skill)


def test_another_agents_schema_at_a_url_is_not_fetched():
    schemas = [{"mediaType": "application/vnd.A+json", "url": "https://schemas.test/a#/$defs/b"}]
    hints = [{"skillId": "quote", "canonicalInputMode": "application/vnd.a+json"}]
    extensions = [{"uri": SCHEMAS, "params": {"schemas": schemas}}, {"uri": HINTS, "params": {"skills": hints}}]
    card = {"url": "http://127.0.0.1/a2a", "skills": [{"id": "quote"}], "capabilities": {"extensions": extensions}}
    assert Client(card=card).schema("quote") == ({"$ref": "https://schemas.test/a#/$defs/b"}, None)
    schemas.append(5)
    with pytest.raises(InvalidAgentResponse, match="card is malformed"):
        Client(card=card).schema("quote")


def test_the_command_line(url, capsys, monkeypatch):
    monkeypatch.setenv("A2A_API_KEY", "t")
    assert main(["send", url, "--skill", "add_days", "--data", '{"start": "2030-01-31", "days": 2}']) == 0
    assert capsys.readouterr().out == AS_TEXT + "\n"
    assert main(["send", url, "--skill", "add_days", '{"start": "2030-01-31", "dayz": 2}']) == 1
    assert capsys.readouterr().err == "a2a-core: Invalid params: dayz is unknown (did you mean days?)\n"
    assert main(["card", url]) == 0
    shown = json.loads(capsys.readouterr().out)["capabilities"]["extensions"][0]["params"]["schemas"]
    assert [entry["schema"] for entry in shown[-2:]] == list(Client(url).schema("add_days"))
