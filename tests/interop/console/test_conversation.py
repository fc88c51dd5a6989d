"""Sending, streaming, questions, files, cancels and lost connections."""

import hashlib
import re
import sys
import threading
import time

import pytest
from playwright.sync_api import expect

from a2a_core import Agent, Artifact, Extension, Limits, Progress

from ...processes import EXAMPLES, example, free_port, listening
from ...wire import echo, eventually
from .actions import data_of, last_task, press, say, send, tab, use
from .agents import PIXEL, agent_with, mirror, travel_desk

WAYS = [{}, {"dialects": ["1.0"]}, {"dialects": ["0.3"]}, {"streaming": False}]
RESTARTABLE = """
import os, pathlib
from a2a_core import Agent, Limits, SQLiteStore

agent = Agent("Restartable", store=SQLiteStore(os.environ["TASKS"]), limits=Limits(lease=1))
mark = pathlib.Path(os.environ["TASKS"] + ".ran")

@agent.skill(restartable=True)
def work(ctx):
    if mark.exists():
        yield "second run"
        return
    mark.touch()
    yield "first run"
    ctx.wait(60)
"""


def hold(ctx):
    yield Progress(40, "Digging")
    yield "so far"
    ctx.wait(60)


@pytest.mark.parametrize("command", [[module] for module in EXAMPLES], ids=str)
def test_a_newcomer_tries_the_demo(page, command):
    with example(*command) as server:
        page.goto(server.url)
        expect(page.get_by_role("heading", level=1)).to_have_text("Demo agent")
        expect(page.get_by_text("No task yet")).to_be_visible()
        for skill, answer in [("Echo", "Hello"), ("Stream", "one word at a time"), ("Add days", "Saturday")]:
            use(page, skill)
            page.locator("#examples button").click()
            expect(send(page).locator(".artifact")).to_contain_text(answer)
        press(page, "Agent card")
        expect(page.get_by_role("dialog")).to_contain_text(f"{server.url}/a2a")


@pytest.mark.parametrize("options", WAYS, ids=str)
def test_a_question_its_answer_and_a_file_before_and_after_a_reload(page, show, options):
    show(travel_desk(console=True, **options))
    use(page, "Plan")
    say(page, "A weekend", until="Needs input")
    page.reload()
    expect(page.locator("#composer-about")).to_have_text("Where to?")
    task = say(page, "Rome")
    for _ in ("live", "reopened"):
        last_task(page, "Completed")
        expect(task.locator(".text")).to_have_text(["A weekend", "Where to?", "Rome", "Two days in Rome"])
        expect(page.locator("#composer-title")).to_have_text("Plan")
        expect(page.locator("#panel")).to_contain_text('"price": 420')
        with page.expect_download() as saved:
            press(task, "Download")
        assert (saved.value.suggested_filename, saved.value.path().read_bytes()) == ("trip.ics", b"BEGIN:VCALENDAR")
        page.reload()


def test_the_timeline_and_the_frames_before_and_after_a_reload(page, show):
    show(travel_desk(console=True))
    use(page, "Plan")
    say(page, "A weekend", until="Needs input")
    say(page, "Rome")
    rest = ["Working", "Progress 30%", "Output", "Calendar", "Metadata", "Completed"]
    labels = page.locator(".event strong")
    expect(labels).to_have_text(["Message sent", "Submitted", "Working", "Needs input", "Answer sent", *rest])
    expect(page.locator(".event time").last).to_have_text(re.compile(r"\+[\d.]+ m?s\d\d:\d\d:\d\d\.\d{3}"))
    expect(tab(page, "Request")).to_contain_text('"method": "SendStreamingMessage"')
    tab(page, "Frames").locator("summary").last.click()
    expect(page.locator("#panel pre")).to_contain_text('"state": "TASK_STATE_COMPLETED"')
    page.reload()
    expect(labels).to_have_text(["Message sent", "Working", "Needs input", "Answer sent", *rest])


@pytest.mark.parametrize("options", WAYS, ids=str)
def test_progress_shows_and_a_cancel_keeps_the_output(page, show, options):
    agent = show(agent_with(hold, **options))
    task = say(page, "go", until="Working")
    for _ in ("live", "reopened"):
        expect(task.locator(".progress")).to_have_text("40% · Digging")
        expect(task.locator(".artifact")).to_have_text("so far")
        page.reload()
    press(task, "Cancel")
    expect(last_task(page, "Canceled").locator(".artifact")).to_have_text("so far")
    assert agent.stats()["counts"]["canceled"] == 1


def test_a_poll_shows_progress_that_has_the_time_of_the_status_before_it(page, show):
    go_on = threading.Event()

    def late(ctx):
        go_on.wait(30)
        yield from hold(ctx)

    now = time.time()
    show(agent_with(late, streaming=False, clock=lambda: now))
    task = say(page, "go", until="Working")
    go_on.set()
    expect(task.locator(".progress")).to_have_text("40% · Digging")


