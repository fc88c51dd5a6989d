"""Every public name has a docstring that fits its code, and a row in docs/reference.md."""

import ast
import inspect
import re
import textwrap
from importlib import import_module

import pytest

import a2a_core
from a2a_core.model.updates import Updates
from a2a_core.protocol.card_schemas import SkillSchema
from a2a_core.service.watching import Watch
from a2a_core.skills.registry import SkillOptions
from a2a_core.web.asgi import ASGI
from a2a_core.web.wsgi import WSGI

from .envs import ROOT

MODULES = ["", ".errors", ".jsonrpc", ".sse", ".client", ".gateway", ".stores.contract"]
MODULES += [".stores", ".web", ".web.lines", ".protocol.forms", ".cli", ".mcp"]
# A program is handed these, and has no need to import them or to make one.
HANDED_OUT = {"ASGI": ASGI, "WSGI": WSGI, "SkillSchema": SkillSchema, "Updates": Updates}
MADE_BY_THE_AGENT = {ASGI, WSGI, Watch, a2a_core.Context, a2a_core.Exchange, a2a_core.Service}
# A docstring may leave its arguments to another: "`send` for async code", or "those of `send`".
BORROWS = re.compile(r"\A`(\w+)` for |those of `([\w.]+)`")
ENTRIES = re.compile(r"^    ([*\w]+(?:, [*\w]+)*):", re.MULTILINE)
SAYS_ITS_RESULT = re.compile(r"\A(The|A|An|All|One|This|Whether|When) |^Returns:", re.MULTILINE)


def public_names():
    """Each public value, under the shortest name that imports it."""
    names = dict(HANDED_OUT)
    for suffix in MODULES:
        module = import_module(f"a2a_core{suffix}")
        for name in module.__all__:
            if not suffix or name not in a2a_core.__all__:
                names[f"{suffix}.{name}".lstrip(".")] = getattr(module, name)
    return names


NAMES = public_names()


def own_classes(kind):
    return [base for base in kind.__mro__ if base.__module__.startswith(("a2a_core", __name__))]


def members(kind):
    """The public methods and properties of a class, each with its definitions, nearest first."""
    found = {}
    for base in own_classes(kind) if inspect.isclass(kind) else ():
        for name, value in vars(base).items():
            is_field = inspect.ismemberdescriptor(value) or name in getattr(base, "_fields", ())
            if hasattr(value, "__get__") and not is_field and not name.startswith(("_", "test_")):
                found.setdefault(name, []).append(getattr(value, "__func__", value))
    return found


def own_doc(value):
    doc = inspect.cleandoc(value.__doc__ or "")
    is_generated = inspect.isclass(value) and doc.startswith(f"{value.__name__}(")  # by `dataclass`
    return "" if is_generated else doc


def with_borrowed(doc, kind):
    for first, later in BORROWS.findall(doc):
        owner, _, name = (first or later).rpartition(".")
        doc += "\n\n" + own_doc(getattr(NAMES[owner] if owner else kind, name))
    return doc


def described(doc):
    """The names in a docstring's entries."""
    sections = re.findall(r"^Args:\n((?:    .*\n?)+)", doc, re.MULTILINE)
    return {name.lstrip("*") for names in ENTRIES.findall("".join(sections)) for name in names.split(", ")}


def named(doc):
    entries = {name.lstrip("*") for names in ENTRIES.findall(doc) for name in names.split(", ")}
    return entries | set(re.findall(r"`(\w+)`", doc))


def parameters(function):
    """The names of a function's parameters, and the keys of its `**options`."""
    function = inspect.unwrap(function)
    names, keys = [], []
    for name, parameter in list(inspect.signature(function).parameters.items()):
        if unpacked := re.fullmatch(r"Unpack\[(\w+)\]", str(parameter.annotation)):
            keys += function.__globals__[unpacked[1]].__annotations__
        elif name == "options" and function is a2a_core.SkillRegistry.register:
            keys += SkillOptions.__annotations__
        elif name not in ("self", "cls", "_cls"):
            names.append(name)
    return names, keys


