"""Further interfaces in the card."""

import hmac
import threading

import pytest

from a2a_core import Agent, CardSigner, Client, Interface
from a2a_core.cli.server import Server
from a2a_core.errors import InvalidAgentResponse
from a2a_core.signing import verified

from ..wire import echo

URL = "https://agent.test/a2a"
GRPC = Interface("agent.test:50051", "GRPC")
OLD_GRPC = Interface("agent.test:50052", "GRPC", "0.3")
LISTED = {"url": "agent.test:50051", "protocolBinding": "GRPC", "protocolVersion": "1.0"}


def test_they_follow_the_agents_own_and_each_is_listed_once():
    own = Agent("Desk", url=URL).card()
    card = Agent("Desk", url=URL, interfaces=[GRPC, Interface(URL, "JSONRPC"), GRPC]).card()
    assert card == own | {"supportedInterfaces": [*own["supportedInterfaces"], LISTED]}


@pytest.mark.parametrize("dialects", [["0.3"], ["1.0", "0.3"]])
def test_callers_of_0_3_see_only_what_speaks_0_3(dialects):
    interfaces = [entry for entry in (GRPC, OLD_GRPC) if entry.version in dialects]
    card = Agent("Desk", url=URL, dialects=dialects, interfaces=interfaces).card()
    assert card["additionalInterfaces"] == [
        {"url": URL, "transport": "JSONRPC"},
        {"url": "agent.test:50052", "transport": "GRPC"},
    ]
    assert (card["url"], card["preferredTransport"]) == (URL, "JSONRPC")


def test_only_those_of_1_0_carry_the_tenant():
    card = Agent("Desk", tenant="acme", interfaces=[GRPC, OLD_GRPC]).card()
    assert card["supportedInterfaces"][-2:] == [
        {**LISTED, "tenant": "acme"},
        {"url": "agent.test:50052", "protocolBinding": "GRPC", "protocolVersion": "0.3"},
    ]


def test_the_extended_card_may_list_others(serve):
    host = serve(url=URL, interfaces=[GRPC], extended_card={"interfaces": [OLD_GRPC, GRPC]})
    of_1_0 = host.result("GetExtendedAgentCard", {})
    assert [entry["url"] for entry in of_1_0["supportedInterfaces"][-2:]] == [OLD_GRPC.url, GRPC.url]
    assert "additionalInterfaces" not in of_1_0
    assert host.result("agent/getAuthenticatedExtendedCard", {})["additionalInterfaces"][1]["url"] == OLD_GRPC.url
    assert "additionalInterfaces" not in host.agent.card()


def test_a_signature_covers_them():
    def sign(data):
        return hmac.digest(b"key", data, "sha256")

    def verify(signature, data):
        return signature == sign(data)

    card = Agent("Desk", url=URL, interfaces=[OLD_GRPC, GRPC], signer=CardSigner(sign, "HS256", "k")).card()
    covered = verified(card, verify)
    assert (covered["supportedInterfaces"][-1], "additionalInterfaces" in covered) == (LISTED, False)
    card["supportedInterfaces"][-1]["url"] = "other.test:50051"
    with pytest.raises(InvalidAgentResponse):
        verified(card, verify)


@pytest.mark.parametrize("dialects", [["1.0", "0.3", "omniroute"], ["1.0"], ["0.3"]])
def test_our_client_chooses_one_that_it_speaks(dialects):
    addresses = ["127.0.0.1:1", "localhost:1", "[::1]:1", "http://127.0.0.1:1/a2a"]
    interfaces = [Interface(address, "GRPC", dialects[0]) for address in addresses]
    interfaces.append(Interface("ws://127.0.0.1:1/a2a", "urn:example:websocket", dialects[0]))
    agent = Agent("Desk", dialects=dialects, interfaces=interfaces)
    agent.skill(echo)
    server = Server(agent, "127.0.0.1", 0)
    threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
    try:
        for path in ("", "/a2a"):
            with Client(f"http://127.0.0.1:{server.server_port}{path}") as client:
                assert client.send("hi").text == "hi"
    finally:
        agent.close(0)
        server.stop()


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (("agent.test", "GRPC"), "host:port"),
        ((":50051", "GRPC"), "host:port"),
        (("GRPC", "agent.test:50051"), "must be a URL"),
        (("agent.test:80", "JSONRPC"), r"http\(s\) URL"),
        (("https://ada:secret@agent.test", "HTTP+JSON"), r"http\(s\) URL"),
        (("agent.test:1\n", "GRPC"), "without spaces"),
        (("agent.test:1", "gRPC"), "spelled 'GRPC'"),
        ((URL, "json-rpc"), "spelled 'JSONRPC'"),
        ((URL, ""), "binding must be text"),
        ((URL, "GRPC", 1.0), "version must be text"),
        ((URL, "GRPC", "2.0"), '"1.0" or "0.3"'),
    ],
)
def test_a_wrong_interface_is_refused(arguments, problem):
    with pytest.raises(ValueError, match=problem):
        Interface(*arguments)


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"interfaces": GRPC}, "a list of Interface"),
        ({"interfaces": [LISTED]}, "a list of Interface"),
        ({"interfaces": iter([GRPC])}, "a list of Interface"),
        ({"interfaces": [GRPC], "dialects": ["0.3"]}, "speaks 1.0"),
        ({"extended_card": {"interfaces": [OLD_GRPC]}, "dialects": ["1.0"]}, "speaks 0.3"),
        ({"interfaces": [GRPC], "extended_card": True}, "needs url="),
    ],
)
def test_options_that_do_not_fit_are_refused(options, problem):
    with pytest.raises(ValueError, match=problem):
        Agent("Desk", **options)
