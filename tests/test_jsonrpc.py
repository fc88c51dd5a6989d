import json

import pytest

from a2a_core import errors, jsonrpc


def refuse(params):
    raise errors.invalid("size", "must be even")


METHODS = {
    "sum": sum,
    "refuse": refuse,
    "crash": lambda params: {}["secret"],
    "nan": lambda params: float("nan"),
}


def ask(body):
    reply = jsonrpc.dispatch(body if isinstance(body, bytes | str) else json.dumps(body), METHODS)
    return reply and json.loads(reply)


@pytest.mark.parametrize(
    "id", ["0", '""', "null", '"a\\n"', "-7", "1.10", "1e2", "9" * 60, "0.12345678901234567890123"]
)
def test_an_id_comes_back_as_it_was_written(id):
    request = f'{{"jsonrpc":"2.0","method":"sum","params":[1,2],"id":{id}}}'
    reply = f'{{"jsonrpc":"2.0","id":{id},"result":3}}'
    assert jsonrpc.dispatch(request, METHODS) == reply
    assert jsonrpc.dispatch(f"[{request}]", METHODS) == f"[{reply}]"


@pytest.mark.parametrize(
    ("body", "code", "id", "cause"),
    [
        ("{", -32700, None, "line 1 column 2"),
        ("", -32700, None, "empty"),
        (b'"\xff"', -32700, None, "utf-8"),
        ("[NaN]", -32700, None, "NaN"),
        ("-Infinity", -32700, None, "-Infinity"),
        ("1e999", -32700, None, "1e999"),
        ("1" * 5000, -32700, None, "digits"),
        ("[" * 101 + "]" * 101, -32700, None, "deeper than 100"),
        (b"[" * 200_000, -32700, None, "deeper than 100"),
        ("null", -32600, None, "object"),
        ([], -32600, None, "batch"),
        ([1] * 101, -32600, None, "1 to 100"),
        ({"jsonrpc": "1.0", "method": "sum", "id": 0}, -32600, 0, "jsonrpc"),
        ({"jsonrpc": "2.0", "method": 1}, -32600, None, "method"),
        ({"jsonrpc": "2.0", "method": "sum", "id": True}, -32600, None, "id"),
        ({"jsonrpc": "2.0", "method": "sum", "id": {}}, -32600, None, "id"),
        ({"jsonrpc": "2.0", "method": "none", "id": 1}, -32601, 1, "none"),
        ({"jsonrpc": "2.0", "method": "sum", "params": "x", "id": 1}, -32602, 1, "params"),
        ({"jsonrpc": "2.0", "method": "refuse", "id": 1}, -32602, 1, "size must be even"),
        ({"jsonrpc": "2.0", "method": "nan", "id": 1}, -32603, 1, "log"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_errors_name_their_cause(body, code, id, cause):
    reply = ask(body)
    assert (reply["error"]["code"], reply["id"]) == (code, id)
    assert cause in reply["error"]["message"]


def test_the_deepest_allowed_value_is_read():
    assert jsonrpc.parse(b'{"jsonrpc":"2.0","method":"m","params":' + b"[" * 99 + b"]" * 99 + b"}").error is None


def test_details_carry_the_reason_and_the_field():
    info, bad_request = ask({"jsonrpc": "2.0", "method": "refuse", "id": 1})["error"]["data"]
    assert (info["reason"], info["domain"]) == ("INVALID_PARAMS", "a2a-protocol.org")
    assert bad_request["fieldViolations"][0]["field"] == "size"


def test_an_unexpected_error_is_logged_and_withheld(caplog):
    assert "secret" not in str(ask({"jsonrpc": "2.0", "method": "crash", "id": 1}))
    assert "KeyError: 'secret'" in caplog.text


def test_notifications_run_and_get_no_reply():
    seen = []
    notification = {"jsonrpc": "2.0", "method": "note", "params": [1]}
    assert jsonrpc.dispatch(json.dumps([notification, {**notification, "method": "x"}]), {"note": seen.append}) is None
    assert seen == [[1]]


def test_a_batch_answers_each_request():
    call = {"jsonrpc": "2.0", "method": "sum", "params": [1, 2]}
    replies = ask([{**call, "id": "a"}, call, 5, {**call, "id": "b", "method": "x"}])
    assert [(r["id"], r.get("result") or r["error"]["code"]) for r in replies] == [
        ("a", 3),
        (None, -32600),
        ("b", -32601),
    ]


def test_every_code_of_the_protocol_has_an_error():
    codes = {kind.code for kind in errors.A2AError.__subclasses__()}
    assert codes == {-32700, *range(-32603, -32599), *range(-32009, -31999)}
