"""`serve --reload`: the process watches its own folder, and replaces itself after a change."""

from __future__ import annotations

import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress

from ..agent import Agent
from . import launch, server
from .terminal import UsageError

_PORT_VARIABLE = "A2A_CORE_RELOADED_PORT"  # set from the first reload on
_POLL_SECONDS = 0.25
_GRACE = 1


class Reloader:
    """Watches the Python files under `folder`. Make it before any of them is imported."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._saved = self._look()
        self._has_changed = False
        self._is_first = _PORT_VARIABLE not in os.environ
        sys.dont_write_bytecode = True  # a cache would hide a second save within one second

    def run(self, start: Callable[[launch.Serve], None]) -> None:
        """Have `start` load and serve the agent. If that fails, wait for a change all the same."""
        try:
            start(self._serve)
        except (UsageError, SystemExit) as error:
            if self._is_first:
                raise
            self._wait_after(str(error))
        except Exception:
            self._wait_after(traceback.format_exc().rstrip())
        if self._has_changed:
            print("Reloading.", flush=True)
            os.environ.setdefault(_PORT_VARIABLE, "0")
            os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])

    def _serve(self, agent: Agent, host: str, port: int, ready: Callable[[int], object]) -> None:
        def watch(bound_port: int) -> None:
            os.environ[_PORT_VARIABLE] = str(bound_port)
            threading.Thread(target=self._stop_at_change, args=(agent,), daemon=True).start()
            ready(bound_port)

        server.serve(agent, host, port or int(os.environ.get(_PORT_VARIABLE, 0)), watch)

    def _stop_at_change(self, agent: Agent) -> None:
        self._wait_for_change()
        agent._lifecycle.grace = min(agent._lifecycle.grace, _GRACE)
        signal.raise_signal(signal.SIGTERM)

    def _wait_after(self, problem: str) -> None:
        print(f"{problem}\nWaiting for a change (Ctrl-C stops it).", file=sys.stderr, flush=True)
        self._wait_for_change()

    def _wait_for_change(self) -> None:
        while self._look() == self._saved:
            time.sleep(_POLL_SECONDS)
        self._has_changed = True

    def _look(self) -> dict[str, tuple[int, int]]:
        found = {}
        for folder, inner, names in os.walk(self._folder):
            inner[:] = [name for name in inner if _may_hold_own_code(folder, name)]
            for name in names:
                if name.endswith(".py"):
                    path = os.path.join(folder, name)
                    with suppress(OSError):  # an editor is replacing it
                        status = os.stat(path)
                        found[path] = (status.st_mtime_ns, status.st_size)
        return found


def _may_hold_own_code(folder: str, name: str) -> bool:
    if name.startswith(".") or name in ("__pycache__", "node_modules", "site-packages"):
        return False
    return not os.path.exists(os.path.join(folder, name, "pyvenv.cfg"))
