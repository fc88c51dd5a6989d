"""Throwaway environments for Python and Node, kept in .envs/ between runs."""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
RELEASE = "deed9ee"  # 0.1
TEST = ("pytest>=8", "hypothesis>=6")
SDK_1 = ("a2a-sdk[http-server,sqlite,signing]==1.4.1", "uvicorn[standard]")
SDK_03 = ("a2a-sdk[http-server]==0.3.26", "uvicorn")
GRPC = ("a2a-sdk[grpc,http-server,signing]==1.4.1", "uvicorn", *TEST)
HOSTS = (
    "uvicorn[standard]",
    "gunicorn",
    "psycopg[binary,pool]",
    "psycopg2-binary",
    "pg8000",
    "sqlalchemy",
    "flask",
    "django",
    "fastapi",
    "aiohttp",
    "cryptography",
    "gevent",
)
# It drives the system's browsers, and downloads none. 1.66 sends a command that Firefox ESR 153 lacks.
BROWSER = ("playwright==1.62.0",)
QUEUES = (
    "celery[redis]==5.7.0",
    "temporalio==1.38.0",
    "awslambdaric==4.2.3",
    "mangum==0.22.0",
    "boto3",
    "psycopg[binary]",
    "uvicorn",
)
# Microsoft's caller needs the official SDK at 1.x, and Strands and CrewAI need it at 0.3.
FRAMEWORKS_1 = (
    "a2a-sdk[http-server]==1.4.1",
    "google-adk==2.17.1",
    "agent-framework-core==1.26.0",
    "agent-framework-a2a==1.0.0b261112",
)
FRAMEWORKS_03 = (
    "a2a-sdk[http-server]==0.3.26",
    "strands-agents==1.70.0",
    "crewai[a2a]==1.15.44",
    "litellm==1.115.1",
)
MCP_CLIENTS = (
    "mcp==2.4.1",
    "fastmcp[tasks]==4.2.10",
    "langchain[mcp]==1.7.1",
    "langchain-openai==1.8.11",
    "pydantic-ai-slim[openai,mcp]==2.85.0",
    "openai-agents==0.30.0",
    "uvicorn[standard]",
)
MCP_1 = ("mcp<2", "langchain-mcp-adapters==0.3.2")
TELEMETRY = ("opentelemetry-sdk==1.46.2", "prometheus-client==0.27.0", "uvicorn")
AGENT_FRAMEWORKS = (
    "langgraph==1.3.6",
    "langgraph-checkpoint-sqlite==3.2.0",
    "langchain==1.7.1",
    "langchain-openai==1.8.11",
    "pydantic-ai-slim[openai]==2.85.0",
    "openai-agents==0.30.0",
    "uvicorn",
)
LANGGRAPH_SERVER = ("langgraph-cli[inmem]==0.4.40", "langgraph-api==0.16.7")
# From npm.
GEMINI_CLI = ("@google/gemini-cli-core@0.61.0",)
MASTRA = ("@mastra/core@1.85.0",)
MCP_TYPESCRIPT = ("@modelcontextprotocol/sdk@1.32.3", "@modelcontextprotocol/client@2.6.0")
MCP_CONFORMANCE = ("@modelcontextprotocol/conformance@0.2.0-alpha.12",)
JS_SDK = ("@a2a-js/sdk@1.3.0",)


class Node(NamedTuple):
    program: Path
    folder: Path

    def command(self, script, *arguments):
        """The command that runs a copy of `script`, since Node looks for packages beside a module."""
        return [self.program, shutil.copy(script, self.folder), *arguments]


def python_with(*requirements):
    """The interpreter of an environment that has these packages."""
    key = hashlib.sha256(repr((sys.base_prefix, sys.version, requirements)).encode()).hexdigest()[:12]
    folder = ROOT / ".envs" / key
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not (folder / "ready").exists():
        print("Installing", *requirements, file=sys.stderr, flush=True)
        venv.create(folder, clear=True, with_pip=True, symlinks=os.name != "nt")
        subprocess.run(
            [python, "-m", "pip", "install", "-qq", "--disable-pip-version-check", *requirements], check=True
        )
        (folder / "ready").touch()
    return str(python)


def node_with(*packages):
    """Node 24, and a folder that has these npm packages."""
    home = ROOT / ".envs" / "node"
    if not (home / "bin" / "node").exists():
        conda_forge = ("--override-channels", "-c", "conda-forge")
        subprocess.run([program("micromamba"), "create", "-qy", "-p", home, *conda_forge, "nodejs=24"], check=True)
    folder = ROOT / ".envs" / f"npm-{hashlib.sha256(repr(packages).encode()).hexdigest()[:12]}"
    if not (folder / "ready").exists():
        print("Installing", *packages, file=sys.stderr, flush=True)
        folder.mkdir(exist_ok=True)
        options = ("--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier", "--loglevel=error")
        env = {**os.environ, "PATH": f"{home / 'bin'}{os.pathsep}{os.environ['PATH']}"}
        subprocess.run([home / "bin" / "npm", "install", "--prefix", folder, *options, *packages], env=env, check=True)
        (folder / "ready").touch()
    return Node(home / "bin" / "node", folder)


def program(name):
    """The path of a program that is installed, or that .ci/run has put in .envs/programs."""
    found = shutil.which(name) or shutil.which(name, path=ROOT / ".envs" / "programs" / "bin")
    assert found, f"This needs {name}. .ci/run shows how to install it"
    return found


def released():
    """A folder with release 0.1 and a link to these tests. A program run from there imports 0.1."""
    folder = ROOT / ".envs" / RELEASE
    if not folder.exists():
        folder.parent.mkdir(exist_ok=True)
        draft = Path(tempfile.mkdtemp(dir=folder.parent))
        archive = subprocess.check_output(["git", "archive", RELEASE, "a2a_core"], cwd=ROOT)
        subprocess.run(["tar", "x", "-C", draft], input=archive, check=True)
        (draft / "tests").symlink_to(Path("..", "..", "tests"))
        draft.rename(folder)
    return folder


PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
