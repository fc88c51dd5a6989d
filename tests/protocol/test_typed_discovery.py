"""How callers learn of typed skills, and choose one."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from typing import Annotated, Literal

import pytest

from a2a_core import Agent, BearerAuth, Bounds, Context, InputRequired, Message, Part, Principal, Progress

from ..typed_values import Tree
from ..wire import echo, text_of, v1

CARD = "/.well-known/agent-card.json"
SCHEMAS = "https://a2a-protocol.org/extensions/media-type-schemas/v1"
HINTS = "https://a2a-protocol.org/extensions/skill-invocation-hints/v1"
BOOK = "application/vnd.a2a-core.book.input.v1+json"
TICKET = "application/vnd.a2a-core.book.output.v1+json"
WIPE = "application/vnd.a2a-core.wipe.input.v1+json"
BOOK_SCHEMA = {
    "type": "object",
    "properties": {
        "flight": {"type": "string", "description": "The flight number."},
        "seats": {"type": "integer", "description": "How many.", "minimum": 1, "default": 1},
    },
    "required": ["flight"],
    "additionalProperties": False,
}
TICKET_SCHEMA = {
    "type": "object",
    "title": "Ticket",
    "description": "Your ticket.",
    "properties": {"code": {"type": "string"}},
    "required": ["code"],
    "additionalProperties": False,
    "x-count": "many",
}


@dataclass
class Ticket:
    code: str


def book(
    ctx: Context, flight: str, seats: Annotated[int, "How many.", Bounds(ge=1)] = 1
) -> Iterator[Ticket | Progress | InputRequired | str]:
    """Book seats.

    Args:
        ctx: Not for callers.
        flight: The flight number.
        seats: The annotation wins.

    Yields:
        Your ticket.
    """
    yield Ticket(flight * seats)


def wipe(secret_name: str) -> str:
    return "wiped"


def typed(media_type, **data):
    return {"mediaType": media_type, "data": data}


def card_of(*functions, **options):
    agent = Agent("Typed", **options)
    for function in functions:
        agent.skill(function)
    return agent.card()


def test_the_card_has_both_extensions():
    card = card_of(echo, book, wipe)
    schemas, hints, _ = card["capabilities"]["extensions"]
    assert (schemas["uri"], hints["uri"]) == (SCHEMAS, HINTS)
    assert schemas["params"]["schemas"][:2] == [
        {"mediaType": BOOK, "schema": BOOK_SCHEMA},
        {"mediaType": TICKET, "schema": TICKET_SCHEMA},
    ]
    assert hints["params"]["skills"] == [
        {"skillId": "book", "canonicalInputMode": BOOK, "canonicalOutputMode": TICKET},
        {"skillId": "wipe", "canonicalInputMode": WIPE},
    ]
    assert not schemas.get("required") and not hints.get("required")
    assert card["skills"][0] == card_of(echo)["skills"][0]
    assert card["skills"][1]["inputModes"] == ["text/plain", "application/json", BOOK]
    assert card["skills"][1]["outputModes"] == ["text/plain", TICKET]


def test_an_agent_without_typed_skills_has_no_trace_of_them():
    def annotated(ctx: Context, speed=1) -> Ticket:
        """Go.
        Args:
            ctx: All of this paragraph stays.
        """

    card = card_of(annotated)
    assert [one["params"] for one in card["capabilities"]["extensions"]] == [{"jsonschema_draft": "2020-12"}]
    description = "Go. Args: ctx: All of this paragraph stays."
    (skill,) = card["skills"]
    assert skill == {"id": "annotated", "name": "Annotated", "description": description, "tags": ["annotated"]}


def test_each_skill_has_a_valid_media_type_of_its_own():
    agent = Agent("Typed")
    ids = ["book", "Book", "böök", "b--k", "b k/;", "b" * 200, "b" * 201]
    for skill_id in ids:
        agent.skill(lambda: None, id=skill_id)
    modes = [hint["canonicalInputMode"] for hint in agent.card()["capabilities"]["extensions"][1]["params"]["skills"]]
    assert len({mode.lower() for mode in modes}) == len(ids)
    assert all(re.fullmatch(r"application/[\w!#$&^.+-]{1,127}", mode, re.ASCII) for mode in modes)  # RFC 6838


def test_the_description_names_the_arguments():
    def plant(
        tree: Tree, day: date | None, pair: tuple[int, Literal["a", "b"]], photo: Annotated[Part, "A JPEG."]
    ) -> Part: ...

    skills = card_of(book, wipe, plant)["skills"]
    assert [skill["description"].splitlines() for skill in skills] == [
        [
            "Book seats.",
            "",
            "Its arguments go in a JSON object, as data or as the whole text:",
            "- flight (string, required): The flight number.",
            "- seats (integer [at least 1], default 1): How many.",
        ],
        ["Wipe", "", "Its argument is the message's plain text:", "- secret_name (string, required)"],
        [
            "Plant",
            "",
            "Its arguments go in a JSON object, as data or as the whole text:",
            "- tree (Tree = {label: string, sub_trees?: list of (Tree)}, required)",
            "- day (date as YYYY-MM-DD or null, required)",
            '- pair ([integer, "a" or "b"], required)',
            "Its files go in the message's file parts:",
            "- photo (one file, required): A JPEG.",
        ],
    ]
    assert "*/*" in skills[2]["inputModes"] and "*/*" in skills[2]["outputModes"]


def test_the_catalogue_shows_the_schemas(serve):
    output = serve(book, echo).result("list-capabilities")
    booking, echoing, _ = output["data"]["skills"]
    assert (booking["inputSchema"], booking["outputSchema"]) == (BOOK_SCHEMA, TICKET_SCHEMA)
    assert "inputSchema" not in echoing
    assert "flight (string, required)" in output["completion"]


def test_an_activated_extension_is_echoed(serve):
    host = serve(echo)
    ask = {"headers": {"A2A-Extensions": f"{HINTS}, urn:other"}}
    assert "a2a-extensions" not in host.call("SendMessage", v1(skill="echo"), **ask).headers
    host.agent.skill(book)
    assert host.call("SendMessage", v1(skill="echo"), **ask).headers["a2a-extensions"] == HINTS


def test_a_media_type_chooses_the_skill_and_a_shape_never_does(serve):
    host = serve(book, wipe, choose_skill=lambda ctx: "echo")
    host.agent.skill(lambda ctx: "echo", id="echo")

    def answer(*parts, skill=None):
        return text_of(host.send(v1(skill=skill, parts=list(parts))))

    ticket = '{"code": "A"}\n'
    assert answer(typed(BOOK, flight="A")) == answer(typed(f"{BOOK.upper()}; a=b", flight="A")) == ticket
    assert answer({"data": {"only": "context"}}, typed(BOOK, flight="A")) == ticket
    assert answer({"data": {"flight": "A"}}) == "echo"
    assert answer({"text": "A", "mediaType": BOOK}) == "echo"
    assert answer(typed(BOOK, flight="A"), skill="echo") == "echo"
    assert answer(typed(BOOK, flight="A"), typed(WIPE, secret_name="a")) == "echo"
    host.agent.skills.unregister("book")
    assert answer(typed(BOOK, flight="A")) == "echo"


def test_only_checked_output_has_the_media_type():
    def both(ctx, n: int) -> Ticket:
        ctx.emit({"not": "checked"})
        return Ticket("A")

    agent = Agent("Typed")
    agent.skill(both, id="book")
    parts = agent.send(Message([Part(data={"n": 1}, media_type=BOOK)])).output_parts()
    assert [part.media_type for part in parts if part.kind == "data"] == [None, TICKET]


@pytest.fixture
def guarded(serve):
    auth = BearerAuth({"root": Principal("root", ["book"]), "guest": "guest"})
    host = serve(echo, auth=auth, extended_card=lambda name: name == "root", choose_skill=lambda ctx: "echo")
    host.agent.skill(book, scopes=["book"])
    host.agent.skill(wipe, public=False)
    return host


def test_a_missing_scope_comes_before_any_fault_in_the_arguments(guarded):
    calls = [
        ("SendMessage", v1(skill="book", parts=[{"data": {"fligth": 1}}])),
        ("SendMessage", v1(parts=[typed(BOOK, fligth=1)])),
        ("book", {"fligth": 1}),
    ]
    for method, params in calls:
        refused = guarded.call(method, params, token="guest")
        assert refused.status == 403 and b"flight" not in refused.body
        assert "did you mean flight?" in guarded.error(method, params, token="root")["message"]


def test_a_hidden_skill_is_like_one_that_does_not_exist(guarded):
    def seen_by(token):
        replies = [
            guarded.get(CARD, token=token),
            guarded.call("GetExtendedAgentCard", token=token),
            guarded.call("list-capabilities", token=token),
            guarded.call("wipe", {"secret": 1}, token=token),
            guarded.call("SendMessage", v1(skill="wipe", parts=[{"data": {"secret": 1}}]), token=token),
            guarded.call("SendMessage", v1(parts=[typed(WIPE, secret=1)]), token=token),
            guarded.call("SendMessage", v1(parts=[typed(WIPE, secret=1), typed(BOOK)]), token=token),
        ]
        return [re.sub(r"[0-9a-f-]{36}|\d{4}-[\d:.T-]+Z", "", reply.body.decode()) for reply in replies]

    assert ["secret_name" in body for body in seen_by("root")] == [False, *[True] * 5, False]
    with_it = seen_by("guest")
    guarded.agent.skills.unregister("wipe")
    assert with_it == seen_by("guest")
