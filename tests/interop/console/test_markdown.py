"""A model's Markdown."""

import threading

import pytest
from playwright.sync_api import expect

from ...wire import echo
from .actions import in_firefox_too, last_task, overflowing, press, say
from .agents import MARKUP, agent_with

ANSWER = """\
# Two days
Take the **early** train, *not* the ~~bus~~ tram.

3. Forum
   - Buy `tickets`
4. Pantheon

> Bring water

| Item | Euros |
| --- | ---: |
| Train \\| bus | 40 |

```python
print("**as is**")

# no heading
```
---
2*3*4 is in snake_case_name and __init__.py"""

# The HTML of a text's elements, without their attributes.
RENDER = """async (texts) => {
    const { markdownView } = await import("./a2a/console/markdown.js");
    const part = {};
    const view = markdownView(part);
    for (part.text of texts) view.update();
    return view.node.innerHTML.replace(/ [a-z]+="[^"]*"/g, "");
}"""


@in_firefox_too
def test_it_is_rendered_and_the_raw_text_is_a_press_away(page, show):
    show(agent_with(echo))
    task = say(page, ANSWER)
    answer = task.locator(".artifact")
    expected = {
        "h3:visible": ["Two days"],
        "strong": ["early"],
        "em": ["not"],
        "del": ["bus"],
        "ol > li > p": ["Forum", "Pantheon"],
        "ol[start='3'] > li > ul > li code": ["tickets"],
        "blockquote": ["Bring water"],
        "th": ["Item", "Euros"],
        "td": ["Train | bus", "40"],
        "pre": ['print("**as is**")\n\n# no heading'],
        "hr + p": ["2*3*4 is in snake_case_name and __init__.py"],
    }
    assert {selector: answer.locator(selector).all_text_contents() for selector in expected} == expected
    expect(answer.locator("td").last).to_have_css("text-align", "right")
    assert task.locator(".turn .sent .text").text_content() == ANSWER  # the user's own stays text

    press(task, "Raw text")
    assert answer.text_content() == ANSWER
    press(task, "Raw text")
    expect(answer.locator("table")).to_be_visible()


def test_it_is_rendered_as_it_streams(page, show):
    go_on = threading.Event()

    def write(ctx):
        yield "- **one**\n- **tw"
        go_on.wait(30)
        yield "o**"

    show(agent_with(write))
    task = say(page, "go", until="Working")
    expect(task.locator("li")).to_have_text(["one", "**tw"])
    go_on.set()
    expect(last_task(page, "Completed").locator("li strong")).to_have_text(["one", "two"])


def test_the_result_does_not_depend_on_where_chunks_end(page, show):
    show(agent_with(echo))
    whole = page.evaluate(RENDER, [ANSWER])
    assert "<table>" in whole
    for step in (1, 2, 7):
        assert page.evaluate(RENDER, [ANSWER[:end] for end in range(step, len(ANSWER) + step, step)]) == whole


def test_html_links_and_images_stay_text_and_fetch_nothing(page, show):
    urls = []
    page.on("request", lambda request: urls.append(request.url))
    inner = f"{MARKUP} [link](javascript:alert(3)) ![picture](/tracker.png)"
    show(agent_with(echo))
    places = ["# {}", "- {}", "> {}", "**{}**", "`{}`", "|{}|\n|-|", "```{}\n```", "```\n{}\n```"]
    answer = say(page, "\n\n".join(place.format(inner) for place in places)).locator(".markdown")
    assert answer.text_content().count(inner) == len(places)
    assert answer.locator("a, img, script").count() == 0
    assert [url for url in urls if url != page.url and not url.startswith(page.url + "a2a")] == []


HOSTILE = {
    "marks without partners": "**a _b ~~c `d " * 7000,
    "nested quotes": "> " * 49_000,
    "nested lists": "- " * 49_000 + "a",
    "cells": "|\n-|-\n" + "|" * 99_000,
    "numbered items": "1. a\n" * 19_000,
    "spans": "`a`b" * 24_000,
    "open strings": ('```json\n"' + '\\"' * 9900 + "\n```\n") * 5,
    "too long": "# a\n" * 26_000,
}


@pytest.mark.parametrize("kind", HOSTILE)
def test_hostile_text_does_not_break_the_page(page, show, kind):
    def write(ctx):
        return f"{HOSTILE[kind]}\n\nThe end"

    show(agent_with(write))
    assert say(page, "go").locator(".artifact").text_content().endswith("The end")
    assert page.locator(".artifact *").count() < 40_000


def test_a_wide_table_scrolls_within_a_narrow_window(page, show):
    page.set_viewport_size({"width": 320, "height": 600})
    show(agent_with(echo))
    table = say(page, "\n".join(cell * 12 for cell in ("| Heading ", "| - "))).locator("table")
    assert table.evaluate("(node) => node.scrollWidth > node.clientWidth")
    assert [html for html in overflowing(page) if not html.startswith(("<tr", "<th"))] == []
