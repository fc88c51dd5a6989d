"""Keys from the environment, what each principal sees and may spend, and proxies."""

import base64
import io
import json
import threading
from urllib.parse import urlsplit

import pytest

from a2a_core import BearerAuth, Principal, SQLiteStore
from a2a_core.gateway import ConfigError

from ..fake_hosts import WsgiHost
from ..wire import NOW, eventually, omni, rpc, v1
from .providers import Exchange, Providers, answer, talkative, until

TOKENS = {"a": "ann", "b": "bob", "o": Principal("olga", scopes=["gateway:operator"])}


@pytest.mark.parametrize("variables", [["A2A_API_KEY"], ["OMNIROUTE_API_KEY"], ["A2A_API_KEY", "OMNIROUTE_API_KEY"]])
def test_a_key_in_the_environment_is_demanded_on_every_host(rig, host_kind, monkeypatch, variables):
    provider = rig.add("a", answer("x"))
    for name in variables:
        monkeypatch.setenv(name, name.lower())
    host = host_kind(rig.agent)
    assert [host.call("message/send", omni(), token=token).status for token in (None, "wrong")] == [401, 401]
    assert provider.bodies == [] and list(rig.agent.card()["securitySchemes"]) == ["bearer"]
    rig.ask()
    for name in variables:  # its holder is the operator
        assert host.result("costAnalysis", token=name.lower())["metadata"]["totalRequests"] == 1
    host.stop()


def test_an_agents_own_auth_comes_first_and_an_empty_key_is_an_error(rig, monkeypatch):
    monkeypatch.setenv("OMNIROUTE_API_KEY", "")
    with pytest.raises(ConfigError, match="OMNIROUTE_API_KEY is empty"):
        rig.start()
    monkeypatch.setenv("OMNIROUTE_API_KEY", "env")
    host = WsgiHost(rig.start(auth=BearerAuth("own")))
    assert [host.call("health", token=token).status for token in ("env", "own")] == [401, 200]


def test_each_principal_sees_only_their_own_spending(rig):
    rig.add("a", answer("x", tokens=(6998, 1)), quotas=[{"cost": 1, "per": "day"}])
    rig.config["principals"] = {"*": {"quotas": [{"cost": 0.5, "per": "day"}]}}
    host = WsgiHost(rig.start(auth=BearerAuth(TOKENS)))
    for token in "aab":
        host.result("message/send", omni(), token=token)

    def report(skill, token):
        return host.result(skill, token=token)["metadata"]

    assert [report("costAnalysis", token)["totalCost"] for token in "abo"] == [0.014, 0.007, 0.021]
    assert [(row["id"], row["cost"]) for row in report("costAnalysis", "o")["principalCosts"]] == [
        ("ann", 0.014),
        ("bob", 0.007),
    ]
    quotas = {token: report("quotaManagement", token) for token in "bo"}
    assert [quotas[token]["quotas"][0]["quotaUsed"] for token in "bo"] == [None, 0.021]
    assert [[(row["principal"], row["quotaUsed"]) for row in quotas[token]["principalQuotas"]] for token in "bo"] == [
        [("bob", 0.007)],
        [("ann", 0.014), ("bob", 0.007)],
    ]
    seen = repr([host.result(skill, token="b") for skill in ("costAnalysis", "quotaManagement", "health")])
    assert not any(text in seen for text in ("ann", "0.014", "0.021"))
    in_process = [rig.agent.send(skill="cost-analysis", principal=name) for name in (None, "stdio", "bob")]
    assert [task.metadata["totalCost"] for task in in_process] == [0.021, 0, 0.007]


def test_a_name_over_http_does_not_make_an_operator(rig):
    rig.add("a", answer("x"))
    host = WsgiHost(rig.start(auth=BearerAuth({"s": "stdio", "d": "default"})))
    rig.ask()
    assert [host.result("costAnalysis", token=token)["metadata"]["totalCost"] for token in "sd"] == [0, 0]


def test_only_a_turn_that_came_on_stdio_is_the_operators_when_it_is_queued(rig, tmp_path):
    rig.add("a", answer("x", tokens=(6998, 1)))
    queued = []
    agent = rig.start(auth=BearerAuth({"s": "stdio"}), store=SQLiteStore(tmp_path / "t.db"), queue=queued.append)
    agent.run(agent.send("Hi", wait=False).id)
    report = v1(skill="cost-analysis", configuration=NOW)
    WsgiHost(agent).send(report, token="s")
    agent.serve_stdio(io.BytesIO(json.dumps(rpc("SendMessage", report)).encode()), io.BytesIO())
    assert [agent.run(task_id) for task_id in queued[1:]] == [True, True]
    assert [agent.tasks.get(task_id).metadata["totalCost"] for task_id in queued[1:]] == [0, 0.007]


