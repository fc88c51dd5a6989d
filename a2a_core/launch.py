"""What every program that serves an agent from a command line shares."""

from __future__ import annotations

import argparse
import errno
import json
import logging
import os
import sys
from collections.abc import Callable
from contextlib import closing
from typing import Any

from .agent import Agent
from .endpoint.auth import BearerAuth
from .model.limits import Limits
from .stores.base import HEAD_ONLY, UnusableStore
from .support.logs import logger

Serve = Callable[[Agent, str, int, Callable[[int], object]], None]
KEY_VARIABLE = "A2A_API_KEY"
_LOOPBACK_FOR_ANY = {"0.0.0.0": "127.0.0.1", "": "127.0.0.1", "::": "::1"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add `--host`, `--port` and `--db`."""
    parser.add_argument(
        "--host", default="127.0.0.1", help="address to listen on (default: %(default)s)"
    )
    parser.add_argument(
        "--port", default=20128, type=port, help="0 picks a free one (default: %(default)s)"
    )
    parser.add_argument(
        "--db", metavar="PATH", help="keep tasks in this SQLite file (default: in memory)"
    )
    parser.epilog = f"If {KEY_VARIABLE} is set, callers must send it as a bearer token."


def port(text: str) -> int:
    """A port's number. argparse shows this function's name in its error."""
    if not 0 <= int(text) <= 65535:
        raise ValueError(text)
    return int(text)


def agent_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """The `Agent` options that the command line and the environment ask for."""
    options: dict[str, Any] = {}
    if arguments.db is not None:
        from .stores.sql.sqlite import SQLiteStore

        try:
            options["store"] = SQLiteStore(arguments.db)
            with closing(options["store"].open("", Limits())) as store:
                store.read({"": HEAD_ONLY})
        except Exception as error:
            sys.exit(f"Cannot use {arguments.db}: {error}")
    if KEY_VARIABLE in os.environ:
        try:
            options["auth"] = BearerAuth(os.environ[KEY_VARIABLE])
        except ValueError:
            advice = "Set a token, or unset it to serve without one."
            sys.exit(f"{KEY_VARIABLE} is empty or not printable ASCII. {advice}")
    return options


def run(serve: Serve, agent: Agent, arguments: argparse.Namespace) -> None:
    """Serve until a signal comes. If that cannot begin, exit with one line that says why."""
    logging.basicConfig(format="%(levelname)s %(message)s")

    def ready(bound_port: int) -> None:
        logger.removeFilter(_is_not_unusable_store)
        _announce(agent, arguments.host, bound_port)

    logger.addFilter(_is_not_unusable_store)  # the exit message says it, with no traceback
    try:
        serve(agent, arguments.host, arguments.port, ready)
    except UnusableStore as error:
        sentences = [str(error), *getattr(error, "__notes__", ())]
        sys.exit(f"Cannot start {agent.name}: {'. '.join(sentences)}")
    except OSError as error:
        cause = error.strerror
        if error.errno == errno.EADDRINUSE:
            cause = "the port is already in use; choose another with --port"
        sys.exit(f"Cannot listen on {arguments.host}:{arguments.port}: {cause}")
    finally:
        logger.removeFilter(_is_not_unusable_store)
    print("Stopped.", flush=True)


def _is_not_unusable_store(record: logging.LogRecord) -> bool:
    return not (record.exc_info and isinstance(record.exc_info[1], UnusableStore))


def _announce(agent: Agent, host: str, bound_port: int) -> None:
    host = _LOOPBACK_FOR_ANY.get(host, host)
    if ":" in host:
        host = f"[{host}]"
    base = f"http://{host}:{bound_port}"
    message = {"messageId": "1", "role": "ROLE_USER", "parts": [{"text": "Hello"}]}
    call = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": message}}
    curl = f"curl -g {base}{agent.path}"
    if KEY_VARIABLE in os.environ:
        curl += f' -H "Authorization: Bearer ${KEY_VARIABLE}"'
    curl += f" -H 'Content-Type: application/json' -d '{json.dumps(call)}'"
    print(f"{agent.name} is at {base} (Ctrl-C stops it). Try:\n{curl}", flush=True)
