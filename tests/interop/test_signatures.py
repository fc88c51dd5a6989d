"""The official SDK reads every field of our card, and verifies its signature."""

import json
import subprocess

import pytest
from cryptography.hazmat.primitives.asymmetric import ed25519
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
)

from a2a_core import CardSigner, Client, errors, signing

from ..agents import full_agent
from ..envs import SDK_03, SDK_1, python_with

VERIFY = """
import json, sys
from a2a.client.card_resolver import parse_agent_card
from a2a.utils.signing import create_signature_verifier
create_signature_verifier(lambda kid, jku: sys.argv[1], ["EdDSA"])(parse_agent_card(json.load(sys.stdin)))
"""


@pytest.mark.parametrize("dialects", [["1.0"], ["1.0", "0.3", "omniroute"]])
def test_the_sdk_verifies_a_signed_card(dialects):
    key = ed25519.Ed25519PrivateKey.generate()
    public = key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()
    card = full_agent(dialects=dialects, signer=CardSigner(key.sign, "EdDSA", "k1")).card()

    def complaint(card):
        command = [python_with(*SDK_1), "-c", VERIFY, public]
        return subprocess.run(command, input=json.dumps(card), capture_output=True, text=True).stderr

    assert complaint(card) == ""
    assert "No valid signature" in complaint({**card, "iconUrl": "https://other.test"})


SIGN = """
import json, sys
from a2a.client.card_resolver import parse_agent_card
from a2a.utils.signing import create_agent_card_signer
from google.protobuf.json_format import MessageToJson
sign = create_agent_card_signer(sys.argv[1], {"alg": "EdDSA", "kid": "k1", "typ": "JOSE"})
print(MessageToJson(sign(parse_agent_card(json.load(sys.stdin)))))
"""


def test_our_client_verifies_what_the_sdk_signs():
    key = ed25519.Ed25519PrivateKey.generate()
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()
    unsigned = json.dumps(full_agent(dialects=["1.0"]).card())
    command = [python_with(*SDK_1), "-c", SIGN, private]
    card = json.loads(subprocess.check_output(command, input=unsigned, text=True))
    assert Client(card=card, verify=key.public_key().verify).card() == card
    with pytest.raises(errors.InvalidAgentResponse, match="no signature"):
        Client(card=card | {"name": "Forged"}, verify=key.public_key().verify)


PLAIN_FIELDS = """
import json
from a2a.types import a2a_pb2
from google.api import field_behavior_pb2 as behavior

def visit(message, holder):
    for field in message.fields:
        is_required = behavior.REQUIRED in field.GetOptions().Extensions[behavior.field_behavior]
        if not (is_required or field.has_presence):
            found.setdefault(holder, []).append(field.json_name)
        inner, key = field.message_type, field.json_name
        if inner and inner.GetOptions().map_entry:
            inner, key = inner.fields_by_name["value"].message_type, f"{key}.*"
        if inner and key not in ("params", "signatures"):
            visit(inner, key)

found = {}
visit(a2a_pb2.AgentCard.DESCRIPTOR, "card")
found["card"].remove("signatures")
print(json.dumps(found))
"""


def test_the_fields_that_a_signature_leaves_out_are_those_of_the_proto_file():
    found = json.loads(subprocess.check_output([python_with(*SDK_1), "-c", PLAIN_FIELDS]))
    assert {holder: set(names) for holder, names in found.items()} == {
        holder: set(names) for holder, names in signing._PLAIN_FIELDS.items()
    }


def test_the_old_sdk_reads_the_full_card():
    program = (
        "import sys, a2a.types; print(len(a2a.types.AgentCard.model_validate_json(sys.stdin.read()).security_schemes))"
    )
    card = json.dumps(full_agent().card())
    assert subprocess.check_output([python_with(*SDK_03), "-c", program], input=card, text=True) == "5\n"
