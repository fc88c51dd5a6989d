import json
import subprocess
from pathlib import Path

from ..envs import ROOT, python_with
from ..processes import environment


def test_a_question_goes_out_only_after_the_graph_has_saved_its_checkpoint():
    command = [python_with("langgraph>=1,<2"), Path(__file__).with_name("langgraph_question.py")]
    env = environment(PYTHONPATH=str(ROOT), LANGSMITH_TRACING="false", no_proxy="*")
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == {"answers": ["yes"] * 30, "quotes": 30}