def test_a_question_that_is_canceled_or_has_failed_says_so(page, show):
    show(travel_desk(console=True))
    use(page, "Plan")
    press(say(page, "One", until="Needs input"), "Cancel")
    last_task(page, "Canceled")
    say(page, "Two", until="Needs input")
    expect(say(page, "Atlantis", until="Failed")).to_contain_text("No flights go there")
    page.reload()
    expect(page.locator(".task .state")).to_have_text(["Canceled", "Failed"])
    expect(page.locator(".ending")).to_contain_text(["Where to?", "Where to?", "No flights go there"])


def test_an_answer_that_comes_too_late_is_kept_and_the_task_catches_up(page, show):
    agent = show(travel_desk(console=True))
    use(page, "Plan")
    say(page, "A weekend", until="Needs input")
    agent.tasks.cancel(page.locator("#task-head code").text_content())
    page.locator("#text").fill("Rome")
    page.keyboard.press("Enter")
    last_task(page, "Canceled")
    expect(page.locator("#refusal")).to_contain_text("canceled")
    expect(page.locator("#text")).to_have_value("Rome")


def test_more_tasks_than_a_browser_has_connections_can_all_be_canceled(page, show):
    show(agent_with(hold))
    for number in range(8):
        say(page, str(number), until="Working")
    for task in page.locator(".task").all():
        press(task, "Cancel")
    expect(page.locator(".task .state")).to_have_text(["Canceled"] * 8)


def test_a_skill_that_makes_no_task_answers_and_can_be_canceled(page, show):
    stopped = threading.Event()
    agent = Agent("Bare", console=True, limits=Limits(heartbeat=0.1))
    agent.skill(echo, task=False, default=True)
    agent.skill(lambda ctx: ctx.wait(60) and stopped.set(), id="wait", task=False)
    show(agent)
    expect(say(page, "hi").locator(".artifact")).to_have_text("hi")
    use(page, "Wait")
    page.locator("#text").fill("go")
    page.keyboard.press("Enter")
    press(page.locator(".task").last, "Cancel")
    last_task(page, "Canceled")
    assert stopped.wait(10)


@pytest.mark.parametrize("options", WAYS, ids=str)
def test_text_data_and_files_arrive_unchanged(page, show, options):
    show(agent_with(mirror, **options))
    files = [
        ("é 1.png", "image/png", PIXEL),
        ("empty.txt", "text/plain", b""),
        ("big", "x/y", bytes(range(256)) * 8000),
    ]
    page.set_input_files("#files", [{"name": "gone", "mimeType": "x/y", "buffer": b"1"}])
    page.set_input_files("#files", [{"name": name, "mimeType": kind, "buffer": raw} for name, kind, raw in files])
    press(page, "Remove gone")
    press(page, "Add data")
    page.locator("#data").fill("[12345678901234567890123, 0.1, null]")
    assert data_of(say(page, " two\nlines 😀")) == {
        "text": " two\nlines 😀",
        "data": [12345678901234567890123, 0.1, None],
        "files": [[name, kind, hashlib.sha256(raw).hexdigest()] for name, kind, raw in files],
    }
    expect(page.locator("#attachments li")).to_have_count(0)


def test_a_refused_message_stays_in_the_composer(page, show):
    agent = show(agent_with(mirror, limits=Limits(body=2000)))
    page.set_input_files("#files", [{"name": "big", "mimeType": "x/y", "buffer": b"x" * 3000}])
    page.locator("#text").fill("Keep me")
    for cause in ("larger than 2000 bytes", "disabled"):
        page.locator("#send").click()
        expect(page.locator("#refusal")).to_contain_text(cause)
        expect(page.locator("#text")).to_have_value("Keep me")
        expect(page.locator(".task")).to_have_count(0)
        if agent.enabled:
            press(page, "Remove big")
        agent.enabled = not agent.enabled
    assert data_of(send(page))["text"] == "Keep me"


def test_a_conversation_shares_its_context_until_a_new_one_begins(page, show):
    def recall(ctx):
        return f"{len(ctx.conversation)} before"

    show(agent_with(recall, extensions=[Extension("https://ext.test/v1", required=True)]))
    say(page, "one")
    expect(say(page, "two")).to_contain_text("2 before")
    press(page, "New conversation")
    expect(say(page, "three")).to_contain_text("0 before")
    page.reload()
    page.locator("#tasks").get_by_text("one").click()
    expect(page.locator(".artifact")).to_have_text(["0 before", "2 before"])


def test_a_task_from_elsewhere_opens_by_its_id(page, show):
    agent = show(travel_desk(console=True))
    box = page.get_by_label("Open a task by its id")
    box.fill("nothing")
    box.press("Enter")
    expect(page.locator("#tasks-problem")).to_contain_text("not found")
    box.fill(f" {agent.send('Oslo').id} ")
    box.press("Enter")
    expect(last_task(page, "Completed")).to_contain_text("Sunny in Oslo")