def test_a_principals_quota_holds_across_providers_and_spares_the_others(rig):
    for name in "ab":
        rig.add(name, talkative)
    rig.config["principals"] = {
        "ann": {"quotas": [{"cost": 0.001, "per": "day"}]},
        "olga": {},
        "*": {"quotas": [{"requests": 2, "per": "minute"}]},
    }
    host = WsgiHost(rig.start(auth=BearerAuth(TOKENS)))

    def replies(token, **options):
        return [host.call("message/send", omni(model=f"{name}/m", **options), token=token) for name in "aba"]

    first, second, _ = replies("a")
    assert (first.status, second.status, second.headers["retry-after"]) == (200, 429, "22400")
    assert "your quota of cost per day has too little left" in second.json["error"]["message"]
    assert 0.0009 < host.result("costAnalysis", token="a")["metadata"]["totalCost"] <= 0.001
    assert [reply.status for reply in replies("b", max_tokens=9)] == [200, 200, 429]
    assert [reply.status for reply in replies("o", max_tokens=9)] == [200] * 3
    assert rig.report("health")["status"] == "healthy"


def test_a_principals_concurrent_calls_and_panels_share_their_quota(rig):
    gate = threading.Event()
    providers = [rig.add(name, answer(until(gate), "x")) for name in "abc"]
    rig.config["principals"] = {"ann": {"quotas": [{"requests": 2, "per": "day"}]}}
    rig.agent.send("Hi", skill="fusion", metadata={"combo": "all"}, principal="ann", wait=False)
    eventually(rig.gateway.decisions)
    gate.set()
    eventually(lambda: len(rig.gateway.decisions()) == 4)
    assert sum(len(provider.bodies) for provider in providers) == 2


@pytest.fixture
def proxy(monkeypatch, tls):
    """A proxy that itself plays the provider at hooks.test, so that no name is looked up."""

    class Proxying(Exchange):
        def do_CONNECT(self):
            server.seen.append((self.path, self.headers["Proxy-Authorization"], self.headers["Authorization"]))
            self.close_connection = True
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            with tls.server.wrap_socket(self.connection, server_side=True) as inner:
                Proxying(inner, self.client_address, server)

        def do_POST(self):
            server.seen.append((self.path, self.headers["Proxy-Authorization"], self.headers["Authorization"]))
            self.path = urlsplit(self.path).path
            super().do_POST()

    with Providers() as server:
        server.RequestHandlerClass = Proxying
        server.seen = []
        server.add(answer("proxied"))
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        for name in ("http_proxy", "https_proxy"):
            monkeypatch.setenv(name, f"http://ann:pass@127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", ".direct.test")
        monkeypatch.setenv("SSL_CERT_FILE", str(tls.file))
        yield server
        server.shutdown()


LOGIN = "Basic " + base64.b64encode(b"ann:pass").decode()


def test_calls_go_through_the_proxy_except_to_loopback(rig, proxy):
    rig.add("plain", None, base_url="http://hooks.test:81/0/v1")
    rig.add("secure", None, base_url="https://hooks.test/0/v1", api_key="k")
    rig.add("local", answer("direct"))
    assert [rig.ask(model=f"{name}/m").text for name in ("plain", "secure", "local")] == ["proxied"] * 2 + ["direct"]
    assert proxy.seen == [
        ("http://hooks.test:81/0/v1/chat/completions", LOGIN, None),
        ("hooks.test:443", LOGIN, None),
        ("/0/v1/chat/completions", None, "Bearer k"),
    ]


def test_a_proxy_that_cannot_be_used_is_named_without_its_password(rig, proxy, dead_url, monkeypatch, caplog):
    rig.add("a", None, base_url="https://hooks.test/0/v1")
    monkeypatch.setenv("https_proxy", "socks5://ann:s3cret@127.0.0.1:9")
    assert rig.ask().status.text.endswith("the gateway's proxy cannot be used")
    monkeypatch.setenv("https_proxy", dead_url.replace("//", "//ann:s3cret@"))
    assert rig.ask().status.text.endswith("it could not be reached through the proxy")
    assert "HTTPS_PROXY must look like" in caplog.text and "s3cret" not in caplog.text
