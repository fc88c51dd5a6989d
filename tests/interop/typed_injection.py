"""Registers skills with real libraries' markers and contexts. Its argument says which libraries are installed."""

import operator
import sys
from datetime import datetime
from typing import Annotated, TypedDict

import pydantic

from a2a_core import Agent


def register(name, annotation, *default):
    def skill(it): ...

    skill.__code__ = skill.__code__.replace(co_varnames=(name,))
    skill.__annotations__ = {name: annotation}
    skill.__defaults__ = default
    Agent("Typed").skill(skill)


def is_refused(cause, *parameter):
    try:
        register(*parameter)
    except TypeError as error:
        return cause in str(error)
    return False


def check_markers(*markers):
    for marker in markers:
        marked = Annotated[str, marker]
        assert is_refused("injects", "it", marked), marker
        assert is_refused("injects", "it", list[marked] | None), marker
        assert is_refused("injects", "it", str, marker), marker
        for field in ((marked, ...), (str, marker)):
            assert is_refused("injects", "it", pydantic.create_model("Arguments", it=field)), field


def check_contexts(*kinds):
    for kind in kinds:
        assert is_refused("", "it", kind), kind
        assert is_refused("", "ctx", kind), kind


def tools():
    import dishka
    import fast_depends
    import msgspec
    from dependency_injector.wiring import Closing, Provide

    check_markers(fast_depends.Depends(str), Provide["a"], Closing[Provide["a"]], dishka.FromComponent())
    assert is_refused("injects", "it", dishka.FromDishka[str])
    for zoned in (True, False):
        assert is_refused("would not be enforced", "it", Annotated[datetime, msgspec.Meta(tz=zoned)])
    register("it", Annotated[int, msgspec.Meta(ge=1, description="How many.")])


def web():
    from fastapi import Body, Cookie, Depends, Header, Query, Request, Security

    def name():
        yield "Ada"

    def greet(it: Annotated[str, Depends(name)], again: str = Depends(name)):
        return it + again

    agent = Agent("Typed")
    agent.skill(greet)
    assert agent.send().text == "AdaAda"
    assert is_refused("Security", "it", Annotated[str, Security(name)])
    assert is_refused("use_cache", "it", Annotated[str, Depends(name, use_cache=False)])
    assert is_refused("injects", "it", list[Annotated[str, Depends(name)]])
    check_markers(Header(), Cookie(), Query(), Body())
    check_contexts(Request)


def agents():
    from agents import RunContextWrapper
    from agents.tool_context import ToolContext
    from langchain.tools import ToolRuntime
    from langchain_core.runnables import RunnableConfig
    from langchain_core.tools import InjectedToolArg, InjectedToolCallId
    from langgraph.graph import add_messages
    from langgraph.prebuilt import InjectedState, InjectedStore
    from langgraph.runtime import Runtime
    from mcp.server.mcpserver import Context, Resolve
    from pydantic_ai import RunContext

    class State(TypedDict):
        messages: Annotated[list, add_messages]
        formatted: Annotated[list, add_messages(format="langchain-openai")]
        notes: Annotated[list[str], operator.add]

    check_markers(InjectedToolArg, InjectedToolCallId, InjectedState, InjectedState("a"), InjectedStore(), Resolve(str))
    check_contexts(RunContextWrapper[int], ToolContext, ToolRuntime, RunnableConfig, Runtime, Context, RunContext[int])
    register("it", State)


def adk():
    from google.adk.tools import ToolContext

    check_contexts(ToolContext)


{"tools": tools, "web": web, "agents": agents, "adk": adk}[sys.argv[1]]()
print("ok")
