"""data/tasks-v1.db is from release 0.1, and data/tasks-v1.json is what it listed when it was made."""

import json
from pathlib import Path

from a2a_core import Push

from .wire import Clock, text_of, v1

VERSION_1 = Path(__file__).with_name("data") / "tasks-v1.db"


def check_version_1_is_whole(serve, version_1):
    clock = Clock()
    clock.now += 5
    host = serve(
        name="Archive", store=version_1, clock=clock, auth=lambda request: "alice", push=Push(resolver=lambda host: [])
    )
    host.agent.skill(lambda ctx: "again", id="rich", once=True)
    host.agent.skill(lambda ctx: [ctx.state, [message.text for message in ctx.conversation]], id="ask")
    host.agent.skill(lambda ctx: ctx.text, id="work", restartable=True)

    listed = host.result("ListTasks", {"includeArtifacts": True})
    assert listed == json.loads(VERSION_1.with_suffix(".json").read_text().replace(r"\ud800", r"\ufffd"))
    running, failed, waiting, finished = (task["id"] for task in listed["tasks"])
    assert host.agent.tasks.get(failed).status.error_code == -32602
    assert host.agent.tasks.events(finished)[0].extensions == ("urn:e",)

    (config,) = host.result("ListTaskPushNotificationConfigs", {"taskId": finished})["configs"]
    assert (config["id"], config["token"], config["authentication"]) == (
        "hook",
        "t",
        {"scheme": "Bearer", "credentials": "c"},
    )
    retry = {**v1("all", "rich", messageId="m1", metadata={"a": 1}), "extra": 1}
    assert host.send(retry)["id"] == finished
    answer = host.send(v1(taskId=waiting))["artifacts"][0]["parts"][0]["data"]
    assert answer == [{"wish": "Rome"}, ["all", "aé\0\ufffd", "Rome", "Where?"]]
    assert host.agent.tasks.get(waiting).data[1][1] == "aé\0\ud800"  # only the wire replaces it
    for _ in range(2):  # the lease, and the last chance
        clock.now += 20
        host.agent.tasks.sweep()
    assert text_of(host.task(running, "completed")) == "job"
