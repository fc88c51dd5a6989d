"""Joining messages that may be the tokens of one text, or texts of their own.

Nothing in the protocol tells the two apart. So every piece is kept, and only the gaps are a guess.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

_LONGEST_TOKEN = 4  # for a text without spaces: one word, or Chinese


def join_texts(texts: Sequence[str]) -> str:
    """Tokens with nothing between them, and whole messages on lines of their own."""
    pieces = list(filter(None, texts))
    if len(pieces) > 2 and pieces[-1] == "".join(pieces[:-1]):  # tokens, and then all of them
        return pieces[-1]
    are_tokens = _are_tokens(pieces)
    joined = pieces[:1]
    for before, after in pairwise(pieces):
        is_apart = before[-1].isspace() or after[0].isspace()
        if not is_apart and (not are_tokens or _ends_a_note(before, after)):
            joined.append("\n")
        joined.append(after)
    return "".join(joined)


def _are_tokens(pieces: list[str]) -> bool:
    for before, after in pairwise(pieces):
        if before.endswith(" ") or after.startswith(" ") or after in (".", ",", "!", "?"):
            return True
    return all(len(piece) <= _LONGEST_TOKEN for piece in pieces)


def _ends_a_note(before: str, after: str) -> bool:
    """A note may come before the tokens of the answer."""
    is_phrase = " " in before.strip() or before.endswith(("...", "…"))
    return is_phrase and after[0].isupper()
