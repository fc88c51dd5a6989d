"""Serve the LLM gateway from a clone. After an install, this is `a2a-core gateway CONFIG`."""

import argparse
import sys

from a2a_core import cli

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, epilog="It takes that command's options.")
    parser.add_argument(
        "--config", metavar="FILE", help="the providers, in TOML; see examples/gateway.toml"
    )
    arguments, options = parser.parse_known_args()
    sys.exit(cli.main(["gateway", *filter(None, [arguments.config]), *options]))