def test_a_stream_goes_on_where_a_restart_of_the_server_broke_it(page, tmp_path):
    (tmp_path / "app.py").write_text(RESTARTABLE)
    port = free_port()
    command = [sys.executable, "-m", "a2a_core", "serve", tmp_path / "app.py", "--port", port]
    options = {"port": port, "env": {"TASKS": str(tmp_path / "tasks.db")}}
    with listening(*command, **options) as server:
        page.goto(server.url)
        task = say(page, "go", until="Working")
        expect(task.locator(".artifact")).to_have_text("first run")
    expect(task).to_contain_text("Reconnecting")
    with listening(*command, **options):
        expect(last_task(page, "Completed").locator(".artifact")).to_have_text("second run")
        expect(task).not_to_contain_text("Reconnecting")
    page.locator("#text").fill("again")
    page.keyboard.press("Enter")
    expect(page.locator("#refusal")).to_contain_text("cannot be reached")

    options["env"]["TASKS"] += "2"
    with listening(*command, **options):
        page.reload()
        say(page, "anew", until="Working")
        expect(page.locator("#tasks strong")).to_have_text(["anew"])


@pytest.mark.parametrize("separator", [" ", "\n", "😀"], ids=["words", "lines", "unbroken"])
def test_ten_thousand_chunks_make_a_small_page(page, show, separator):
    chunks = [f"chunk{number}{separator}" for number in range(10_000)]
    halfway = threading.Event()

    def flood(ctx):
        yield from chunks[:5000]
        halfway.wait(30)
        yield from chunks[5000:]

    show(agent_with(flood))
    task = say(page, "go", until="Working")
    expect(page.locator("#panel")).to_contain_text("5,000 chunks")
    expect(task.locator("footer")).to_be_in_viewport()  # it follows the end
    page.locator("#scroller").press("Home")
    eventually(lambda: page.evaluate("document.getElementById('scroller').scrollTop") == 0)
    halfway.set()
    last_task(page, "Completed")
    expect(task.locator(".turn .sent")).to_be_in_viewport()  # unless the reader has scrolled away
    assert task.locator(".artifact .text").text_content() == "".join(chunks)
    assert max(map(len, task.locator(".artifact .raw > div").all_text_contents())) <= 8000
    expect(tab(page, "Frames")).to_contain_text("10,003 frames")
    assert page.locator("*").count() < 2000


@pytest.mark.parametrize("way", ["Home", "ArrowUp", "wheel", "scrollbar"])
def test_a_reader_can_scroll_away_from_a_fast_stream_and_back(page, show, way):
    def flood(ctx):
        yield "line\n" * 100
        while not ctx.wait(0.005):
            yield "line\n"

    show(agent_with(flood))
    task = say(page, "go", until="Working")
    scroller = page.locator("#scroller")
    eventually(lambda: scroller.evaluate("(node) => node.scrollTop") > 1000)
    if way == "wheel":
        page.mouse.move(600, 200)
        page.mouse.wheel(0, -10)
    elif way == "scrollbar":
        scroller.evaluate("(node) => node.scrollTop -= 10")
    else:
        scroller.press(way)
    below = "(node) => node.scrollHeight - node.scrollTop - node.clientHeight"
    eventually(lambda: scroller.evaluate(below) > 3000)

    scroller.press("End")
    height = scroller.evaluate("(node) => node.scrollHeight")
    eventually(lambda: scroller.evaluate("(node) => node.scrollTop") > height)
    expect(task.locator("footer")).to_be_in_viewport()


def test_ten_thousand_values_artifacts_and_notes_are_shown_a_page_at_a_time(page, show):
    def flood(ctx):
        for number in range(3334):
            yield from ({"number": number}, Progress(text=str(number)), Artifact(str(number)))

    show(agent_with(flood))
    task = say(page, "go")
    expect(task.locator("pre")).to_have_count(200)
    press(task, "Show more (3,134 left)")
    expect(task.locator("pre")).to_have_count(400)
    assert page.locator("*").count() < 10_000


def test_files_can_be_dropped_and_pasted(page, show):
    show(agent_with(mirror))
    page.evaluate(
        """() => {
            const holding = (name) => {
                const transfer = new DataTransfer();
                transfer.items.add(new File(["abc"], name));
                return transfer;
            };
            const box = document.getElementById("text");
            box.dispatchEvent(new DragEvent("drop", {dataTransfer: holding("dropped"), bubbles: true}));
            box.dispatchEvent(new ClipboardEvent("paste", {clipboardData: holding("pasted"), bubbles: true}));
        }"""
    )
    rest = ["application/octet-stream", hashlib.sha256(b"abc").hexdigest()]
    assert data_of(send(page))["files"] == [["dropped", *rest], ["pasted", *rest]]
