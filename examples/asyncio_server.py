"""Serve the demo agent on asyncio.start_server, as any host can with `agent.handle_async`."""

import argparse
import asyncio
import re
import signal
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from urllib.parse import unquote

from a2a_core import Agent, Request, Response, cli, jsonrpc
from a2a_core.errors import HTTPError
from a2a_core.web import body_reader

READ_SECONDS = 30  # for a whole request to arrive, and for a caller to take each write
LINGER_SECONDS = 2  # for unread input to be discarded, and for the last replies at shutdown
TRUNCATED = "Invalid request: it is truncated, or took too long to arrive"


def parse_head(head: bytes) -> Request:
    """The request line and the headers, as a request that has no body yet."""
    first, *lines = head.decode("latin-1").removesuffix("\r\n\r\n").split("\r\n")
    request_line = re.fullmatch(r"(\S+) ([^\s?]+)\??(\S*) HTTP/1\.[01]", first)
    if not request_line:
        raise HTTPError(400, "Invalid request: the first line is not an HTTP/1 request")
    method, path, query = request_line.groups()
    headers = []
    for line in lines:
        name, _, value = line.partition(":")
        headers.append((name, value.strip()))
    return Request(method, unquote(path), headers, query=query)


async def read_head(reader: asyncio.StreamReader) -> Request:
    """A request up to its body. Raises `HTTPError` if it is malformed, too large or too slow."""
    try:
        async with asyncio.timeout(READ_SECONDS):
            return parse_head(await reader.readuntil(b"\r\n\r\n"))
    except asyncio.LimitOverrunError:
        raise HTTPError(431, "Invalid request: the headers are too large") from None
    except (asyncio.IncompleteReadError, TimeoutError):
        raise HTTPError(400, TRUNCATED) from None


async def answer(
    agent: Agent, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> Response:
    """Read a request's head, and let the agent read its body."""
    deadline = asyncio.get_running_loop().time() + READ_SECONDS
    request = await read_head(reader)
    length = request.headers.get("content-length", "0")
    encoding = request.headers.get("transfer-encoding", "")
    is_too_large = length.isdecimal() and int(length[:20]) > agent.limits.body
    if request.headers.get("expect", "").lower() == "100-continue" and not is_too_large:
        writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    read_body = body_reader(reader, length, encoding, agent.limits)

    async def read_in_time() -> tuple[bytes, bool]:
        try:
            async with asyncio.timeout_at(deadline):
                return await read_body()
        except OSError:
            raise HTTPError(400, TRUNCATED) from None

    return await agent.handle_async(request, read_in_time)


async def write_response(response: Response, writer: asyncio.StreamWriter) -> None:
    """Write a response, which may be a stream."""
    phrase = HTTPStatus(response.status).phrase
    lines = [f"HTTP/1.1 {response.status} {phrase}", "connection: close"]
    lines += [f"{name}: {value}" for name, value in response.headers.items()]
    try:
        writer.write("\r\n".join([*lines, "", ""]).encode("latin-1"))
        async for chunk in response:
            writer.write(chunk)
            async with asyncio.timeout(READ_SECONDS):
                await writer.drain()
    finally:
        response.close()


async def serve_connection(
    agent: Agent, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    """One request and its response."""
    with suppress(OSError):
        try:
            response = await answer(agent, reader, writer)
        except HTTPError as error:  # the request never reached the agent
            body = jsonrpc.failure(None, error, flat=True).encode()
            response = Response(error.status, {"content-type": "application/json"}, body)
        await write_response(response, writer)
        writer.write_eof()
        # Closing on unread input resets the connection, and the caller may miss the refusal.
        async with asyncio.timeout(LINGER_SECONDS):
            while await reader.read(1 << 16):
                pass
        writer.close()
        async with asyncio.timeout(READ_SECONDS):
            await writer.wait_closed()


async def serve_until_signal(
    agent: Agent, host: str, port: int, ready: Callable[[int], object]
) -> None:
    """Serve until Ctrl-C or SIGTERM, and then close the agent with grace."""
    connections: set[asyncio.Task[None]] = set()

    def connected(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        connection = asyncio.create_task(serve_connection(agent, reader, writer))
        connections.add(connection)
        connection.add_done_callback(connections.discard)
        connection.add_done_callback(lambda _: writer.transport.abort())

    server = await asyncio.start_server(connected, host, port, backlog=1024)
    loop = asyncio.get_running_loop()
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
    agent.start()
    ready(server.sockets[0].getsockname()[1])
    await stop.wait()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)  # a second one ends the process at once
    await agent.close_async()
    server.close()
    if connections:
        await asyncio.wait(connections, timeout=LINGER_SECONDS)


def serve(agent: Agent, host: str, port: int, ready: Callable[[int], object]) -> None:
    """`serve_until_signal` on a new loop, in the form that `cli.run` takes."""
    asyncio.run(serve_until_signal(agent, host, port, ready))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    cli.add_arguments(parser)
    arguments = parser.parse_args()
    cli.run(serve, cli.demo_agent(**cli.agent_options(arguments)), arguments)
