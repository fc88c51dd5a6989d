"""Finding the tenant that a request is for."""

from __future__ import annotations

import re
from collections.abc import Mapping
from copy import copy

from ..errors import invalid
from ..model.http import Request
from ..protocol import rpc
from ..protocol.handlers import Operations
from .routes import Route

_MOUNTED = re.compile("/tenants/([^/]+)(/.*)?")


class Tenants:
    """A caller names a tenant by the prefix `/tenants/NAME`, in a REST path, or in its params.

    `path` is where the hosting agent serves JSON-RPC, and `paths` where each tenant does.
    """

    def __init__(self, path: str, paths: Mapping[str, str], operations: Operations) -> None:
        self._path = path
        self._paths = paths
        self._limits = operations.limits
        self._dialect = operations.dialects.v1

    def mounted(self, path: str) -> tuple[str, str] | None:
        """The tenant whose prefix a path has, and the rest of the path."""
        found = _MOUNTED.fullmatch(path)
        if found and found[1] in self._paths:
            return found[1], found[2] or "/"
        return None

    def find(
        self, request: Request, route: Route, path_params: Mapping[str, str]
    ) -> tuple[str, Request] | None:
        """The tenant that a request is for, if any, and the request as that agent should see it."""
        if mounted := self.mounted(request.path):
            name, path = mounted
        else:
            name = path_params.get("tenant") or self._named_in_body(request, route) or ""
            if name not in self._paths:
                return None
            path = self._paths[name] + request.path.removeprefix(self._path)
        passed = copy(request)
        passed.path = path or "/"
        passed.prefix = f"{request.prefix}/tenants/{name}"
        return name, passed

    def _named_in_body(self, request: Request, route: Route) -> str | None:
        if route is not rpc.ROUTE or len(request.body) > self._limits.body:
            return None
        calls = rpc.parse(request.body, self._limits)
        if not isinstance(calls, list):
            calls = [calls]
        names = {self._dialect.tenant(call.params) for call in calls}
        if len(names) > 1:
            raise invalid("tenant", "must be the same in all the requests of a batch")
        return names.pop()
