"""What every program that serves an agent from a command line shares."""

from __future__ import annotations

import argparse
import errno
import logging
import os
import re
import sys
from collections.abc import Callable
from contextlib import closing
from typing import Any

from ..agent import Agent
from ..errors import UnusableStore
from ..model.limits import Limits
from ..service.lifespan import FAILURE_NOTE
from ..stores.base import HEAD_ONLY
from ..stores.memory import MemoryStore
from ..support.addresses import is_loopback
from ..support.lazy import has_part, optional_import
from ..support.logs import logger
from ..web.auth import BearerAuth
from .first_call import curl_line

Serve = Callable[[Agent, str, int, Callable[[int], object]], None]
KEY_VARIABLE = "A2A_API_KEY"
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_LOOPBACK_FOR_ANY = {"0.0.0.0": "127.0.0.1", "": "127.0.0.1", "::": "::1"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add `--host`, `--port`, `--db`, `--retention` and `--console` to `parser`."""
    parser.add_argument(
        "--host", default="127.0.0.1", help="address to listen on (default: %(default)s)"
    )
    parser.add_argument(
        "--port", default=20128, type=port, help="0 picks a free one (default: %(default)s)"
    )
    parser.add_argument(
        "--db", metavar="PATH", help="keep tasks in this SQLite file (default: in memory)"
    )
    parser.add_argument(
        "--retention",
        metavar="TIME",
        type=_duration,
        help="delete finished tasks after this long, such as 90s, 5m, 12h or 30d "
        "(default with --db: never)",
    )
    parser.add_argument(
        "--console",
        action=argparse.BooleanOptionalAction,
        help="show a page at / for trying the agent (default: only if --host is loopback)",
    )
    parser.epilog = f"If {KEY_VARIABLE} is set, callers must send it as a bearer token."


def port(text: str) -> int:
    """A port's number. argparse shows this function's name in its error."""
    if not 0 <= int(text) <= 65535:
        raise ValueError(text)
    return int(text)


def _duration(text: str) -> float:
    match = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?) ?([smhd]?)", text)
    if not match:
        raise argparse.ArgumentTypeError(f"{text!r} is not a time such as 90s, 5m, 12h or 30d")
    return float(match[1]) * _SECONDS[match[2] or "s"]


def agent_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """The `Agent` options that the parsed `arguments` and the environment ask for."""
    options: dict[str, Any] = {}
    if arguments.db is not None:
        try:
            with optional_import():
                from ..stores.sql.sqlite import SQLiteStore
            options["store"] = SQLiteStore(arguments.db, retention=arguments.retention)
            with closing(options["store"].open("", Limits())) as store:
                store.read({"": HEAD_ONLY})
        except Exception as error:
            sys.exit(f"Cannot use {arguments.db}: {error}")
    elif arguments.retention is not None:
        options["store"] = MemoryStore(arguments.retention, conversations=arguments.retention)
    if KEY_VARIABLE in os.environ:
        try:
            options["auth"] = BearerAuth(os.environ[KEY_VARIABLE])
        except ValueError:
            advice = "Set a token, or unset it to serve without one."
            sys.exit(f"{KEY_VARIABLE} is empty or not printable ASCII. {advice}")
    return options


def run(
    serve: Serve, agent: Agent, arguments: argparse.Namespace, key_variable: str = KEY_VARIABLE
) -> None:
    """Serve `agent` until a signal comes. If that cannot begin, exit with one line that says why.

    Args:
        serve: A server, with the parameters of the built-in one.
        arguments: As parsed after `add_arguments`.
        key_variable: The variable whose value the printed curl line sends as its token.
    """
    logging.basicConfig(format="%(levelname)s %(message)s")
    _choose_console(agent, arguments.console, arguments.host)

    def ready(bound_port: int) -> None:
        logger.removeFilter(_is_not_unusable_store)
        _announce(agent, arguments.host, bound_port, key_variable)

    logger.addFilter(_is_not_unusable_store)  # the exit message says it, with no traceback
    try:
        serve(agent, arguments.host, arguments.port, ready)
    except UnusableStore as error:
        sentences = [str(error), *getattr(error, "__notes__", ())]
        sys.exit(f"Cannot start {agent.name}: {'. '.join(sentences)}")
    except Exception as error:
        if FAILURE_NOTE in getattr(error, "__notes__", ()):  # the log has its traceback
            sys.exit(f"Cannot start {agent.name}: its lifespan raised {error!r}")
        if not isinstance(error, OSError):
            raise
        cause = error.strerror
        if error.errno == errno.EADDRINUSE:
            cause = "the port is already in use; choose another with --port"
        sys.exit(f"Cannot listen on {arguments.host}:{arguments.port}: {cause}")
    finally:
        logger.removeFilter(_is_not_unusable_store)
    print("Stopped.", flush=True)


def _choose_console(agent: Agent, asked: bool | None, host: str) -> None:
    """The flag decides, then the agent's own option, and then whether the host is loopback."""
    if asked is False:
        agent._hide_console()
    elif has_part("console"):
        if asked or (is_loopback(host) and not agent._console):
            agent._show_console(local_only=not asked)
    elif asked:
        sys.exit("This copy of the package has no console folder")


def _is_not_unusable_store(record: logging.LogRecord) -> bool:
    return not (record.exc_info and isinstance(record.exc_info[1], UnusableStore))


def _announce(agent: Agent, host: str, bound_port: int, key_variable: str) -> None:
    host = _LOOPBACK_FOR_ANY.get(host, host)
    if ":" in host:
        host = f"[{host}]"
    base = f"http://{host}:{bound_port}"
    curl = curl_line(agent, base, key_variable)
    if agent._console:
        print(f"Console: {base}/")
    if agent._endpoint.owns("/mcp"):
        print(f"MCP: {base}/mcp")
    print(f"{agent.name} is at {base} (Ctrl-C stops it). Try:\n{curl}", flush=True)
