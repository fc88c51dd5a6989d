"""The console shows what happened: long answers, timelines, earlier conversations, lost connections and refusals."""

import itertools
import json
import os
import subprocess
import sys
import threading
import time

import pytest
from playwright.sync_api import expect

from a2a_core import Agent, BearerAuth, InputRequired, Limits, Progress, Unauthorized

from ...envs import ROOT
from ...wire import echo, eventually
from .actions import data_of, in_firefox_too, last_task, press, say, send, sign_in, tab
from .agents import agent_with, measure

BELOW = "(node) => node.scrollHeight - node.scrollTop - node.clientHeight"
# `cutStream()` breaks off the latest reply that is a stream, as a proxy's reset would.
CUTTER = """
const plainFetch = fetch;
window.streams = 0;
window.fetch = async (url, options) => {
    const cutter = new AbortController();
    const signal = AbortSignal.any([cutter.signal, options.signal].filter(Boolean));
    const response = await plainFetch(url, { ...options, signal });
    if (response.headers.get("Content-Type")?.startsWith("text/event-stream")) {
        window.cutStream = () => cutter.abort();
        window.streams++;
    }
    return response;
};
"""


def hold(ctx):
    yield "so far"
    ctx.wait(60)


# Long answers


@in_firefox_too
@pytest.mark.parametrize("start", ["", "## Plan\n\n"], ids=["plain", "Markdown"])
def test_a_long_answer_is_followed_to_its_end(page, show, start):
    def write(ctx):
        yield start
        for number in range(3000):
            yield f"word{number} " + ("\n" if number % 12 == 11 else "")
            if 220 <= number < 340:  # at a model's pace, while the text's first block fills
                ctx.wait(0.02)

    show(agent_with(write))
    task = say(page, "go")
    expect(task.locator("footer")).to_be_in_viewport()
    assert page.locator("#scroller").evaluate(BELOW) < 2


@in_firefox_too
def test_scrolling_up_holds_and_a_button_leads_back_to_the_end(page, show):
    go_on = threading.Semaphore(0)

    def write(ctx):
        for number in range(3):
            yield "line\n" * 100 + f"Part {number}\n"
            go_on.acquire(timeout=30)

    show(agent_with(write))
    task = say(page, "go", until="Working")
    scroller = page.locator("#scroller")
    eventually(lambda: scroller.evaluate("(node) => node.scrollTop") > 1000)
    scroller.evaluate("(node) => node.scrollTop = 500")
    expect(page.locator("#to-end")).to_be_visible()
    go_on.release()
    expect(task).to_contain_text("Part 1")
    assert scroller.evaluate("(node) => node.scrollTop") == 500

    press(page, "Jump to the end")
    go_on.release(2)
    expect(last_task(page, "Completed").locator("footer")).to_be_in_viewport()
    expect(page.locator("#to-end")).to_be_hidden()


# The timeline, and earlier conversations


def test_the_timeline_has_each_chunk_alone_and_all_of_a_progress_note(page, show):
    note = "Reading " + "page after page, " * 20 + "to the last"

    def write(ctx):
        yield from ("First. ", Progress(text=note), "Second. ", Progress(text="More"), "Third.")

    show(agent_with(write))
    say(page, "go")
    expect(page.locator(".event[data-kind=output] p")).to_have_text(["First.", "Second.", "Third."])
    expect(page.locator("#panel")).to_contain_text(note)


def test_a_reopened_conversation_has_all_its_tasks_in_the_order_they_began(page, show):
    def chat(ctx):
        if ctx.text == "0":
            yield InputRequired("Sure?")

    ticks = itertools.count(time.time(), 0.001)  # on the wire, times have only milliseconds
    agent = agent_with(chat, auth=BearerAuth({"a": "alice"}), clock=ticks.__next__)
    first, *_ = [agent.send(str(number), context_id="talk", principal="alice") for number in range(30)]
    agent.send("yes", task_id=first.id, principal="alice")  # now it is the last to have changed
    show(agent)
    sign_in(page, "a")
    page.locator("#tasks").get_by_text("29", exact=True).click()
    expect(page.locator(".task .state")).to_have_text(["Completed"] * 30)
    expect(page.locator(".turn:first-child .sent .text")).to_have_text([str(number) for number in range(30)])


