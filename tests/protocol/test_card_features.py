"""Extensions, tenants, input modes, API keys, the extended card and signatures."""

import base64
import hmac
import json

import pytest

from a2a_core import Agent, ApiKeyAuth, BearerAuth, CardSigner, Extension
from a2a_core.signing import canonical, verified

from ..agents import full_agent
from ..wire import echo, omni, rpc, text_of, v03, v1

CARD = "/.well-known/agent-card.json"


def test_extensions_are_declared_required_activated_and_echoed(serve):
    host = serve(
        extensions=[Extension("urn:a", "A.", required=True, params={"n": 1}), Extension("urn:b"), Extension("urn:c")]
    )
    host.agent.skill(lambda ctx: " ".join(ctx.extensions), id="show")
    declared = host.get(CARD).json["capabilities"]["extensions"]
    assert declared[:2] == [
        {"uri": "urn:a", "description": "A.", "required": True, "params": {"n": 1}},
        {"uri": "urn:b"},
    ]
    for call in [("SendMessage", v1()), ("message/send", omni()), ("show", {})]:
        assert host.error(*call, headers={"A2A-Extensions": "urn:b"})["code"] == -32008
    for header in ("a2a-extensions", "x-a2a-extensions"):
        reply = host.call("message/stream", v03(), headers={header: "urn:x, urn:b,urn:a"})
        assert (reply.headers[header], b'"urn:a urn:b"' in reply.body) == ("urn:a, urn:b", True)


def test_tenants_are_routed_to_their_own_agents(serve):
    acme = Agent("Desk", tenant="acme", path="/own", auth=BearerAuth("key"))
    acme.skill(lambda ctx: "acme", id="who")
    front = serve(echo, tenants=[acme])
    task = front.send({**v1(), "tenant": "acme"}, token="key")
    assert (text_of(task), text_of(front.send(v1()))) == ("acme", "hi")
    assert front.call("SendMessage", {**v1(), "tenant": "acme"}).status == 401
    assert front.get(f"/a2a/rest/acme/tasks/{task['id']}", token="key").json == task
    assert front.error("GetTask", {"id": task["id"]})["code"] == -32001
    assert "nobody" in front.error("SendMessage", {**v1(), "tenant": "nobody"})["message"]
    assert front.post([rpc("GetTask", {"id": "x", "tenant": tenant}) for tenant in ("acme", None)]).status == 400
    interface = front.get("/tenants/acme" + CARD).json["supportedInterfaces"][0]
    assert (interface["url"], interface["tenant"]) == ("http://agent.test/tenants/acme/own", "acme")
    assert text_of(front.result("message/send", v03(), path="/tenants/acme/own", token="key")) == "acme"


def test_declared_input_modes_are_enforced(serve):
    host = serve(echo, input_modes=["text/plain", "image/*"])
    host.agent.skill(echo, id="data", input_modes=["application/json"])
    for skill, part, accepted in [
        ("echo", {"text": "a"}, True),
        ("echo", {"raw": "", "mediaType": "Image/PNG; q=1"}, True),
        ("echo", {"raw": ""}, False),
        ("echo", {"data": {}}, False),
        ("data", {"data": {}}, True),
        ("data", {"text": "a"}, False),
    ]:
        reply = host.call("SendMessage", v1(skill=skill, parts=[part])).json
        assert reply.get("error", {}).get("code") == (None if accepted else -32005)
    assert host.agent.stats()["total"] == 3


def test_an_agent_that_does_not_stream(serve):
    host = serve(echo, streaming=False)
    assert [
        host.error(*call)["code"] for call in [("SendStreamingMessage", v1()), ("SubscribeToTask", {"id": "x"})]
    ] == [-32004] * 2
    assert host.agent.card()["capabilities"]["streaming"] is False


def test_an_api_key_beside_a_bearer_token(serve):
    host = serve(auth=[BearerAuth({"t": "alice"}), ApiKeyAuth({"k": "bob"}, header="X-Pass")])
    host.agent.skill(lambda ctx: f"{ctx.principal} {'x-pass' in ctx.headers}", id="who")
    assert text_of(host.send(v1(), token="t")) == "alice False"
    assert text_of(host.send(v1(), headers={"X-Pass": "k"})) == "bob False"
    assert host.call("SendMessage", v1(), token="k", headers={"X-Pass": "t"}).status == 401
    assert host.agent.card()["security"] == [{"bearer": []}, {"apikey": []}]


def test_the_extended_card(serve):
    cards = {"alice": {"description": "For Alice."}}
    host = serve(echo, auth=BearerAuth({"a": "alice", "b": "bob"}), extended_card=cards.get)
    host.agent.skill(echo, id="hidden", public=False)
    public = host.get(CARD)
    assert b"hidden" not in public.body
    assert public.json["capabilities"]["extendedAgentCard"] is public.json["supportsAuthenticatedExtendedCard"] is True
    card = host.result("GetExtendedAgentCard", token="a")
    assert (card["description"], [skill["id"] for skill in card["skills"]]) == ("For Alice.", ["echo", "hidden"])
    older = host.result("agent/getAuthenticatedExtendedCard", token="a")
    assert (older["description"], older["url"]) == ("For Alice.", "http://agent.test/a2a")
    assert host.error("GetExtendedAgentCard", token="b")["code"] == -32007


