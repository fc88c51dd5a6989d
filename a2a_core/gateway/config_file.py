"""Reading the TOML file, with advice on the mistakes that its parser cannot name."""

from __future__ import annotations

import os
import re
import tomllib
from pathlib import Path
from typing import Any

from .config import ConfigError

_MODEL_HEADER = re.compile(r"""\s*\[\s*(providers\.[\w-]+\.models)\.([^\s"'\]]+)\s*\]""")


def read_file(path: str | os.PathLike[str]) -> dict[str, Any]:
    """A TOML file's values. Raises `ConfigError`."""
    try:
        text = Path(path).read_text("utf-8-sig")
    except OSError as error:
        raise ConfigError(error.strerror) from None
    except UnicodeDecodeError:
        raise ConfigError("a TOML file must be saved as UTF-8") from None
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{error}{_advice(text, str(error))}") from None


def _advice(text: str, error: str) -> str:
    """Only a table's header is quoted, since any other line may hold a key."""
    place = re.search(r"\(at line (\d+), column (\d+)\)", error)
    if not place:
        return ""
    line = text.split("\n")[int(place[1]) - 1]
    rest = line[int(place[2]) - 1 :]
    header = _MODEL_HEADER.match(line)
    if header and header[2].isprintable() and not re.fullmatch(r"[\w-]+", header[2], re.ASCII):
        return f'. This model name needs quotes: [{header[1]}."{header[2]}"]'
    if rest.startswith((":", "/", "@", "*")):
        return f'. A name with "{rest[0]}" needs quotes, as in "llama3:8b"'
    if rest.startswith("\xa0"):
        return ". A no-break space stands there: type a plain one"
    if rest.startswith("$"):
        return '. TOML has no variables; for a key, write api_key_env = "NAME"'
    if error.startswith("Invalid value") and rest[:1].isalpha():
        return '. Text needs quotes, as in "local/llama3:8b"'
    return ""
