"""A skill's input and output as JSON, with a schema for each.

These two classes publish a schema that a program has already, and check nothing against it. Their
subclasses in typed/ derive one from a signature, and hold every value to it.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..errors import InvalidParams, ParseError
from ..model import Artifact, JSONObject, Message, Part
from ..model.content import are_parts, as_json
from ..model.events import Turn
from ..model.limits import Limits
from ..model.values import essence
from ..support import jsontext
from .outputs import Data, Metadata, Progress, Question

if TYPE_CHECKING:
    from ..typed.files import FileParameter

CONTROLS = (Progress, Metadata, Question, Artifact)
DATA = "ctx.data"  # among a call's arguments, the key of what goes to the context


class InputSchema:
    """Finds the JSON object that a message has for a skill.

    Attributes:
        schema: That of the object.
        media_type: A data part with it chooses the skill.
        usage: The schema for a language model, which reads only descriptions.
        files: The parameters that take the message's files.
    """

    files: Sequence[FileParameter] = ()

    def __init__(self, skill_id: str, schema: JSONObject) -> None:
        self.schema = schema
        self.media_type = _media_type(skill_id, "input")
        self.usage = self._in_words()

    def read(self, turn: Turn, limits: Limits) -> dict[str, Any]:
        """The values for the skill's call. Raises `InvalidParams`."""
        message = turn.messages[-1]
        index = self._data_index(message)
        given = None if index is None else message.parts[index].data
        try:
            given = self._object_in(message.text if given is None else given, limits)
        except ParseError as error:
            problem = str(error).removeprefix("Parse error: ")
            raise InvalidParams(f"Invalid params: the arguments are not JSON ({problem})") from None
        if given is None:
            raise InvalidParams(f"Invalid params: the arguments are no JSON object. {self.usage}")
        return {DATA: given}

    def _object_in(self, value: Any, limits: Limits) -> Any:
        if type(value) is not str:
            return jsontext.clone(value) if type(value) is dict else None
        for text in (without_wrapping(value), last_entry(value)):
            if text.startswith("{"):
                return jsontext.loads(text, limits.depth, limits.values)
        # Plain text may ask for what the defaults do not do.
        return None if value.strip() and self.schema.get("properties") else {}

    def _data_index(self, message: Message) -> int | None:
        """The place of the data part with this skill's media type, or the first with any data."""
        first = None
        for index, part in enumerate(message.parts):
            if part.kind == "data" and not part.is_thought:
                if essence(part.media_type or "") == self.media_type:
                    return index
                if first is None and part.data != {}:
                    first = index
        return first

    def _in_words(self) -> str:
        if not self.schema.get("properties"):
            return ""
        form = "Its arguments go in a JSON object, as data or as the whole text, with this schema"
        return f"{form}: {jsontext.readable(self.schema)}"


class OutputSchema:
    """Labels a skill's data with the media type of its schema.

    Attributes:
        schema: That of each data part, or None. Its `x-count` is "many" if a task may have several,
            and "optional" if it may have none.
        media_type: That of the data, or None if there is no schema.
        gives_files: Whether the skill is known to give any.
    """

    gives_files = False

    def __init__(self, skill_id: str, schema: JSONObject | None, count: str | None) -> None:
        self.schema = {**schema, "x-count": count} if schema and count else schema
        self.media_type = _media_type(skill_id, "output") if schema else None

    def check(self, value: object) -> object:
        """The value for the task's output."""
        if value is None or type(value) is str or isinstance(value, (Part, *CONTROLS)):
            return value
        return value if are_parts(value) else Data(as_json(value), self.media_type)


def checked_schema(schema: object, option: str) -> JSONObject:
    """A copy of a program's schema. Raises TypeError if it is none."""
    try:
        copied: JSONObject = jsontext.copy(schema)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{option} must be JSON: {error}") from None
    if type(copied) is not dict:
        raise TypeError(f"{option} must be a JSON Schema as a dict, not {schema!r}")
    if option == "input_schema" and copied.get("type", "object") != "object":
        raise TypeError('input_schema must have the "type": "object"')
    return copied


def without_wrapping(text: str) -> str:
    """Files begin with a byte order mark, LiteLLM with the role, and models with a code fence."""
    text = text.removeprefix("\ufeff").removeprefix("user:").strip()
    if text.startswith("`"):
        text = text.strip("`").removeprefix("json").removeprefix("JSON").strip()
    return text


def last_entry(text: str) -> str:
    """What the user said last, if the text is a transcript such as Mastra sends. Or else ""."""
    _, is_found, entry = text.rpartition("\nuser:")
    return without_wrapping(entry) if is_found else ""


def _media_type(skill_id: str, direction: str) -> str:
    """Media types ignore case and have few characters (RFC 6838), but ids must stay apart."""
    name = re.sub(r"[^a-z0-9_-]", "-", skill_id.lower())[:60]
    if name != skill_id:
        name += "." + hashlib.sha256(ascii(skill_id).encode()).hexdigest()[:12]
    return f"application/vnd.a2a-core.{name}.{direction}.v1+json"
