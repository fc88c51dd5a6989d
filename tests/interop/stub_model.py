"""A model behind OpenAI's two streaming APIs, as a script for the `mock` fixture.

It calls `refund` for each order in "refund A B", or in turn for "queue A B", and repeats what its tools said. It falls
silent after a token for "hang", and otherwise repeats the conversation. It stops after the first token until `go_on`
is set.
"""

import json
import select
import threading


class StubModel:
    def __init__(self):
        self.go_on = threading.Event()
        self.hung_up = threading.Event()

    def __call__(self, handler):
        is_chat = handler.path.endswith("/chat/completions")
        items = handler.call["messages" if is_chat else "input"]
        asked = text_of([item for item in items if item.get("role") == "user"][-1])
        results = [text_of(item) for item in items if item.get("role") == "tool" or "output" in item]
        said = results or [f"{item['role']}: {text_of(item)}" for item in items]
        orders = asked.split()[1:] if asked.startswith("refund") and not results else []
        if asked.startswith("queue"):
            orders = asked.split()[1 + len(results) :][:1]
        calls = [(f"call_{order}", {"name": "refund", "arguments": json.dumps({"order": order})}) for order in orders]
        tokens = [] if calls else ["> ", *(f"{text};" for text in said)]
        if calls and asked.startswith("queue"):
            tokens = ["Next. "]

        handler.close_connection = True
        handler.send_response(200)
        handler.send_header("Content-Type", "text/event-stream")
        handler.send_header("Connection", "close")
        handler.end_headers()
        for event in (chat_events if is_chat else response_events)(tokens, calls):
            data = json.dumps(event)
            handler.wfile.write(f"data: {data}\n\n".encode())
            if '"> "' in data and asked == "hang":
                if select.select([handler.connection], [], [], 30)[0]:  # only its end makes it readable
                    self.hung_up.set()
                return
            if '"> "' in data:
                self.go_on.wait(30)
        handler.wfile.write(b"data: [DONE]\n\n")


def text_of(item):
    content = item.get("content") or item.get("output") or ""
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


def chat_events(tokens, calls):
    deltas = [{"content": token} for token in tokens]
    for index, (call_id, function) in enumerate(calls):
        deltas.append({"tool_calls": [{"index": index, "id": call_id, "type": "function", "function": function}]})
    chunk = {"id": "chat", "object": "chat.completion.chunk", "created": 1, "model": "gpt-5"}
    for delta in deltas:
        yield {**chunk, "choices": [{"index": 0, "delta": {"role": "assistant", **delta}}]}
    yield {**chunk, "choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls" if calls else "stop"}]}


def response_events(tokens, calls):
    response = {"id": "resp", "object": "response", "created_at": 1, "model": "gpt-5", "output": []}
    yield {"type": "response.created", "response": {**response, "status": "in_progress"}}
    output = [{"type": "function_call", "id": f"fc_{name}", "call_id": name, **function} for name, function in calls]
    for index, item in enumerate(output):
        yield {"type": "response.output_item.added", "output_index": index, "item": item}
    if tokens:
        message = {"type": "message", "id": "msg", "role": "assistant", "status": "completed", "content": []}
        yield {"type": "response.output_item.added", "output_index": len(output), "item": message}
        place = {"item_id": "msg", "output_index": len(output), "content_index": 0}
        for token in tokens:
            yield {"type": "response.output_text.delta", "delta": token, **place}
        output += [{**message, "content": [{"type": "output_text", "text": "".join(tokens), "annotations": []}]}]
    for index, item in enumerate(output):
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": "response.completed", "response": {**response, "status": "completed", "output": output}}
