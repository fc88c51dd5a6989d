"""What other agents answer, for the scripts of mock servers."""

THOUGHT = {"text": "Let me think. ", "metadata": {"adk_thought": True}}


def card(version="1.0", binding="JSONRPC"):
    interface = {"url": "/", "protocolBinding": binding, "protocolVersion": version}
    return {"name": "x", "supportedInterfaces": [interface], "capabilities": {"streaming": True}}


def parts(*items):
    return [{"text": item} if isinstance(item, str) else item for item in items]


def said(*items, role="ROLE_AGENT", **metadata):
    return {"messageId": "m", "role": role, "parts": parts(*items), "metadata": metadata}


def task(state="completed", *output, message=None, history=(), id="t"):
    artifacts = [{"artifactId": "a", "parts": parts(*output)}] if output else []
    status = {"state": state, "message": message}
    return {"id": id, "status": status, "artifacts": artifacts, "history": list(history)}


def status(state, message=None):
    return {"statusUpdate": {"taskId": "t", "status": {"state": state, "message": message}}}


def chunk(*items, append=True, name="a"):
    artifact = {"artifactId": name, "parts": parts(*items)}
    return {"artifactUpdate": {"taskId": "t", "artifact": artifact, "append": append}}


def read(stream):
    """The text that a program has in the end, if it starts over where it is told to."""
    text = ""
    for update in stream:
        text = update.text if update.replaces else text + update.text
    return text


ASKED = said("Question?", role="ROLE_USER")


WELL_KNOWN = "/.well-known/agent-card.json"


HELLO = {"kind": "message", "parts": [{"text": "hello"}]}


LOOSE = {"name": "x", "url": "/agents/7/rpc"}
