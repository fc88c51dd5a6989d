"""Writing a remote agent's text where a person reads it."""

from __future__ import annotations

import sys

from ..support.logs import printable

_ERASE = "\x1b[K"
_SAVE = "\x1b7"
_RESTORE = "\x1b8"
_ASIDE = "\x1b[?7l\x1b[2m"  # dim, and cut at the edge of the screen
_PLAIN = "\x1b[0m\x1b[?7h"


class UsageError(Exception):
    """The command was given wrongly."""


def one_line(text: str) -> str:
    """`text` without line breaks, and safe to print."""
    return printable(" ".join(text.split()))


class Screen:
    """The answer on standard output, and progress on standard error if that is a terminal."""

    def __init__(self) -> None:
        self._mid_line = False
        self._progress_shown = False
        self._held = ""

    def write(self, text: str) -> None:
        """Print more of the answer."""
        # A carriage return may be the first half of a line break that the next chunk completes.
        text = (self._held + text).replace("\r\n", "\n")
        self._held = "\r" if text.endswith("\r") else ""
        text = text.removesuffix("\r")
        if text:
            self._clear()
            print(printable(text), end="", flush=True)
            self._mid_line = not text.endswith("\n")

    def progress(self, text: str) -> None:
        """Show a note after the cursor, which stays put, so that the answer's line is unharmed."""
        if not sys.stderr.isatty():
            return
        note = one_line(text)[:200]
        if self._mid_line and sys.stdout.isatty():
            note = "  " + note
        print(
            f"{_ERASE}{_SAVE}{_ASIDE}{note}{_PLAIN}{_RESTORE}", end="", file=sys.stderr, flush=True
        )
        self._progress_shown = True

    def end_line(self) -> None:
        """Clear the note, and finish the answer's line."""
        self._clear()
        if self._mid_line:
            print(flush=True)
        self._mid_line = False
        self._held = ""

    def _clear(self) -> None:
        if self._progress_shown:
            print(_ERASE, end="", file=sys.stderr, flush=True)
            self._progress_shown = False
