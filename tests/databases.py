"""A PostgreSQL and a PgBouncer of our own, on loopback. It needs no driver."""

import glob
import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path

from .processes import free_port, listening, running
from .wire import eventually


class Postgres:
    def __init__(self, folder, *settings, primary=None):
        """With `primary`, it is a streaming replica of that server."""
        self.settings = [word for setting in settings for word in ("-c", setting)]
        installed = glob.glob("/usr/lib/postgresql/*/bin/initdb")
        initdb = shutil.which("initdb") or max(installed, default=None)
        assert initdb, "This needs PostgreSQL's server programs"
        self.programs = Path(initdb).resolve().parent
        self.folder = folder
        self.port = free_port()
        self.user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        if self.user:
            shutil.chown(folder, self.user)
        command = [initdb, "--no-sync", "-A", "trust", "-U", "postgres", "-E", "UTF8", "-D", folder]
        if primary:
            command = [self.programs / "pg_basebackup", "-RN", "-c", "fast", "-d", primary.url(), "-D", folder]
        subprocess.run(command, user=self.user, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        self.stack = ExitStack()

    def url(self, database="postgres"):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{database}"

    def start(self):
        command = [self.programs / "postgres", "-D", self.folder, "-k", ""]
        command += ["-h", "127.0.0.1", "-p", self.port, *self.settings]
        self.process = self.stack.enter_context(
            running(*command, user=self.user, cwd=self.folder, stderr=subprocess.DEVNULL)
        )
        is_ready = [self.programs / "pg_isready", "-qd", self.url()]
        eventually(lambda: subprocess.run(is_ready).returncode == 0, 60)

    def crash(self):
        self.process.send_signal(signal.SIGQUIT)  # no checkpoint: the next start replays the log
        self.process.wait(30)

    def run(self, url, script):
        """What psql prints for a script."""
        command = [self.programs / "psql", "-XqAt", "-v", "ON_ERROR_STOP=1", url]
        return subprocess.check_output(command, input=script, text=True).strip()

    def dump(self, url):
        return subprocess.check_output([self.programs / "pg_dump", url], text=True)

    def new_database(self, options=""):
        name = f"test_{uuid.uuid4().hex}"
        self.run(self.url(), f"CREATE DATABASE {name} {options}")
        return self.url(name)

    @contextmanager
    def pooled(self, url):
        """The URL of that database behind a PgBouncer in transaction mode."""
        port = free_port()
        settings = Path(self.folder, f"pgbouncer-{port}.ini")
        settings.write_text(_PGBOUNCER.format(server_port=self.port, port=port))
        program = shutil.which("pgbouncer") or "/usr/sbin/pgbouncer"
        with listening(program, "-q", settings, port=port, user=self.user, cwd=self.folder):
            yield url.replace(f":{self.port}/", f":{port}/")


# With round robin, a client's next statement goes to another session whenever it can.
_PGBOUNCER = """
[databases]
* = host=127.0.0.1 port={server_port} user=postgres
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 3
server_round_robin = 1
"""


@contextmanager
def running_postgres(*settings, primary=None):
    with tempfile.TemporaryDirectory() as folder:
        server = Postgres(folder, *settings, primary=primary)
        with server.stack:
            server.start()
            yield server
            server.crash()
