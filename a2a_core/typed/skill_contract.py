"""All that a typed skill's signature and docstring promise, compiled when it is registered."""

from __future__ import annotations

import hashlib
import inspect
import re

from ..support.functions import blaming
from . import docstrings
from .arguments import Arguments
from .results import Results
from .signature import Signature


class Contract:
    """A typed skill's input and output. It raises TypeError for a type that it does not support.

    Attributes:
        input_type: The media type of its arguments. A data part with it chooses the skill.
        output_type: The media type of its data, or None if that has no schema.
    """

    def __init__(self, skill_id: str, signature: Signature, docstring: str | None) -> None:
        doc = docstrings.parse(docstring)
        self.summary = doc.summary
        self.input_type = _media_type(skill_id, "input")
        self.arguments = Arguments(signature.arguments, doc.parameters, self.input_type)
        output_type = _media_type(skill_id, "output")
        is_generator = inspect.isgeneratorfunction(signature.source)
        with blaming("return annotation"):
            self.results = Results(signature.returns(), is_generator, output_type)
        self.output_type = None
        if self.results.schema:
            self.output_type = output_type
            if doc.result:
                self.results.schema["description"] = doc.result

    @property
    def input_modes(self) -> list[str]:
        """The media types that the skill takes, whatever others it declares."""
        return ["application/json", self.input_type]


def _media_type(skill_id: str, direction: str) -> str:
    """Media types ignore case and have few characters (RFC 6838), but ids must stay apart."""
    name = re.sub(r"[^a-z0-9_-]", "-", skill_id.lower())[:60]
    if name != skill_id:
        name += "." + hashlib.sha256(ascii(skill_id).encode()).hexdigest()[:12]
    return f"application/vnd.a2a-core.{name}.{direction}.v1+json"
