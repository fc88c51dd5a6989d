"""What a provider's error means. Its status is not enough: some answer a bad key with 400."""

from __future__ import annotations

import json
import re
from datetime import UTC
from email.message import Message as Headers
from email.utils import parsedate_to_datetime
from typing import Any

from .config import NO_VERSION, Provider
from .faults import Cause, Failure

DEFAULT_PAUSE = 10  # seconds, after a 429 that names none
LONGEST_PAUSE = 24 * 3600
_LONGEST_DETAIL = 500
_SHORTEST_SECRET = 16
_BAD_KEY = (Cause.ACCOUNT, "it refused the gateway's key")
_NO_CREDIT = (Cause.ACCOUNT, "its account is out of credit")
_TOO_LARGE = (Cause.REQUEST, "it found the request too large")
_BUSY = (Cause.LIMITED, "it is busy")
_BY_STATUS = {
    400: (Cause.REQUEST, "it refused the request"),
    401: _BAD_KEY,
    402: _NO_CREDIT,
    403: (Cause.MODEL, "it denied access"),
    404: (Cause.MODEL, "it does not know the model or the path"),
    405: (Cause.MODEL, "it does not know the path"),
    413: _TOO_LARGE,
    422: (Cause.REQUEST, "it refused the request"),
    429: (Cause.LIMITED, "it is rate-limited"),
}
# The first that matches counts, whatever the status. Gemini's limit on one model speaks of "quota"
# and "billing", so those words prove nothing about the account.
_BY_WORDS = {
    r"litellm\.AuthenticationError": (Cause.ACCOUNT, "the service behind it refused its key"),
    r"no_db_connection": _BAD_KEY,  # LiteLLM would look any key but its master key up there
    r"api[ _]key[ _](not valid|invalid|expired)|(invalid|incorrect|valid)[ _-](x-)?api[ _-]key": (
        _BAD_KEY
    ),
    r"fewer max_tokens": (Cause.MODEL, "its account has too little credit for so long an answer"),
    r"insufficient[ _](quota|balance|credit|funds)|credit balance|available credits|any credits"
    r"|spending limit|api usage limits|billing_(hard_limit|not_active)|exceeded_current_quota"
    r"|budget_exceeded": _NO_CREDIT,
    # The first is llama.cpp's, when its slots together have filled the context that they share.
    r"context size has been exceeded|server busy|overloaded|loading model": _BUSY,
    r"request too large|context[ _](size|length|window)|prompt is too long": _TOO_LARGE,
    r"roles must alternate": (Cause.REQUEST, "it refused the order of the messages"),
    r"was flagged|content_policy|content_filter": (Cause.REQUEST, "it flagged the prompt"),
    r"use 'max_completion_tokens'": (
        Cause.MODEL,
        'it needs max_tokens_field = "max_completion_tokens" in the configuration',
    ),
    r"stream_options": (Cause.MODEL, "it needs stream_usage = false in the configuration"),
    r"model_not_found|invalid[ _]model|not a valid model|model not exist|model_decommissioned": (
        Cause.MODEL,
        "it does not know the model",
    ),
}
_MESSAGE_KEYS = (
    *("error", "errors", "message", "detail", "msg", "metadata", "raw"),
    *("loc", "code", "type"),
)
_WAIT_IN_TEXT = re.compile(r'(?:try again in |retry in |"retryDelay": ?")((?:[\d.]+[hms]s?)+)')
_SECONDS = {"h": 3600, "m": 60, "s": 1, "ms": 0.001}


def read_refusal(
    provider: Provider, status: int | None, error: Any, headers: Headers, now: float
) -> Failure:
    """The failure for an error, given as JSON text, plain text or a JSON value.

    Without a `status`, as within a stream, the error's own code counts.
    """
    text = error if isinstance(error, str) else json.dumps(error)
    value = _parsed(text)
    status = status or _code_in(value)
    message = _message_in(value) or text
    cause, reason = _meaning(status, message)
    if status:
        reason += f" (HTTP {status})"
    if status in (404, 405) and provider.lacks_version:
        reason += f"; {NO_VERSION}"

    pause = None
    if status in (429, 503) and cause is not Cause.REQUEST:
        pause = _wait_in_headers(headers, now)
        if pause is None and status == 429:
            pause = _wait_in_text(text) or DEFAULT_PAUSE
    detail = without_key(message, provider.key())
    return Failure(cause, reason, detail, retry_after=min(pause or 0, LONGEST_PAUSE))


def without_key(text: str, key: str) -> str:
    """The start of a provider's text, without the words that show the key or one of its ends."""
    marks = [key, "***"] if key else []
    if len(key) >= _SHORTEST_SECRET:  # the ends of a stand-in, such as "ollama", are common words
        marks += [key[:8], key[-4:]]
    words = []
    for word in text.split(maxsplit=_LONGEST_DETAIL)[:_LONGEST_DETAIL]:
        words.append("[key]" if any(mark in word for mark in marks) else word)
    return " ".join(words)[:_LONGEST_DETAIL]


def _meaning(status: int | None, message: str) -> tuple[Cause, str]:
    for pattern, meaning in _BY_WORDS.items():
        if re.search(pattern, message, re.IGNORECASE):
            return meaning
    return _BY_STATUS.get(status or 0, (Cause.PROVIDER, "it reported an error"))


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _message_in(value: Any, depth: int = 8) -> str:
    """The words in an error. Providers nest them in lists and under various keys.

    Other keys are left out: some hold a copy of the prompt.
    """
    if isinstance(value, str):
        return value
    if isinstance(value, dict):
        value = [value.get(key) for key in _MESSAGE_KEYS]
    if not isinstance(value, list) or not depth:
        return ""
    return ": ".join(filter(None, (_message_in(item, depth - 1) for item in value)))


def _code_in(value: Any) -> int | None:
    if not isinstance(value, dict):
        return None
    inner = value.get("error")
    code = inner.get("code") if isinstance(inner, dict) else value.get("code")
    return int(str(code)) if re.fullmatch("[45][0-9][0-9]", str(code)) else None  # text in LiteLLM


def _wait_in_headers(headers: Headers, now: float) -> float | None:
    for name, unit in (("retry-after-ms", "ms"), ("retry-after", "s")):
        number = headers.get(name, "").strip()
        if re.fullmatch(r"[0-9]+(\.[0-9]+)?", number):
            return float(number) * _SECONDS[unit]
    try:
        date = parsedate_to_datetime(headers.get("retry-after", ""))
    except (ValueError, OverflowError):
        return None
    return max(0, date.replace(tzinfo=date.tzinfo or UTC).timestamp() - now)


def _wait_in_text(text: str) -> float:
    """A time such as `1m12.5s`, which Gemini gives only in the body."""
    match = _WAIT_IN_TEXT.search(text)
    if not match:
        return 0
    amounts = re.findall(r"(\d+(?:\.\d+)?)(ms|[hms])", match[1][:40])
    return sum(float(number) * _SECONDS[unit] for number, unit in amounts)
