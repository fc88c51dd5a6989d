"""Browsers, and agents on loopback for them to open. $CHROMIUM and $FIREFOX name ones that are not on the path."""

import os
import shutil
import subprocess
import sys
import threading

import pytest

from a2a_core.cli.server import Server

from ...envs import BROWSER, python_with

_WHERE = "import sysconfig; print(sysconfig.get_path('purelib'))"
sys.path.append(subprocess.check_output([python_with(*BROWSER), "-c", _WHERE], text=True).strip())

from playwright.sync_api import expect, sync_playwright  # noqa: E402

FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-proxy-server",
    # No name is looked up, and those under .test lead to this machine.
    "--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
PREFERENCES = {
    "network.dns.disabled": True,
    "network.trr.mode": 5,  # nor is a name looked up over HTTPS
    "network.proxy.type": 0,
    "toolkit.telemetry.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
}
expect.set_options(timeout=15_000)


@pytest.fixture(scope="package")
def driver():
    """It lasts only for this folder, since it keeps an event loop on the main thread."""
    with sync_playwright() as started:
        yield started


@pytest.fixture(scope="package")
def chromium(driver):
    program = os.environ.get("CHROMIUM") or shutil.which("chromium")
    assert program, "These tests need chromium"
    return driver.chromium.launch(executable_path=program, args=FLAGS)


@pytest.fixture(scope="package")
def firefox(driver):
    """The channel has Playwright speak WebDriver BiDi, which needs no build of its own."""
    program = os.environ.get("FIREFOX") or shutil.which("firefox-esr") or shutil.which("firefox")
    if not program:
        pytest.skip("Firefox is not installed")
    return driver.firefox.launch(channel="moz-firefox", executable_path=program, firefox_user_prefs=PREFERENCES)


@pytest.fixture
def page(request):
    """A new tab. An uncaught error, a breach of the policy, an alert or a new window fails the test."""
    browser = request.getfixturevalue(getattr(request, "param", "chromium"))
    context = browser.new_context(viewport={"width": 1280, "height": 800})
    context.set_default_timeout(15_000)
    page = context.new_page()
    faults = []
    page.on("pageerror", lambda error: faults.append(error.stack))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("popup", lambda popup: faults.append(popup.url))
    page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
    yield page
    context.close()
    assert faults == []


@pytest.fixture
def listen():
    """Serves an agent on the built-in server, and gives its address."""
    servers = []

    def start(agent, port=0):
        servers.append(Server(agent, "127.0.0.1", port))
        threading.Thread(target=servers[-1].serve_forever, args=(0.02,), daemon=True).start()
        return f"http://127.0.0.1:{servers[-1].server_port}/"

    yield start
    for server in servers:
        server.agent.close(0)
        server.stop()


@pytest.fixture
def show(page, listen):
    """Opens the console of an agent."""

    def open_console(agent):
        page.goto(listen(agent))
        expect(page.locator("#app")).to_be_visible()
        return agent

    return open_console
