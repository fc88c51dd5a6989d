"""An agent on a2a-sdk, 1.x or 0.3, as an ASGI app. It is the client's and the benchmark's peer.

The text says what to do: "count N PAUSE", "ask", "draft", "tokens", "fail", "status" or "bare".
Anything else is echoed.
"""

import asyncio
import os
from importlib.metadata import version

from a2a import types
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.tasks import InMemoryPushNotificationConfigStore, InMemoryTaskStore, TaskUpdater

OLD = version("a2a-sdk").startswith("0.")
URL = f"http://127.0.0.1:{os.environ['PORT']}"
if OLD:
    from a2a.server.apps import A2AStarletteApplication
    from a2a.utils import new_agent_text_message as new_text_message
    from a2a.utils import new_task as new_task_from_user_message
else:
    from a2a.helpers import new_task_from_user_message, new_text_message
    from a2a.server.routes import (
        create_agent_card_routes,
        create_jsonrpc_routes,
        create_rest_routes,
    )
    from starlette.applications import Starlette


def parts(text):
    return [types.Part(root=types.TextPart(text=text)) if OLD else types.Part(text=text)]


class Executor(AgentExecutor):
    async def execute(self, context, event_queue):
        text = context.get_user_input()
        if text == "bare":
            return await event_queue.enqueue_event(new_text_message("bare answer"))
        if not context.current_task:
            await event_queue.enqueue_event(new_task_from_user_message(context.message))
        task = TaskUpdater(event_queue, context.task_id, context.context_id)
        await task.start_work()
        if text == "draft":
            await task.add_artifact(parts("Draft"))
        if text in ("ask", "draft"):
            options = {"final": True} if OLD else {}
            return await task.requires_input(task.new_agent_message(parts("Why?")), **options)
        if text == "tokens":
            for token in ("Do ", "not ", "deploy."):
                await task.start_work(task.new_agent_message(parts(token)))
            return await task.complete()
        if text == "fail":
            return await task.failed(task.new_agent_message(parts("fail note")))
        if text == "status":
            return await task.complete(task.new_agent_message(parts("status note")))
        if text.startswith("count "):
            _, total, pause = text.split()
            for number in range(int(total)):
                await task.add_artifact(parts(f"{number},"), artifact_id="answer", append=number > 0)
                if pause != "0":
                    await asyncio.sleep(0 if pause == "turn" else float(pause))
        else:
            await task.add_artifact(parts(text))
        return await task.complete()

    async def cancel(self, context, event_queue):
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


def task_store():
    if "DATABASE" not in os.environ:
        return InMemoryTaskStore()
    from a2a.server.tasks import DatabaseTaskStore
    from sqlalchemy.ext.asyncio import create_async_engine

    return DatabaseTaskStore(create_async_engine(f"sqlite+aiosqlite:///{os.environ['DATABASE']}"))


push = {"push_config_store": InMemoryPushNotificationConfigStore()} if "PUSH" in os.environ else {}
about = {
    "name": "SDK agent",
    "description": "A peer.",
    "version": "1",
    "capabilities": types.AgentCapabilities(streaming=True, push_notifications=bool(push)),
    "default_input_modes": ["text/plain"],
    "default_output_modes": ["text/plain"],
    "skills": [types.AgentSkill(id="act", name="Act", description="Acts.", tags=["act"])],
}
if OLD:
    handler = DefaultRequestHandler(Executor(), task_store(), **push)
    app = A2AStarletteApplication(types.AgentCard(url=f"{URL}/a2a", **about), handler).build(rpc_url="/a2a")
else:
    bindings = {"JSONRPC": "/a2a", "HTTP+JSON": "/rest"}
    interfaces = [
        types.AgentInterface(url=URL + at, protocol_binding=name, protocol_version="1.0")
        for name, at in bindings.items()
    ]
    card = types.AgentCard(supported_interfaces=interfaces, **about)
    handler = DefaultRequestHandler(Executor(), task_store(), card, **push)
    routes = create_jsonrpc_routes(handler, "/a2a", enable_v0_3_compat="WITH_03" in os.environ)
    routes += create_agent_card_routes(card)
    app = Starlette(routes=routes + create_rest_routes(handler, path_prefix="/rest"))
