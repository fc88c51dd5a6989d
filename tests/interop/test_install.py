"""The package as pip installs it, away from the checkout."""

import os
import subprocess
import sys

import pytest

from ..envs import ROOT

PROGRAM = """
import sys
sys.path.insert(0, sys.argv[1])
from a2a_core import Agent, Request
agent = Agent("Installed", console=True)
agent.skill(lambda ctx: f"Hello, {ctx.text}", id="greet")
print(agent.send("Ada").text, agent.handle(Request("GET", "/", {"host": "localhost"})).status)
"""


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_needs_nothing_else(tmp_path, source):
    def pip(*arguments):
        subprocess.run([sys.executable, "-m", "pip", *arguments, "-qq"], cwd=tmp_path, check=True)

    requirement = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        pip("wheel", "--no-deps", ROOT)
        (requirement,) = tmp_path.glob("a2a_core_stdlib-*-py3-none-any.whl")
    site = tmp_path / "site"
    pip("install", "--target", site, requirement)
    assert {path.name.partition("-")[0] for path in site.iterdir()} - {"bin"} == {"a2a_core", "a2a_core_stdlib"}
    assert (site / "a2a_core" / "py.typed").exists()
    output = subprocess.check_output([sys.executable, "-I", "-S", "-c", PROGRAM, site], cwd=tmp_path, text=True)
    assert output == "Hello, Ada 200\n"
    installed, written = (sorted(os.listdir(root / "a2a_core/console/static")) for root in (site, ROOT))
    assert installed == written
