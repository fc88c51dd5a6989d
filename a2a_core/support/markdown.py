"""Markdown in which a value cannot break out of its place."""

import re
from collections.abc import Iterable, Sequence


def plain(value: object) -> str:
    """`value` as Markdown that shows it as it is."""
    return re.sub(r"[\\`*|<>\[\]~&]|\b_|_\b", r"\\\g<0>", " ".join(str(value).split()))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A table whose cells show their values as they are, and a dash for None."""
    lines = [header, ["---"] * len(header)]
    for row in rows:
        lines.append(["-" if cell is None else plain(cell) for cell in row])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
