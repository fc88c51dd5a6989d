"""The keyboard, narrow windows, themes, mounts, and a start that fails."""

import pytest
from playwright.sync_api import expect

from a2a_core import BearerAuth

from ...envs import HOSTS, TEST, python_with
from ...processes import listening
from ...wire import echo
from .actions import in_firefox_too, last_task, overflowing, press, say, send, sign_in, tab
from .agents import agent_with, hostile_agent, order, travel_desk

MOUNTED = """
from fastapi import FastAPI
from a2a_core.cli import demo_agent

app = FastAPI()
app.add_middleware(demo_agent(console=True).asgi.wrap)
app.mount("/billing", demo_agent(console=True, path="/").asgi)
app.mount("/shop/eu", demo_agent(console=True).asgi)
"""


def tab_to(page, target, key="Tab"):
    """Press a key until the target has the focus, which must be seen."""
    for _ in range(40):
        if target.evaluate("(node) => node === document.activeElement"):
            expect(target).to_have_css("outline-style", "solid")
            return
        page.keyboard.press(key)
    pytest.fail(f"{key} does not reach {target}")


@in_firefox_too
def test_all_of_it_works_by_keyboard(page, show):
    show(travel_desk(console=True))
    expect(page.locator("#text")).to_be_focused()
    tab_to(page, page.get_by_role("button", name="Plan a trip"), "Shift+Tab")
    page.keyboard.press("Enter")
    page.keyboard.type("A")
    page.keyboard.press("Shift+Enter")
    page.keyboard.type("weekend\n")
    last_task(page, "Needs input")
    page.keyboard.type("Rome\n")
    assert last_task(page, "Completed").locator(".sent .text").all_text_contents() == ["A\nweekend", "Rome"]
    expect(page.locator("#announcer")).to_have_text("A weekend: Completed")

    page.keyboard.type("Another\n")
    tab_to(page, last_task(page, "Needs input").get_by_role("button", name="Cancel"), "Shift+Tab")
    page.keyboard.press("Space")
    last_task(page, "Canceled")
    expect(page.locator("#text")).to_be_focused()

    tab_to(page, page.get_by_role("tab", name="Timeline"))
    page.keyboard.press("ArrowLeft")
    expect(page.get_by_role("tabpanel", name="Python")).to_contain_text("client.send")
    tab_to(page, page.get_by_role("button", name="Agent card"), "Shift+Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog", name="Agent card")).to_be_visible()
    page.keyboard.press("Escape")
    tab_to(page, page.get_by_role("button", name="Skip to the message"), "Shift+Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#text")).to_be_focused()


@pytest.mark.parametrize("width", [320, 800, 1100])
def test_nothing_reaches_past_a_narrow_window(page, show, width):
    def view(name):
        if page.locator("#views").get_by_text(name).is_visible():
            page.locator("#views").get_by_text(name).click()

    page.set_viewport_size({"width": width, "height": 600})
    agent = hostile_agent(auth=BearerAuth("s3cret"))
    agent.skill(order)
    show(agent)
    sign_in(page, "s3cret")
    task = send(page, until="Needs input")
    assert overflowing(page) == []
    press(task, "Details")
    for name in ("Timeline", "Request", "Frames", "curl", "Python"):
        tab(page, name)
        assert overflowing(page) == []
    view("Skills and tasks")
    assert overflowing(page) == []
    page.get_by_role("button", name="Place an order").click()
    expect(page.locator("#send")).to_be_in_viewport(ratio=1)
    press(page, "Agent card")
    assert overflowing(page) == []


@pytest.mark.parametrize(("system", "other"), [("light", "dark"), ("dark", "light")])
def test_the_theme_is_the_systems_until_it_is_switched(page, show, system, other):
    colours = {"light": "rgb(255, 255, 255)", "dark": "rgb(20, 21, 26)"}
    page.emulate_media(color_scheme=system)
    show(agent_with(echo))
    expect(page.locator("body")).to_have_css("background-color", colours[system])
    press(page, "Switch light and dark")
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", colours[other])


def test_it_works_wrapped_and_under_a_mount_prefix(page, tmp_path):
    (tmp_path / "mounted.py").write_text(MOUNTED)
    command = [python_with(*TEST, *HOSTS), "-m", "uvicorn", "mounted:app", "--app-dir", tmp_path, "--port", "{port}"]
    with listening(*command) as server:
        for place in ("/a2a/console", "/billing", "/shop/eu", "/shop/eu/a2a/console/"):
            page.goto(server.url + place)
            expect(say(page, place).locator(".artifact")).to_have_text(place)
        expect(page.locator("#tasks strong")).to_have_text(["/shop/eu/a2a/console/", "/shop/eu"])


def test_it_says_that_it_is_loading_and_why_it_cannot_start(page, listen):
    held = []
    page.route("**/agent-card.json", lambda route: held.append(route), times=1)
    with page.expect_request("**/agent-card.json"):
        page.goto(listen(agent_with(echo, dialects=["omniroute"])), wait_until="commit")
    expect(page.locator("#starting")).to_contain_text("Reading the agent's card")
    held[0].fulfill(status=502, body="<h1>Bad gateway</h1>")
    expect(page.locator("#starting")).to_contain_text("HTTP 502")
    press(page, "Try again")
    expect(page.locator("#starting")).to_contain_text("This agent serves neither")
