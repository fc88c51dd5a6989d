"""How the client finds an agent, and what it sends beside the message."""

import asyncio
import contextvars
import hashlib
import hmac
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from a2a_core import AsyncClient, BearerAuth, CardSigner, Client, __version__, errors
from a2a_core.client import TimedOut, UntrustedOrigin

from ..agents import full_agent, make_agent, served
from ..mock_servers import agent_with
from ..replies import HELLO, LOOSE, WELL_KNOWN
from ..wire import echo, eventually


def card_at(place, card=LOOSE, elsewhere=404):
    """A script that has a card in one place, and says hello to any call."""

    def script(handler):
        if handler.command == "POST":
            handler.server.called = handler.path
            return handler.result(HELLO) if handler.rpc else handler.reply({"message": HELLO})
        if handler.path == place:
            return handler.reply(card)
        return handler.reply(b"<html>", elsewhere)

    return script


@pytest.mark.parametrize("elsewhere", [404, 200, 401, 400])
@pytest.mark.parametrize(
    ("given", "place"),
    [
        ("/agentCard/v0.3", "/agentCard/v0.3"),
        ("/agents/7/rpc", WELL_KNOWN),
        ("/agents/7/rpc/", "/.well-known/agent.json"),
        ("/agents/7/rpc", "/agents/7" + WELL_KNOWN),
        ("/agents/7/rpc", "/agents/7/rpc" + WELL_KNOWN),
    ],
)
def test_the_card_is_found(mock, given, place, elsewhere):
    server = mock(card_at(place, elsewhere=elsewhere))
    assert (Client(server.url + given).send("a").text, server.called) == ("hello", "/agents/7/rpc")


@pytest.mark.parametrize("place", [WELL_KNOWN, "/agents/7" + WELL_KNOWN, "/agents/7/rpc"])
def test_an_endpoints_url_is_called_whatever_host_the_card_names(mock, place):
    other = mock(card_at(None))
    paths = ("/agents/6/rpc", "/agents/7/rpc")
    card = {"name": "x", "supportedInterfaces": [{"url": other.url + path} for path in paths]}
    server = mock(card_at(place, card))
    assert Client(server.url + "/agents/7/rpc", token="t").send("a").text == "hello"
    assert (server.called, other.seen) == ("/agents/7/rpc", [])


@pytest.mark.parametrize(
    ("place", "document"),
    [
        ("/agents/7/rpc", {"name": "My service", "url": "/docs"}),
        ("/agents/7/rpc", {"name": "My service", "capabilities": ["chat"]}),
        ("/agents/7" + WELL_KNOWN, {"name": "Another", "url": "/agents/7/other"}),
        ("/agents/7" + WELL_KNOWN, {"name": "Broken", "supportedInterfaces": [{}]}),
    ],
)
def test_another_document_does_not_hide_the_origins_card(mock, place, document):
    def script(handler):
        if handler.command == "GET" and handler.path == place:
            return handler.reply(document)
        return card_at(WELL_KNOWN)(handler)

    server = mock(script)
    Client(server.url + "/agents/7/rpc").send("a")
    assert server.called == "/agents/7/rpc"


def test_a_mistyped_path_does_not_reach_another_agent(mock):
    with pytest.raises(errors.InvalidAgentResponse, match="no agent card.*names another endpoint"):
        Client(mock(card_at(WELL_KNOWN)).url + "/agents/8/rpc").send("a")


@pytest.mark.parametrize(
    ("dialect", "called"),
    [("0.3", "/rpc?v=2&key=k"), ("1.0-rest", "/rpc/message:send?v=2&key=k")],
)
@pytest.mark.parametrize(("given", "place"), [("", WELL_KNOWN), ("/card", "/card")])
def test_a_query_goes_to_the_card_and_the_endpoint(mock, given, place, dialect, called):
    server = mock(card_at(place + "?key=k&v=1", {"name": "x", "url": "/rpc?v=2"}))
    Client(f"{server.url}{given}?key=k&v=1", dialect=dialect).send("a")
    assert server.called == called


