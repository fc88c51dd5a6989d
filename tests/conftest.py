import importlib
import shutil
import signal
import ssl
import subprocess
import threading
import uuid
from http.server import ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

from a2a_core import Agent, MemoryStore, PostgresStore, SQLiteStore

from .fake_hosts import AsgiHost, WsgiHost
from .mock_servers import Handler

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=100, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# A shell's background job ignores Ctrl-C, and the programs that the tests start would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(params=[WsgiHost, AsgiHost], ids=["wsgi", "asgi"])
def host_kind(request):
    return request.param


@pytest.fixture(scope="session")
def tls(tmp_path_factory):
    """A certificate for 127.0.0.1 and hooks.test: its `file` and `key`, a `server` context, a `trusting` client's."""
    if not shutil.which("openssl"):
        pytest.skip("needs openssl")
    pem, key = (tmp_path_factory.mktemp("tls") / name for name in ("cert.pem", "key.pem"))
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    names = "subjectAltName=IP:127.0.0.1,DNS:hooks.test"
    subprocess.run([*command.split(), "-addext", names, "-out", pem, "-keyout", key], check=True)
    server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    server.load_cert_chain(pem, key)
    return SimpleNamespace(file=pem, key=key, server=server, trusting=ssl.create_default_context(cafile=pem))


def pytest_addoption(parser):
    parser.addoption("--postgres", metavar="URL", help="run only the tests of a shared store, on this database")
    parser.addoption("--driver", default="psycopg", help="the module that connects to it")


def pytest_generate_tests(metafunc):
    marker = metafunc.definition.get_closest_marker("stores")
    if marker and "new_store" in metafunc.fixturenames:
        metafunc.parametrize("new_store", marker.args, indirect=True)


def pytest_collection_modifyitems(config, items):
    def is_wanted(item):
        params = item.callspec.params if hasattr(item, "callspec") else {}
        if params.get("new_store") == "shared":
            return params.get("host_kind") is not WsgiHost or item.get_closest_marker("both_hosts")
        return not config.getoption("postgres")

    items[:] = filter(is_wanted, items)


@pytest.fixture
def new_store(request, tmp_path):
    """Makes stores of the kinds that the mark `stores` names. The shared ones of a test have one database."""
    if getattr(request, "param", "memory") == "memory":
        return MemoryStore
    url = request.config.getoption("postgres")
    if url is None:
        return lambda: SQLiteStore(tmp_path / "tasks.db")
    driver = importlib.import_module(request.config.getoption("driver"))
    prefix = f"t{uuid.uuid4().hex}_"
    return lambda: PostgresStore(lambda: driver.connect(url, connect_timeout=5, tcp_user_timeout=10_000), prefix=prefix)


@pytest.fixture
def serve(host_kind, new_store):
    """Makes an agent with the given skills and options, behind each kind of host in turn."""
    hosts = []

    def make(*skills, name="Test agent", **options):
        agent = Agent(name, **{"store": new_store(), **options})
        for skill in skills:
            agent.skill(skill)
        hosts.append(host_kind(agent))
        return hosts[-1]

    yield make
    for host in hosts:
        host.agent.close(0)
        host.stop()


@pytest.fixture
def mock():
    """Starts servers on loopback, each with a script that answers its requests."""
    servers = []

    def start(script, tls=None):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.script = script
        server.seen = []
        server.headers = []
        server.handle_error = lambda *_: None
        server.url = f"http{'s' if tls else ''}://127.0.0.1:{server.server_port}"
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()
