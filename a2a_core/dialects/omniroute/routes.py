"""What OmniRoute's task routes and status route say."""

from __future__ import annotations

import re
from collections import Counter
from typing import Any

from ...errors import A2AError, InternalError, invalid
from ...jsonrpc import Call, failure, success
from ...model import ACTIVE, TERMINAL, UNSUCCESSFUL, JSONObject, Status, TaskState
from ...model.events import Event, Head, Turn
from ...model.snapshots import Record
from ...stores.base import Query
from ...support.jsontext import dumps
from ...tasks.feeds import Feed
from ..base import Frame
from ..fields import Shape, count, read_time, write_time
from .calls import STATES, Direct, chunks, write_output

_STATUSES = {**STATES, TaskState.SUBMITTED: "pending", TaskState.WORKING: "running"}
_HISTORY = Shape(skill=str, state=str, limit=count, offset=count, **{"from": read_time, "to": read_time})


class TaskRoutes(Direct):
    """`/a2a/tasks`."""

    def accepted(self, call: Call, record: Record) -> str:
        return success(call.id, {"taskId": record.head.id, "status": "pending"})

    def report(self, record: Record) -> str:
        task = record.task()
        result = {"taskId": task.id, "status": _STATUSES[task.state], "output": write_output(task)}
        if STATES[task.state] == "failed":
            result["error"] = {"message": task.status.text}
        return success(next(event for event in record.log if type(event) is Turn).request_id, result)

    def event_frames(self, call: Call, feed: Feed, event: Event, seq: int, last: bool, bare: bool) -> list[Frame]:
        frames: list[Frame] = [(dumps({"content": content}), "chunk") for content in chunks(event)]
        if type(event) is not Status:
            return frames
        if event.restarted:  # these events have no way to take chunks back
            raise InternalError("The task started again on another worker; open its stream again")
        if event.state in ACTIVE:
            return [] if event.percent is None else [(dumps({"percent": event.percent}), "progress")]
        if event.state in UNSUCCESSFUL:
            return [(dumps({"message": event.text}), "error")]
        if last:
            waiting = {} if event.state in TERMINAL else {"status": STATES[event.state]}
            frames.append((dumps(write_output(feed.record(seq).task()) | waiting), "done"))
        return frames

    def error_frame(self, call: Call, error: A2AError) -> Frame:
        return dumps({"message": error.message}), "error"

    def refusal(self, call: Call, error: A2AError) -> tuple[int, str]:
        # A call in the body is refused as it is at the endpoint. A path with no such task is a plain HTTP matter.
        return super().refusal(call, error) if call.method else (error.status, failure(call.id, error))


def write_stats(stats: dict[str, Any]) -> JSONObject:
    counts: Counter[str] = Counter()
    for state, number in stats["counts"].items():
        if number or not state.endswith("required"):
            counts[STATES[state]] += number
    last = stats["last_task_at"] and write_time(stats["last_task_at"])
    return {"counts": counts, "total": stats["total"], "activeStreams": stats["active_streams"], "lastTaskAt": last}


def write_status(stats: dict[str, Any], card: JSONObject | None) -> JSONObject:
    """`card` is None while the agent is switched off."""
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
    """This route takes a bad value for an absent one."""

    def number(name: str, default: int) -> int:
        text = query.get(name, "")
        return min(int(text[:20]), 10**18) if re.fullmatch("-?[0-9]+", text) else default

    limit, offset = min(max(number("limit", 50), 1), 200), max(number("offset", 0), 0)
    states = _states(query.get("state")) or None
    return Query(owner, skill=query.get("skill"), states=states, order="created", limit=limit, offset=offset)


def read_history_query(query: dict[str, str], owner: str | None) -> Query:
    fields = _HISTORY.read(query, "")
    states, limit = _states(fields.get("state")) or None, min(fields.get("limit", 100), 500)
    if "state" in fields and not states:
        raise invalid("state", f"must be one of {', '.join(dict.fromkeys(STATES.values()))}")
    if limit < 1:
        raise invalid("limit", "must be 1 or more")
    created = fields.get("from", 0.0), fields.get("to", 1e12) + 0.001  # times on the wire are cut to milliseconds
    offset = fields.get("offset", 0)
    return Query(owner, None, fields.get("skill"), states, created=created, order="created", limit=limit, offset=offset)


def write_history_entry(head: Head) -> JSONObject:
    times = {"createdAt": write_time(head.created), "updatedAt": write_time(head.updated)}
    completed = times["updatedAt"] if head.state in TERMINAL else None
    return {"id": head.id, "state": STATES[head.state], "skill": head.skill, **times, "completedAt": completed}


def _states(name: str | None) -> list[TaskState]:
    return [state for state, wire_name in STATES.items() if wire_name == name]
