"""`python -m a2a_core` is the command line."""

import sys

from .cli import main

sys.exit(main())
