"""W3C Trace Context: the only headers that are saved with a turn."""

from __future__ import annotations

import re
from collections.abc import Mapping

_PARENT = re.compile(r"[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}(-[!-~]{1,200})?")
_LONGEST_STATE = 512  # what the specification asks everyone to pass on


def trace_of(headers: Mapping[str, str]) -> dict[str, str] | None:
    """The trace context in a request's headers, if it is well formed."""
    parent = headers.get("traceparent", "").strip()
    if not _PARENT.fullmatch(parent):
        return None
    state = headers.get("tracestate", "")
    if 0 < len(state) <= _LONGEST_STATE:
        return {"traceparent": parent, "tracestate": state}
    return {"traceparent": parent}
