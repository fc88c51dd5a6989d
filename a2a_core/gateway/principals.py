"""Who may call the gateway, whose spending they see, and whose quota they use."""

from __future__ import annotations

import os

from .. import BearerAuth, Context, Principal
from .config import ANY_PRINCIPAL, Config, ConfigError
from .ledger import Payer

OPERATOR = "gateway:operator"  # a scope
KEY_VARIABLES = ("A2A_API_KEY", "OMNIROUTE_API_KEY")


def key_variables() -> list[str]:
    """Those of `KEY_VARIABLES` that are set."""
    return [name for name in KEY_VARIABLES if name in os.environ]


def auth_from_environment() -> list[BearerAuth] | None:
    """A check for each key that is set. Raises `ConfigError` for one that cannot be a token."""
    checks = []
    for name in key_variables():
        try:
            checks.append(BearerAuth({os.environ[name]: Principal("default", [OPERATOR])}))
        except ValueError:
            advice = "Set a token, or unset it to serve without one"
            raise ConfigError(f"{name} is empty or not printable ASCII. {advice}") from None
    return checks or None


def is_operator(ctx: Context) -> bool:
    """Whether the caller may see everyone's spending.

    A program that names a principal in process acts for them, and sees what they would.
    """
    return ctx.principal is None or ctx.origin == "stdio" or OPERATOR in ctx.scopes


def payer_of(config: Config, ctx: Context) -> Payer:
    """The caller, with their own quotas, or else those for anyone."""
    if ctx.principal is None:
        return Payer()
    for_anyone = config.principals.get(ANY_PRINCIPAL, [])
    quotas = config.principals.get(ctx.principal, for_anyone)
    # SQLite takes no lone surrogate.
    return Payer(ctx.principal.encode(errors="backslashreplace").decode(), quotas)
