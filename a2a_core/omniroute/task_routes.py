"""What OmniRoute's task routes and status route say."""

from __future__ import annotations

import re
from collections import Counter
from typing import Any

from ..errors import A2AError, InternalError, invalid
from ..jsonrpc import Call, failure, success
from ..model import ACTIVE, TERMINAL, UNSUCCESSFUL, WAITING, JSONObject, Status, TaskState
from ..model.events import Event, Head
from ..model.snapshots import Record, first_turn
from ..protocol.dialect import Frame
from ..protocol.fields import Shape, count, read_time
from ..stores.base import Query
from ..support.clocks import write_time
from ..support.jsontext import dumps
from ..tasks.feeds import Feed
from .methods import STATES, Direct, chunks, write_output

_STATUSES = {**STATES, TaskState.SUBMITTED: "pending", TaskState.WORKING: "running"}
_HISTORY = Shape(
    skill=str, state=str, limit=count, offset=count, **{"from": read_time, "to": read_time}
)


class TaskRoutes(Direct):
    """The dialect of the routes under `/a2a/tasks`."""

    def accepted(self, call: Call, record: Record) -> str:
        """The reply to a call that makes a task."""
        return success(call.id, _summary(record.head, TaskState.SUBMITTED))

    def report(self, record: Record) -> str:
        """A task's state and output, as a reply to the call that made it."""
        task = record.view()
        result = _summary(record.head, task.state) | {"output": write_output(task)}
        if STATES[task.state] == "failed":
            result["error"] = {"message": task.status.text}
        return success(first_turn(record.log).request_id, result)

    def event_frames(
        self, call: Call, feed: Feed, event: Event, seq: int, last: bool
    ) -> list[Frame]:
        frames = [_frame("chunk", {"content": content}) for content in chunks(event)]
        if type(event) is not Status:
            return frames
        if event.restarted:  # these events have no way to take chunks back
            raise InternalError("The task started again on another worker; open its stream again")
        if event.state in ACTIVE:
            if event.percent is not None:
                frames.append(_frame("progress", {"percent": event.percent}))
        elif event.state in UNSUCCESSFUL:
            frames.append(_frame("error", {"message": event.text}))
        elif last:
            output = write_output(feed.record(seq).view())
            if event.state not in TERMINAL:
                output["status"] = STATES[event.state]
            frames.append(_frame("done", output))
        return frames

    def error_frame(self, call: Call, error: A2AError) -> Frame:
        return _frame("error", {"message": error.message})

    def refusal(self, call: Call, error: A2AError) -> tuple[int, str]:
        if call.method:  # a call in the body is refused as at the JSON-RPC endpoint
            return super().refusal(call, error)
        return error.status, failure(call.id, error)


def write_stats(stats: dict[str, Any]) -> JSONObject:
    """The counts of tasks and streams."""
    counts: Counter[str] = Counter()
    for state, number in stats["counts"].items():
        if number or state not in WAITING:  # OmniRoute itself has no waiting states
            counts[STATES[state]] += number
    last = stats["last_task_at"] and write_time(stats["last_task_at"])
    return {
        "counts": counts,
        "total": stats["total"],
        "activeStreams": stats["active_streams"],
        "lastTaskAt": last,
    }


def write_status(stats: dict[str, Any], card: JSONObject | None) -> JSONObject:
    """The reply of the status route. `card` is None while the agent is switched off."""
    return {
        "status": "ok" if card else "disabled",
        "online": bool(card),
        "enabled": bool(card),
        "tasks": write_stats(stats),
        "agent": card and {name: card[name] for name in ("name", "description", "version", "url")},
        "capabilities": card and card["capabilities"],
        "skills": card["skills"] if card else [],
    }


def read_list_query(query: dict[str, str], owner: str | None) -> Query:
    """The query of the list route, which takes a bad value for an absent one."""

    def number(name: str, default: int) -> int:
        text = query.get(name, "")
        if not re.fullmatch("-?[0-9]+", text):
            return default
        return min(int(text[:20]), 10**18)

    return Query(
        owner,
        skill=query.get("skill"),
        states=_states(query.get("state")) or None,
        order="created",
        limit=min(max(number("limit", 50), 1), 200),
        offset=max(number("offset", 0), 0),
    )


def read_history_query(query: dict[str, str], owner: str | None) -> Query:
    """The query of the history route, which refuses a bad value."""
    fields = _HISTORY.read(query, "")
    states = _states(fields.get("state"))
    if "state" in fields and not states:
        raise invalid("state", f"must be one of {', '.join(dict.fromkeys(STATES.values()))}")
    limit = min(fields.get("limit", 100), 500)
    if limit < 1:
        raise invalid("limit", "must be 1 or more")
    until = fields.get("to", 1e12) + 0.001  # times on the wire are cut to milliseconds
    return Query(
        owner,
        skill=fields.get("skill"),
        states=states or None,
        created=(fields.get("from", 0.0), until),
        order="created",
        limit=limit,
        offset=fields.get("offset", 0),
    )


def write_history_entry(head: Head) -> JSONObject:
    """One task in the history route's page."""
    updated = write_time(head.updated)
    return {
        "id": head.id,
        "state": STATES[head.state],
        "skill": head.skill,
        "createdAt": write_time(head.created),
        "updatedAt": updated,
        "completedAt": updated if head.state in TERMINAL else None,
    }


def _summary(head: Head, state: TaskState) -> JSONObject:
    return {"taskId": head.id, "contextId": head.context_id, "status": _STATUSES[state]}


def _frame(name: str, data: JSONObject) -> Frame:
    return Frame(dumps(data), name)


def _states(name: str | None) -> list[TaskState]:
    return [state for state, wire_name in STATES.items() if wire_name == name]
