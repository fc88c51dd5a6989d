import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from a2a_core import sse

from .strategies import texts
from .wire import sse_events


def test_a_frame_with_every_field():
    frame = sse.encode("a\n b", event="chunk", id=7, retry=500, comment="hi")
    assert frame == b": hi\nevent: chunk\nid: 7\nretry: 500\ndata: a\ndata:  b\n\n"


@given(st.lists(texts, max_size=4), texts)
def test_any_text_survives_framing(sent, comment):
    stream = b"".join(sse.encode(text, comment=comment) for text in sent)
    expected = [re.sub("\r\n?", "\n", text).encode("utf-8", "backslashreplace").decode() for text in sent]
    events = sse_events(stream)
    assert [event["data"] for event in events] == expected
    assert all(event.keys() == {"data", "comment"} for event in events)


@pytest.mark.parametrize("fields", [{"event": "a\nb"}, {"id": "a\rb"}, {"id": "a\0"}, {"retry": -1}, {"retry": "1\n"}])
def test_a_field_cannot_start_another(fields):
    with pytest.raises(ValueError):
        sse.encode("x", **fields)


@pytest.mark.parametrize("newline", [b"\n", b"\r", b"\r\n"])
def test_decoding_input_split_at_any_byte(newline):
    lines = [
        "\ufeffid: 1",
        ": hi",
        "data:é",
        "data",
        "data:  😀",
        "",
        "event: x",
        "",
        "retry: 5",
        "id: \0",
        "event: done",
    ]
    stream = newline.join(line.encode() for line in [*lines, "data: ", "", "data: never finished", ""])
    expected = [sse.Event("é\n\n 😀", "message", "1"), sse.Event("", "done", "1")]
    for pieces in [
        *([stream[:cut], b"", stream[cut:]] for cut in range(len(stream))),
        [bytes([b]) for b in stream],
    ]:
        decoder = sse.Decoder()
        assert [event for piece in pieces for event in decoder.feed(piece)] == expected
        assert decoder.retry == 5


@given(st.lists(st.sampled_from(["data", ":", " ", "\r", "\n", "\n", "x", "\u2028", "\x0b"]), max_size=30))
def test_the_decoder_agrees_with_the_reference_reader(pieces):
    stream = "".join(pieces).encode()
    expected = [event["data"] for event in sse_events(stream) if "data" in event]
    assert [event.data for event in sse.Decoder().feed(stream)] == expected


@pytest.mark.parametrize("piece", [b"x" * 10, b"data: x\n"])
def test_an_endless_event_is_refused(piece):
    decoder = sse.Decoder(limit=100)
    with pytest.raises(ValueError, match="100 bytes"):
        for _ in range(100):
            decoder.feed(piece)
