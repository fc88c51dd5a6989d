import json
import subprocess
from pathlib import Path

import pytest

from ..envs import node_with
from ..processes import QUIET, environment


@pytest.fixture(scope="session")
def run_node(tmp_path_factory):
    """Runs a script of this folder with some npm packages, and gives the JSON of its last line."""
    home = tmp_path_factory.mktemp("home")

    def run(packages, script, *arguments):
        command = node_with(*packages).command(Path(__file__).with_name(script), *arguments)
        env = environment(HOME=str(home), **QUIET)
        done = subprocess.run(command, env=env, cwd=home, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout.splitlines()[-1])

    return run
