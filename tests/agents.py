"""Agents that several tests serve."""

import threading
from contextlib import contextmanager

from a2a_core import (
    Agent,
    Extension,
    InputRequired,
    Metadata,
    SkillError,
)
from a2a_core.cli.server import Server

from .wire import echo


def act(ctx):
    for word in ctx.text.split():
        if word == "fail":
            raise SkillError("Not today")
        if word == "hang":
            ctx.wait(20)
        yield InputRequired("Why?") if word == "ask" else word
    yield Metadata(cost=1)


def make_agent(**options):
    agent = Agent("Remote", **options)
    agent.skill(act, default=True)
    return agent


@contextmanager
def served(agent):
    server = Server(agent, "127.0.0.1", 0)
    threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.server_port}"
    finally:
        agent.close(0)
        server.stop()


def with_empty_defaults(text: str = "", count: int = 0, more: tuple | None = None, off: bool = False) -> dict:
    """Its schemas hold the values that a canonical card may drop."""


def full_agent(**options):
    """An agent whose card has every optional field and every kind of scheme."""
    flows = {"clientCredentials": {"tokenUrl": "https://id.test/token", "scopes": {"read": "Read."}}}
    schemes = {
        "jwt": {"type": "http", "scheme": "bearer", "bearerFormat": "JWT", "description": "A token."},
        "key": {"type": "apiKey", "in": "query", "name": "key"},
        "oauth": {"type": "oauth2", "flows": flows, "oauth2MetadataUrl": "https://id.test/meta"},
        "oidc": {"type": "openIdConnect", "openIdConnectUrl": "https://id.test/oidc"},
        "mtls": {"type": "mutualTLS"},
    }
    agent = Agent(
        "Bureau é 😀",
        url="https://agent.test/a2a",
        provider={"organization": "Example", "url": "https://agent.test"},
        documentation_url="https://agent.test/docs",
        icon_url="https://agent.test/icon.png",
        auth_scheme=schemes,
        security=[{"oauth": ["read"]}, {"jwt": [], "mtls": []}],
        extensions=[Extension("urn:a", params={"big": 1e21, "whole": 2.0, "none": [], "off": False})],
        tenant="acme",
        extended_card=True,
        **options,
    )
    agent.skill(echo, examples=["hi"], output_modes=["text/html"], security=[{"oauth": ["read"]}])
    agent.skill(with_empty_defaults)
    return agent
