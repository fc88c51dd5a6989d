"""The console sends only what the user meant: once, to the right task, as the right caller, with exact values."""

import enum
import json
import threading
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from typing import Literal, NamedTuple

import pydantic
import pytest
from playwright.sync_api import expect

from a2a_core import Agent, BearerAuth, InputRequired, Principal

from ...wire import echo
from .actions import (
    around,
    data_of,
    expect_fault,
    field,
    group,
    in_firefox_too,
    last_task,
    press,
    say,
    send,
    sign_in,
    use,
)
from .agents import agent_with


def refund(order: str, cents: int) -> str:
    return f"Refunded {cents} on {order}"


def fill_refund(page):
    field(page, "order").fill("A7")
    field(page, "cents").fill("500")


def try_example(page):
    page.locator("#examples button").click()


# Once


@in_firefox_too
@pytest.mark.parametrize("way", ["double click", "held Enter", "Enter twice"])
def test_a_form_is_sent_once(page, show, way):
    agent = show(agent_with(refund))
    fill_refund(page)
    if way == "double click":
        page.locator("#send").dblclick(delay=100)
    else:
        for _ in range(12 if way == "held Enter" else 2):
            page.keyboard.down("Enter")
            last_task(page, "Completed")
            if way == "Enter twice":
                page.keyboard.up("Enter")
        page.keyboard.up("Enter")
    field(page, "cents").fill("1")
    page.locator("#send").click()
    expect(page.locator(".artifact")).to_have_text(["Refunded 500 on A7", "Refunded 1 on A7"])
    assert agent.stats()["total"] == 2


def test_the_same_form_is_sent_again_on_request(page, show):
    show(agent_with(refund))
    fill_refund(page)
    send(page)
    page.locator("#send").click()
    press(page, "Send anyway")
    expect(page.locator(".artifact")).to_have_text(["Refunded 500 on A7"] * 2)


# To the right task


@in_firefox_too
def test_a_question_waits_while_the_user_types_for_a_skill(page, show):
    may_ask = threading.Event()

    def clean(ctx):
        if not ctx.resumed:
            may_ask.wait(30)
            yield InputRequired("Delete everything?")
        yield f"Heard {ctx.text}"

    agent = agent_with(clean)
    agent.skill(echo)
    show(agent)
    asking = page.locator(".task").first
    say(page, "go", until="Working")
    use(page, "Echo")
    page.keyboard.type("Say ")
    may_ask.set()
    last_task(page, "Needs input")
    page.keyboard.type("yes")
    page.keyboard.press("Enter")
    expect(page.locator(".artifact")).to_have_text("Say yes")
    expect(asking.locator(".state")).to_have_text("Needs input")

    page.keyboard.type("A draft")
    press(asking, "Answer")
    expect(page.locator("#text")).to_have_value("")
    page.keyboard.type("no")
    page.keyboard.press("Enter")
    expect(asking.locator(".artifact")).to_have_text("Heard no")
    expect(page.locator("#text")).to_have_value("A draft")


def test_an_answer_to_a_closed_question_does_not_become_a_new_task(page, show):
    def confirm(ctx):
        return ctx.ask("sure", "Sure?")

    agent = show(agent_with(confirm))
    say(page, "go", until="Needs input")
    page.keyboard.type("yes")
    agent.tasks.cancel(page.locator("#task-head code").text_content())
    page.keyboard.press("Enter")
    expect(page.locator("#composer-title")).to_have_text("This question is closed")
    page.keyboard.press("Enter")
    expect(page.locator("#refusal")).to_contain_text("no longer waits")
    assert agent.stats()["total"] == 1


# As the right caller


def context_of(ctx):
    return ctx.context_id


@pytest.mark.parametrize(("dialect", "way"), [("1.0", "401"), ("0.3", "401"), ("1.0", "reload"), ("0.3", "reload")])
def test_another_users_token_leaves_nothing_of_the_first(page, show, dialect, way):
    users = {"Bearer a": "alice", "Bearer b": "bob"}
    show(
        agent_with(context_of, auth=lambda request: users.get(request.headers.get("authorization")), dialects=[dialect])
    )
    sign_in(page, "a")
    hers = say(page, "Of alice").locator(".artifact").text_content()
    if way == "reload":
        page.reload()
    else:
        del users["Bearer a"]
        page.locator("#text").fill("Also of alice")
        page.keyboard.press("Enter")
    sign_in(page, "b")
    say(page, "Of bob")
    expect(page.locator("#tasks strong")).to_have_text(["Of bob"])
    expect(page.locator(".sent .text")).to_have_text(["Of bob"])
    assert hers not in page.content()


@in_firefox_too
def test_a_filled_form_outlasts_signing_in_and_a_change_of_token_after_a_403(page, show):
    tokens = {"clerk": Principal("clerk"), "boss": Principal("boss", scopes=["refunds"])}
    agent = Agent("Shop", console=True, auth=BearerAuth(tokens), extended_card=True)
    agent.skill(refund, scopes=["refunds"])
    show(agent)
    press(page, "Not now")
    fill_refund(page)
    page.keyboard.press("Enter")
    sign_in(page, "clerk")
    page.locator("#send").click()
    expect(page.locator("#refusal")).to_contain_text("scope")
    press(page, "Change token")
    sign_in(page, "boss")
    expect(send(page).locator(".artifact")).to_have_text("Refunded 500 on A7")
    assert agent.stats()["total"] == 1


