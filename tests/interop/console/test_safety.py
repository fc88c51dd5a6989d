"""Hostile output, tokens, and origins, as a browser treats them."""

import json

import pytest
from playwright.sync_api import Error, expect

from a2a_core import Agent, BearerAuth, Principal

from ...processes import free_port
from ...wire import echo, rpc, v1
from .actions import in_firefox_too, last_task, press, say, send, sign_in, tab, use
from .agents import MARKUP, agent_with, hostile_agent, travel_desk

STORED = "JSON.stringify([{...localStorage}, {...sessionStorage}, document.cookie, location.href])"


@in_firefox_too
def test_an_agents_text_names_and_urls_stay_text(page, show):
    urls = []
    page.on("request", lambda request: urls.append(request.url))
    show(hostile_agent())
    expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
    page.locator("#examples button").click()
    send(page, until="Needs input")
    task = say(page, MARKUP, until="Failed")
    for _ in ("live", "reopened"):
        expect(task.locator(".ending")).to_have_text([MARKUP, MARKUP])
        names = ["page.html", MARKUP, r"photo\u202egnp.exe", "../../pixel.png", "link", "Unnamed file"]
        expect(task.locator(".file strong")).to_have_text(names)
        expect(task).to_contain_text("javascript:alert(6)")
        for summary in task.locator("summary").all():
            summary.click()
        expect(task.locator(".file pre")).to_have_text(["<script>alert(4)</script>", "<svg onload='alert(5)'/>"])
        press(page, "Agent card")
        page.keyboard.press("Escape")
        for name in ("Timeline", "Request", "Frames", "curl", "Python"):
            tab(page, name)
            assert page.locator("body :is(a, script, b, i, iframe, object, embed, [onerror])").count() == 0
        expect(task.locator("img")).to_have_count(1)  # the real PNG
        assert page.evaluate("({}).polluted") is None
        page.reload()
    own = (page.url + "a2a", "data:image/png;")
    assert [url for url in urls if url != page.url and not url.startswith(own)] == []


def test_a_page_from_the_agent_can_only_be_saved(page, show):
    show(hostile_agent())
    page.evaluate(
        """() => {
            const create = URL.createObjectURL;
            URL.createObjectURL = (blob) => { window.blobType = blob.type; return create(blob); };
        }"""
    )
    with page.expect_download() as saved:
        press(send(page, until="Needs input").locator(".file").first, "Download")
    assert saved.value.path().read_bytes() == b"<script>alert(4)</script>"
    assert page.evaluate("blobType") == "application/octet-stream"


def test_the_browser_refuses_to_parse_a_string_as_html(page, show):
    show(agent_with(echo))
    with pytest.raises(Error, match="TrustedHTML"):
        page.evaluate("document.body.innerHTML = '<b>'")


def test_a_token_is_asked_for_and_kept_only_in_memory(page, show):
    urls = []
    page.on("request", lambda request: urls.append(request.url))
    agent = travel_desk(console=True, auth=BearerAuth({"s3cret": "alice", "other": "bob"}), extended_card=True)
    agent.skill(echo, name="Hidden", public=False)
    for number in range(30):
        agent.send(f"City {number}", principal="alice")
    show(agent)
    for token, fault in [("wröng", "printable ASCII"), ("wrong", "refused that token")]:
        sign_in(page, token)
        expect(page.locator("#sign-in-fault")).to_contain_text(fault)
    sign_in(page, " Bearer s3cret ")
    expect(page.locator("#tasks li")).to_have_count(25)
    press(page, "Show older tasks")
    expect(page.locator("#tasks li")).to_have_count(30)
    use(page, "Hidden")
    say(page, "private")
    tab(page, "Request")
    assert "s3cret" not in page.evaluate(STORED) + page.content() + str(urls) + page.input_value("#secret")
    assert "private" not in page.evaluate(STORED)

    page.reload()
    sign_in(page, "s3cret")
    expect(last_task(page, "Completed").locator(".artifact")).to_have_text("private")
    press(page, "Sign out")
    sign_in(page, "other")
    expect(page.get_by_text("Hidden", exact=True)).to_be_visible()
    expect(page.locator("#tasks li, .task")).to_have_count(0)


def test_without_a_token_it_shows_the_card_and_asks_again_at_a_send(page, show):
    agent = agent_with(echo, auth=BearerAuth({"s3cret": Principal("alice")}))
    agent.skill(echo, id="admin", scopes=["admin"])
    agent.send("earlier", skill="echo", principal="alice")
    show(agent)
    press(page, "Not now")
    expect(page.locator("#tasks-problem")).to_have_text("Sign in to see your tasks.")
    page.locator("#text").fill("hi")
    page.keyboard.press("Enter")
    sign_in(page, "s3cret")
    expect(page.locator("#refusal")).to_contain_text("not sent")
    send(page)
    expect(page.locator("#tasks strong")).to_have_text(["hi", "earlier"])
    use(page, "Admin")
    page.locator("#text").fill("hi")
    page.keyboard.press("Enter")
    expect(page.locator("#refusal")).to_contain_text("scope")


def test_a_late_reply_to_one_token_does_not_reach_the_next(page, show):
    agent = agent_with(echo, auth=BearerAuth({"a": "alice", "b": "bob"}))
    for name in ("alice", "bob"):
        agent.send(f"Of {name}", principal=name)
    show(agent)
    expect(page.locator("#sign-in")).to_be_visible()
    held = []
    page.route("**/a2a", lambda route: held.append(route), times=1)
    with page.expect_request("**/a2a"):  # her list of tasks
        sign_in(page, "a")
    press(page, "Change token")
    sign_in(page, "b")
    expect(page.locator("#tasks strong")).to_have_text(["Of bob"])
    held[0].continue_()
    say(page, "hi")
    expect(page.locator("#tasks strong")).to_have_text(["hi", "Of bob"])
    expect(page.locator("#tasks-problem")).to_be_empty()


def test_a_rebound_name_and_a_neighbouring_port_cannot_call(page, listen):
    agent = agent_with(echo)
    url = listen(agent)
    # A body without a type needs no preflight, so the browser sends it from any page.
    post = "([url, body]) => fetch(url, {method: 'POST', body: new Blob([body])}).then((r) => r.status, () => 0)"
    call = json.dumps(rpc("SendMessage", v1()))
    assert page.goto(url.replace("127.0.0.1", "rebound.test")).status == 403
    assert page.evaluate(post, ["/a2a", call]) == 403
    page.goto(listen(Agent("Neighbour")) + ".well-known/agent.json")
    assert page.evaluate(post, [url + "a2a", call]) == 0
    assert agent.stats()["total"] == 0
    page.goto(url)
    assert page.evaluate(post, ["/a2a", call]) == 200


def test_it_works_at_a_name_that_its_owner_gave_without_https(page, listen):
    port = free_port()
    listen(agent_with(echo, url=f"http://agent.test:{port}"), port)
    page.goto(f"http://agent.test:{port}")
    assert page.evaluate("isSecureContext") is False
    press(say(page, "copy me").locator("footer"), "Copy")
    page.locator("#text").press("Control+v")
    expect(page.locator("#text")).to_have_value("copy me")


def test_a_login_by_cookie_needs_no_token(page, listen):
    url = listen(agent_with(echo, auth=lambda request: request.headers.get("cookie") == "session=1" and "alice"))
    page.context.add_cookies([{"name": "session", "value": "1", "url": url}])
    page.goto(url)
    expect(say(page, "hi").locator(".artifact")).to_have_text("hi")
    expect(page.locator("#token")).to_be_hidden()
