"""The curl line that a server prints: a call that one of the agent's own skills takes."""

from __future__ import annotations

import json
import os
import shlex
from contextlib import suppress
from typing import Any

from ..agent import Agent
from ..model import JSONObject, Message, Part
from ..model.events import Turn
from ..model.requests import Send
from ..skills.registry import CATALOGUE, Skill

_BY_FORMAT = {
    "date": "2030-01-31",
    "time": "12:30:00Z",
    "date-time": "2030-01-31T12:30:00Z",
    "duration": "PT1H",
    "decimal": "1.5",
    "uuid": "123e4567-e89b-42d3-a456-426614174000",
}
_DEEPEST = 8


def curl_line(agent: Agent, base: str, key_variable: str) -> str:
    """The command, for an agent at `base`. Its token is left to the shell."""
    skill, parts = _first_message(agent)
    dialects = agent._handlers.dialects
    dialect = dialects.v1 if "1.0" in dialects.names else dialects.v03
    method = next(name for name, operation in dialect.methods.items() if operation == "send")
    params: JSONObject = {"message": dialect.write_message(Message(parts))}
    if not dialects.names & {"1.0", "0.3"}:
        text = parts[0].text or json.dumps(parts[0].data)
        params = {"messages": [{"role": "user", "content": text}]}
    if skill is not agent.skills.find(None):
        params["metadata"] = {"skill": skill.id}
    call = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}

    words = ["curl -g", base + agent.path]
    if key_variable in os.environ or agent._endpoint.gate.checks:
        schemes = agent._service.profile.schemes.values()
        keys = [f"{scheme['name']}:" for scheme in schemes if scheme.get("in") == "header"]
        words.append(f'-H "{keys[0] if keys else "Authorization: Bearer"} ${key_variable}"')
    if extensions := agent._handlers.required_extensions:
        words.append("-H " + shlex.quote(f"A2A-Extensions: {', '.join(extensions)}"))
    words += ["-H 'Content-Type: application/json' -d", shlex.quote(json.dumps(call))]
    return " ".join(words)


def _first_message(agent: Agent) -> tuple[Skill, list[Part]]:
    """The default skill if it can be called blindly, or else another, or else the catalogue."""
    for skill in sorted(agent.skills, key=lambda skill: not skill.default):
        if skill.public and not (skill.scopes or skill.security):
            for parts in _candidates(skill):
                with suppress(Exception):  # the skill's own checks may raise anything
                    send = Send(Turn([Message(parts)]))
                    agent._lifecycle.engine.chooser.check_modes(skill, send)
                    if skill.input:
                        skill.input.read(send.turn, agent.limits)
                    return skill, parts
    return agent.skills.choose(CATALOGUE), [Part("Hello")]


def _candidates(skill: Skill) -> list[list[Part]]:
    file = Part(raw=b"Hello", filename="hello.txt", media_type="text/plain")
    files = [file for parameter in skill.file_parameters if parameter.required]
    first = [Part(text) for text in (*skill.examples[:1], "Hello")]
    if skill.input_schema:
        first.append(Part(data=_sample(skill.input_schema, skill.input_schema, _DEEPEST)))
    return [[part, *files] for part in first]


def _sample(schema: Any, root: JSONObject, depth: int) -> Any:
    """A value that is likely to fit."""
    if not (isinstance(schema, dict) and depth):
        return None
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        return _sample(root.get("$defs", {}).get(name), root, depth - 1)
    if members := schema.get("anyOf") or schema.get("oneOf"):
        return _sample(members[0], root, depth - 1)
    if known := schema.get("enum") or schema.get("examples"):
        return known[0]
    match schema.get("type"):
        case _ if "const" in schema:
            return schema["const"]
        case "object":
            fields = schema.get("properties", {})
            required = schema.get("required", ())
            return {name: _sample(fields.get(name), root, depth - 1) for name in required}
        case "array":
            items = schema.get("prefixItems") or [schema.get("items")] * schema.get("minItems", 1)
            return [_sample(item, root, depth - 1) for item in items]
        case "integer" | "number":
            least = schema.get("minimum", schema.get("exclusiveMinimum", 0) + 1)
            return min(least, schema.get("maximum", least))
        case "boolean":
            return False
    return _BY_FORMAT.get(schema.get("format", ""), "text")
