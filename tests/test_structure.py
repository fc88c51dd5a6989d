"""The layers, and what a vendored copy relies on."""

import ast
import shutil
import subprocess
import sys
from graphlib import TopologicalSorter

import pytest

from .envs import ROOT

PACKAGE = ROOT / "a2a_core"
# A module may import those that stand before it.
LAYERS = [
    *("errors", "support", "jsonrpc", "sse", "model signing stores tasks skills typed checkpoints"),
    *("service workers web protocol omniroute push console agent client __init__", "gateway", "cli", "__main__"),
]
LAYERS[4:6] = [" ".join(LAYERS[4:6])]  # their imports still point both ways
# What to delete in order to do without each optional part.
REMOVALS = {
    "client": ["client", "cli"],
    "gateway": ["gateway"],
    "cli": ["cli"],
    "console": ["console"],
    "sql": ["stores/sql"],
    "all": ["client", "cli", "console", "gateway", "stores/sql", "signing.py"],
}
GREET = """
agent = Agent("Vendored")
assert threading.active_count() == 1
@agent.skill
async def greet(ctx):
    yield "Hello, "
    yield ctx.text
print(agent.send("Ada").text, agent.handle(Request("GET", "/.well-known/agent.json")).status)
"""


def module_name(path, package=PACKAGE):
    parts = path.relative_to(package.parent).with_suffix("").parts
    return ".".join(parts).removesuffix(".__init__")


@pytest.fixture(scope="module")
def trees():
    return {path: ast.parse(path.read_text("utf-8")) for path in PACKAGE.rglob("*.py")}


@pytest.fixture(scope="module")
def graph(trees):
    """For each module, the modules that it imports, at the top or in a function."""
    modules = set(map(module_name, trees))
    return {module_name(path): set(imports(path, tree, modules)) for path, tree in trees.items()}


def imports(path, tree, modules):
    for node in running_nodes(tree):
        if isinstance(node, ast.Import):
            assert not any(alias.name.startswith(PACKAGE.name) for alias in node.names), path
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level == 0:
            assert not node.module.startswith(PACKAGE.name), f"{path} would break a renamed copy"
            yield node.module
        elif isinstance(node, ast.ImportFrom):
            base = module_name(path.parents[node.level - 1] / "__init__.py")
            source = ".".join(filter(None, (base, node.module)))
            for alias in node.names:
                submodule = f"{source}.{alias.name}"
                yield submodule if submodule in modules else source


def running_nodes(node):
    """Like `ast.walk`, without what only a type checker reads."""
    yield node
    is_for_types = isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"
    for child in node.orelse if is_for_types else ast.iter_child_nodes(node):
        yield from running_nodes(child)


def layer(module):
    _, top, *_ = f"{module}.__init__".split(".")
    return next(number for number, names in enumerate(LAYERS) if top in names.split())


def run(program, folder):
    """What a program prints, with `folder` on its path and no installed package."""
    program = f"import sys, threading\nsys.path.insert(0, {str(folder)!r})\n{program}"
    command = [sys.executable, "-I", "-S", "-c", program]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.stderr == ""
    return done.stdout


def test_imports_are_standard_or_point_down(graph):
    for module, imported in graph.items():
        for name in imported:
            if name in graph:
                assert layer(name) <= layer(module), f"{module} imports {name}"
            else:
                assert name.partition(".")[0] in sys.stdlib_module_names, f"{module} imports {name}"


def test_there_is_no_import_circle(graph):
    order = list(TopologicalSorter(graph).static_order())  # its CycleError names the circle
    assert order.index("a2a_core.errors") < order.index("a2a_core.agent")


def test_every_public_module_class_and_function_has_a_docstring(trees):
    missing = []
    for path, tree in trees.items():
        if path.stem != "__main__" and not ast.get_docstring(tree):
            missing.append(module_name(path))
        for node in tree.body:
            is_definition = isinstance(node, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef)
            if is_definition and not node.name.startswith("_") and not ast.get_docstring(node):
                missing.append(f"{module_name(path)}.{node.name}")
    assert missing == []


def test_an_agent_loads_no_optional_part():
    program = f"from a2a_core import Agent, Request\n{GREET}print(*sys.modules)"
    loaded = set(run(program, ROOT).split())
    optional = {module_name(PACKAGE / place) for place in REMOVALS["all"]}
    assert "a2a_core.agent" in loaded
    assert loaded & optional == set()
    assert "a2a_core.typed.plans" not in loaded


def test_a_typed_skill_loads_no_slow_module():
    program = "from a2a_core import Agent\ndef add(a: int, b: int = 1) -> int: return a + b\n"
    program += "agent = Agent('a'); agent.skill(add); print(agent.send(data={'a': 1}).text, *sys.modules)"
    answer, *loaded = run(program, ROOT).split()
    assert (answer, {"decimal", "difflib", "fractions"} & set(loaded)) == ("2", set())


@pytest.mark.parametrize("part", REMOVALS)
def test_a_renamed_copy_works_inside_another_package_without(part, tmp_path):
    copy = tmp_path / "framework" / "vendor" / "agents"
    removed = {PACKAGE / place for place in REMOVALS[part]}

    def is_left_out(path):
        return path in removed or path.name == "__pycache__"

    shutil.copytree(PACKAGE, copy, ignore=lambda at, names: [n for n in names if is_left_out(PACKAGE / at / n)])
    program = f"from framework.vendor.agents import Agent, Request\n{GREET}"
    for path in copy.rglob("*.py"):
        if path.stem != "__main__":  # it is the command line's
            program += f"import framework.vendor.{module_name(path, copy)}\n"
    assert run(program, tmp_path) == "Hello, Ada 200\n"
