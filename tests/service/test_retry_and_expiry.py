"""What a caller is told about time: when to try again, and when a task is deleted."""

import argparse

import pytest

from a2a_core import Agent, MemoryStore, RateLimited, SQLiteStore
from a2a_core.cli import launch

from ..wire import Clock, echo, omni, state_of, v03, v1


def limited(ctx):
    error = RateLimited("The quota is used up", retry_after=19.2)
    error.remote = ctx.text == "remote"
    raise error


@pytest.mark.parametrize(
    ("method", "params"),
    [("SendMessage", v1()), ("message/send", v03()), ("message/send", omni()), ("limited", omni())],
)
def test_a_skills_rate_limit_is_a_429_in_every_dialect(serve, method, params):
    reply = serve(limited).call(method, params)
    assert (reply.status, reply.headers["retry-after"]) == (429, "20")
    assert reply.json["error"]["message"] == "The quota is used up"


def test_a_skills_rate_limit_is_in_its_task_and_stream(serve):
    host = serve(limited)
    task = host.agent.send("Hi")
    assert (task.state, task.metadata) == ("failed", {"retryAfter": 20})
    assert host.call("message/stream", omni()).rest()[-1]["params"]["metadata"]["retryAfter"] == 20


def test_another_agents_rate_limit_is_not_passed_on(serve):
    task = serve(limited).send(v1("remote"))
    assert state_of(task) == "failed" and "quota" not in str(task)


def chat(ctx):
    return str(len(ctx.conversation))


@pytest.mark.parametrize(
    ("new_store", "skill", "expires"),
    [
        (lambda path: MemoryStore(), echo, "2030-03-17T17:51:40.000Z"),
        (lambda path: MemoryStore(), chat, "2030-03-18T17:46:40.000Z"),
        (lambda path: SQLiteStore(path, retention=3600), chat, "2030-03-17T18:46:40.000Z"),
        (SQLiteStore, echo, "9999-12-31T23:59:59.000Z"),
    ],
    ids=["memory", "conversation", "retention", "for good"],
)
def test_expires_at_is_when_a_finished_task_is_deleted(host_kind, tmp_path, new_store, skill, expires):
    agent = Agent("Keeper", store=new_store(tmp_path / "tasks.db"), clock=Clock(), auth=lambda request: "ann")
    agent.skill(skill)
    host = host_kind(agent)
    task_id = host.send(v1())["id"]
    [listed] = host.get("/api/a2a/tasks").json["tasks"]
    assert host.result("tasks/get", {"taskId": task_id})["task"]["expiresAt"] == listed["expiresAt"] == expires
    agent.close(0)
    host.stop()


def options(*words):
    parser = argparse.ArgumentParser(exit_on_error=False)
    launch.add_arguments(parser)
    return launch.agent_options(parser.parse_args(words))


@pytest.mark.parametrize(("text", "seconds"), [("90", 90), ("5m", 300), ("1.5h", 5400), ("30d", 2_592_000)])
def test_retention_on_the_command_line(tmp_path, text, seconds):
    assert options("--retention", text)["store"].retention == seconds
    assert options("--retention", text, "--db", str(tmp_path / "a.db"))["store"].retention == seconds


def test_nothing_is_deleted_from_a_file_unless_the_user_asks(tmp_path):
    assert options("--db", str(tmp_path / "a.db"))["store"].retention is None
    with pytest.raises(argparse.ArgumentError, match="'1 month' is not a time such as"):
        options("--retention", "1 month")
