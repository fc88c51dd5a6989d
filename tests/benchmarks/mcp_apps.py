"""The same two tools on the official MCP server and on FastMCP, in their cheapest settings."""

from .apps import add, repeat

CHEAPEST = {"stateless_http": True, "json_response": True}


def official():
    from mcp.server.mcpserver import MCPServer

    server = MCPServer("Benchmark", log_level="CRITICAL")
    server.tool()(add)
    server.tool(structured_output=False)(repeat)
    return server.streamable_http_app(**CHEAPEST)


def fastmcp():
    from fastmcp import FastMCP

    server = FastMCP("Benchmark")
    server.tool(add)
    server.tool(repeat, output_schema=None)
    return server.http_app(**CHEAPEST)
