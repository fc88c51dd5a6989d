"""The package as pip installs it, away from the checkout."""

import os
import subprocess
import sys

import pytest

from ..envs import ROOT
from .reader import Reader

PROGRAM = """
import sys
sys.path.insert(0, sys.argv[1])
from a2a_core import Agent, Request
agent = Agent("Installed", console=True)
agent.skill(lambda ctx: f"Hello, {ctx.text}", id="greet")
print(agent.send("Ada").text, agent.handle(Request("GET", "/", {"host": "localhost"})).status)
"""


def pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", *arguments, "-qq"], check=True)


@pytest.fixture(scope="module", params=["wheel", "git"])
def requirement(request, tmp_path_factory):
    if request.param == "git":
        return f"git+{ROOT.as_uri()}"
    folder = tmp_path_factory.mktemp("wheel")
    pip("wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    (wheel,) = folder.glob("a2a_core_stdlib-*-py3-none-any.whl")
    return wheel


def test_the_tutorial_works_from_start_to_end(tmp_path, requirement):
    programs = tmp_path / ".venv" / "bin"
    subprocess.run([sys.executable, "-m", "venv", programs.parent], check=True)
    subprocess.run([programs / "pip", "install", "-qq", requirement, "pytest"], cwd=tmp_path, check=True)
    with Reader(tmp_path, programs) as reader:
        reader.follow("tutorial.md")
        assert reader.commands[-1].endswith(" Rome")
        page = reader.server("20128").get("/")
        assert (page.status, page.headers["content-type"].partition(";")[0]) == (200, "text/html")


def test_an_install_needs_nothing_else(tmp_path, requirement):
    site = tmp_path / "site"
    pip("install", "--target", site, requirement)
    assert {path.name.partition("-")[0] for path in site.iterdir()} - {"bin"} == {"a2a_core", "a2a_core_stdlib"}
    assert (site / "a2a_core" / "py.typed").exists()
    output = subprocess.check_output([sys.executable, "-I", "-S", "-c", PROGRAM, site], cwd=tmp_path, text=True)
    assert output == "Hello, Ada 200\n"
    installed, written = (sorted(os.listdir(root / "a2a_core/console/static")) for root in (site, ROOT))
    assert installed == written
