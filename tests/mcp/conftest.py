import pytest

from a2a_core.mcp import MCP

from .callers import Legacy, Modern


@pytest.fixture
def serve_mcp(serve):
    def make(*skills, mcp=None, **options):
        host = serve(*skills, **options)
        host.agent.mount(mcp or MCP())
        return host

    return make


@pytest.fixture(params=[Modern, Legacy], ids=["modern", "legacy"])
def era(request):
    return request.param
