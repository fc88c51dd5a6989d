"""Writing a remote agent's text where a person reads it."""

from __future__ import annotations

import sys

from ..support.logs import printable

_ERASE, _SAVE, _RESTORE = "\x1b[K", "\x1b7", "\x1b8"
_ASIDE, _PLAIN = "\x1b[?7l\x1b[2m", "\x1b[0m\x1b[?7h"  # dim, and cut at the edge of the screen


class UsageError(Exception):
    pass


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))


class Screen:
    """The answer on standard output, and a line of progress on standard error if that is a terminal."""

    def __init__(self) -> None:
        self._mid_line = self._progress_shown = False
        self._held = ""

    def write(self, text: str) -> None:
        # A carriage return may be the first half of a line break whose second half is in the next chunk.
        text = (self._held + text).replace("\r\n", "\n")
        self._held = "\r" if text.endswith("\r") else ""
        if text := text.removesuffix("\r"):
            self._clear()
            print(printable(text), end="", flush=True)
            self._mid_line = not text.endswith("\n")

    def progress(self, text: str) -> None:
        """It goes after the cursor, which stays where it is, so an unfinished line of the answer is unharmed."""
        if sys.stderr.isatty():
            note = ("  " if self._mid_line and sys.stdout.isatty() else "") + one_line(text)[:200]
            print(f"{_ERASE}{_SAVE}{_ASIDE}{note}{_PLAIN}{_RESTORE}", end="", file=sys.stderr, flush=True)
            self._progress_shown = True

    def end_line(self) -> None:
        self._clear()
        if self._mid_line:
            print(flush=True)
        self._mid_line, self._held = False, ""

    def _clear(self) -> None:
        if self._progress_shown:
            print(_ERASE, end="", file=sys.stderr, flush=True)
            self._progress_shown = False
