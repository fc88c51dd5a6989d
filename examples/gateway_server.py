"""Serve the LLM gateway."""

import argparse
import sys

from a2a_core import launch
from a2a_core.gateway import ConfigError, Gateway, LedgerError
from a2a_core.hosts.server import serve

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--config", metavar="FILE", help="the providers, in TOML; see examples/gateway.toml"
    )
    launch.add_arguments(parser)
    arguments = parser.parse_args()
    # This refuses a foreign --db before the ledger can touch it.
    options = launch.agent_options(arguments)
    try:
        if arguments.config is None:
            gateway = Gateway(ledger=arguments.db)
        else:
            gateway = Gateway.from_file(arguments.config, ledger=arguments.db)
    except (ConfigError, LedgerError) as error:
        sys.exit(str(error))
    for warning in gateway.warnings():
        print(warning, end="\n\n", file=sys.stderr)
    launch.run(serve, gateway.agent(**options), arguments)
