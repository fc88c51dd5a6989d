"""Patterns mean what JSON Schema says. The expected outcomes are those of ECMA-262 with the `u` flag."""

from typing import Annotated

import pytest

from a2a_core.typed.bounds import Bounds
from a2a_core.typed.compiling import plan_for
from a2a_core.typed.plans import Mismatch


@pytest.mark.parametrize(
    ("pattern", "taken", "refused"),
    [
        (r"^\d{2}$", "12", "\u0661\u0662"),
        (r"^\w+$", "a_1", "é"),
        (r"^[^\W]$", "a", "é"),
        (r"a\b", "aé", "ab"),
        (r"^\B$", "", "a"),
        ("^eu$|^us$", "eu", "eu\n"),
        (r"^(a\\$)", "a\\", "a\\\n"),
        ("^[$.]$", "$", "a"),
        ("^.+$", "\U0001f600", "a\rb"),
        ("^.$", "\x85", "\u2028"),
        (r"^\s$", "\ufeff", "\x1c"),
        (r"^[a\s]$", "\xa0", "\x85"),
        (r"^\S$", "\x85", "\u3000"),
        (r"^[a\S]$", "\x1c", "\ufeff"),
        (r"^[\\s]$", "s", " "),
        (r"^(?!b)(?:[\-\]]|\x41|\u00e9){1,2}?$", "-é", "b"),
    ],
)
def test_a_pattern_finds_what_json_schema_finds(pattern, taken, refused):
    plan = plan_for(Annotated[str, Bounds(pattern=pattern)])
    assert plan.document(for_output=False)["pattern"] == pattern
    assert plan.from_json(taken) == taken
    with pytest.raises(Mismatch, match="must match"):
        plan.from_json(refused)


@pytest.mark.parametrize(
    "pattern",
    [
        *(r"\Aa", r"a\Z", "(?i)a", "(?i:a)", "(?P<a>b)", "(?#a)", "(?>a)", "a++", "a{,3}", r"(a)?\1"),
        *("[]a]", "[^]a]", "a{", "a]", r"a\-b", r"\a", r"\01", r"\U0001f600", r"\ud83d\ude00", "(?=a)*", r"\p{L}"),
    ],
)
def test_a_pattern_that_the_two_would_read_differently_is_refused(pattern):
    with pytest.raises(TypeError, match="cannot be used"):
        plan_for(Annotated[str, Bounds(pattern=pattern)])