def test_the_extended_card_of_1_0_has_no_other_keys(serve):
    options = {"auth": BearerAuth("a"), "extended_card": True}
    card = serve(echo, **options).result("GetExtendedAgentCard", token="a")
    alone = serve(echo, dialects=["1.0"], **options).result("GetExtendedAgentCard", token="a")
    assert card["supportedInterfaces"].pop()["protocolVersion"] == "0.3"
    assert card == alone


def test_optional_fields_and_schemes_in_both_generations():
    card = full_agent().card()
    assert {"provider", "documentationUrl", "iconUrl"} < card.keys()
    assert [list(scheme)[-1] for scheme in card["securitySchemes"].values()] == [
        f"{kind}SecurityScheme" for kind in ("httpAuth", "apiKey", "oauth2", "openIdConnect", "mtls")
    ]
    skill, _ = card["skills"]
    assert skill["security"] == card["security"][:1] == [{"oauth": ["read"]}]
    assert (
        skill["securityRequirements"]
        == card["securityRequirements"][:1]
        == [{"schemes": {"oauth": {"list": ["read"]}}}]
    )


def sign(data):
    return hmac.digest(b"key", data, "sha256")


def encode(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def scheme(kind, **fields):
    return {"securitySchemes": {"params": {f"{kind}SecurityScheme": fields}}}


FLAGS = {"streaming": False, "pushNotifications": False}
BLANK_SKILL = {"id": "", "name": "", "description": "", "tags": []}
FREE_FORM = {"skills": [{"examples": []}], "none": None}


@pytest.mark.parametrize(
    ("served", "signed"),
    [
        (
            {"name": "Example Agent", "description": "", "capabilities": FLAGS | {"extensions": []}, "skills": []},
            {"name": "Example Agent", "description": "", "capabilities": FLAGS, "skills": []},
        ),
        ({"iconUrl": "", "provider": None, "securitySchemes": {}}, {"iconUrl": ""}),
        ({"skills": [BLANK_SKILL | {"examples": []}]}, {"skills": [BLANK_SKILL]}),
        (
            {"capabilities": {"extensions": [{"description": "", "required": False, "params": FREE_FORM}]}},
            {"capabilities": {"extensions": [{"params": FREE_FORM}]}},
        ),
        (
            {"securityRequirements": [{"schemes": {"list": {"list": []}}}, {"schemes": {}}]},
            {"securityRequirements": [{"schemes": {"list": {}}}, {}]},
        ),
        (scheme("mtls", description=""), scheme("mtls")),
        (
            scheme("oauth2", flows={"authorizationCode": {"scopes": {}, "pkceRequired": False}}),
            scheme("oauth2", flows={"authorizationCode": {"scopes": {}}}),
        ),
    ],
    ids=["the specification's example", "optional", "required", "extension", "requirement", "scheme", "flow"],
)
def test_default_values_are_signed_by_rule_8_4_1(served, signed):
    header = encode(b'{"alg":"HS256","kid":"k1","typ":"JOSE"}')
    signature = {"protected": header, "signature": encode(sign(f"{header}.{encode(canonical(signed))}".encode()))}
    card = served | {"signatures": [signature]}
    assert verified(card, lambda signature, data: signature == sign(data)) == card
    assert CardSigner(sign, "HS256", "k1").signatures(served)[0] == signature


def test_a_signature_covers_the_1_0_fields_and_follows_the_registry():
    agent = Agent("a", url="https://agent.test", signer=CardSigner(sign, "HS256", "k1"))
    for skill_id in ("one", "two"):
        agent.skill(echo, id=skill_id)
        card = agent.card()
        (signature,) = card.pop("signatures")
        for key in ("url", "protocolVersion", "preferredTransport", "methods"):
            del card[key]
        header = encode(b'{"alg":"HS256","kid":"k1","typ":"JOSE"}')
        payload = encode(json.dumps(card, sort_keys=True, separators=(",", ":")).encode())
        assert signature == {"protected": header, "signature": encode(sign(f"{header}.{payload}".encode()))}
    with pytest.raises(ValueError, match="url="):
        Agent("a", signer=CardSigner(sign, "HS256", "k1"))


@pytest.mark.parametrize(
    ("number", "text"),
    [
        *[(-0.0, "0"), (100.0, "100"), (5e-324, "5e-324"), (-1.5e-7, "-1.5e-7"), (1e-6, "0.000001"), (1e21, "1e+21")],
        *[(2**68, "295147905179352830000"), (1e23, "1e+23"), (0.1 + 0.2, "0.30000000000000004")],
    ],
)
def test_canonical_numbers_are_ecmascripts(number, text):
    assert canonical(number) == text.encode()


def test_canonical_order_and_escapes():
    value = {"\ufb33": None, "😀": [True], "a": "\x0f\n\x7f/€", "1": {}}
    assert canonical(value).decode() == '{"1":{},"a":"\\u000f\\n\x7f/€","😀":[true],"\ufb33":null}'
