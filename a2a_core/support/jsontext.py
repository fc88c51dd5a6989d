"""Strict, bounded JSON."""

import base64
import binascii
import json
import math
import pickle
import re
from contextlib import suppress
from typing import Any, NoReturn, TypeVar

from ..errors import ParseError, brief

T = TypeVar("T")
JSONText = str
_LONG_NUMBER = 100
_MAX_LONG_DIGITS = 100_000
_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789E", b"000000000e")

# The output is ASCII on one line, so no text can break a frame, a line or a column.
# This form keeps lone surrogates, and is for what we read back ourselves.
dumps_exact = json.JSONEncoder(separators=(",", ":"), allow_nan=False, check_circular=False).encode
_dumps_readable = json.JSONEncoder(ensure_ascii=False).encode

# Group 1 is to be kept: escaped backslashes and whole pairs. The rest is half of a pair.
_SURROGATES = re.compile(r"((?:\\\\|\\ud[89ab]..\\ud[c-f]..)++)|\\ud[89a-f]..")


def dumps(value: Any) -> JSONText:
    """JSON for other programs. A lone surrogate, which strict readers refuse, becomes U+FFFD."""
    text = dumps_exact(value)
    if "\\" not in text or text.rfind(r"\ud") < 0:  # the quickest searches, for files and for text
        return text
    return _SURROGATES.sub(lambda match: match[1] or r"\ufffd", text)


def readable(value: Any) -> str:
    """JSON as text for a person or a language model, with letters unescaped."""
    return _dumps_readable(value)


def loads(body: bytes | str, max_depth: int = 100, max_values: int | None = None) -> Any:
    """Parse `body`. Raises `ParseError`, also for what could not be written back as JSON."""
    try:
        text = _as_text(body)
        if max_values and (len(text) > max_values or len(text) > _MAX_LONG_DIGITS):
            _check_cost(text, max_values)
        value = _DECODER.decode(text)
    except RecursionError:
        raise _too_deep(max_depth) from None
    except UnicodeDecodeError as error:
        problem = f"the body is not valid {error.encoding} at byte {error.start}"
        raise ParseError(f"Parse error: {problem}") from None
    except ValueError as error:
        problem = str(error).partition(";")[0] if body.strip() else "the body is empty"
        raise ParseError(f"Parse error: {problem}") from None
    if _may_be_deep(text, max_depth) and _deeper_than(value, max_depth):
        raise _too_deep(max_depth)
    return value


def copy(value: Any, max_depth: int = 100) -> Any:
    """A private copy of a program's value, as JSON would carry it.

    Raises:
        TypeError, ValueError: JSON cannot carry it.
    """
    try:
        copied = json.loads(dumps_exact(value))
    except RecursionError:
        raise ValueError("the value contains itself, or is nested far too deep") from None
    check_depth(copied, max_depth)
    return copied


def check_depth(value: Any, max_depth: int = 100) -> None:
    """Raise ValueError for a JSON value that readers would refuse as too deep."""
    if _deeper_than(value, max_depth):
        raise ValueError(f"the value is nested deeper than {max_depth} levels")


def from_base64(text: str) -> bytes:
    """Base64 as protobuf's JSON allows it: either alphabet, padded or not, in lines or not."""
    with suppress(ValueError):  # the usual form needs no copies
        return binascii.a2b_base64(text, strict_mode=True)
    text = "".join(str.split(text)).rstrip("=")
    return base64.b64decode(text + "=" * (-len(text) % 4), b"-_", validate=True)


def clone(value: T) -> T:
    """A private copy of one of our own values, many times as fast as `deepcopy` on large JSON."""
    copied: T = pickle.loads(pickle.dumps(value))  # the bytes go nowhere else
    return copied


def footprint(value: Any, levels: int = 2) -> int:
    """Roughly the bytes of memory that a JSON value holds. The top `levels` are not written out."""
    if type(value) is str and value.isascii():
        return 32 + len(value)
    if type(value) is str:
        return value.__sizeof__()
    if value is None or type(value) is bool:
        return 32
    if levels and type(value) in (dict, tuple) and len(value) < 10:
        items = (*value, *value.values()) if type(value) is dict else value
        return 64 + sum(footprint(item, levels - 1) for item in items)
    text = dumps_exact(value)
    return len(text) + 64 * (text.count("{") + text.count("[")) + 32 * text.count(",")


def _may_be_deep(text: str, max_depth: int) -> bool:
    """A short body with few brackets needs no walk. In a long one, to count them costs more."""
    return len(text) > 10_000 or text.count("{") + text.count("[") > max_depth


def _check_cost(text: str, max_values: int) -> None:
    """Refuse JSON that would take long to handle, with passes that run at the speed of a copy."""
    unescaped = text.replace("\\\\", "").replace('\\"', "") if "\\" in text else text
    pieces = unescaped.split('"', min(4 * max_values + 4, len(unescaped)))
    if len(pieces) > 4 * max_values + 4:  # a member has at most two strings
        raise _too_many(max_values)
    outside_strings = "".join(pieces[::2]).encode("ascii", "ignore")
    digits = outside_strings.translate(_DIGITS_AS_ZEROS, b"+-")
    containers = digits.count(b"[") + digits.count(b"{")
    extreme_floats = digits.count(b"e000")
    if digits.count(b",") + 2 * containers + 4 * extreme_floats > max_values:
        raise _too_many(max_values)
    # To convert an integer takes the square of its length.
    if digits.count(b"0" * _LONG_NUMBER) * _LONG_NUMBER > _MAX_LONG_DIGITS:
        problem = f"numbers of {_LONG_NUMBER} digits or more have over {_MAX_LONG_DIGITS} in all"
        raise ParseError(f"Parse error: {problem}")


def _too_many(max_values: int) -> ParseError:
    problem = f"the JSON has more than {max_values} values, counting each array or object twice"
    return ParseError(f"Parse error: {problem} (Limits.values)")


def _as_text(body: bytes | str) -> str:
    if isinstance(body, str):
        return body
    return body.decode(json.detect_encoding(body), "surrogatepass")


def _deeper_than(value: Any, depth: int) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    while level and depth > 0:
        depth -= 1
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) is dict or type(child) is list
        ]
    return bool(level)


def _too_deep(max_depth: int) -> ParseError:
    return ParseError(f"Parse error: the JSON is nested deeper than {max_depth} levels")


def _finite(text: str) -> float:
    number = float(text)
    if not math.isfinite(number):
        _refuse_number(text)
    return number


def _refuse_number(text: str) -> NoReturn:
    raise ValueError(f"{brief(text)} is not a finite number")


_DECODER = json.JSONDecoder(parse_float=_finite, parse_constant=_refuse_number)
