"""The commands that serve an agent."""

from __future__ import annotations

import importlib
import logging
import os
import sys
from argparse import Namespace
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import ModuleType

from ..agent import Agent
from ..support.addresses import is_loopback
from ..support.lazy import has_part
from ..web.lines import private_streams
from . import launch, server
from .bridge import bridge, cancel_unfinished
from .calling import client_for
from .demo import demo_agent
from .reloading import Reloader
from .terminal import UsageError


def serve(arguments: Namespace) -> None:
    """Serve the user's agent, or the demo, over HTTP."""
    if arguments.target and arguments.db is not None:
        raise UsageError("--db is for the demo agent; give your own agent store=SQLiteStore(path)")
    if arguments.target and arguments.retention is not None:
        raise UsageError("--retention is for the demo agent; give your own store retention=seconds")
    if not arguments.reload:
        _serve_with(arguments, server.serve)
    elif arguments.target:
        folder, _, _ = _parse_target(arguments.target)
        Reloader(folder).run(partial(_serve_with, arguments))
    else:
        raise UsageError("--reload is for your own agent: name it as module:agent")


def _serve_with(arguments: Namespace, serve: launch.Serve) -> None:
    options = launch.agent_options(arguments)
    agent = _load(arguments.target) if arguments.target else demo_agent(**options)
    if "auth" in options:
        agent._endpoint.protect(options["auth"])
    if arguments.mcp or (arguments.mcp is None and has_part("mcp") and is_loopback(arguments.host)):
        with suppress(ValueError):  # it has its own
            agent.mount(_mcp_folder().MCP())
    launch.run(serve, agent, arguments)


def mcp(arguments: Namespace) -> None:
    """Serve the user's agent, or a remote one, as MCP tools on standard input and output."""
    with private_streams() as streams:
        is_remote = "://" in arguments.url
        agent = bridge(client_for(arguments)) if is_remote else _load(arguments.url)

        def serve() -> None:
            _mcp_folder().serve_stdio(agent, *streams)
            if is_remote:
                cancel_unfinished(agent, "stdio")

        _serve_and_close(agent, serve)


def _mcp_folder() -> ModuleType:
    if not has_part("mcp"):
        raise UsageError("This copy of the package has no mcp folder")
    return importlib.import_module("..mcp", __package__)


def stdio(arguments: Namespace) -> None:
    """Serve the user's agent on standard input and output."""
    with private_streams() as streams:  # before the import, which may print too
        agent = _load(arguments.target)
        _serve_and_close(agent, partial(agent.serve_stdio, *streams))


def _serve_and_close(agent: Agent, serve: Callable[[], None]) -> None:
    try:
        serve()
    except KeyboardInterrupt:
        agent.close(0)
        raise
    agent.close()


def _parse_target(target: str) -> tuple[str, str, str]:
    """The folder, the module and the variable."""
    place, colon, name = target.rpartition(":")
    if not colon or not name.isidentifier():
        place = target
        name = "agent"
    folder, module_name = os.path.split(place.removesuffix(".py"))
    if not all(word.replace("-", "_").isidentifier() for word in module_name.split(".")):
        raise UsageError(f"{target!r} is not of the form module:agent")
    return os.path.abspath(folder), module_name, name


def _load(target: str) -> Agent:
    folder, module_name, name = _parse_target(target)
    sys.path.insert(0, folder)
    try:
        module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        if not f"{module_name}.".startswith(f"{error.name}."):
            raise  # the user's module lacks something, and its traceback says where
        raise UsageError(f"There is no module {module_name} in {folder} or on the path") from None
    agent = getattr(module, name, None)
    if not isinstance(agent, Agent):
        found = [key for key, value in vars(module).items() if isinstance(value, Agent)]
        problem = f"{module_name} has no Agent called {name}"
        if found:
            problem += f"; try {target.removesuffix(f':{name}')}:{found[0]}"
        raise UsageError(problem)
    return agent


def gateway(arguments: Namespace) -> None:
    """Serve the gateway over HTTP, or on standard input and output."""
    if not has_part("gateway"):
        raise UsageError("This copy of the package has no gateway folder")
    from ..gateway.principals import key_variables  # optional, so loaded only here

    agent = _gateway_agent(arguments)
    if arguments.stdio:
        logging.basicConfig(format="%(levelname)s %(message)s")
        with private_streams() as streams:
            _serve_and_close(agent, partial(agent.serve_stdio, *streams))
    else:
        launch.run(server.serve, agent, arguments, *key_variables()[:1])


def _gateway_agent(arguments: Namespace) -> Agent:
    from ..gateway import ConfigError, Gateway, LedgerError

    options = launch.agent_options(arguments)  # it refuses a foreign --db before the ledger writes
    options.pop("auth", None)  # the gateway reads the keys itself, as on any other host
    try:
        if arguments.config is None:
            gateway = Gateway(ledger=arguments.db)
        else:
            gateway = Gateway.from_file(arguments.config, ledger=arguments.db)
        agent = gateway.agent(**options)
    except (ConfigError, LedgerError) as error:
        sys.exit(str(error))
    for warning in gateway.warnings():
        print(warning, end="\n\n", file=sys.stderr)
    return agent