def raised(function):
    """The classes that a function's own `raise` statements name."""
    if inspect.unwrap(function).__code__.co_filename.startswith("<"):  # generated, as by `dataclass`
        return set()
    tree = ast.parse(textwrap.dedent(inspect.getsource(function)))
    calls = [node.exc for node in ast.walk(tree) if isinstance(node, ast.Raise) and isinstance(node.exc, ast.Call)]
    return {call.func.id for call in calls if isinstance(call.func, ast.Name) and call.func.id[0].isupper()}


def gaps(function, doc, shared=""):
    """What `doc` fails to say of a function. Options that all methods take may be in `shared`."""
    names, keys = parameters(function)
    missing = {*names} - named(doc) | {*keys} - named(doc) - named(shared)
    yield from (f"does not name `{name}`" for name in sorted(missing))
    yield from (f"does not say that it raises {name}" for name in sorted(raised(function)) if name not in doc)
    has_result = function.__annotations__.get("return") not in (None, "None")
    if has_result and not SAYS_ITS_RESULT.search(doc):
        yield "has no Returns, and does not begin with its result"


def strays(function, doc):
    known = {*inspect.signature(function).parameters, *parameters(function)[1]}
    yield from (f"describes `{name}`, which it does not take" for name in sorted(described(doc) - known))


def faults(name, value):
    if inspect.isfunction(value):
        found = [*gaps(value, own_doc(value)), *strays(value, own_doc(value))]
    elif inspect.isclass(value):
        found = list(class_faults(value))
    else:
        return []  # a constant cannot have a docstring
    return [f"{name} {fault}" for fault in (found if own_doc(value) else ["has no docstring"])]


def class_faults(kind):
    bases = own_classes(kind)
    makers = [vars(base).get(name) for base in bases for name in ("__init__", "__post_init__")]
    makers = [maker for maker in makers if inspect.isfunction(maker)]
    class_doc = "\n\n".join(map(own_doc, bases))
    if makers and kind not in MADE_BY_THE_AGENT:
        doc = with_borrowed(f"{class_doc}\n\n{own_doc(makers[0])}", kind)
        for maker in [makers[0], *(maker for maker in makers[1:] if maker.__name__ == "__post_init__")]:
            yield from gaps(maker, doc)
        yield from strays(makers[0], f"{own_doc(kind)}\n\n{own_doc(makers[0])}")
    for name, definitions in members(kind).items():
        doc = "\n\n".join(filter(None, map(own_doc, definitions)))
        if not doc:
            yield f".{name} has no docstring"
        elif inspect.isfunction(definitions[0]):
            found = [*gaps(definitions[0], with_borrowed(doc, kind), class_doc), *strays(definitions[0], doc)]
            yield from (f".{name} {fault}" for fault in found)


def test_docstrings_name_the_arguments_the_result_and_the_errors():
    assert [fault for name, value in NAMES.items() for fault in faults(name, value)] == []


def test_each_kind_of_gap_is_noticed():
    class Sample:
        """A class.

        Args:
            gone: It was renamed.
        """

        def __init__(self, size):
            raise ValueError("no")

        def bare(self):
            pass

        def count(self, things, start) -> int:
            """Count `things` from the start."""

    assert faults("Sample", Sample) == [
        "Sample does not name `size`",
        "Sample does not say that it raises ValueError",
        "Sample describes `gone`, which it does not take",
        "Sample .bare has no docstring",
        "Sample .count does not name `start`",
        "Sample .count has no Returns, and does not begin with its result",
    ]


@pytest.fixture(scope="module")
def rows():
    """For each name in the reference, the rest of its row."""
    page = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    return dict(re.findall(r"^\| \[`([\w.]+)`\]\([\w-]+\.md[#\w-]*\) \| (\w.*) \|$", page, re.MULTILINE))


def test_the_reference_has_a_row_with_a_link_for_each_public_name(rows):
    assert rows.keys() == NAMES.keys()


def test_a_row_names_the_methods_and_properties_of_its_class(rows):
    missing = []
    for name, row in rows.items():
        listed = named(row)
        if isinstance(NAMES.get(name), type) and issubclass(NAMES[name], a2a_core.A2AError):
            listed |= named(rows["A2AError"])
        for other in re.findall(r"members of `([\w.]+)`", row):
            listed |= named(rows[other])
        missing += [f"{name}.{member}" for member in members(NAMES.get(name)) if member not in listed]
    assert missing == []
