import shutil
import signal
import ssl
import subprocess
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

from a2a_core import Agent, MemoryStore

from .hosts import AsgiHost, WsgiHost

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


@pytest.fixture
def new_store():
    return MemoryStore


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
