"""Serve the LLM gateway from a clone. After an install, this is `a2a-core gateway CONFIG`."""

import argparse

from a2a_core.cli import launch, serving

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--config", metavar="FILE", help="the providers, in TOML; see examples/gateway.toml"
    )
    launch.add_arguments(parser)
    parser.set_defaults(stdio=False)
    serving.gateway(parser.parse_args())