# Connections


def cut_stream(page):
    """Break the stream, and wait for the next."""
    before = page.evaluate("cutStream(), streams")
    eventually(lambda: page.evaluate("streams") > before)


@in_firefox_too
def test_a_quiet_stream_outlasts_any_number_of_resets(page, show):
    page.add_init_script(CUTTER)
    show(agent_with(hold))
    task = say(page, "go", until="Working")
    for _ in range(10):
        cut_stream(page)
        expect(task).not_to_contain_text("Reconnecting")
    last_task(page, "Working")
    press(task, "Cancel")
    expect(last_task(page, "Canceled").locator(".artifact")).to_have_text("so far")


def test_a_lost_task_does_not_look_alive(page, show):
    def work(ctx):
        yield Progress(40, "Digging")
        ctx.wait(60)

    page.add_init_script(CUTTER)
    show(agent_with(work))
    task = say(page, "go", until="Working")
    expect(task.locator(".progress")).to_be_visible()
    page.route("**/a2a", lambda route: route.fulfill(status=500))
    page.evaluate("cutStream()")
    expect(task).to_contain_text("HTTP 500")
    last_task(page, "No contact")
    expect(page.locator("#tasks")).to_contain_text("No contact")
    expect(task.locator(".progress")).to_be_hidden()

    page.unroute("**/a2a")
    press(task, "Try again")
    expect(last_task(page, "Working")).not_to_contain_text("HTTP 500")


def test_a_pending_send_blocks_no_other_until_the_browser_has_no_connection_left(page, show):
    go_on = threading.Event()
    agent = Agent("Slow", console=True, streaming=False, limits=Limits(heartbeat=0.1))  # white space comes first
    agent.skill(lambda ctx: go_on.wait(30) and ctx.text, id="slow", task=False)
    show(agent)
    for number in range(5):
        say(page, str(number), until="Sending")
    page.locator("#text").fill("5")
    page.keyboard.press("Enter")
    expect(page.locator("#refusal")).to_contain_text("no connection left")
    go_on.set()
    expect(page.locator(".artifact")).to_have_text(list("01234"))
    expect(send(page).locator(".artifact")).to_have_text("5")


# Refusals


def test_the_sign_in_dialog_gives_the_agents_reason(page, show):
    def check(request):
        if "authorization" in request.headers:
            raise Unauthorized("This token expired on Monday")

    show(agent_with(echo, auth=check))
    sign_in(page, "old")
    expect(page.locator("#sign-in-fault")).to_contain_text("expired on Monday")


@in_firefox_too
def test_a_file_that_base64_takes_past_the_limit_is_refused_with_both_sizes(page, show, tmp_path):
    (tmp_path / "photo").write_bytes(bytes(9_000_000))
    show(agent_with(measure))
    page.set_input_files("#files", tmp_path / "photo")
    page.locator("#send").click()
    expect(page.locator("#refusal")).to_contain_text("9.0 MB became 12.0 MB")
    expect(page.locator("#attachments")).to_contain_text("photo")


# Copied code


@pytest.mark.parametrize("dialect", ["1.0", "0.3"])
def test_the_copied_code_of_a_polled_task_gives_its_data(page, show, dialect):
    def count(ctx):
        ctx.wait(0.2)
        return {"seats": 3}

    show(agent_with(count, streaming=False, dialects=[dialect]))
    assert data_of(say(page, "go")) == {"seats": 3}
    code = tab(page, "curl").locator("pre").text_content()
    result = json.loads(subprocess.check_output(["sh", "-c", code], env=os.environ | {"no_proxy": "*"}))["result"]
    assert result.get("task", result)["artifacts"][0]["parts"][0]["data"] == {"seats": 3}
    code = tab(page, "Python").locator("pre").text_content()
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True) == "{'seats': 3}\n"
