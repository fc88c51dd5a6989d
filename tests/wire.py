"""Requests and an SSE reader, written from the specifications and independent of the package."""

import gc
import re
import time
import uuid


def echo(ctx):
    """Repeat the message."""
    return ctx.text


def rpc(method, params=None, id=1):
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}


def v1(text="hi", skill=None, configuration=None, **message):
    message = {"messageId": str(uuid.uuid4()), "role": "ROLE_USER", "parts": [{"text": text}], **message}
    return {"message": message, "configuration": configuration, "metadata": {"skill": skill} if skill else None}


def v03(text="hi", skill=None, configuration=None, **message):
    fields = {"kind": "message", "role": "user", "parts": [{"kind": "text", "text": text}], **message}
    return v1(text, skill, configuration, **fields)


def omni(text="hi", **params):
    return {"messages": [{"role": "user", "content": text}], **params}


NOW = {"returnImmediately": True}


def text_of(task):
    return "".join(part.get("text", "") for artifact in task.get("artifacts", ()) for part in artifact["parts"])


def state_of(task):
    return task["status"]["state"].removeprefix("TASK_STATE_").lower().replace("_", "-")


def sse_events(data):
    """The events in `data`, as the WHATWG algorithm reads them: dicts of field to value."""
    events, fields = [], {}
    for line in re.split("\r\n|\r|\n", data.decode())[:-1]:
        name, _, value = line.partition(":")
        value = value.removeprefix(" ")
        if not line:
            events += [fields] if fields else []
            fields = {}
        elif name == "data" and "data" in fields:
            fields["data"] += "\n" + value
        else:
            fields[name or "comment"] = value
    return events


def eventually(check, seconds=10):
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.005)
    return result


class Clock:
    def __init__(self):
        self.now = 1_900_000_000.0

    def __call__(self):
        return self.now


def stored_head(host, task_id):
    return host.agent.tasks.store.read({task_id: 0})[task_id].head


def engine(agent):
    return agent.tasks._engine


def stop_ticking(agent, *names):
    """Stop some of the background work, as in a process that was frozen."""
    for (name, _), ticker in engine(agent).journal.threads._tickers.items():
        if name in names:
            ticker._methods.clear()


def has_no_feeds(agent):
    feeds = engine(agent).journal.feeds
    if feeds.all():
        gc.collect()  # without the GIL, an object that another thread made is freed only then
    return not feeds.all()


def streamed_text(results):
    return "".join(r["artifactUpdate"]["artifact"]["parts"][0]["text"] for r in results if "artifactUpdate" in r)


def numbers(total):
    return "".join(f"{number}," for number in range(total))
