"""A LangGraph graph that asks a question from inside its stream. It prints how each round went."""

import asyncio
import json
from typing import TypedDict

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

from a2a_core import Agent, InputRequired


class SlowSaver(InMemorySaver):
    """As with any database, a checkpoint takes a while."""

    async def aput(self, *arguments, **options):
        await asyncio.sleep(0.02)
        return await super().aput(*arguments, **options)


class State(TypedDict):
    text: str


quotes = []
builder = StateGraph(State)
builder.add_node("quote", lambda state: quotes.append(state) or state)
builder.add_node("confirm", lambda state: {"text": interrupt("Sure?")})
builder.add_edge(START, "quote")
builder.add_edge("quote", "confirm")
graph = builder.compile(checkpointer=SlowSaver())
agent = Agent("Graph")


@agent.skill
async def book(ctx):
    start = Command(resume=ctx.text) if ctx.resumed else {"text": ctx.text}
    async for update in graph.astream(start, {"configurable": {"thread_id": ctx.task_id}}, stream_mode="updates"):
        if "__interrupt__" in update:
            yield InputRequired(update["__interrupt__"][0].value)
        elif "confirm" in update:
            yield update["confirm"]["text"]


answers = [agent.send("yes", task_id=agent.send("book").id).text for _ in range(30)]
print(json.dumps({"answers": answers, "quotes": len(quotes)}))
