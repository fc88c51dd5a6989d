"""The layers, and what a vendored copy relies on."""

import ast
import shutil
import subprocess
import sys

from .envs import ROOT

PACKAGE = ROOT / "a2a_core"
# A module may import those that stand before it.
LAYERS = [
    *("errors", "support", "jsonrpc", "sse", "model", "signing", "stores", "tasks", "skills", "service"),
    *("dialects", "push", "endpoint", "hosts", "agent"),
    *("client", "__init__", "demo", "launch", "cli", "__main__", "gateway"),
]
OPTIONAL = ["gateway", "client", "push", "cli", "sql"]


def imports(path):
    """What a file imports when it is loaded or run, as (level, name) pairs."""
    tree = ast.parse(path.read_text(encoding="utf-8"))
    tree.body = [node for node in tree.body if "TYPE_CHECKING" not in ast.dump(getattr(node, "test", ast.Pass()))]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((0, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ((node.level, node.module or alias.name) for alias in node.names)


def test_imports_are_standard_or_point_down():
    for path in PACKAGE.rglob("*.py"):
        place = path.relative_to(PACKAGE).with_suffix("").parts
        for level, name in imports(path):
            top = name.partition(".")[0]
            if level == 0:
                assert top in sys.stdlib_module_names, f"{path} imports {name}"
            elif level == len(place):
                target = top if top in LAYERS else "__init__"
                assert LAYERS.index(target) <= LAYERS.index(place[0]), f"{path} imports {name}"


def test_a_renamed_and_trimmed_copy_works_inside_another_package(tmp_path):
    copy = tmp_path / "framework" / "vendor" / "agents"
    shutil.copytree(PACKAGE, copy, ignore=shutil.ignore_patterns("__pycache__", *OPTIONAL))
    program = f"""
import sys, threading
sys.path.insert(0, {str(tmp_path)!r})
from framework.vendor.agents import Agent, Request
agent = Agent("Vendored")
assert threading.active_count() == 1
@agent.skill
async def greet(ctx):
    yield "Hello, "
    yield ctx.text
print(agent.send("Ada").text, agent.handle(Request("GET", "/.well-known/agent.json")).status)
"""
    done = subprocess.run([sys.executable, "-I", "-S", "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("Hello, Ada 200\n", "")
