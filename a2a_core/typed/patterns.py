"""Regular expressions as JSON Schema reads them: by ECMA-262, with its `u` flag.

Only the syntax that ECMA-262 shares with Python is taken. Where the two give it different
meanings, it is rewritten for Python.
"""

from __future__ import annotations

import re
from functools import cache

_ESCAPE = r"""\\(?:
    [dDwWsSbtnrfv^$\\.*+?()[\]{}|/]
    | 0(?![0-9])
    | x[0-9a-fA-F]{2}
    | u(?![dD][89a-fA-F])[0-9a-fA-F]{4}  # Python does not join two surrogates
)"""
_TOKEN = rf"""(?x)
    {_ESCAPE} | \\B
    | \[ \^?+ (?: {_ESCAPE} | \\- | [^\\\]] )+ \]
    | \( (?: \?: | \?<?[=!] | (?!\?) )
    | (?: [*+?] | \{{ [0-9]+ (?:,[0-9]*)? \}} ) \??+ (?!\+)
    | [^\\\[\]{{}}(*+?]
"""
_LOOKAROUNDS = ("(?=", "(?!", "(?<=", "(?<!")
_SPACES = r"\t-\r \xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff"
_NOT_SPACES = (
    r"\x00-\x08\x0e-\x1f!-\x9f\xa1-\u167f\u1681-\u1fff\u200b-\u2027\u202a-\u202e"
    r"\u2030-\u205e\u2060-\u2fff\u3001-\ufefe\uff00-\U0010ffff"
)
_IN_A_CLASS = {r"\s": _SPACES, r"\S": _NOT_SPACES}
_ELSEWHERE = {
    r"\s": f"[{_SPACES}]",
    r"\S": f"[^{_SPACES}]",
    r"\B": r"(?!\b)",  # before 3.14, Python's is not found in an empty string
    ".": r"[^\n\r\u2028\u2029]",
    "$": r"\Z",
}


@cache
def compile_pattern(pattern: str) -> re.Pattern[str]:
    """What finds the same as `pattern` does in JSON Schema. Raises TypeError if nothing would."""
    try:
        re.compile(pattern)
        return re.compile("".join(map(_for_python, _tokens(pattern))), re.ASCII)
    except re.error as error:
        raise TypeError(f"pattern={pattern!r} cannot be used: {error}") from None


def _tokens(pattern: str) -> list[str]:
    tokens = []
    groups = []
    rest = pattern
    while rest:
        match = re.match(_TOKEN, rest)
        if not match:
            raise re.error(f"JSON Schema (ECMA-262) and Python disagree at {rest!r}")
        token, rest = match[0], rest[match.end() :]
        if token.startswith("("):
            groups.append(token)
        elif token == ")" and groups.pop() in _LOOKAROUNDS and rest.startswith(tuple("*+?{")):
            raise re.error("JSON Schema (ECMA-262) cannot repeat a lookahead or lookbehind")
        tokens.append(token)
    return tokens


def _for_python(token: str) -> str:
    if token.startswith("["):
        return re.sub(r"\\.", lambda escape: _IN_A_CLASS.get(escape[0], escape[0]), token)
    return _ELSEWHERE.get(token, token)
