"""The command line, and its pieces for a server program of your own."""

from __future__ import annotations

import argparse
import errno
import io
import math
import os
import re
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from ..client.wire import NAMES
from ..errors import A2AError, ParseError, TaskFailed
from ..model import TaskState
from ..support.jsontext import loads
from ..support.version import __version__
from . import calling, launch, serving
from .demo import demo_agent
from .launch import add_arguments, agent_options, run
from .server import serve
from .terminal import UsageError, one_line

__all__ = ["add_arguments", "agent_options", "demo_agent", "main", "run", "serve"]

_EXIT = "Exit status: 0 completed, 1 failed or unreachable, 2 wrong usage."


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see {self.prog} --help)")


def _parser() -> _Parser:
    parser = _Parser(prog="a2a-core", description="Serve and call A2A agents.", epilog=_EXIT)
    parser.add_argument("--version", action="version", version=f"a2a-core {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    http = commands.add_parser("serve", help="serve an agent over HTTP")
    http.add_argument(
        "target", nargs="?", metavar="module:agent", help="default: a small demo agent"
    )
    http.add_argument("--reload", action="store_true", help="restart when a Python file is saved")
    http.add_argument(
        "--mcp",
        action=argparse.BooleanOptionalAction,
        help="also serve MCP, at /mcp (default: only if --host is loopback)",
    )
    add_arguments(http)
    http.set_defaults(run=serving.serve)

    stdio = commands.add_parser("stdio", help="serve an agent on standard input and output")
    stdio.add_argument("target", metavar="module:agent")
    stdio.set_defaults(run=serving.stdio)

    tools = commands.add_parser("mcp", help="serve an agent's skills as MCP tools, on stdio")
    tools.add_argument("url", metavar="module:agent|URL", help="your agent, or a remote one")
    _add_client_options(tools)
    tools.set_defaults(run=serving.mcp)

    llm = commands.add_parser("gateway", help="serve the LLM gateway")
    llm.add_argument("config", nargs="?", metavar="CONFIG", help="the providers, in a TOML file")
    llm.add_argument("--stdio", action="store_true", help="serve on standard input and output")
    add_arguments(llm)
    llm.epilog = "If A2A_API_KEY or OMNIROUTE_API_KEY is set, HTTP callers must send it as a token."
    llm.set_defaults(run=serving.gateway)

    _add_remote(commands, "card", "show an agent's card")
    _add_message_arguments(
        _add_remote(commands, "send", "send a message and print the answer as it comes")
    )
    _add_remote(commands, "get", "show a task").add_argument("task", metavar="TASK_ID")
    _add_remote(commands, "cancel", "cancel a task").add_argument("task", metavar="TASK_ID")
    tasks = _add_remote(commands, "tasks", "list your tasks, newest first")
    tasks.add_argument("--state", choices=[state.value for state in TaskState])
    tasks.add_argument("--limit", type=_count, default=50, help="default: 50")
    return parser


def _add_remote(commands: argparse._SubParsersAction[_Parser], name: str, summary: str) -> _Parser:
    """Add a command that calls an agent."""
    command = commands.add_parser(name, help=summary)
    command.set_defaults(run=getattr(calling, name))
    command.add_argument("url", metavar="URL", help="the agent's base, card or endpoint")
    command.add_argument("--json", action="store_true", help="print JSON, in the form of A2A 1.0")
    _add_client_options(command)
    return command


def _add_client_options(command: _Parser) -> None:
    command.epilog = f"The token, if any, is in {launch.KEY_VARIABLE}."
    add = command.add_argument
    add("--endpoint", metavar="URL", help="call this, not the card's address")
    add(
        "-H",
        "--header",
        action="append",
        type=_header,
        default=[],
        metavar="'NAME: VALUE'",
        help="send this header; may be repeated",
    )
    add("--dialect", choices=NAMES, help="default: the best that the card offers")
    add("--trust", action="append", default=[], metavar="ORIGIN", help="may also get the token")
    add("--timeout", type=_seconds, default=600, help="seconds of silence to wait (default: 600)")


def _add_message_arguments(send: _Parser) -> None:
    add = send.add_argument
    text = add("text", metavar="TEXT", help="the message; - reads standard input")
    text.required = False  # with nargs="?", argparse would not find it after an option
    add("--data", type=_json, metavar="JSON", help="attach this value as a data part")
    add("--skill", help="the skill to call")
    add(
        "--file", action="append", default=[], metavar="PATH", help="attach a file; may be repeated"
    )
    add("--task", metavar="ID", help="answer this task's question")
    add("--context", metavar="ID", help="go on in this conversation")


def _seconds(text: str) -> float:
    if not re.fullmatch(r"\d{1,9}(\.\d+)?", text) or not float(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive number")
    return float(text)


def _header(text: str) -> tuple[str, str]:
    name, colon, value = text.partition(":")
    if not colon:  # the text is not shown, as it may be a secret
        raise argparse.ArgumentTypeError("a header looks like 'Name: value'")
    return name, value.strip()


def _json(text: str) -> Any:
    try:
        value = loads(text)
    except ParseError as error:
        problem = str(error).removeprefix("Parse error: ")
        raise argparse.ArgumentTypeError(f"it is not JSON ({problem})") from None
    if value is None:
        raise argparse.ArgumentTypeError("null is no data")
    return value


def _count(text: str) -> int:
    return math.ceil(_seconds(text))


def _hint(error: Exception) -> str:
    if not isinstance(error, A2AError):
        return ""
    if error.status == 401:
        return f" (the token comes from {launch.KEY_VARIABLE})"
    if error.retry_after is not None:
        return f" (try again in {error.retry_after:.0f} s)"
    return ""


def main(arguments: Sequence[str] | None = None) -> int:
    """The exit status of the command with these `arguments`, by default the program's own."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    if isinstance(sys.stdin, io.TextIOWrapper):
        sys.stdin.reconfigure(encoding="utf-8-sig")
    try:
        parsed = _parser().parse_args(arguments)
        parsed.run(parsed)
        sys.stdout.flush()
    except (UsageError, A2AError, TaskFailed, calling.Stopped) as error:
        print(f"a2a-core: {one_line(str(error))}{_hint(error)}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        print("a2a-core: Interrupted", file=sys.stderr)
        return 1
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.ENOSPC):
            raise
        if error.errno == errno.ENOSPC:  # a closed pipe, as with `head`, needs no comment
            print(f"a2a-core: Cannot write the output: {error.strerror}", file=sys.stderr)
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    return 0
