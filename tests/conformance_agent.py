"""The agent for the official conformance kits: `python -m tests.conformance_agent PROFILE --port N`.

The kits say what they want by the start of each messageId. docs/conformance.md lists the profiles.
"""

import argparse
from functools import partial

from a2a_core import Agent, Extension, InputRequired, Interface, Part, Push
from a2a_core.cli import launch
from a2a_core.cli.server import serve

LOOPBACK = Push(allow=["127.0.0.1"], attempts=2)
PROFILES = {
    "full": {"dialects": ["1.0"], "push": LOOPBACK, "extended_card": True},
    "bare": {"dialects": ["1.0"], "streaming": False},
    "ext": {"dialects": ["1.0"], "extensions": [Extension("urn:a2a:tck:required-extension", required=True)]},
    "0.3": {
        "dialects": ["0.3"],
        "push": LOOPBACK,
        "extensions": [Extension("https://a2a-protocol.org/ext/none", "None.")],
    },
}
FILE = {"filename": "output.txt", "media_type": "text/plain"}
OUTCOMES = {
    "tck-input-required": InputRequired("What else?"),
    "tck-artifact-text": "Generated text content",
    "tck-artifact-file": Part(raw=b"Generated file content", **FILE),
    "tck-artifact-file-url": Part(url="http://127.0.0.1/output.txt", **FILE),
    "tck-artifact-data": {"key": "value", "count": 42},
    "tck-": "Done",
    "test-resubscribe-message-id": "Done",
    "": InputRequired("What else?"),  # the 0.3 kit goes on using its tasks
}


def act(ctx):
    """Do what the message's id asks for."""
    message_id = ctx.message.message_id
    if message_id.startswith("test-resubscribe-message-id"):
        ctx.wait(4)
    return OUTCOMES[max(filter(message_id.startswith, OUTCOMES), key=len)]


def reply(ctx):
    """Answer without a task."""
    return "Direct message response"


def conformance_agent(profile, **options):
    agent = Agent(
        "Conformance agent",
        "Behaves as the A2A conformance kits ask.",
        auth=lambda request: "kit",  # the kits send no credentials, yet they list tasks
        choose_skill=lambda ctx: "reply" if ctx.message.message_id.startswith("tck-message-response") else "act",
        **PROFILES[profile],
        **options,
    )
    agent.skill(act, examples=["Hello"])
    agent.skill(reply, task=False, examples=["Hello"])
    return agent


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("profile", choices=PROFILES)
    parser.add_argument("--grpc-port", type=launch.port, help="serve gRPC too, which needs a2a-sdk[grpc]")
    launch.add_arguments(parser)
    arguments = parser.parse_args()
    if arguments.grpc_port:
        from examples.grpc_server import serve_both

        address = f"{arguments.host}:{arguments.grpc_port}"
        url = f"http://{arguments.host}:{arguments.port}"
        agent = conformance_agent(arguments.profile, url=url, interfaces=[Interface(address, "GRPC")])
        launch.run(partial(serve_both, address), agent, arguments)
    else:
        launch.run(serve, conformance_agent(arguments.profile), arguments)