def test_a_query_goes_to_no_other_origin_and_into_no_error(mock):
    other = mock(card_at(None))
    server = mock(card_at("/card?key=s3cret", {"name": "x", "url": other.url + "/rpc"}, 403))
    Client(server.url + "/card?key=s3cret").send("a")
    assert other.called == "/rpc"
    with pytest.raises(errors.HTTPError, match="HTTP 403") as refusal:
        Client(server.url + "/none?key=s3cret").card()
    assert "s3cret" not in str(refusal.value)


def test_a_held_card_is_not_fetched(mock):
    server = mock(card_at(None))
    client = Client(card={"name": "x", "url": server.url + "/rpc"}, token="t")
    assert client.send("a").text == "hello"
    assert [seen[:2] for seen in server.seen] == [("message/send", "Bearer t")]
    with pytest.raises(UntrustedOrigin):
        Client("http://127.0.0.1:9", card=client.card(), token="t").send("a")


def test_an_endpoint_wins_over_the_cards_address(mock):
    wrong = agent_with(echo, url="http://127.0.0.1:9/a2a").card()
    with served(make_agent(auth=BearerAuth("t"))) as url:
        for source in ({"card": wrong}, {"url": mock(card_at(WELL_KNOWN, wrong)).url}, {}):
            client = Client(**source, endpoint=url + "/a2a", token="t")
            assert (client.dialect(), client.send("a").text) == ("1.0", "a")
        assert Client(card={}, endpoint=url + "/a2a", token="t").send("a").text == "a"
        assert Client(url, endpoint=url + "/a2a/rest", token="t").dialect() == "1.0-rest"


@pytest.mark.parametrize("dialect", ["1.0", "0.3", "omniroute"])
@pytest.mark.parametrize("claimed", ["1.0", "0.3", "omniroute"])
def test_an_explicit_dialect_wins_over_the_card(claimed, dialect):
    with served(make_agent()) as url:
        client = Client(card=make_agent(dialects=[claimed], url=url).card(), dialect=dialect)
        assert (client.dialect(), client.send("a").text) == (dialect, "a")


@pytest.mark.parametrize(
    ("fields", "dialect"),
    [
        ({}, "0.3"),
        ({"methods": ["message/send"], "security": {}}, "0.3"),
        ({"authentication": {"schemes": ["Bearer"]}}, "0.3"),
        ({"protocolVersion": "0.3.0", "authentication": {"schemes": ["api-key"]}}, "0.3"),
        ({"security": {"schemes": ["api-key"]}}, "0.3"),
        ({"protocolVersion": "1.0"}, "1.0"),
        ({"protocolVersion": "1.0", "preferredTransport": "json-rpc"}, "0.3"),
        ({"supportedInterfaces": [{"url": "/"}], "security": {"bearer": []}}, "1.0"),
    ],
    ids=str,
)
def test_a_loose_card_is_official(fields, dialect):
    assert Client("http://127.0.0.1:9", card=LOOSE | fields).dialect() == dialect


@pytest.mark.parametrize("auth", [None, BearerAuth("t")])
def test_our_own_card_for_omniroute_alone(auth):
    card = make_agent(dialects=["omniroute"], url="http://127.0.0.1:9", auth=auth).card()
    assert Client(card=card).dialect() == "omniroute"


def test_a_refusal_says_what_the_card_offered(mock):
    card = LOOSE | {
        "preferredTransport": "HTTP+JSON",
        "supportedInterfaces": [{"url": "/", "protocolBinding": "GRPC"}],
    }
    with pytest.raises(errors.UnsupportedOperation, match=r"GRPC 1.0, HTTP\+JSON 0.3"):
        Client(mock(card_at(WELL_KNOWN, card)).url).send("a")


