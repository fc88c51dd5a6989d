"""The command that serves the LLM gateway."""

from __future__ import annotations

import logging
import sys
from argparse import Namespace
from importlib.util import find_spec

from .. import launch
from ..agent import Agent
from ..hosts import server
from ..hosts.stdio import private_streams
from .serving import serve_streams
from .terminal import UsageError


def serve(arguments: Namespace) -> None:
    """Serve the gateway over HTTP, or on standard input and output."""
    if find_spec("..gateway", __package__) is None:
        raise UsageError("This copy of the package has no gateway folder")
    from ..gateway.access import key_variables  # optional, so loaded only here

    agent = _agent(arguments)
    if arguments.stdio:
        logging.basicConfig(format="%(levelname)s %(message)s")
        with private_streams() as streams:
            serve_streams(agent, streams)
    else:
        launch.run(server.serve, agent, arguments, *key_variables()[:1])


def _agent(arguments: Namespace) -> Agent:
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
