"""Telling what is new from what has already arrived, in a resumed stream or in a snapshot."""

from __future__ import annotations

import re
from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from ..model import Artifact, Part


class Position:
    """How far a stream has been read.

    Several frames may share an id, and a drop may come between them. So a stream resumes after the
    last id that is known to be whole, and skips the frames that it has had already.
    """

    def __init__(self) -> None:
        self._whole_id: str | None = None
        self._current_id: str | None = None
        self._taken = 0  # frames with the current id
        self._to_skip = 0

    def take(self, frame_id: str | None, is_snapshot: bool) -> bool:
        """Note a frame. False means that it has come before."""
        if frame_id != self._current_id:
            self._whole_id = self._current_id
            self._current_id = frame_id
            self._taken = 0
            self._to_skip = 0
        if self._to_skip:
            self._to_skip -= 1
            return False
        self._taken += 1
        if is_snapshot:
            self._whole_id = frame_id
        return True

    def rewind(self) -> str | None:
        """The id to resume after. None if there is none, or if ids do not number the events."""
        if not re.fullmatch("[0-9]{1,18}", self._whole_id or ""):
            return None
        self._to_skip = self._taken
        return self._whole_id


def new_output(
    known: Sequence[Artifact], snapshot: Sequence[Artifact], may_lag: bool
) -> Iterator[Artifact]:
    """The updates that bring `known` up to `snapshot`. One that `may_lag` takes nothing away."""
    earlier = {artifact.artifact_id: _joined(artifact.parts) for artifact in known}
    stored = {artifact.artifact_id for artifact in snapshot}
    missing = {name: parts for name, parts in earlier.items() if parts and name not in stored}
    snapshot = [_under_known_id(artifact, earlier, missing, may_lag) for artifact in snapshot]
    if not may_lag:
        yield from (Artifact([], name) for name in missing)
    for artifact in snapshot:
        before = earlier.get(artifact.artifact_id)
        if before is None:
            yield artifact
            continue
        now = _joined(artifact.parts)
        added = _continuation(before, now)
        if added:
            yield replace(artifact, parts=added, append=True)
        elif added is None and not (may_lag and _continuation(now, before)):
            yield artifact


def _under_known_id(
    artifact: Artifact, earlier: Container[str], missing: dict[str, list[Part]], may_lag: bool
) -> Artifact:
    """Some agents give an artifact another id in each snapshot. A match leaves `missing`."""
    if artifact.artifact_id in earlier or not missing:
        return artifact
    now = _joined(artifact.parts)
    for name, before in missing.items():
        if now == before or (not may_lag and _continuation(before, now)):
            del missing[name]
            return replace(artifact, artifact_id=name)
    return artifact


def _continuation(old: list[Part], new: list[Part]) -> list[Part] | None:
    """The parts that `new` adds to `old`, or None if it does not begin with `old`."""
    if new[: len(old)] == old:
        return new[len(old) :]
    last = len(old) - 1
    if len(new) < len(old) or new[:last] != old[:last]:
        return None
    before = old[last]
    now = new[last]
    if before.text is None or now.text is None or before.is_thought != now.is_thought:
        return None
    if not now.text.startswith(before.text):
        return None
    return [replace(now, text=now.text[len(before.text) :]), *new[last + 1 :]]


def _joined(parts: Sequence[Part]) -> list[Part]:
    """Adjacent texts as one, since a stream and a store may cut them differently."""
    joined: list[Part] = []
    kept = [part for part in parts if part.text != ""]
    for (kind, is_thought), alike in groupby(kept, lambda part: (part.kind, part.is_thought)):
        run = list(alike)
        if kind != "text":
            joined += run
            continue
        text = "".join(part.text or "" for part in run)
        joined.append(Part(text, metadata={"adk_thought": True} if is_thought else None))
    return joined
