"""Reading tasks for a caller: only their own, and only after what is due has happened to them."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ..errors import TaskNotFound, UnsupportedOperation, not_found
from ..model.requests import Page
from ..model.snapshots import Record
from ..stores.base import HEAD_ONLY, Query
from ..support.logs import logger
from ..support.waiting import Waits
from ..workers.recovery import Recovery
from .feeds import Feed
from .journal import Journal

ANYONE: Any = object()  # in place of an owner: do not check
_ID_LENGTH = 36  # an id of another length was never any worker's
_ONE_PROCESS = (
    "This agent keeps its tasks in the memory of one process, for a short time. "
    "With several workers, or across a restart, it needs a SQLiteStore or PostgresStore"
)


class Lookup:
    """To anyone but its owner, a task does not exist."""

    def __init__(self, journal: Journal, recovery: Recovery) -> None:
        self._journal = journal
        self._recovery = recovery
        self._has_warned = False

    async def read(self, waits: Waits, task_id: str, owner: str | None, log: bool = True) -> Record:
        """A task's head, with its whole log or none."""
        record = await self._read(waits, task_id, log)
        if owner is not ANYONE and record.head.owner != owner:
            raise self._not_found(task_id)
        if self._recovery.is_due(record.head):
            await self._recovery.attend(waits, [record.head])
            return await self._read(waits, task_id, log)
        return record

    async def follow(self, waits: Waits, task_id: str, owner: str | None) -> Feed:
        """A task's feed."""
        return self._journal.follow(await self.read(waits, task_id, owner))

    async def page(self, waits: Waits, query: Query, logs: bool) -> Page:
        """The tasks that match. Large ones make a short page."""
        if query.owner is None:
            raise UnsupportedOperation(
                "Listing tasks needs authentication: without it, a task's id is its only key"
            )
        access = self._journal.access
        log_bytes = self._journal.limits.output if logs else 0
        one_more = replace(query, limit=query.limit + 1, log_bytes=log_bytes)
        found = await access.scan(waits, access.store.find, one_more)
        census = await access.scan(waits, access.store.census, query)
        readable = [record for record in found[: query.limit] if isinstance(record, Record)]
        records = [record for record in readable if record.log or not logs]
        return Page(records, census.total, len(found) > query.limit or len(records) < len(readable))

    async def _read(self, waits: Waits, task_id: str, log: bool) -> Record:
        if not isinstance(task_id, str):
            raise not_found(task_id)
        try:
            if log:
                return await self._journal.read_whole(waits, task_id)
            return await self._journal.read(waits, task_id, HEAD_ONLY)
        except TaskNotFound:
            error = self._not_found(task_id)
            if _ONE_PROCESS in error.message and not self._has_warned:
                self._has_warned = True
                logger.warning("%s", error.message)
            raise error from None

    def _not_found(self, task_id: str) -> TaskNotFound:
        """The same for another's task as for none, so that the text discloses nothing."""
        error = not_found(task_id)
        if not self._journal.shared and len(task_id) == _ID_LENGTH:
            return TaskNotFound(f"{error.message}. {_ONE_PROCESS}", task_id=task_id)
        return error
