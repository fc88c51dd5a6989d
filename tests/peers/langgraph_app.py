"""A graph for LangGraph's server. Its stub model calls a tool that does what the message names, and answers."""

import time

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import interrupt


def look_up(way: str) -> str:
    """Find whom to greet."""
    if way == "slow":
        time.sleep(7)
    if way == "failure":
        raise RuntimeError("No luck")
    return interrupt("Who?") if way == "question" else "there"


class Stub(BaseChatModel):
    _llm_type = "stub"

    def _generate(self, messages, *arguments, **options):
        last = messages[-1]
        if last.type == "tool":
            thought = {"type": "reasoning", "reasoning": "A greeting will do."}
            reply = AIMessage([thought, {"type": "text", "text": f"Hello {last.text}."}])
        else:
            reply = AIMessage("Let me look.", tool_calls=[{"id": "1", "name": "look_up", "args": {"way": last.text}}])
        return ChatResult(generations=[ChatGeneration(message=reply)])


def model(state):
    return {"messages": [Stub().invoke(state["messages"])]}


builder = StateGraph(MessagesState)
builder.add_node(model)
builder.add_node("tools", ToolNode([look_up]))
builder.add_edge(START, "model")
builder.add_conditional_edges("model", tools_condition)
builder.add_edge("tools", "model")
graph = builder.compile()
