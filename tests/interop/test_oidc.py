"""The recipe in docs/auth.md as it stands there, with PyJWT and a key set on loopback."""

import base64
import json
import re
import time

import pytest
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from cryptography.hazmat.primitives.hashes import SHA256

from ..envs import ROOT, python_with
from ..processes import listening
from ..wire import text_of, v1

ISSUER = "https://id.test"
KEYS = {name: rsa.generate_private_key(65537, 2048) for name in ("first", "rotated", "forged")}


def encoded(value):
    data = value if isinstance(value, bytes) else json.dumps(value).encode()
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def public_key(name):
    modulus = KEYS[name].public_key().public_numbers().n.to_bytes(256)
    return {"kty": "RSA", "use": "sig", "alg": "RS256", "kid": name, "n": encoded(modulus), "e": "AQAB"}


def token(key="first", kid=None, alg="RS256", **changes):
    claims = {"iss": ISSUER, "aud": "shop", "sub": "alice", "exp": time.time() + 600, "scope": "read refund"}
    claims = {name: value for name, value in (claims | {"org": "acme"} | changes).items() if value is not None}
    signed = f"{encoded({'alg': alg, 'kid': kid or key})}.{encoded(claims)}"
    return f"{signed}.{encoded(KEYS[key].sign(signed.encode(), padding.PKCS1v15(), SHA256()))}"


@pytest.fixture
def shop(tmp_path, mock):
    published = ["first", "rotated"]

    def key_set(handler):
        handler.reply({"keys": [*map(public_key, published)]}, 200 if published else 502)

    manual = (ROOT / "docs" / "auth.md").read_text(encoding="utf-8")
    (tmp_path / "oidc_app.py").write_text(re.search(r"```python\n(# oidc_app.py\n.*?)```", manual, re.DOTALL)[1])
    env = {"PYTHONPATH": str(ROOT), "ISSUER": ISSUER, "JWKS_URL": mock(key_set).url}
    command = "-m uvicorn --port {port} --log-level warning oidc_app:agent.asgi"
    with listening(python_with("pyjwt[crypto]", "uvicorn"), *command.split(), cwd=tmp_path, env=env) as server:
        server.published = published
        yield server


def test_tokens_become_scopes(shop):
    for good in (token(), token("rotated"), token(scope=None, scp=["refund"])):
        assert text_of(shop.send(v1(), token=good)) == "Refunded for alice of acme"
    for weak in (token(scope="read"), token(scope=None)):
        assert shop.call("SendMessage", v1(), token=weak).status == 403


def test_bad_tokens_get_401(shop):
    changes = [{"exp": 1}, {"exp": None}, {"sub": None}, {"aud": "other"}, {"iss": "other"}, {"alg": "none"}]
    bad = [None, "nonsense", token("forged"), token("forged", kid="first"), *(token(**change) for change in changes)]
    replies = [shop.call("SendMessage", v1(), token=one) for one in bad]
    assert [(reply.status, reply.headers["www-authenticate"][:6]) for reply in replies] == [(401, "Bearer")] * len(bad)


def test_an_outage_of_the_provider_is_not_the_callers_fault(shop):
    shop.published.clear()
    assert shop.call("SendMessage", v1(), token=token()).status == 503
