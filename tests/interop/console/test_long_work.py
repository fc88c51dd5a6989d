"""Typed questions, signals, and an agent that is reloaded."""

import subprocess
import sys
from dataclasses import dataclass
from typing import Annotated

import pytest
from playwright.sync_api import expect

from a2a_core import Bounds, Part

from ...envs import ROOT
from ...processes import listening
from .actions import expect_fault, field, in_firefox_too, last_task, press, say, send, tab
from .agents import agent_with

SHOP = """
from a2a_core import Agent

agent = Agent("{name}")

@agent.skill
def order(ctx, item: str, {more}):
    return ctx.ask("sure", "Sure?") if item == "ask" else f"{{item}} from {name}"
"""


@dataclass
class Seat:
    row: Annotated[int, Bounds(le=30)]
    window: bool = False


def board(ctx):
    seat = ctx.ask("seat", "Which seat?", Seat)
    return f"{seat} {ctx.ask('sure', 'Book it?', bool, person=True)}"


@in_firefox_too
@pytest.mark.parametrize("dialect", ["1.0", "0.3"])
def test_a_typed_question_gets_a_form(page, show, dialect):
    show(agent_with(board, dialects=[dialect]))
    task = say(page, "go", until="Needs input")
    page.reload()
    expect(task.locator(".ending")).to_have_text("Which seat?")
    field(page, "row").fill("31")
    page.keyboard.press("Enter")
    expect_fault(field(page, "row"), "row must be at most 30")
    expect(field(page, "row")).to_have_value("31")
    field(page, "row").fill("12")
    page.keyboard.press("Enter")
    field(page, "answer").select_option("no")
    expect(send(page).locator(".artifact")).to_have_text("Seat(row=12, window=False) False")

    code = tab(page, "Python").locator("pre").text_content()
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT) == b"Seat(row=12, window=False) False\n"


def test_a_question_for_a_text_or_a_file_needs_no_form(page, show):
    def claim(ctx):
        return f"{ctx.ask('why', 'What for?')} {len(ctx.ask('proof', 'The receipt?', Part).raw)}"

    show(agent_with(claim))
    say(page, "go", until="Needs input")
    page.locator("#text").fill("Lunch")
    page.keyboard.press("Enter")
    expect(page.locator("#composer-about")).to_contain_text("The receipt?")
    page.set_input_files("#files", [{"name": "a", "mimeType": "x/y", "buffer": b"abc"}])
    expect(send(page).locator(".artifact")).to_have_text("Lunch 3")


@pytest.mark.parametrize("options", [{}, {"dialects": ["0.3"]}, {"streaming": False}], ids=str)
def test_a_task_that_waits_for_a_signal_says_so_and_goes_on(page, show, options):
    def claim(ctx):
        return ctx.receive("verdict", str)

    agent = show(agent_with(claim, **options))
    task = say(page, "go", until="Waiting")
    for _ in ("live", "reopened"):
        expect(task).to_contain_text("It waits for a signal")
        expect(page.locator("#tasks")).to_contain_text("Waiting")
        page.reload()
    agent.signal(page.locator("#task-head code").text_content(), "verdict", "Paid")
    expect(last_task(page, "Completed").locator(".artifact")).to_have_text("Paid")
    expect(task.locator(".progress")).to_be_hidden()


@in_firefox_too
def test_the_page_takes_up_the_card_of_a_reloaded_agent(page, tmp_path):
    source = tmp_path / "shop.py"
    source.write_text(SHOP.format(name="Old shop", more="wrap: bool = False"))
    with listening(sys.executable, "-m", "a2a_core", "serve", source, "--reload", "--port", "{port}") as server:
        page.goto(server.url)
        field(page, "item").fill("ask")
        task = send(page, until="Needs input")
        press(page, "Answer later")
        field(page, "item").fill("Tea")
        field(page, "wrap").select_option("yes")

        source.write_text(SHOP.format(name="New shop", more="count: int = 1"))
        expect(page.get_by_role("heading", level=1)).to_have_text("New shop")
        expect(task.locator(".state")).to_have_text("Gone")  # it was in memory
        expect(field(page, "wrap")).to_have_count(0)
        field(page, "count").fill("2")
        expect(send(page).locator(".artifact")).to_have_text("Tea from New shop")
