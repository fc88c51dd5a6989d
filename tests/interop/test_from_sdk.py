"""The page for those who come from a2a-sdk: each caller gets the same from each agent."""

import re
import subprocess

import pytest

from ..envs import ROOT, SDK_1, python_with
from ..processes import environment, free_port, listening

PAGE = (ROOT / "docs" / "from-a2a-sdk.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("agent", ["sdk_agent", "core_agent"])
def test_both_callers_get_the_question_and_the_greeting(agent, tmp_path):
    python = python_with(*SDK_1)
    port = free_port()
    for source, name in re.findall(r"```python\n(# (\w+\.py)\n.*?)```", PAGE, re.DOTALL):
        (tmp_path / name).write_text(source.replace(":8000", f":{port}"))
    env = {"PYTHONPATH": str(ROOT), "no_proxy": "*", "OTEL_SDK_DISABLED": "true"}
    with listening(python, "-m", "uvicorn", f"{agent}:app", "--port", port, port=port, cwd=tmp_path, env=env):
        for caller in ("sdk_caller.py", "core_caller.py"):
            output = subprocess.check_output([python, caller], cwd=tmp_path, env=environment(**env), timeout=60)
            assert output == b"Who are you?\nHello, Ada\n", caller
