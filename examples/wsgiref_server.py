"""Serve the demo agent over WSGI, on a threaded wsgiref server."""

import argparse

from a2a_core.cli import launch
from a2a_core.cli.demo import demo_agent
from a2a_core.cli.server import serve

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    launch.add_arguments(parser)
    arguments = parser.parse_args()
    launch.run(serve, demo_agent(**launch.agent_options(arguments)), arguments)
