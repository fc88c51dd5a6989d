"""A typed skill's arguments, from the first turn of its task."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from inspect import Parameter
from typing import Any

from ..errors import InvalidParams, ParseError
from ..model import JSONObject, Message
from ..model.events import Turn
from ..model.limits import Limits
from ..skills.schemas import InputSchema, last_entry, without_wrapping
from ..support import jsontext
from ..support.functions import blaming
from . import in_words
from .compiling import Compiler
from .containers import OneOf
from .defaults import Filled, as_default, filled_in, is_literal, read_with_defaults
from .files import FileParameter, file_parameter, take_files
from .habits import as_meant
from .plans import MAX_FAULTS, Fault, Mismatch, mismatch
from .records import NO_DEFAULT, Field, RecordPlan
from .scalars import String

# The params that say where a message goes, and what it is.
_ENVELOPE = ("messages", "metadata", "skill", "taskId", "task_id", "contextId", "context_id")
# An object's first key, also as Python, JavaScript or a word processor writes it.
_FIRST_KEY = re.compile(r"""\{\s*["'\u201c]?(\w+)["'\u201d]?\s*:""")
_YES_AND_NO = {"yes": True, "y": True, "no": False, "n": False}


class Arguments(InputSchema):
    """Reads the values for some parameters. The `schema` is without the files."""

    def __init__(
        self, skill_id: str, parameters: Sequence[Parameter], descriptions: Mapping[str, str]
    ) -> None:
        compiler = Compiler()
        fields: list[Field] = []
        self.files: list[FileParameter] = []
        for parameter in parameters:
            description = descriptions.get(parameter.name, "")
            with blaming(f"parameter {parameter.name!r}"):
                if file := file_parameter(parameter, description):
                    self.files.append(file)
                else:
                    fields.append(_field(parameter, description, compiler))
        self._record = RecordPlan(fields)
        self._has_inner_defaults = compiler.has_defaults
        self._has_defaults = compiler.has_defaults or not all(item.required for item in fields)
        self._only = fields[0] if len(fields) == 1 else None
        texts = [item for item in fields if item.required and isinstance(item.plan.bare, String)]
        self._text = texts[0] if len(texts) == 1 else None
        self._takes_all_text = self._text is not None and self._text is self._only
        super().__init__(skill_id, self._record.document(for_output=False))

    def _in_words(self) -> str:
        return in_words.describe(self.schema, self._text.name if self._text else None, self.files)

    def read(self, turn: Turn, limits: Limits) -> dict[str, Any]:
        """The values by parameter. Raises `InvalidParams`, which lists every fault.

        The first read keeps its defaults in the turn, and later ones get those.
        """
        message = turn.messages[-1]
        faults: list[Fault] = []
        files = take_files(self.files, message.files, faults) if self.files else {}
        source = None
        try:
            given, source = self._find(turn, limits)
            values = self._convert_as_meant(given, turn, limits, bool(source) or not message.text)
        except Mismatch as error:
            faults += error.faults
        if faults:
            raise self._refusal(Mismatch(faults), source)
        return values | files

    def _find(self, turn: Turn, limits: Limits) -> tuple[Any, str | None]:
        """The arguments as JSON, and where they were. No place means that no JSON was sent."""
        message = turn.messages[-1]
        text = message.text
        given: Any = {}
        source = None
        index = self._data_index(message)
        if turn.params and index is not None and message.parts[index].data == turn.params:
            given = self._in_params(turn.params, is_direct=True)  # its message stands in for them
            source = "params"
        elif index is not None:
            given = message.parts[index].data
            source = f"message.parts[{index}]"
            self._check_none_is_passed_over(message, index)
        else:
            if not self._takes_all_text and (found := self._in_text(message, limits)):
                given, text = found
                source = "the message's text"
            if turn.params and (more := self._in_params(turn.params, "messages" in turn.params)):
                given |= more
                source = "params"
        if text and self._text and type(given) is dict and not self._has(given, self._text):
            given = {self._text.name: text, **given}
        return given, source

    def _check_none_is_passed_over(self, message: Message, index: int) -> None:
        """Or the skill would run on a default, against what another part asks."""
        taken = message.parts[index]
        if len(message.parts) == 1 or taken.media_type == self.media_type:
            return
        for part in message.parts:
            keys: Any = part.data if type(part.data) is dict else ()
            if part.text and not self._text and self._begins_with_argument(part.text):
                keys = _FIRST_KEY.findall(part.text)[:1]
            for key in () if part.is_thought or type(taken.data) is not dict else keys:
                field = self._record.field_names.get(key)
                if field and not field.required and not self._has(taken.data, field):
                    raise mismatch(f"are in several parts, with {key} apart: send one object")

    def _in_params(self, params: JSONObject, is_direct: bool) -> JSONObject:
        """A direct call's params are all for the skill. Other requests' may be for anything."""
        names = self._record.field_names
        if is_direct:
            return {key: params[key] for key in params if key in names or key not in _ENVELOPE}
        return {key: params[key] for key in params if key in names and key not in _ENVELOPE}

    def _in_text(self, message: Message, limits: Limits) -> tuple[JSONObject, str] | None:
        """The object that one text part or all the text is, and the text that is left."""
        for part in reversed(message.parts):
            if part.text and not part.is_thought and self._begins_with_argument(part.text):
                others = Message([other for other in message.parts if other is not part])
                return _read_object(part.text, limits), others.text
        text = message.text
        needs_json = self._record.fields and not self._text
        entry = last_entry(text)
        if entry.startswith("{") and (needs_json or self._begins_with_argument(entry)):
            with suppress(Mismatch):  # or else more than the object follows
                return _read_object(entry, limits), ""
        if without_wrapping(text).startswith("{"):
            try:
                return _read_object(text, limits), ""
            except Mismatch:
                if needs_json:
                    raise
        # Or the skill could run on its defaults, against what the text asks.
        if needs_json and any(key in self._record.field_names for key in _FIRST_KEY.findall(text)):
            raise mismatch("are amid other text: send the JSON object alone")
        return None

    def _begins_with_argument(self, text: str) -> bool:
        first_key = _FIRST_KEY.match(without_wrapping(text))
        return first_key is not None and first_key[1] in self._record.field_names

    def _has(self, given: JSONObject, field: Field) -> bool:
        return any(self._record.field_names.get(key) is field for key in given)

    def _convert_as_meant(
        self, given: Any, turn: Turn, limits: Limits, is_sent: bool
    ) -> dict[str, Any]:
        """`is_sent` is false if `given` only stands in for a text without any JSON."""
        only = self._only
        try:
            return self._convert(given, turn, is_sent)
        except Mismatch:
            schema = self.schema
            if only and self._is_unwrapped(given, only, is_sent):
                schema = schema["properties"][only.name]
            meant = as_meant(given, schema, self.schema, limits)
            if meant == given:
                raise
        return self._convert(meant, turn, is_sent)

    def _convert(self, given: Any, turn: Turn, is_sent: bool) -> dict[str, Any]:
        only = self._only
        if only and self._is_unwrapped(given, only, is_sent):
            value, found = read_with_defaults(only.plan.from_json, given, turn.defaults)
            values = {only.name: value}
        elif self._has_defaults:
            read = self._record.from_json
            values, found = read_with_defaults(read, given, turn.defaults, self._filled_in)
        else:
            values, found = self._record.from_json(given), None
        turn.defaults = turn.defaults or found or None
        return values

    def _filled_in(self, given: JSONObject, values: dict[str, Any]) -> Filled:
        for key, item in given.items() if self._has_inner_defaults else ():
            yield from filled_in(item, values[self._record.field_names[key].name], (key,))
        sent = {self._record.field_names[key].name for key in given}
        for field in self._record.fields:
            if field.name not in sent:
                value = values.get(field.name, field.default)
                written = field.default.default if field.name in values else field.default
                if not is_literal(value, written):
                    yield from as_default(value, (field.name,))

    def _is_unwrapped(self, given: Any, only: Field, is_sent: bool) -> bool:
        """Whether these are its fields, as `data=Order(...)` sends to `def place(order: Order)`."""
        fields = only.plan.field_names
        if type(given) is not dict or not fields:
            return False
        if not given:  # in a union, it could be any member
            return is_sent and only.required and not isinstance(only.plan.bare, OneOf)
        own_key = next((key for key in given if key in self._record.field_names), None)
        if own_key is None:
            return any(key in fields for key in given)
        # A field may have the argument's own name, as in `def search(query: Query)`.
        may_be_wrapped = len(given) == 1 and isinstance(given[own_key], dict | list | None)
        return own_key in fields and not may_be_wrapped

    def _refusal(self, error: Mismatch, source: str | None) -> InvalidParams:
        message = f"Invalid params: {error.describe('the arguments')}"
        if source is None:  # the caller may not know that there are arguments
            message += f". {self.usage}"
        refusal = InvalidParams(message)
        place = f" (in {source})" if source else ""
        refusal.violations = [
            (fault.pointer, fault.describe("the arguments") + place)
            for fault in error.faults[:MAX_FAULTS]
        ]
        return refusal


def readings_of(text: str, limits: Limits) -> Iterator[Any]:
    """The JSON values that a text may stand for, the likeliest first."""
    bare = without_wrapping(text)
    as_json = []
    with suppress(ParseError):
        as_json = [jsontext.loads(bare, limits.depth, limits.values)]
    if bare.startswith(("{", "[")):
        yield from as_json
    word = bare.lower().rstrip(".!")
    yield from (text, bare, *as_json, word)
    if word in _YES_AND_NO:
        yield _YES_AND_NO[word]


def _field(parameter: Parameter, description: str, compiler: Compiler) -> Field:
    default = NO_DEFAULT if parameter.default is Parameter.empty else parameter.default
    return compiler.field(parameter.name, parameter.annotation, default, description)


def _read_object(text: str, limits: Limits) -> JSONObject:
    try:
        found: JSONObject = jsontext.loads(without_wrapping(text), limits.depth, limits.values)
    except ParseError as error:
        problem = str(error).removeprefix("Parse error: ")
        raise mismatch(f"cannot be read from the text, as JSON ({problem})") from None
    return found
