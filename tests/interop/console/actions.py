"""What a user does on the page, and reads from it."""

import json
import re

import pytest
from playwright.sync_api import expect

in_firefox_too = pytest.mark.parametrize("page", ["chromium", "firefox"], indirect=True)


def use(page, skill):
    page.locator("#skills").locator("strong").get_by_text(skill, exact=True).click()


def say(page, text, until="Completed"):
    """Send a message, and give its task once that is in a state."""
    page.locator("#text").fill(text)
    return send(page, until)


def send(page, until="Completed"):
    with page.expect_request(lambda request: request.method == "POST"):
        page.locator("#send").click()
    return last_task(page, until)


def last_task(page, state):
    task = page.locator(".task").last
    expect(task.locator(".state")).to_have_text(state)
    return task


def press(place, name):
    place.get_by_role("button", name=name, exact=True).click()


def field(place, name):
    return place.get_by_label(re.compile(f"^{re.escape(name)} "))


def group(place, name):
    return place.get_by_role("group", name=re.compile(f"^{re.escape(name)}( |$)"))


def around(control):
    """A control's whole field."""
    return control.locator("..")


def expect_fault(control, text):
    expect(control).to_have_attribute("aria-invalid", "true")
    expect(control).to_have_accessible_description(re.compile(f"^{re.escape(text)}"))


def data_of(task):
    return json.loads(task.locator(".artifact pre").text_content())


def tab(page, name):
    page.get_by_role("tab", name=name).click()
    return page.locator("#panel")


def sign_in(page, token):
    page.get_by_label("Token", exact=True).fill(token)
    page.keyboard.press("Enter")


def overflowing(page):
    """What is shown and reaches past the window's sides, apart from the lines of a block of code."""
    return page.evaluate(
        """() => [...document.querySelectorAll("body *:not(pre *, svg *)")].filter((node) => {
            const box = node.getBoundingClientRect();
            return box.width && (box.left < 0 || box.right > innerWidth + 0.5);
        }).map((node) => node.outerHTML.slice(0, 80))"""
    )
