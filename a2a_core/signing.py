"""Card signatures: canonical JSON (RFC 8785) and JWS (RFC 7515). The cryptography is the user's."""

from __future__ import annotations

import base64
import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Context, Decimal
from typing import Any

from .errors import InvalidAgentResponse
from .model import JSONObject

Verify = Callable[[bytes, bytes], object]

_MAX_SIGNATURES = 16
# The fields that a2a.proto marks neither REQUIRED nor `optional`, by the key that holds their
# object. Rule 8.4.1 of the specification leaves only these out when they have their default value.
_PLAIN_FIELDS = {
    "card": ("securitySchemes", "securityRequirements"),
    "supportedInterfaces": ("tenant",),
    "capabilities": ("extensions",),
    "extensions": ("uri", "description", "required"),
    "skills": ("examples", "inputModes", "outputModes", "securityRequirements"),
    "securityRequirements": ("schemes",),
    "schemes.*": ("list",),
    "apiKeySecurityScheme": ("description",),
    "httpAuthSecurityScheme": ("description", "bearerFormat"),
    "oauth2SecurityScheme": ("description", "oauth2MetadataUrl"),
    "openIdConnectSecurityScheme": ("description",),
    "mtlsSecurityScheme": ("description",),
    "authorizationCode": ("refreshUrl", "pkceRequired"),
    "clientCredentials": ("refreshUrl",),
    "deviceCode": ("refreshUrl",),
    "implicit": ("authorizationUrl", "refreshUrl", "scopes"),
    "password": ("tokenUrl", "refreshUrl", "scopes"),
}
_MAPS = ("securitySchemes", "schemes")  # their keys are the user's names, not fields
_FIELDS_OF_1_0 = frozenset(
    {
        *("name", "description", "version", "provider", "documentationUrl", "iconUrl"),
        *("supportedInterfaces", "capabilities", "securitySchemes", "securityRequirements"),
        *("defaultInputModes", "defaultOutputModes", "skills"),
    }
)


@dataclass(frozen=True)
class CardSigner:
    """Signs an agent's card with a key of yours.

    The signature covers the fields of 1.0, in canonical JSON (RFC 8785). By rule 8.4.1 of the
    specification, a default value is left out only for fields that are neither required nor
    optional. Before it verifies a card, the official SDK drops more empty values than that. Where
    this makes a difference, the card has two signatures, one for each form.

    Args:
        sign: A function from bytes to their signature, as JWS defines it for `alg`.
        alg: The JWS algorithm, such as "EdDSA" or "ES256".
        kid: The key's id.
        jku: The URL of your key set.
    """

    sign: Callable[[bytes], bytes]
    alg: str
    kid: str
    jku: str | None = None

    def signatures(self, card: JSONObject) -> list[JSONObject]:
        """The JWS signatures of a `card` that has only the fields of 1.0."""
        header = {"alg": self.alg, "typ": "JOSE", "kid": self.kid}
        if self.jku:
            header["jku"] = self.jku
        protected = _encode(canonical(header))
        signatures = [self.sign(_signing_input(protected, payload)) for payload in _payloads(card)]
        return [{"protected": protected, "signature": _encode(each)} for each in signatures]


def verified(card: JSONObject, verify: Verify) -> JSONObject:
    """The part of `card` that a valid signature covers. Raises InvalidAgentResponse if none does.

    `verify(signature, data)` refuses by raising or by returning False.
    """
    if not card.get("signatures"):
        raise InvalidAgentResponse("The agent's card is not signed")
    whole = {key: value for key, value in card.items() if key != "signatures"}
    # A card for several versions is signed over its fields of 1.0, so the rest may be forged.
    views = [
        (view, payload)
        for view in (whole, _fields_of_1_0(whole))
        for payload in dict.fromkeys([*_payloads(view), canonical(view)])
    ]
    for entry in card["signatures"][:_MAX_SIGNATURES]:
        signature = base64.urlsafe_b64decode(entry["signature"] + "==")
        for view, payload in views:
            data = _signing_input(entry["protected"], payload)
            if not _accepts(verify, signature, data):
                continue
            # None means yes, so a function that forgets its `return` would pass every card.
            if _accepts(verify, signature, data + b"changed"):
                raise InvalidAgentResponse("verify accepts a wrong signature: it must refuse one")
            return view | {"signatures": card["signatures"]}
    raise InvalidAgentResponse("The agent's card has no signature that verify accepts")


def _accepts(verify: Verify, signature: bytes, data: bytes) -> bool:
    try:
        outcome = verify(signature, data)
    except Exception:
        return False
    return outcome is None or bool(outcome)


def _fields_of_1_0(card: JSONObject) -> JSONObject:
    view = {key: value for key, value in card.items() if key in _FIELDS_OF_1_0}
    if view.get("skills"):
        view["skills"] = [
            {key: value for key, value in skill.items() if key != "security"}
            for skill in view["skills"]
        ]
    if view.get("securitySchemes"):
        view["securitySchemes"] = {
            name: {key: value for key, value in scheme.items() if key.endswith("SecurityScheme")}
            for name, scheme in view["securitySchemes"].items()
        }
    return view


def _payloads(card: JSONObject) -> list[bytes]:
    """The official SDK drops more empty values than the specification does, so there may be two."""
    specified = _without_defaults(card, "card")
    return list(dict.fromkeys([canonical(specified), canonical(_without_empties(specified))]))


def _signing_input(protected: str, payload: bytes) -> bytes:
    return f"{protected}.{_encode(payload)}".encode()


def canonical(value: Any) -> bytes:
    """A JSON value in the one form that is signed."""
    return _canonical(value).encode()


def _canonical(value: Any) -> str:
    if isinstance(value, dict):
        keys = sorted(value, key=lambda key: key.encode("utf-16-be"))
        return "{" + ",".join(f"{_canonical(key)}:{_canonical(value[key])}" for key in keys) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(_canonical, value)) + "]"
    if isinstance(value, int | float) and not isinstance(value, bool):
        return _number(float(value))
    return json.dumps(value, ensure_ascii=False)


def _number(number: float) -> str:
    """As ECMAScript writes it: the shortest digits, with an exponent only outside 1e-6 to 1e21."""
    if not math.isfinite(number):
        raise ValueError(f"{number} has no JSON form")
    if number == 0:
        return "0"
    digits = Decimal(repr(number)).normalize(Context(prec=17))
    return format(digits, "f" if 1e-6 <= abs(number) < 1e21 else "e")


def _without_defaults(value: Any, holder: str) -> Any:
    """`value`, which is under the key `holder`, in the form that rule 8.4.1 signs."""
    if isinstance(value, list | tuple):
        return [_without_defaults(item, holder) for item in value]
    if not isinstance(value, dict) or holder == "params":  # an extension's are free-form
        return value
    kept = {}
    for key, item in value.items():
        is_default = not item and key in _PLAIN_FIELDS.get(holder, ())
        if item is not None and not is_default:
            kept[key] = _without_defaults(item, f"{holder}.*" if holder in _MAPS else key)
    return kept


def _without_empties(value: Any) -> Any:
    """None, if nothing is left."""
    if isinstance(value, dict):
        fields = {key: _without_empties(item) for key, item in value.items()}
        return {key: item for key, item in fields.items() if item is not None} or None
    if isinstance(value, list):
        return [item for item in map(_without_empties, value) if item is not None] or None
    return None if value == "" else value


def _encode(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()
