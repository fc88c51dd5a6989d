"""An async skill's conversation, read before the skill runs, unless its code has no use for it."""

from __future__ import annotations

import dis
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from types import CodeType, FunctionType, MethodType
from typing import Any

from ..service.conversation import Conversations
from ..service.run import Run
from ..support.waiting import Waits
from .shared_journal import SharedJournal


class SharedConversations(Conversations):
    """Those in a store that blocks."""

    _journal: SharedJournal

    async def read_ahead(self, waits: Waits, runs: Sequence[Run]) -> None:
        """An async skill cannot await `ctx.conversation`, and must not block its loop."""
        calls = self._journal.calls
        runs = [run for run in runs if run.skill.is_async and _may_read_conversation(run)]
        readings = [calls.begin_find(self._query(run)) for run in runs]
        for run, reading in zip(runs, readings, strict=True):
            run.other_tasks = self._messages(run, await calls.result(waits, reading))


def _may_read_conversation(run: Run) -> bool:
    skill = run.skill
    if run.surroundings.around or skill.dependencies:
        return True
    return any(_may_use(skill.function, name, "conversation") for name in skill.context_names)


def _may_use(function: Any, parameter: str, attribute: str) -> bool:
    """False only if the code itself shows that it does not."""
    function = function.__func__ if type(function) is MethodType else function
    if type(function) is not FunctionType or hasattr(function, "__wrapped__"):
        return True
    used = _attributes_used(function.__code__, parameter)
    return used is None or attribute in used


@lru_cache(1024)
def _attributes_used(code: CodeType, parameter: str) -> set[str] | None:
    """None if the parameter is used in any other way, as when it is passed on."""
    if parameter in code.co_cellvars or {"locals", "vars", "eval"} & {*code.co_names}:
        return None
    used = set()
    for one, after in pairwise(dis.get_instructions(code)):
        *others, last = one.argval if type(one.argval) is tuple and one.argval else [one.argval]
        if "FAST" not in one.opname or parameter not in (*others, last):
            continue
        if parameter in others or after.opname not in ("LOAD_ATTR", "LOAD_METHOD"):
            return None
        used.add(after.argval)
    return used
