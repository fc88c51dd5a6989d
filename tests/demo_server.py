"""The demo agent on the built-in server, as a module that takes the examples' options."""

import sys

from a2a_core import cli

sys.exit(cli.main(["serve", *sys.argv[1:]]))
