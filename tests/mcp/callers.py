"""MCP's two eras, written from the specification and independent of the package."""

import itertools
import re

OURS = "io.modelcontextprotocol/"
FORMS = {"elicitation": {}}
TASKS = {"extensions": {OURS + "tasks": {}}}
ACCEPT = {"accept": "application/json, text/event-stream"}


def accept(**content):
    return {"action": "accept", "content": content}


def words(result):
    return "\n".join(block["text"] for block in result["content"] if block["type"] == "text")


def way_on(result):
    """The arguments of continue_task, as a model would read them from the words."""
    return dict(re.findall(r'(task_id|question_id) "([^"]+)"', words(result)))


def last_message(reply):
    return reply.rest()[-1] if "event-stream" in reply.headers["content-type"] else reply.json


class Caller:
    def __init__(self, host, capabilities=None, token=None):
        self.host, self.capabilities, self.token = host, capabilities or {}, token
        self.ids = itertools.count(1)

    def post(self, message, **headers):
        return self.host.post({"jsonrpc": "2.0", **message}, "/mcp", headers=ACCEPT | headers, token=self.token)

    def result(self, method, **params):
        message = last_message(self.request(method, **params))
        assert "error" not in message, message
        return message["result"]

    def start(self, name, arguments=None, **params):
        return self.request("tools/call", name=name, arguments=arguments or {}, **params)

    def call(self, name, /, **arguments):
        return self.result("tools/call", name=name, arguments=arguments)

    def tools(self):
        return {tool["name"]: tool for tool in self.result("tools/list")["tools"]}


class Modern(Caller):
    def request(self, method, headers=None, _meta=None, **params):
        meta = {OURS + "protocolVersion": "2026-07-28", OURS + "clientCapabilities": self.capabilities, **(_meta or {})}
        usual = {"mcp-protocol-version": "2026-07-28", "mcp-method": method}
        usual["mcp-name"] = params.get("name") or params.get("taskId")
        message = {"id": next(self.ids), "method": method, "params": {**params, "_meta": meta}}
        return self.post(message, **usual | (headers or {}))

    def answering(self, name, arguments, *responses):
        """The requests that the responses answered, and the result."""
        asked = []
        result = self.call(name, **arguments)
        for response in responses:
            ((key, request),) = result["inputRequests"].items()
            asked.append(request["params"])
            more = {"requestState": result["requestState"], "inputResponses": {key: response}}
            result = self.result("tools/call", name=name, arguments=arguments, **more)
        return asked, result


class Legacy(Caller):
    def __init__(self, host, capabilities=None, token=None, version="2025-11-25"):
        super().__init__(host, capabilities, token)
        params = {"protocolVersion": version, "capabilities": self.capabilities, "clientInfo": {}}
        reply = self.post({"id": 0, "method": "initialize", "params": params})
        self.headers = {"mcp-session-id": reply.headers.get("mcp-session-id")}
        self.version = reply.json.get("result", {}).get("protocolVersion")
        if self.version != "2025-03-26":
            self.headers["mcp-protocol-version"] = self.version

    def request(self, method, **params):
        return self.post({"id": next(self.ids), "method": method, "params": params}, **self.headers)

    def tell(self, **message):
        return self.post(message, **self.headers)

    def answering(self, name, arguments, *responses):
        asked = []
        reply = self.start(name, arguments)
        for response in responses:
            request = reply.next()
            asked.append(request["params"])
            assert self.tell(id=request["id"], result=response).status == 202
        return asked, last_message(reply)["result"]