def test_headers_for_one_call(mock):
    agent = agent_with(echo)
    server = mock(lambda handler: handler.relay(agent))
    client = Client(server.url, token="shared", headers={"X-Team": "a"})
    own = {"headers": {"authorization": "Bearer own", "x-team": "b"}}
    task = client.send("a", **own)
    client.get(task, **own)
    client.wait(task, **own)
    assert [*client.stream("a", **own)] and [*client.subscribe(task, **own)]
    client.get(task)
    sent = [each.get_all("Authorization") + each.get_all("X-Team") for each in server.headers]
    assert sent == [["Bearer own", "b"]] * 6 + [["Bearer shared", "a"]]
    assert {each["User-Agent"] for each in server.headers} == {f"a2a-core/{__version__}"}


def test_headers_for_one_call_are_guarded_as_credentials(mock):
    server = mock(card_at(WELL_KNOWN, {"name": "x", "url": "http://127.0.0.1:9"}))
    with pytest.raises(UntrustedOrigin):
        Client(server.url).send("a", headers={"X-Key": "k"})


def test_a_timeout_for_one_call():
    agent = make_agent()
    agent.skill(lambda ctx: ctx.wait(0.3) or "late", id="slow")
    with served(agent) as url:
        client = Client(url)
        running = client.send("hang", wait=False)
        with pytest.raises(TimedOut, match="over 0.05 s"):
            client.send("hang", timeout=0.05)
        for dialect in ("1.0", "0.3"):  # one subscribes, and the other polls
            with pytest.raises(TimeoutError):
                list(Client(url, dialect=dialect).subscribe(running, timeout=0.1))
        impatient = Client(url, card=client.card(), timeout=0.01)
        assert impatient.send("a", skill="slow", timeout=30).text == "late"


@pytest.mark.parametrize("kind", [Client, AsyncClient])
def test_token_and_headers_as_functions(mock, kind):
    agent = agent_with(echo)
    server = mock(lambda handler: handler.relay(agent))
    numbers = itertools.count()
    trace = contextvars.ContextVar("trace")

    async def token():
        await asyncio.sleep(0)
        return str(next(numbers))

    client = kind(server.url, token=token, headers=lambda: {"traceparent": trace.get()})
    for name in "ab":
        trace.set(name)
        result = client.send("a")
        assert (asyncio.run(result) if kind is AsyncClient else result).text == "a"
    sent = [(each["Authorization"], each["traceparent"]) for each in server.headers]
    assert sent == [("Bearer 0", "a"), ("Bearer 1", "a"), ("Bearer 2", "b")]


@pytest.mark.parametrize(
    ("options", "call", "cause"),
    [
        ({"token": lambda: "s3cret\r\nX: y"}, {}, "token must be printable"),
        ({"token": lambda: None}, {}, "token must be a string"),
        ({"headers": lambda: {"X-Key": "s3cret\n"}}, {}, "X-Key must be"),
        ({}, {"headers": {"X-Key: s3cret": ""}}, "name must be"),
        ({}, {"headers": {"Content-Length": "1"}}, "set by the client"),
        ({}, {"timeout": 0}, "timeout must be"),
        ({}, {"timout": 1}, "Unknown option 'timout'"),
        ({"verify": False}, {}, "ssl_context"),
        ({"card": "card.json"}, {}, "card must be a dict"),
        ({"url": None}, {}, "needs the agent's URL"),
    ],
)
def test_wrong_options_are_named_before_anything_is_sent(mock, options, call, cause):
    server = mock(card_at(WELL_KNOWN))
    with pytest.raises((TypeError, ValueError), match=cause) as error:
        Client(**{"url": server.url, **options}).get("t", **call)
    assert ("s3cret" in str(error.value), server.seen) == (False, [])


