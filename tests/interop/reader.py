"""Follows a page of the manual as a reader would: saves its files, makes its changes and runs its commands.

In the output that a page shows, `...` stands for any text and `TASK_ID` for an id that later commands use.
"""

import os
import pty
import re
import shlex
import subprocess
from contextlib import ExitStack

from ..envs import ROOT
from ..processes import Remote, environment, free_port, running

BLOCK = re.compile(r"^```(python|diff|console)\n(.*?)^```", re.DOTALL | re.MULTILINE)
ANSWER = re.compile(r"^> (.*\n)", re.MULTILINE)
DEFAULT_PORT = "20128"


class Reader(ExitStack):
    """Its commands run in `folder`, with the programs in `bin_folder`. Its servers end with the block."""

    def __init__(self, folder, bin_folder):
        super().__init__()
        self.folder = folder
        self.env = {"PATH": f"{bin_folder}{os.pathsep}{os.environ['PATH']}", "PYTHONPATH": ""}
        self.servers = {}
        self.commands = []
        self.task_id = ""
        self.reloading = None  # the server that restarts when a file is saved

    def follow(self, page):
        text = (ROOT / "docs" / page).read_text(encoding="utf-8")
        self.ports = {port: str(free_port()) for port in re.findall(r"\b201\d\d\b", text)}
        text = re.sub(r"\b201\d\d\b", lambda port: self.ports[port[0]], text)
        actions = {"python": self.save, "diff": self.change, "console": self.run}
        for kind, block in BLOCK.findall(text):
            actions[kind](block)
            if kind != "console" and self.reloading and self.reloading.poll() is None:
                self.greeting(self.reloading)

    def server(self, port):
        """The server that the page has at this port."""
        return Remote(int(self.ports[port]))

    def save(self, block):
        (self.folder / re.match(r"# (\w+\.py)\n", block)[1]).write_text(block)

    def change(self, block):
        for old, new in re.findall(r"^-(.*\n)\+(.*\n)", block, re.MULTILINE):
            (file,) = [file for file in self.folder.glob("*.py") if old in file.read_text()]
            file.write_text(file.read_text().replace(old, new))

    def run(self, block):
        command, shown = block.removeprefix("$ ").split("\n", 1)
        command = command.replace("TASK_ID", self.task_id)
        self.commands.append(command)
        if command.startswith("a2a-core serve"):
            output = self.serve(shlex.split(command))
        else:
            output = self.call(command, typed="".join(ANSWER.findall(shown)))
        pattern = re.escape(ANSWER.sub("> ", shown)).replace(r"\.\.\.", ".*").replace("TASK_ID", r"([\w-]+)")
        match = re.fullmatch(pattern, output, re.DOTALL)
        assert match, f"{command} printed:\n{output}"
        if match.groups():
            self.task_id = match[1]

    def serve(self, words):
        if "--port" not in words:
            words += ["--port", self.ports[DEFAULT_PORT]]
        port = words[words.index("--port") + 1]
        if earlier := self.servers.get(port):
            earlier.kill()
            earlier.wait()
        server = running(*words, cwd=self.folder, env=self.env, stdout=subprocess.PIPE, text=True)
        self.servers[port] = self.enter_context(server)
        if "--reload" in words:
            self.reloading = self.servers[port]
        return self.greeting(self.servers[port])

    def greeting(self, server):
        greeting = ""
        for line in server.stdout:
            greeting += line
            if line.startswith("curl"):
                break
        return greeting

    def call(self, command, typed):
        keyboard, terminal = pty.openpty()
        self.callback(os.close, keyboard)
        self.callback(os.close, terminal)
        os.write(keyboard, typed.encode())
        pipes = {"stdin": terminal, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        env = environment(**self.env)
        return subprocess.run(command, shell=True, cwd=self.folder, env=env, timeout=60, **pipes).stdout
