"""The finished tasks that the memory store keeps beyond its retention."""

from __future__ import annotations

from collections import OrderedDict

Conversation = tuple[str | None, str]  # an owner and a context


class KeptTasks:
    """Their ids in order of age, and how much each owner has. The store does the locking."""

    def __init__(self) -> None:
        self._owners: OrderedDict[str, str | None] = OrderedDict()
        self._by_owner: dict[str | None, OrderedDict[str, int]] = {}
        self._sizes: dict[str | None, int] = {}

    def __contains__(self, task_id: str) -> bool:
        return task_id in self._owners

    def __len__(self) -> int:
        return len(self._owners)

    def add(self, task_id: str, owner: str | None, size: int) -> None:
        """Keep a task, as the newest."""
        self._owners[task_id] = owner
        self._by_owner.setdefault(owner, OrderedDict())[task_id] = size
        self._sizes[owner] = self._sizes.get(owner, 0) + size

    def remove(self, task_id: str) -> None:
        """Forget a task that is here."""
        owner = self._owners.pop(task_id)
        self._sizes[owner] -= self._by_owner[owner].pop(task_id)
        if not self._by_owner[owner]:
            del self._by_owner[owner]
            del self._sizes[owner]

    def first_to_go(self, writer: str | None) -> str:
        """The oldest, unless the one who needs the room has more than its owner: then their own."""
        oldest, owner = next(iter(self._owners.items()))
        if self._sizes.get(writer, 0) > self._sizes[owner]:
            return next(iter(self._by_owner[writer]))
        return oldest
