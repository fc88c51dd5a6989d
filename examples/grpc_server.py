"""Serve the demo agent over gRPC, beside its card and HTTP bindings. It needs a2a-sdk[grpc]."""

import argparse
import asyncio
import socket
import sys
from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import partial

from a2a_core import Agent, Interface, cli

from .asyncio_server import serve_until_signal
from .grpc_adapter import serve_grpc


def serve_both(
    grpc_address: str, agent: Agent, host: str, port: int, ready: Callable[[int], object]
) -> None:
    """Serve gRPC and HTTP on one loop, until Ctrl-C or SIGTERM."""

    async def serve() -> None:
        async with AsyncExitStack() as stack:
            try:
                await stack.enter_async_context(serve_grpc(agent, grpc_address))
            except RuntimeError:  # gRPC has logged the cause
                sys.exit(f"Cannot listen on {grpc_address}; choose another port with --grpc-port")
            await serve_until_signal(agent, host, port, ready)

    asyncio.run(serve())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    cli.add_arguments(parser)
    parser.add_argument("--grpc-port", type=int, default=50051, help="default: %(default)s")
    arguments = parser.parse_args()
    if not arguments.grpc_port:
        parser.error("--grpc-port cannot be 0, since the card names it")
    host = f"[{arguments.host}]" if ":" in arguments.host else arguments.host
    address = f"{host}:{arguments.grpc_port}"
    public_address = address
    if arguments.host in ("0.0.0.0", "::"):  # no caller can dial these
        public_address = f"{socket.gethostname()}:{arguments.grpc_port}"
    agent = cli.demo_agent(
        interfaces=[Interface(public_address, "GRPC")], **cli.agent_options(arguments)
    )
    cli.run(partial(serve_both, address), agent, arguments)
