"""The forms in which other servers refuse a call."""

from email.utils import formatdate
from time import time

import pytest

from a2a_core import Client, errors
from a2a_core.cli import main

from ..replies import card, read, task


@pytest.mark.parametrize("binding", ["JSONRPC", "HTTP+JSON"])
@pytest.mark.parametrize(
    "body",
    [b"<html>", {"id": 0, "error": {"code": -32600, "message": "Slow"}}, {"detail": "Slow"}],
    ids=str,
)
def test_too_many_requests(mock, capsys, binding, body):
    def script(handler):
        if handler.command == "GET":
            return handler.reply(card(binding=binding))
        return handler.reply(body, 429, Retry_After=7)

    server = mock(script)
    for call in (Client(server.url).send, lambda text: read(Client(server.url).stream(text))):
        with pytest.raises(errors.RateLimited) as refusal:
            call("a")
        error = refusal.value
        assert (error.status, error.retry_after, error.headers) == (429, 7, {"retry-after": "7"})
    assert isinstance(error, errors.Unavailable) and isinstance(error, errors.InvalidRequest)
    assert len(server.seen) == 4
    assert main(["send", server.url, "a"]) == 1
    assert "(try again in 7 s)" in capsys.readouterr().err


def test_waiting_outlasts_a_rate_limit_unless_it_is_too_long(mock):
    limits = ["0"]

    def script(handler):
        if not handler.rpc:
            return handler.reply(card())
        if limits:
            return handler.reply(b"", 429, Retry_After=limits.pop())
        return handler.result(task("completed", "Yes"))

    client = Client(mock(script).url)
    assert client.wait("t").text == "Yes"
    limits.append(formatdate(time() + 3600, usegmt=True))
    with pytest.raises(errors.RateLimited) as refusal:
        client.wait("t")
    assert refusal.value.retry_after > 3000


INFO = {"reason": "TASK_NOT_FOUND", "metadata": {"taskId": "t"}}
PROBLEM = {"type": "https://a2a.test/errors/version-not-supported", "detail": "Why"}


@pytest.mark.parametrize(
    ("body", "http", "kind", "status"),
    [
        (PROBLEM, 400, errors.VersionNotSupported, 400),
        ({"error": {"message": "Why", "details": [{}, INFO]}}, 404, errors.TaskNotFound, 404),
        ({"error": {"code": -1, "message": "Why", "data": INFO}}, 200, errors.TaskNotFound, 404),
        ({"error": {"code": -31401, "message": "Why"}}, 200, errors.HTTPError, 401),
        ({"error": {"code": 403, "message": "Why"}}, 200, errors.HTTPError, 403),
        ({"message": "Why"}, 504, errors.Unavailable, 504),
    ],
)
def test_the_forms_of_an_error(mock, body, http, kind, status):
    server = mock(lambda h: h.reply(body, http) if h.rpc else h.reply(card()))
    with pytest.raises(kind, match="^Why$") as refusal:
        Client(server.url).get("t")
    assert refusal.value.status == status
    assert refusal.value.task_id == ("t" if kind is errors.TaskNotFound else None)
