"""`serve`: the curl line that it prints, and `--reload`."""

import json
import shlex
import subprocess
import sys
from dataclasses import dataclass
from datetime import date
from typing import Annotated, Literal

import pytest

from a2a_core import Agent, Bounds, Extension, Part, Request
from a2a_core.cli.first_call import curl_line

from ..envs import ROOT
from ..processes import Remote, running
from ..wire import echo, text_of, v1


@dataclass
class Leg:
    day: date
    cabin: Literal["first", "economy"]


def book(flight: str, legs: list[Leg], seats: Annotated[int, Bounds(ge=2)], scan: Part) -> str:
    return "booked"


def code(iata: Annotated[str, Bounds(pattern="^[A-Z]{3}$")]) -> str:
    return iata


@pytest.mark.parametrize(
    ("skills", "options", "answer"),
    [
        ({echo: {"once": True}}, {}, "Hello"),
        ({echo: {"examples": ["it's $HOME"]}}, {"dialects": ["0.3"]}, "it's $HOME"),
        ({echo: {}}, {"dialects": ["omniroute"]}, "Hello"),
        ({echo: {}}, {"extensions": [Extension("urn:x", required=True)]}, "Hello"),
        ({echo: {"scopes": ["admin"]}, code: {"default": True}, book: {}}, {}, "booked"),
        ({code: {"examples": ["FRA"]}}, {}, "FRA"),
        ({code: {}}, {}, "list-capabilities"),
    ],
)
def test_the_curl_line_calls_a_skill_that_takes_it(skills, options, answer):
    agent = Agent("Desk", **options)
    for function, own in skills.items():
        agent.skill(function, **own)
    *words, _, body = shlex.split(curl_line(agent, "http://localhost", "UNSET_KEY"))
    headers = [word.split(": ") for word in words[4::2]]
    result = json.loads(agent.handle(Request("POST", "/a2a", headers, body.encode())).body)["result"]
    assert answer in json.dumps(result.get("artifacts") or result["task"]["artifacts"])


def test_reload_survives_a_syntax_error_and_keeps_its_port(tmp_path):
    def until(text):
        return next(line for line in process.stdout if text in line)

    (tmp_path / "desk.py").write_text(
        "from a2a_core import Agent\nfrom lib.words import WORD\n"
        "agent = Agent('Desk')\nagent.skill(lambda ctx: WORD, id='say')"
    )
    words = tmp_path / "lib" / "words.py"
    words.parent.mkdir()
    words.write_text("WORD = 'one'")
    command = [sys.executable, "-m", "a2a_core", "serve", "desk:agent", "--reload", "--port", "0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with running(*command, cwd=tmp_path, env={"PYTHONPATH": str(ROOT)}, **pipes) as process:
        server = Remote(int(until(" is at ").split(":")[2].split()[0]))
        assert text_of(server.send(v1())) == "one"
        words.write_text("WORD = 'tw")
        assert until("SyntaxError") and until("Waiting for a change")
        words.write_text("WORD = 'two'")
        until(" is at ")
        assert text_of(server.send(v1())) == "two"
        process.terminate()
        assert process.wait(20) == 0
