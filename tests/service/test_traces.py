"""The trace context is saved with a turn."""

import pytest

from a2a_core import InputRequired

from ..wire import NOW, v1

pytestmark = pytest.mark.stores("shared")

TRACE = {"traceparent": f"00-{'a' * 32}-{'b' * 16}-01", "tracestate": "vendor=1"}
OTHER = {"traceparent": f"00-{'c' * 32}-{'d' * 16}-00"}


def test_it_survives_a_queue_and_a_question(serve):
    seen = []
    host = serve(queue=bool)
    host.agent.skill(lambda ctx: seen.append(ctx.headers) or InputRequired("?"), id="ask")
    task_id = None
    for headers in ({**TRACE, "x-other": "1"}, {}, OTHER, {}):
        task_id = host.send(v1(configuration=NOW, taskId=task_id), headers=headers)["id"]
        host.agent.run(task_id)
    assert seen == [TRACE, TRACE, OTHER, OTHER]
    assert "traceparent" not in str(host.task(task_id))


def test_it_survives_a_restart(serve):
    first, second = serve(), serve()
    first.agent.skill(lambda ctx: ctx.wait(20) and None, id="work", restartable=True)
    second.agent.skill(lambda ctx: ctx.headers, id="work", restartable=True)
    task_id = first.agent.send("", wait=False, headers={"TraceParent": OTHER["traceparent"]}).id
    first.agent.close(0)
    assert second.task(task_id, "completed")["artifacts"][0]["parts"][0]["data"] == OTHER


@pytest.mark.parametrize(
    ("sent", "saved"), [({**TRACE, "traceparent": "a secret"}, {}), ({**OTHER, "tracestate": "x" * 513}, OTHER)]
)
def test_what_is_malformed_is_not_saved(serve, sent, saved):
    seen = []
    host = serve(queue=bool)
    host.agent.skill(lambda ctx: seen.append(ctx.headers), id="work")
    host.agent.run(host.send(v1(configuration=NOW), headers=sent)["id"])
    assert seen == [saved]
