"""The agent for MCP's official conformance suite: `python -m tests.mcp_conformance_agent --port N`.

The suite calls tools by fixed names.
"""

import argparse
import time
from dataclasses import dataclass, make_dataclass
from functools import partial

from a2a_core import Agent, Context, InputRequired, Part, Progress, SkillError, cli
from a2a_core.mcp import MCP
from a2a_core.model.structured_input import InputRequest

ANY = {"type": "object"}
IMAGE = Part(raw=b"\x89PNG\r\n\x1a\n", media_type="image/png")
OUTPUTS = {
    "test_simple_text": "This is a simple text response for testing.",
    "test_image_content": IMAGE,
    "test_audio_content": Part(raw=b"RIFF", media_type="audio/wav"),
    "test_embedded_resource": Part(raw=b"Embedded", media_type="text/plain"),
    "test_multiple_content_types": [Part("Three kinds"), IMAGE, Part(raw=b"{}", media_type="application/json")],
    "test_logging_tool": "Nothing was logged",
}
TITLED = [{"const": "value1", "title": "One"}, {"const": "value2", "title": "Two"}]
OPTIONS = {"type": "string", "enum": ["option1", "option2"]}
# As another agent might ask them: a type of ours gives no titles, and publishes no default that is free text.
FORMS = {
    "test_elicitation_sep1034_defaults": {
        "name": {"type": "string", "default": "John Doe"},
        "age": {"type": "integer", "default": 30},
        "score": {"type": "number", "default": 95.5},
        "status": {"type": "string", "enum": ["active", "inactive", "pending"], "default": "active"},
        "verified": {"type": "boolean", "default": True},
    },
    "test_elicitation_sep1330_enums": {
        "untitledSingle": OPTIONS,
        "titledSingle": {"type": "string", "oneOf": TITLED},
        "legacyEnum": {"type": "string", "enum": ["opt1", "opt2"], "enumNames": ["One", "Two"]},
        "untitledMulti": {"type": "array", "items": OPTIONS},
        "titledMulti": {"type": "array", "items": {"anyOf": TITLED}},
    },
}
RICH_SCHEMA = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "$defs": {"address": {"$anchor": "addressDef", "type": "object"}},
    "properties": {"address": {"$ref": "#/$defs/address"}},
    "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
    "if": {"required": ["contactMethod"]},
    "then": {"required": ["phone"]},
    "else": {"required": ["email"]},
    "additionalProperties": False,
}
Name = make_dataclass("Name", [("name", str)])
Consent = make_dataclass("Consent", [("ok", bool)])
Confirmation = make_dataclass("Confirmation", [("confirm", bool)])


@dataclass
class User:
    username: str
    email: str


def give(ctx, output):
    return output


def show_form(ctx, fields):
    if ctx.resumed:
        return ctx.data
    request = InputRequest({"type": "object", "properties": fields})
    return InputRequired(["Fill this in", Part(**request.part_fields())])


def test_error_handling() -> str:
    raise SkillError("This tool always fails")


def test_tool_with_progress():
    for percent in (0, 50, 100):
        yield Progress(percent)
        time.sleep(0.05)
    yield "Done"


def test_elicitation(ctx: Context, message: str) -> User:
    return ctx.ask("user", message, User)


def ask_name(ctx):
    return f"Hello, {ctx.ask('user_name', 'What is your name?', Name).name}!"


def ask_consent(ctx):
    ctx.ask("confirm", "Please confirm", Consent)
    return "state-ok"


def ask_twice(ctx):
    return [ctx.ask("step1", "Your name?"), ctx.ask("step2", "Your colour?")]


@dataclass
class Party:
    name: str
    confirm: bool


@dataclass
class Deal:
    buyer: Party
    seller: Party


def ask_two_people(ctx):
    return ctx.ask("deal", "Who agrees?", Deal)


def ask_then_work(ctx):
    greeting = ask_name(ctx)
    ctx.wait(1)
    return greeting


def greet(name: str) -> str:
    return f"Hello, {name}!"


def slow_compute(ctx: Context, seconds: float = 1, label: str = "") -> str:
    ctx.wait(seconds)
    return f"Computed {label}"


def failing_job(ctx):
    ctx.wait(1)
    raise SkillError("The job failed")


def protocol_error_job(ctx):
    raise RuntimeError("A mistake in the skill")


def confirm_delete(ctx: Context, filename: str = "file") -> str:
    return "Deleted" if ctx.ask("confirm", f"Delete {filename}?", Confirmation).confirm else "Kept"


WITHOUT_ARGUMENTS = {
    **{name: partial(give, output=output) for name, output in OUTPUTS.items()},
    **{name: partial(show_form, fields=fields) for name, fields in FORMS.items()},
    "test_streaming_elicitation": ask_name,
    "test_input_required_result_elicitation": ask_name,
    "test_input_required_result_request_state": ask_consent,
    "test_input_required_result_tampered_state": ask_consent,
    "test_input_required_result_multi_round": ask_twice,
    "test_tool_with_task": ask_then_work,
    "multi_input": ask_two_people,
    "failing_job": failing_job,
    "protocol_error_job": protocol_error_job,
}


def make_agent(port):
    agent = Agent("Conformance", allowed_origins=[f"http://127.0.0.1:{port}"])
    for name, function in WITHOUT_ARGUMENTS.items():
        agent.skill(function, id=name, input_schema=ANY)
    for function in (test_error_handling, test_tool_with_progress, test_elicitation, slow_compute, confirm_delete):
        agent.skill(function)
    agent.skill(greet, default=True)
    agent.skill(lambda ctx: ctx.data, id="json_schema_2020_12_tool", input_schema=RICH_SCHEMA)
    agent.mount(MCP(require_tasks=["failing_job", "protocol_error_job", "confirm_delete", "multi_input"]))
    return agent


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    cli.add_arguments(parser)
    arguments = parser.parse_args()
    cli.run(cli.serve, make_agent(arguments.port), arguments)
