"""The examples in the README and the manual pass mypy as a user's code."""

import os
import re
import subprocess

from ..envs import PAGES, ROOT, python_with

BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
NAMES_A_FILE = re.compile(r"# [\w.]+\.py")
PROMISES = """
from typing import Any, assert_type
from a2a_core import Agent, AsyncClient, Context, Message, Part, TaskState

agent = Agent("Typed")

@agent.skill
def act(ctx: Context) -> str:
    assert_type(ctx.message, Message)
    assert_type(ctx.history, list[Message])
    assert_type(ctx.conversation, list[Message])
    assert_type(ctx.files, list[Part])
    assert_type(ctx.headers, dict[str, str])
    assert_type(ctx.params, dict[str, Any])
    assert_type(ctx.metadata, dict[str, Any])
    assert_type(ctx.state, dict[str, Any])
    return ctx.text

@agent.skill(default=True)
def add(first: int, second: int = 1) -> int:
    return first + second

agent.skill(add, id="plus", tags=["sum"], ttl=1)
agent.skill(once="yes")  # type: ignore[call-overload]
agent.skill(add, no_such_option=1)  # type: ignore[call-overload]
Agent("Typed", streaming="no")  # type: ignore[arg-type]
assert_type(add(1, second=2), int)
add("1")  # type: ignore[arg-type]
assert_type(agent.tasks.get("id").parse(list[int]), list[int])

async def call(client: AsyncClient) -> TaskState:
    task = await client.send("a", timeout=1, headers={"X-Team": "a"})
    task.no_such_field  # type: ignore[union-attr]
    if isinstance(task, Message):
        print(task.parts)
    async with client.stream("a") as stream:
        print(stream.result.text)
    return (await client.get(agent.send("a"))).state
"""


def programs():
    """Each page as one program, and apart from it each block that names a file."""
    for page in PAGES:
        name = page.stem.lower().replace("-", "_")
        shared = ""
        for number, block in enumerate(BLOCK.findall(page.read_text(encoding="utf-8"))):
            if NAMES_A_FILE.match(block):
                yield f"page_{name}_{number}", block
            else:
                shared += block
        yield f"page_{name}", shared


def test_examples_pass_mypy(tmp_path):
    for name, program in [*programs(), ("promises", PROMISES)]:
        (tmp_path / f"{name}.py").write_text(program, encoding="utf-8")
    flags = ["--check-untyped-defs", "--warn-unused-ignores", "--ignore-missing-imports"]
    done = subprocess.run(
        [python_with("ruff", "mypy"), "-m", "mypy", *flags, "--follow-imports=silent", "."],
        cwd=tmp_path,
        env={**os.environ, "MYPYPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
