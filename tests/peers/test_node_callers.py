"""Gemini CLI's core, Mastra and the JavaScript SDK each read the answer once."""

import functools
import hmac
import json

import pytest

from a2a_core import CardSigner, Client

from ..agents import full_agent
from ..envs import GEMINI_CLI, JS_SDK, MASTRA
from ..processes import example

ANSWER = "0,1,2,"
DATA = '{"city":"Zürich"}'
EXPECTED = {
    "yielded": ANSWER,
    "returned": ANSWER,
    "mixed": ANSWER,
    "progress": ANSWER,
    "artifacts": ANSWER,
    "data": DATA,
    "both": ANSWER + DATA,
    DATA: DATA,  # a typed skill's argument and result
    "question": "Which?" + ANSWER,
    "failure": "Noluck",
    "broken": "0,Noluck",
}
BUFFERED = "/tenants/buffered"  # Gemini CLI sends only to an agent that does not stream
CALLERS = {
    "gemini stream": (GEMINI_CLI, "gemini_cli.mjs", ""),
    "gemini send": (GEMINI_CLI, "gemini_cli.mjs", BUFFERED),
    "mastra stream": (MASTRA, "mastra.mjs", "", "0.3", "stream"),
    "mastra send": (MASTRA, "mastra.mjs", "", "0.3", "generate"),
    "mastra parent": (MASTRA, "mastra.mjs", "", "0.3", "parent"),
    "mastra 1.0 stream": (MASTRA, "mastra.mjs", "", "1.0", "stream"),
    "mastra 1.0 send": (MASTRA, "mastra.mjs", "", "1.0", "generate"),
    "sdk stream": (JS_SDK, "js_sdk.mjs", "", "JSONRPC", "stream"),
    "sdk send": (JS_SDK, "js_sdk.mjs", "", "JSONRPC", "send"),
    "sdk rest stream": (JS_SDK, "js_sdk.mjs", "", "HTTP+JSON", "stream"),
    "sdk rest send": (JS_SDK, "js_sdk.mjs", "", "HTTP+JSON", "send"),
}
# Where a caller shows something else, by the start of its name. docs/callers.md lists these limits.
EXCEPTIONS = {
    "gemini": {DATA: DATA * 2, "broken": "Noluck0,"},
    "gemini stream": {"progress": "LookingWorkingDone" + ANSWER},
    "mastra parent": {"question": ""},  # the parent's run is suspended, for its user to answer
    "sdk": {DATA: DATA * 2},  # the script prints both the data and the text
}


@pytest.fixture(scope="module")
def call(run_node):
    """What a caller read, for each of some ways of answering."""
    with example("a2a_core", "serve", "tests.interop.answers_app:agent") as server:

        @functools.cache
        def run(caller, *ways):
            packages, script, path, *options = CALLERS[caller]
            return run_node(packages, script, server.url + path, *options, *ways)

        yield run


def bare(text):
    """Without white space, and without the labels that Gemini CLI adds."""
    return "".join(text.split()).replace("Artifact:", "").replace("Data:", "")


@pytest.mark.parametrize("caller", CALLERS)
def test_each_way_of_answering_is_read_once(call, caller):
    expected = dict(EXPECTED)
    for name, exceptions in EXCEPTIONS.items():
        expected |= exceptions if caller.startswith(name) else {}
    read = call(caller, *EXPECTED)
    assert {way: bare(read[way]) for way in EXPECTED} == expected
    assert all(ANSWER in read[way] for way in ("yielded", "returned", "mixed", "progress"))


@pytest.mark.parametrize("caller", CALLERS)
def test_a_call_outlasts_several_heartbeats(call, caller):
    assert bare(call(caller, "slow")["slow"]) == ANSWER


@pytest.mark.parametrize("binding", ["JSONRPC", "HTTP+JSON"])
def test_the_sdk_lists_tasks_with_no_filter(run_node, binding):
    with example("a2a_core", "serve", env={"A2A_API_KEY": "s3cret"}) as server:
        Client(server.url, token="s3cret").send("hi")
        assert run_node(JS_SDK, "js_sdk.mjs", server.url, binding, "list", "all") == {"all": 1}


def test_the_sdk_and_our_client_verify_each_others_signatures(run_node):
    secret = "s" * 32
    sign = functools.partial(hmac.digest, secret.encode(), digest="sha256")
    card = full_agent(dialects=["1.0"], signer=CardSigner(sign, "HS256", "k1")).card()
    result = run_node(JS_SDK, "js_sdk_signatures.mjs", json.dumps(card), secret)
    assert result["verifies"]
    client = Client(card=result["signed"], verify=lambda signature, data: signature == sign(data))
    assert client.card()["name"] == card["name"]
