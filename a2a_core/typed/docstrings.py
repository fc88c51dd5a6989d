"""Descriptions from a docstring in Google's, NumPy's or Sphinx's style."""

from __future__ import annotations

import inspect
import re
from collections.abc import Iterator
from typing import NamedTuple

_PARAMETERS = (
    *("args", "arguments", "parameters", "params", "attributes"),
    *("keyword args", "keyword arguments", "other parameters"),
)
_RESULTS = ("returns", "return", "yields", "yield")
_OTHERS = ("raises", "example", "examples", "note", "notes", "see also", "warning", "warnings")
_SPHINX_PARAMETER = r":(?:param|parameter|arg|argument|key|keyword|ivar|var) (?:[^:]* )?(\w+):(.*)"
_SPHINX_RESULT = r":(?:returns?|yields?):(.*)"
_GOOGLE_PARAMETER = r"(?:[-*] +)?(\w+) *(?:\(.*?\))? *:(.*)"


class Docstring(NamedTuple):
    """What a docstring says."""

    summary: str
    parameters: dict[str, str]
    result: str


class _Section(NamedTuple):
    title: str
    is_numpy: bool
    lines: list[str]


def parse(text: str | None) -> Docstring:
    """Read a docstring. What is in none of the styles is passed over."""
    lines = inspect.cleandoc(text or "").splitlines()
    opening, *sections = _sections(lines)
    first_paragraph = re.split(r"\n\s*\n|^:\w", "\n".join(opening.lines), flags=re.MULTILINE)[0]
    parameters: dict[str, str] = {}
    result = ""
    for head, body in _entries(lines):
        if match := re.fullmatch(_SPHINX_PARAMETER, head):
            parameters[match[1]] = _joined(match[2], body)
        elif match := re.fullmatch(_SPHINX_RESULT, head):
            result = _joined(match[1], body)
    for section in sections:
        if section.title in _PARAMETERS:
            parameters |= _parameters(section)
        elif section.title in _RESULTS and section.is_numpy:  # the head is the type
            result = _joined(*(body for _, body in _entries(section.lines)))
        elif section.title in _RESULTS:
            result = _joined("\n".join(section.lines).strip().partition("\n\n")[0])
    return Docstring(_joined(first_paragraph), parameters, result)


def _sections(lines: list[str]) -> list[_Section]:
    sections = [_Section("", False, [])]
    for line, following in zip(lines, [*lines[1:], ""], strict=False):
        title = line.rstrip().lower()
        if title and re.fullmatch(r"\s*-{3,}\s*", following):
            sections.append(_Section(title, True, []))
        elif title.endswith(":") and title[:-1] in (*_PARAMETERS, *_RESULTS, *_OTHERS):
            sections.append(_Section(title[:-1], False, []))
        elif not re.fullmatch(r"\s*-{3,}\s*", line):
            sections[-1].lines.append(line)
    return sections


def _parameters(section: _Section) -> dict[str, str]:
    found: dict[str, str] = {}
    for head, body in _entries(section.lines):
        if section.is_numpy:  # "x, y : int"
            found |= dict.fromkeys(re.findall(r"\w+", head.partition(":")[0]), _joined(body))
        elif match := re.fullmatch(_GOOGLE_PARAMETER, head):
            found[match[1]] = _joined(match[2], body)
    return found


def _entries(lines: list[str]) -> Iterator[tuple[str, str]]:
    """Each line that is indented no deeper than the first, with the deeper lines after it."""
    text = "\n".join(line for line in lines if line.strip())
    margin = len(text) - len(text.lstrip())
    for entry in re.split(rf"\n(?= {{0,{margin}}}\S)", text):
        head, _, body = entry.strip().partition("\n")
        yield head, body


def _joined(*texts: str) -> str:
    return " ".join(" ".join(texts).split())
