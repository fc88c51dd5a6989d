"""A request's options, however the caller spells them. A limit is never dropped in silence."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from typing import Any

from .. import Context
from ..errors import invalid
from .fields import Fields

_OPTIONS = (
    *("model", "combo", "budget", "role", "max_tokens", "temperature", "stop"),
    *("capability", "range", "skill"),
    *("targets", "judge", "judgeModel", "minPanel", "stragglerGraceMs", "panelHardTimeoutMs"),
)
# The keys of these tables are spelled as `_letters` gives them.
_SPELLINGS = {name.replace("_", "").lower(): name for name in _OPTIONS} | {
    "maxcompletiontokens": "max_tokens",
    "maxoutputtokens": "max_tokens",
    "maxnewtokens": "max_tokens",
    "stopsequences": "stop",
}
# A slip in a shorter name often gives a word that callers use for their own ends, such as "mode".
_LONG_NAMES = ("budget", "maxtokens", "maxcompletiontokens", "maxoutputtokens", "temperature")
_SPENDING_LIMIT = re.compile(
    "budget|max(imum)?(cost|spend|price|usd)|(cost|spend|spending|price)(limit|cap)"
)
_CONTAINERS = ("metadata", "meta", "options", "params", "config")
_SIMILAR = 0.82  # one wrong letter in six
_LONGEST_KEY = 40


def read_options(ctx: Context) -> Fields:
    """The options in a request's data, params and metadata. The later ones win.

    Raises:
        InvalidParams: A key seems to be a misspelled option, or two spellings of one disagree.
    """
    sources = [ctx.params, ctx.metadata]
    if holds_only_options(ctx.data):
        sources.insert(0, ctx.data)
    options: dict[str, Any] = {}
    for part in ctx.message.parts:  # its other keys are the caller's own
        if (budget := _options_in(part.metadata or {}).get("budget")) is not None:
            options["budget"] = budget
    for source in sources:
        for table in _with_nested(source):
            options |= _options_in(table)
    return Fields(options, invalid)


def holds_only_options(data: Any) -> bool:
    """Whether a data part is meant for the gateway, and not for the model."""
    return isinstance(data, dict) and all(_is_for_gateway(*item) for item in data.items())


def _is_for_gateway(key: str, value: Any) -> bool:
    if _is_container(key, value):
        return bool(value) and holds_only_options(value)
    return _letters(key) in _SPELLINGS or _name_meant(key, value) is not None


def _with_nested(table: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    yield table
    for key, value in table.items():
        if _is_container(key, value):
            yield from _with_nested(value)


def _options_in(table: Mapping[str, Any]) -> dict[str, Any]:
    options: dict[str, Any] = {}
    for key, value in table.items():
        if value is None:
            continue
        name = _SPELLINGS.get(_letters(key))
        if name and options.setdefault(name, value) != value:
            raise invalid(name, "is given twice, with different values")
        if not name and (meant := _name_meant(key, value)):
            raise invalid(ascii(key), f"is not an option; did you mean {meant}?")
    return options


def _name_meant(key: str, value: Any) -> str | None:
    """The option for which an unknown key is most likely a mistake."""
    letters = _letters(key)
    if _SPENDING_LIMIT.search(letters) and _is_amount(value):
        return "budget"
    for name in ("model", "combo"):
        if sorted(letters) == sorted(name):
            return name
    similar = get_close_matches(letters, _LONG_NAMES, 1, _SIMILAR)
    if similar and _is_amount(value):
        return _SPELLINGS[similar[0]]
    return None


def _is_container(key: str, value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    return bool(get_close_matches(_letters(key), _CONTAINERS, 1, _SIMILAR))


def _is_amount(value: Any) -> bool:
    if isinstance(value, str):
        return bool(re.fullmatch(r"[$ ]*[\d.,]+[ USDusd$]*", value))
    return type(value) in (int, float)


def _letters(key: str) -> str:
    """A key without its case, spaces and punctuation. A long one is no option, and gives none."""
    if len(key) > _LONGEST_KEY:
        return ""
    return re.sub(r"[\W_]", "", key.lower())
