"""Forms from schemas, and the calls as code."""

import json
import os
import subprocess
import sys
from typing import Literal

import pytest
from playwright.sync_api import expect

from a2a_core import ApiKeyAuth, BearerAuth, InputRequired, Message, Part, Progress

from ...envs import ROOT
from ...wire import sse_events
from .actions import data_of, expect_fault, field, group, last_task, press, say, send, sign_in, tab, use
from .agents import Order, agent_with, measure, mirror, order, travel_desk

DEFAULTS = {
    "order": {"lines": [], "tags": []},
    "note": None,
    "speed": "slow",
    "gift": False,
    "address": None,
    "size": "any",
    "limit": 5,
    "point": [1.5, 2],
    "extra": None,
    "serial": 0,
}


@pytest.mark.parametrize("dialect", ["1.0", "0.3"])
def test_each_fault_is_beside_its_field(page, show, dialect):
    agent = show(travel_desk(console=True, dialects=[dialect]))
    use(page, "Book")
    expect(page.locator("#composer-about")).to_have_text("Book seats on a flight.")
    field(page, "seats").fill("2.5")
    page.keyboard.press("Enter")
    expect_fault(field(page, "flight"), "flight is required The flight number.")
    expect_fault(field(page, "day"), "day is required")
    expect_fault(field(page, "seats"), "seats must be an integer, not 2.5 At least 1, at most 9.")
    expect(field(page, "flight")).to_be_focused()
    expect(page.locator("#refusal")).to_be_empty()

    field(page, "flight").fill("007")
    expect(field(page, "flight")).not_to_have_attribute("aria-invalid", "true")
    field(page, "day").press_sequentially("01")
    page.locator("#send").click()
    expect_fault(field(page, "day"), "This date is not complete.")
    assert agent.stats()["total"] == 0

    field(page, "day").fill("2030-01-31")
    field(page, "seats").fill(" 2 ")
    assert data_of(send(page)) == {"flight": "007", "day": "2030-01-31", "seats": 2}


def test_an_untouched_form_gives_the_defaults(page, show):
    show(agent_with(order))
    assert data_of(send(page)) == DEFAULTS


def test_a_default_that_is_withheld_still_applies(page, show):
    def search(key: str = "s3cret", keys: tuple[str, ...] = ("s3cret",), either: int | str | None = "s3cret"):
        return [key, *keys, either]

    show(agent_with(search))
    assert "s3cret" not in page.content()
    assert data_of(send(page)) == ["s3cret"] * 3


def test_lists_groups_unions_and_a_type_that_holds_itself(page, show):
    show(agent_with(order))
    lines = group(page, "lines")
    for sku in ("GONE", "AB", "lower"):
        press(lines, "Add an item")
        page.keyboard.type(sku)
    press(lines.locator(".item").first, "Remove this item")
    press(group(page, "address"), "Fill in")
    page.keyboard.type("Rome")
    press(group(page, "forward"), "Fill in")
    field(page, "extra").fill("{broken")
    page.locator("#send").click()
    expect_fault(field(page, "extra"), "This is not JSON.")

    field(page, "extra").fill('{"a/b": [1]}')
    page.locator("#send").click()
    expect_fault(field(group(lines, "[1]"), "sku"), "order.lines[1].sku must match")
    expect_fault(field(group(page, "forward"), "city"), "address.forward.city is required")

    field(group(lines, "[1]"), "sku").fill("CD")
    field(group(page, "forward"), "city").fill("Oslo")
    field(page, "speed").select_option("fast")
    field(page, "gift").select_option("yes")
    field(page, "serial").fill("9007199254740993")
    group(page, "size").get_by_label("Type").select_option("integer")
    group(page, "size").get_by_label("Value").fill("7")
    group(page, "limit").get_by_label("Type").select_option("null")
    assert data_of(send(page)) == DEFAULTS | {
        "order": {"lines": [{"sku": "AB", "count": 1}, {"sku": "CD", "count": 1}], "tags": []},
        "address": {"city": "Rome", "forward": {"city": "Oslo", "forward": None}},
        "speed": "fast",
        "gift": True,
        "size": 7,
        "limit": None,
        "extra": {"a/b": [1]},
        "serial": 9007199254740993,
    }


def test_an_example_fills_the_whole_form(page, show):
    values = DEFAULTS | {
        "order": {"lines": [{"sku": "A", "count": 2}], "tags": ["", "x"]},
        "address": {"city": "Rome", "forward": None},
        "size": 3,
        "limit": None,
        "point": [0, -1e-7],
    }
    show(agent_with(order, examples=[json.dumps(values)]))
    page.locator("#examples button").click()
    assert data_of(send(page)) == values


@pytest.mark.parametrize("key", ["first_name", "firstName"])
def test_an_example_may_spell_a_name_as_the_agent_allows(page, show, key):
    def greet(first_name: str, times: int = 1):
        return first_name

    show(agent_with(greet, examples=[json.dumps({key: "Ada"})]))
    page.locator("#examples button").click()
    expect(field(page, "first_name")).to_have_value("Ada")


def test_an_example_may_give_the_fields_of_the_only_argument(page, show):
    def place(order: Order):
        return order

    show(agent_with(place, examples=['{"lines": [{"sku": "A"}]}']))
    page.locator("#examples button").click()
    assert data_of(send(page)) == {"lines": [{"sku": "A", "count": 1}], "tags": []}


