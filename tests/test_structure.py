"""The layers, and what a vendored copy relies on."""

import ast
import re
import shutil
import subprocess
import sys
from collections import Counter
from graphlib import TopologicalSorter

import pytest

from .envs import ROOT

PACKAGE = ROOT / "a2a_core"
# A module may import those that stand before it. Only `optional_import` may reach further.
LAYERS = [
    *("errors", "support", "jsonrpc", "sse", "model", "signing", "stores", "tasks", "skills", "typed"),
    *("checkpoints", "service", "replay", "workers", "web", "protocol", "omniroute", "push", "console", "in_process"),
    *("agent", "client", "__init__", "mcp", "gateway", "cli", "__main__"),
]
MANUAL = (ROOT / "docs" / "parts.md").read_text(encoding="utf-8")
# Each optional part in the manual's table, with those that need it.
REMOVALS = {
    part: [part, *re.findall(r"`([\w/.]+)`", needed_by)]
    for part, needed_by in re.findall(r"^\| `([\w/.]+)` \| [\d,]+ \|[^|]*\|([^|]*)\|$", MANUAL, re.MULTILINE)
}
REMOVALS["all"] = list(REMOVALS)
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
    """Like `ast.walk`, without what only a type checker reads, and without optional imports."""
    yield node
    is_for_types = isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"
    if isinstance(node, ast.With) and ast.unparse(node.items[0]) == "optional_import()":
        return
    for child in node.orelse if is_for_types else ast.iter_child_nodes(node):
        yield from running_nodes(child)


def layer(module):
    _, top, *_ = f"{module}.__init__".split(".")
    return LAYERS.index(top)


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


def test_no_two_modules_or_classes_share_a_name(trees):
    modules = [path.stem for path in trees if path.stem != "__init__"]
    classes = [node.name for tree in trees.values() for node in tree.body if isinstance(node, ast.ClassDef)]
    public = [name for name in classes if not name.startswith("_")]
    assert [name for name, count in Counter(modules + public).items() if count > 1] == []


def loaded_by(program):
    names = run(f"{program}\nprint(*sys.modules)", ROOT).split()
    return {name.removeprefix("a2a_core.") for name in names if name.startswith("a2a_core.")}


def test_a_small_agent_loads_no_optional_part():
    program = "from a2a_core import Agent, Request\n" + GREET.replace('"Vendored"', '"Small", dialects=["1.0"]')
    loaded = loaded_by(program)
    optional = {part.removesuffix(".py").rstrip("/").replace("/", ".") for part in REMOVALS["all"]}
    assert ("agent" in loaded, loaded & optional) == (True, set())


@pytest.mark.parametrize(
    ("program", "folders"),
    [
        ("import a2a_core.sse", "sse"),
        ("import a2a_core.jsonrpc", "jsonrpc errors support"),
        ("import a2a_core; a2a_core.SkillRegistry().register(lambda ctx: 1, id='a')", "errors support model skills"),
        ("import a2a_core; a2a_core.TaskManager().create('a')", "errors support model stores tasks"),
    ],
)
def test_each_piece_loads_only_its_own_layers(program, folders):
    assert {name.partition(".")[0] for name in loaded_by(program)} == {*folders.split()}


def test_what_is_built_on_top_keeps_to_the_manual(trees):
    reference = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    documented = set(re.findall(r"^\| \[`([\w.]+)`\]", reference, re.MULTILINE))
    documented |= {f"errors.{name}" for name in documented}
    modules = {name.rpartition(".")[0] for name in documented}
    examples = {path: ast.parse(path.read_text("utf-8")) for path in (ROOT / "examples").glob("*.py")}
    gateway = {path: tree for path, tree in trees.items() if path.parent.name in ("gateway", "mcp")}
    used = set()
    for path, tree in (examples | gateway).items():
        imported = {}
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                assert not any(alias.name.startswith("a2a_core") for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and (node.level == 2 or node.module and "a2a_core" in node.module):
                source = (node.module or "").removeprefix("a2a_core")
                imported |= {alias.name: f"{source}.{alias.name}".lstrip(".") for alias in node.names}
        used |= {(path.name, name) for name in imported.values() if name not in modules}
        for node in ast.walk(tree):
            owner = ast.unparse(node.value) if isinstance(node, ast.Attribute) else None
            if imported.get(owner) in modules:
                used.add((path.name, f"{imported[owner]}.{node.attr}"))
            elif owner not in (None, "self", "super()") and re.match("_(?!_|asdict)", node.attr):
                used.add((path.name, f"{owner}.{node.attr}"))
    may_use_support = {path.name for path in gateway}
    strays = {(file, name) for file, name in used if name not in documented}
    assert {(file, name) for file, name in strays if not (file in may_use_support and name[:8] == "support.")} == set()
    assert ("pieces_server.py", "protocol.forms.write_card") in used


def test_a_typed_skill_loads_no_slow_module():
    program = "from a2a_core import Agent\ndef add(a: int, b: int = 1) -> int: return a + b\n"
    program += "agent = Agent('a'); agent.skill(add); print(agent.send(data={'a': 1}).text, *sys.modules)"
    answer, *loaded = run(program, ROOT).split()
    assert (answer, {"decimal", "difflib", "fractions"} & set(loaded)) == ("2", set())


def copy_without(parts, folder):
    copy = folder / "framework" / "vendor" / "agents"
    removed = {PACKAGE / part for part in parts}

    def is_left_out(path):
        return path in removed or path.name == "__pycache__"

    shutil.copytree(PACKAGE, copy, ignore=lambda at, names: [n for n in names if is_left_out(PACKAGE / at / n)])
    return copy


@pytest.mark.parametrize("part", REMOVALS)
def test_a_renamed_copy_works_inside_another_package_without(part, tmp_path):
    copy = copy_without(REMOVALS[part], tmp_path)
    program = f"from framework.vendor.agents import Agent, Request\n{GREET}"
    for path in copy.rglob("*.py"):
        if path.stem not in ("__main__", "omniroute_calls"):  # the command line's, and the client's OmniRoute
            program += f"import framework.vendor.{module_name(path, copy)}\n"
    program += "import inspect, framework.vendor.agents as agents; inspect.getmembers(agents)"
    assert run(program, tmp_path) == "Hello, Ada 200\n"


@pytest.mark.parametrize(
    ("part", "use"),
    [
        ("typed", "agent.skill(lambda: 1, id='typed')"),
        ("typed", "agents.Message([agents.Part(data=1)]).parse(int)"),
        ("omniroute", "agents.Agent('a', dialects=['omniroute'])"),
        ("console", "agents.Agent('a', console=True)"),
        ("push", "agents.Agent('a', push=True)"),
        ("client", "agents.Client"),
        ("stores/sql", "agents.SQLiteStore"),
        ("workers", "agents.TaskManager(type('Shared', (agents.MemoryStore,), {'shared': True})())"),
        ("checkpoints", "agent.skill(lambda ctx: ctx.step('a', int), id='step'); raise agent.send()._cause"),
    ],
)
def test_a_part_that_was_deleted_is_named(part, use, tmp_path):
    copy_without([part], tmp_path)
    program = "import logging; logging.disable()\nfrom framework.vendor import agents\nagent = agents.Agent('a')\n"
    program += f"try:\n    {use}\nexcept ImportError as error:\n    print(error)"
    assert run(program, tmp_path) == f"This needs {part}, which this copy of framework.vendor.agents lacks\n"
