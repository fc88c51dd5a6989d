"""Typed skills with jsonschema, pydantic and both official SDKs. test_frameworks.py has the other frameworks."""

import subprocess
from pathlib import Path

import pytest

from ..envs import AGENT_FRAMEWORKS, FRAMEWORKS_1, HOSTS, ROOT, SDK_03, TEST, python_with
from ..processes import environment, example

SCHEMA_TOOLS = ("jsonschema[format-nongpl]", "pydantic", "msgspec", "fast-depends", "dependency-injector", "dishka")


def test_jsonschema_and_pydantic():
    files = ["tests/interop/with_schema_tools.py", "tests/checkpoints/test_pydantic.py"]
    command = [python_with(*TEST, *SCHEMA_TOOLS), "-m", "pytest", "-q", *files]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("group", "packages"),
    [("tools", TEST + SCHEMA_TOOLS), ("web", TEST + HOSTS), ("agents", AGENT_FRAMEWORKS), ("adk", FRAMEWORKS_1)],
)
def test_what_real_libraries_inject_or_check_is_refused(group, packages):
    command = [python_with(*packages), Path(__file__).with_name("typed_injection.py"), group]
    env = environment(PYTHONPATH=str(ROOT), OTEL_SDK_DISABLED="true")
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)
    assert done.stdout == "ok\n", done.stderr


@pytest.mark.parametrize(("script", "packages"), [("typed_sdk_1.py", FRAMEWORKS_1), ("typed_sdk_03.py", SDK_03)])
def test_the_official_sdks_and_adk_call_a_typed_skill(script, packages):
    env = environment(no_proxy="*", OTEL_SDK_DISABLED="true")
    with example("a2a_core", "serve", "tests.interop.typed_app:agent") as server:
        command = [python_with(*packages), Path(__file__).with_name(script), server.url]
        done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)
    assert done.stdout == "ok\n", done.stderr
