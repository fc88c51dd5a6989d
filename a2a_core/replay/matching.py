"""A turn that runs again hands over its output again. Only what is new is written.

Theory of operation: the stored output of each artifact is a queue of pieces. While the run's output
matches the front of a queue, it uses that up. Text matches however it is cut, and the artifacts do
not depend on each other, since branches may take turns in another order. At the first difference,
a status voids all that is stored, and this run's output is written from its start.
"""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from typing import Any

from ..model import WORKING, Artifact, Part, Status
from ..model.events import Chunk, Event, SavedState, Turn, estimate_size
from ..model.snapshots import is_output, without_restarted_output

_START_OVER = object()  # the piece before an artifact's replacement
_SLICE = 1000  # characters, so that many short texts do not each copy the rest of a long one


class Replay:
    """One run's output, beside that in the `log` of its turn.

    Attributes:
        freed: The size of the output since the task last waited. Once that is void, it does not
            count against `Limits.output`: a crash is no fault of the skill's.
    """

    def __init__(self, log: Sequence[Event]) -> None:
        self.freed = 0
        self._stored: defaultdict[Any, deque[Any]] = defaultdict(deque)
        self._notes: Counter[object] = Counter()
        self._emitted: list[Event] = []
        self._headers: dict[str, object] = {}
        for event in without_restarted_output(log):
            if type(event) is Turn or (type(event) is Status and event.wait):
                self.freed = 0
            elif is_output(event):
                self.freed += estimate_size(event)
                self._store(event)
        self._headers = {}

    def news(self, event: Event) -> list[Event] | None:
        """What to write for an event of the run. None means that it differs: use `rewrite`."""
        if type(event) is Status and event.message:  # progress is no output that could differ
            note = (event.text, event.percent)
            self._notes[note] -= 1
            return [] if self._notes[note] >= 0 else [event]
        self._emitted.append(event)
        key, pieces = self._pieces(event)
        stored = self._stored[key]
        if not stored:
            return [event]
        rest = deque(_sliced(pieces))
        while stored and rest:
            if not _use_up(stored, rest):
                return None
        if not rest:
            return []
        parts = [Part(piece) if type(piece) is str else piece for piece in rest]
        return [Artifact(parts, key, append=True, last_chunk=getattr(event, "last_chunk", False))]

    @property
    def has_leftovers(self) -> bool:
        """Whether some stored output has not come again."""
        return any(self._stored.values())

    def rewrite(self) -> list[Event]:
        """The events that put this run's output in the place of the stored."""
        return [Status(WORKING, restarted=True), *self._emitted]

    def _store(self, event: Event) -> None:
        if type(event) is Status and event.message:
            self._notes[event.text, event.percent] += 1
            return
        key, pieces = self._pieces(event)
        self._stored[key] += _sliced(pieces)

    def _pieces(self, event: Event) -> tuple[Any, list[Any]]:
        """The key of an event's queue, and its pieces. Plain text is a `str`."""
        if type(event) is Chunk:
            return event.artifact_id, [event.text]
        if type(event) is Status:
            return Status, [event.metadata]
        if type(event) is not Artifact:
            return SavedState, [event]
        key = event.artifact_id
        pieces = [_START_OVER] if key in self._headers and not event.append else []
        header = (event.name, event.description, event.metadata, tuple(event.extensions))
        if any(header) and header != self._headers.get(key):
            self._headers[key] = header
            pieces.append(header)
        self._headers.setdefault(key, None)
        for part in event.parts:
            pieces.append(part.text if part.text and part == Part(part.text) else part)
        return key, pieces


def _sliced(pieces: list[Any]) -> Iterator[Any]:
    for piece in pieces:
        if type(piece) is str:
            yield from (piece[at : at + _SLICE] for at in range(0, len(piece), _SLICE))
        else:
            yield piece


def _use_up(stored: deque[Any], new: deque[Any]) -> bool:
    """Take what the first pieces have in common off both. False means that they differ."""
    first, second = stored.popleft(), new.popleft()
    if not (type(first) is str and type(second) is str):
        return bool(first == second)
    common = min(len(first), len(second))
    if len(first) > common:
        stored.appendleft(first[common:])
    if len(second) > common:
        new.appendleft(second[common:])
    return first[:common] == second[:common]