# With exact values


@in_firefox_too
def test_an_untouched_field_is_left_out_and_an_empty_one_can_be_sent(page, show):
    def notify(channels: list[str] = ["email"], subject: str = "Hello"):  # noqa: B006
        return [channels, subject]

    show(agent_with(notify))
    fields = [group(page, "channels"), field(page, "subject")]
    for control in fields:
        expect(control).to_have_accessible_description("Uses its default")
    task = send(page)
    expect(task.locator(".turn .sent")).to_contain_text("No arguments")
    assert data_of(task) == [["email"], "Hello"]

    for control, words in zip(fields, ["Sends []", 'Sends ""'], strict=True):
        press(around(control).locator("> .status"), "Send empty")
        expect(control).to_have_accessible_description(words)
    assert data_of(send(page)) == [[], ""]

    for control in fields:
        press(around(control).locator("> .status"), "Use default")
    assert data_of(send(page)) == [["email"], "Hello"]


class Payment(pydantic.BaseModel):
    amount: Decimal
    tip: Decimal | None = None


@in_firefox_too
def test_a_decimal_keeps_every_digit(page, show):
    def pay(payment: Payment, fee: Decimal):
        return f"{payment.amount} {payment.tip} {fee}"

    show(agent_with(pay))
    for name in ("amount", "tip", "fee"):
        field(page, name).fill("12345678901234567.10")
    expect(send(page).locator(".artifact")).to_have_text(" ".join(["12345678901234567.10"] * 3))


@dataclass
class Card:
    number: str
    cvc: int = 0


@dataclass
class Transfer:
    iban: str
    days: int


@dataclass
class Voucher:
    number: str
    shop: str = "any"


def test_the_chosen_member_of_a_union_holds(page, show):
    def pay(method: Card | Transfer | Voucher, copies: int = 1):
        return repr(method)

    agent = show(agent_with(pay))
    method = group(page, "method")
    field(page, "number").fill("4242")
    method.get_by_label("Type").select_option("Transfer")
    page.locator("#send").click()
    expect(method.locator(".fault:visible")).to_have_text(["This is required."] * 2)
    field(page, "iban").fill("DE1")
    field(page, "days").fill("2")
    expect(send(page).locator(".artifact")).to_have_text("Transfer(iban='DE1', days=2)")

    method.get_by_label("Type").select_option("Voucher")
    field(page, "number").fill("V1")
    page.locator("#send").click()
    expect_fault(method, "This would be read as Card.")
    method.get_by_label("Type").select_option("Card")
    expect(field(page, "number")).to_have_value("4242")
    assert agent.stats()["total"] == 1


def test_an_example_keeps_the_values_that_the_agent_would_convert(page, show):
    def stay(days: int | None, stars: Literal[3, 4], rooms: int | list[int], day: date, pets: bool, rest: timedelta):
        return repr([days, stars, rooms, str(day), pets, rest.seconds])

    values = {"days": "2", "stars": "4", "rooms": "3", "day": "20300131", "pets": "true", "rest": "PT1M"}
    agent = show(agent_with(stay, examples=[json.dumps(values)]))
    try_example(page)
    expect(field(page, "days")).to_have_value("2")
    assert send(page).locator(".artifact").text_content() == agent.send(data=values).text


class Place(NamedTuple):
    latitude: float
    longitude: float


class Urgency(enum.Enum):
    LOW = enum.auto()
    HIGH = enum.auto()


class Parcel(pydantic.BaseModel):
    urgency: Urgency
    to: Place


def test_a_named_tuple_and_a_numbered_enum_show_their_names(page, show):
    def plain(urgency: Urgency, to: Place):
        return f"{urgency.name} {to}"

    def modelled(parcel: Parcel):
        return plain(parcel.urgency, parcel.to)

    agent = agent_with(plain)
    agent.skill(modelled)
    show(agent)
    for skill in ("Plain", "Modelled"):
        use(page, skill)
        field(page, "urgency").select_option("HIGH")
        page.get_by_label("latitude").fill("1.5")
        page.get_by_label("longitude").fill("2.5")
        expect(send(page).locator(".artifact")).to_have_text("HIGH Place(latitude=1.5, longitude=2.5)")


CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
LOOSE = {"properties": {"city": {"type": ["string", "null"]}, "any": True}, "required": ["city", "unlisted"]}


@pytest.mark.parametrize(
    "schema", [CITY, {"$ref": "#/$defs/City", "$defs": {"City": CITY}}, LOOSE], ids=["one text", "reference", "loose"]
)
def test_a_given_schema_gets_a_form(page, show, schema):
    agent = Agent("Given", console=True)
    agent.skill(lambda ctx: ctx.data, id="look", input_schema=schema, examples=["Rome"])
    show(agent)
    try_example(page)
    field(page, "city").fill("Oslo")
    assert data_of(send(page)) == {"city": "Oslo"}


def test_a_given_schema_without_fields_takes_json(page, show):
    agent = Agent("Given", console=True)
    agent.skill(lambda ctx: ctx.data, id="look", input_schema={"type": "object"})
    show(agent)
    assert data_of(say(page, '{"city": "Oslo"}')) == {"city": "Oslo"}