@pytest.mark.parametrize("status", [200, 503])
def test_a_cold_client_fetches_the_card_once(mock, status):
    def script(handler):
        # The card is held back until all the other calls wait for it, or one asks for its own.
        def all_wait():
            fetch, _ = client._session.fetches.get()["card"]
            return len(fetch._done_callbacks) == 19

        eventually(lambda: len(server.seen) > 1 or all_wait())
        handler.reply(LOOSE, status)

    server = mock(script)
    client = Client(server.url + WELL_KNOWN)
    with ThreadPoolExecutor(20) as threads:
        calls = [threads.submit(client.card) for _ in range(20)]
    assert {call.exception() is None for call in calls} == {status == 200}
    assert len(server.seen) == 1


@pytest.mark.parametrize("end", [asyncio.CancelledError, errors.HTTPError])
def test_a_card_fetch_that_is_cancelled_or_refused_is_taken_over(mock, end):
    release = threading.Event()

    def script(handler):
        release.wait(10)
        handler.reply(LOOSE, 200 if "X-Key" in handler.headers else 401)

    async def main():
        client = AsyncClient(server.url + WELL_KNOWN)
        first = asyncio.create_task(client.card())
        others = [asyncio.create_task(client.card(headers={"X-Key": "k"})) for _ in range(200)]
        await asyncio.to_thread(eventually, lambda: server.seen)
        if end is asyncio.CancelledError:
            first.cancel()
        release.set()
        with pytest.raises(end):
            await first
        assert await asyncio.gather(*others) == [LOOSE] * 200

    server = mock(script)
    asyncio.run(main())
    assert len(server.seen) == 2


def sign(data):
    return hmac.digest(b"key", data, hashlib.sha256)


def verify(signature, data):
    return hmac.compare_digest(signature, sign(data))


SIGNER = CardSigner(sign, "HS256", "k1")


@pytest.mark.parametrize("dialect", [None, "0.3", "omniroute"])
def test_only_what_is_signed_is_used(mock, dialect):
    def script(handler):
        if handler.rpc:
            return handler.relay(agent)
        return handler.reply(agent.card() | {"url": "http://127.0.0.1:9/forged"})

    server = mock(script)
    agent = agent_with(echo, url=server.url, signer=SIGNER, extended_card=True)
    client = Client(server.url, verify=verify, dialect=dialect)
    assert (client.send("a").text, "url" in client.card()) == ("a", False)
    if dialect != "omniroute":
        assert client.extended_card()["name"] == "Remote"
        agent._handlers.cards._sign = None
        with pytest.raises(errors.InvalidAgentResponse, match="not signed"):
            client.extended_card()


@pytest.mark.parametrize("dialects", [["1.0"], ["1.0", "0.3", "omniroute"]])
def test_a_card_with_every_field_is_verified(dialects):
    card = full_agent(dialects=dialects, signer=SIGNER).card()
    assert Client(card=card, verify=verify).card()["skills"]


@pytest.mark.parametrize(
    ("change", "check", "cause"),
    [
        ({"name": "Forged"}, verify, "no signature that verify accepts"),
        ({}, lambda signature, data: 1 / 0, "no signature that verify accepts"),
        ({"signatures": []}, verify, "not signed"),
        ({"signatures": [{"signature": 1}]}, verify, "malformed"),
        ({"name": "Forged"}, lambda signature, data: None, "accepts a wrong signature"),
    ],
)
def test_a_card_that_fails_its_check_is_never_called(mock, change, check, cause):
    server = mock(lambda handler: handler.reply(card | change))
    card = agent_with(echo, url=server.url, signer=SIGNER).card()
    with pytest.raises(errors.InvalidAgentResponse, match=cause):
        asyncio.run(AsyncClient(server.url, verify=check).send("a"))
    assert len(server.seen) == 1


def test_async_with_closes_a_stream():
    agent = make_agent()

    async def leave_early(source):
        async with source.stream("a hang") as stream:
            await anext(stream)
        return [update async for update in stream if update.state == "completed"]

    with served(agent) as url:
        assert asyncio.run(leave_early(agent)) == []
        assert agent.stats()["active_streams"] == 0
        assert asyncio.run(leave_early(AsyncClient(url))) == []
