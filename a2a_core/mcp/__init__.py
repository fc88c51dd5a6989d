"""An agent's skills as tools of the Model Context Protocol. It uses only what the manual names."""

from .mcp_routes import MCP
from .pipe import serve_stdio

__all__ = ["MCP", "serve_stdio"]