def test_a_number_stays_as_it_was_written(page, show):
    large = 12345678901234567891

    def numbers(extra: dict, pick: Literal[1, large] | str = large, ratio: int | float = 2.0):
        yield Progress(100 / 8_100_001, "Reading")
        yield {"seen": repr([extra, pick, ratio]), "whole": 3.0}
        yield InputRequired("More?")

    show(agent_with(numbers))
    field(page, "extra").fill('{"a": 1.0, "b": 1}')
    task = send(page, until="Needs input")
    assert repr(data_of(task)) == repr({"seen": repr([{"a": 1.0, "b": 1}, large, 2.0]), "whole": 3.0})
    expect(page.locator("#panel")).to_contain_text("Progress 0%")


def test_a_short_arguments_name_is_on_one_line(page, show):
    def greet(name: str, times: int = 1):
        return name

    show(agent_with(greet))
    field(page, "name").fill("A")
    assert send(page).locator(".sent dt").bounding_box()["height"] < 30


def test_a_missing_file_is_named(page, show):
    show(agent_with(measure))
    expect(page.locator("#composer-about")).to_contain_text("photo (one file, required)")
    page.locator("#send").click()
    expect(page.locator("#refusal")).to_have_text("photo is required, as a file part of the message")
    page.set_input_files("#files", [{"name": "a", "mimeType": "x/y", "buffer": b"abc"}])
    task = send(page)
    expect(task.locator(".artifact")).to_have_text("3 bytes")
    expect(task).not_to_contain_text("No arguments")
    expect(page.locator("#tasks strong")).to_have_text("a")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"auth": BearerAuth("s3cret"), "url": "https://agent.test"},
        {"auth": ApiKeyAuth("s3cret"), "dialects": ["0.3"]},
    ],
    ids=["open", "bearer", "key"],
)
@pytest.mark.parametrize("size", [10, 200_000])
def test_the_copied_curl_and_python_make_the_same_call(page, show, tmp_path, options, size):
    def report(ctx):
        return json.dumps(mirror(ctx))

    def run_copy(name, program):
        press(tab(page, name), "Copy")
        expect(page.locator("#panel button")).to_have_text("Copied")
        code = page.evaluate("navigator.clipboard.readText()")
        assert "s3cret" not in code and "\x1b" not in code and "\u202e" not in code
        (tmp_path / "code").write_text(code)
        variables = os.environ | {"A2A_API_KEY": "s3cret", "PYTHONPATH": str(ROOT), "no_proxy": "*"}
        return subprocess.check_output([program, "code"], cwd=tmp_path, env=variables, timeout=30)

    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    show(agent_with(report, **options))
    if "auth" in options:
        sign_in(page, "s3cret")
    upload = tmp_path / 'it\'s "a" $file.bin'
    upload.write_bytes(b"\xff" * size)
    page.set_input_files("#files", upload)
    press(page, "Add data")
    page.locator("#data").fill('{"true": [true, null, "null", 12345678901234567890]}')
    task = say(page, "it's $(echo no) `x` \\ \"\nJSON\n\x1b[0m\u202e😀")
    press(task, "Raw text")
    answer = task.locator(".artifact").text_content()

    assert run_copy("Python", sys.executable).decode() == answer + "\n"
    results = [json.loads(event["data"])["result"] for event in sse_events(run_copy("curl", "sh")) if "data" in event]
    assert results[-2].get("artifactUpdate", results[-2])["artifact"]["parts"][0]["text"] == answer


def test_the_python_answers_the_question_too(page, show):
    show(travel_desk(console=True))
    use(page, "Plan")
    say(page, "A weekend", until="Needs input")
    say(page, "Rome")
    code = tab(page, "Python").locator("pre").text_content()
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True)
    assert printed == "Two days in Rome\n['trip.ics']\n"


@pytest.mark.parametrize("dialect", ["1.0", "0.3"])
def test_the_curl_of_an_answer_goes_to_the_task_that_the_first_curl_made(page, show, dialect):
    agent = show(travel_desk(console=True, dialects=[dialect]))
    use(page, "Plan")
    say(page, "A weekend", until="Needs input")
    say(page, 'Rome, "taskId":"$TASK_ID"')
    first, answer = tab(page, "curl").locator("pre").all_text_contents()

    def run(code, **variables):
        output = subprocess.check_output(["sh", "-c", code], env=os.environ | {"no_proxy": "*"} | variables)
        return [json.loads(event["data"])["result"] for event in sse_events(output) if "data" in event]

    [made, *_] = run(first)
    task_id = made.get("task", made)["id"]
    run(answer, TASK_ID=task_id)
    assert agent.tasks.get(task_id).text == 'Two days in Rome, "taskId":"$TASK_ID"'


@pytest.mark.parametrize(
    "parts",
    [
        [Part("a"), Part(data=[1]), Part("b"), Part(data={"c": 2})],
        [Part(data=None)],
        [Part(data={"a": 1}, media_type="application/x+json")],
    ],
    ids=["several", "null", "typed"],
)
def test_the_python_repeats_a_message_from_elsewhere(page, show, parts):
    def report(ctx):
        return repr([ctx.message.parts, ctx.metadata])

    agent = show(agent_with(report))
    task = agent.send(Message(parts, metadata={"team": "a"}))
    page.locator("#task-id").fill(task.id)
    page.locator("#task-id").press("Enter")
    last_task(page, "Completed")
    code = tab(page, "Python").locator("pre").text_content()
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True) == task.text + "\n"


def test_a_call_that_may_have_lost_its_skill_says_so(page, show):
    agent = show(travel_desk(console=True))
    say(page, "Rome")
    page.reload()
    last_task(page, "Completed")
    expect(tab(page, "Python")).not_to_contain_text("named a skill")
    page.locator("#task-id").fill(agent.send("A weekend", skill="plan").id)
    page.locator("#task-id").press("Enter")
    for name in ("Request", "curl", "Python"):
        expect(tab(page, name)).to_contain_text("named a skill")
