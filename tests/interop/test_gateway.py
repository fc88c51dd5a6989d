"""The gateway on real servers, as its manual shows it, and with a ledger that release 0.1 writes."""

import json
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from ..envs import ROOT, released
from ..gateway import released_ledger
from ..gateway.providers import Providers, talkative
from ..processes import environment, listening
from ..wire import eventually, omni

MANUAL = (ROOT / "docs" / "gateway.md").read_text(encoding="utf-8")
CONFIG = """
[providers.a]
base_url = "{url}"
quotas = [{{ cost = 0.05, per = "month" }}]
models.m = {{ input_price = 2.5, output_price = 10 }}
"""


def test_a_ledger_that_release_0_1_writes_opens_whole(tmp_path):
    path = tmp_path / "usage.db"
    command = [sys.executable, "-m", released_ledger.__name__, path]
    reported = subprocess.check_output(command, cwd=released(), env=environment())
    released_ledger.check(path, json.loads(reported))


@pytest.mark.parametrize("server", ["uvicorn", "gunicorn"])
def test_several_workers_share_one_key_one_quota_and_their_tasks(tmp_path, server):
    source = re.search(r"```python\n(# gateway_app\.py\n.*?)```", MANUAL, re.DOTALL)[1]
    ready = "import os; open(f'{os.getpid()}.ready', 'w').close()\n"
    (tmp_path / "gateway_app.py").write_text(source + ready)
    command = re.search(f"^{server} .*", MANUAL, re.MULTILINE)[0].replace("20128", "{port}").split()
    env = {"PYTHONPATH": str(ROOT), "HOME": str(tmp_path), "A2A_API_KEY": "key"}
    with Providers() as providers:
        threading.Thread(target=providers.serve_forever, args=(0.02,), daemon=True).start()
        provider = providers.add(talkative)
        (tmp_path / "gateway.toml").write_text(CONFIG.format(url=provider.url))
        with listening(sys.executable, "-m", *command, cwd=tmp_path, env=env) as host, ThreadPoolExecutor(16) as pool:
            eventually(lambda: len(list(tmp_path.glob("*.ready"))) >= 4, 60)
            assert host.call("message/send", omni()).status == 401

            def ask(_):
                reply = host.call("message/send", omni(max_tokens=100), token="key")
                return reply.status, reply.json

            replies = list(pool.map(ask, range(80)))
            results = [body["result"] for status, body in replies if status == 200]
            assert {status for status, _ in replies} == {200, 429} and len(results) == len(provider.bodies)
            for result in results:
                assert host.result("tasks/get", {"taskId": result["task"]["id"]}, token="key")["task"]["artifacts"]
            billed = sum(37 * 2.5 + body["max_tokens"] * 10 for body in provider.bodies) / 1e6
            assert host.result("costAnalysis", token="key")["metadata"]["totalCost"] == pytest.approx(billed)
            assert 0.049 < billed <= 0.05
            assert {host.result("health", token="key")["metadata"]["status"] for _ in range(8)} == {"degraded"}
        providers.shutdown()
