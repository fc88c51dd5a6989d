"""Questions and waits: as elicitation, as tasks, and in words."""

import threading
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from enum import Enum
from typing import Literal

import pytest

from a2a_core import AuthRequired, BearerAuth, Context, InputRequired, Limits, Part, Progress, Request, Send, SkillError
from a2a_core.errors import UnsupportedOperation
from a2a_core.mcp import MCP
from a2a_core.service.service import Service
from a2a_core.web.routes import Route

from ..wire import engine, eventually
from .callers import FORMS, TASKS, Legacy, Modern, accept, last_message, way_on, words

USERS = BearerAuth({"ann": "ann", "bob": "bob"})


class Seat(Enum):
    AISLE = "aisle"
    WINDOW = "window"


@dataclass
class Guest:
    name: str


@dataclass
class Booking:
    day: date
    seat: Seat
    guests: list[Guest]
    note: str | None
    floor: Literal[1, 2] = 1
    extras: list[Seat] = field(default_factory=list)


def pay(ctx: Context, total: int = 5) -> int:
    return total * ctx.ask("count", f"How many at {total}?", int)


def test_a_question_is_a_form_and_a_misfit_is_put_again(serve_mcp, era):
    asked, result = era(serve_mcp(pay), FORMS).answering("pay", {}, accept(answer="many"), accept(answer=3))
    form = {"type": "object", "properties": {"answer": {"type": "integer"}}, "required": ["answer"]}
    assert asked[0] == {"mode": "form", "message": "How many at 5?", "requestedSchema": form}
    assert asked[1]["message"].startswith("That does not fit")
    assert result["structuredContent"] == {"result": 15}


def test_a_type_that_a_flat_form_cannot_hold_is_answerable(serve_mcp, era):
    got = []

    def book(ctx):
        got.append(ctx.ask("booking", "Which?", Booking, person=True))

    filled = accept(day="2030-01-31", seat="aisle", guests='[{"name": "Al"}]', floor="2", extras=["window"])
    (asked,), _ = era(serve_mcp(book), FORMS).answering("book", {"message": ""}, filled)
    assert got == [Booking(date(2030, 1, 31), Seat.AISLE, [Guest("Al")], None, 2, [Seat.WINDOW])]
    fields = asked["requestedSchema"]["properties"]
    assert asked["requestedSchema"]["required"] == ["day", "seat", "guests"]
    assert (fields["day"], fields["note"]) == ({"type": "string", "format": "date"}, {"type": "string"})
    assert (fields["seat"]["enum"], fields["extras"]["items"]["enum"]) == (["aisle", "window"],) * 2
    assert fields["floor"] == {"type": "string", "enum": ["1", "2"], "default": "1"}
    assert fields["guests"]["type"] == "string"
    assert '"name"' in fields["guests"]["description"]


@pytest.mark.parametrize(
    ("kind", "content", "value"),
    [
        (str, {"answer": "42"}, "42"),
        (bool, {"answer": False}, False),
        (int | None, {}, None),
        (date | None, {"answer": ""}, None),
        (Seat | None, {"answer": ""}, None),
        (float | Decimal, {"answer": "12345678901234567.10"}, Decimal("12345678901234567.10")),
        (dict[str, int], {"answer": '{"a": 1}'}, {"a": 1}),
        (Part, {"answer": "data:,hi"}, Part(raw=b"hi")),
    ],
)
def test_a_value_without_fields(serve_mcp, kind, content, value):
    got = []
    host = serve_mcp()
    host.agent.skill(lambda ctx: got.append(ctx.ask("it", "What?", kind)), id="ask")
    Modern(host, FORMS).answering("ask", {"message": ""}, accept(**content))
    assert got == [value]


def steer(ctx):
    return f"To {ctx.text}" if ctx.resumed else InputRequired(["Where to?", {"open": ["Rome"]}])


def test_input_required_is_a_form_with_one_field(serve_mcp, era):
    (asked,), result = era(serve_mcp(steer), FORMS).answering("steer", {"message": ""}, accept(answer="Rome"))
    assert (asked["message"], words(result)) == ('Where to?\n{"open": ["Rome"]}', "To Rome")


@pytest.mark.parametrize("action", ["decline", "cancel"])
def test_to_give_no_answer_cancels_the_task(serve_mcp, era, action):
    _, result = era(serve_mcp(pay), FORMS).answering("pay", {}, {"action": action})
    assert (result["isError"], result["_meta"]["a2a/state"]) == (True, "canceled")


def test_a_secret_never_goes_through_a_form(serve_mcp, era):
    def link(ctx):
        return "Linked" if ctx.resumed else AuthRequired("Sign in at https://id.test/a?b=1.")

    def key(ctx):
        return ctx.ask("key", "Your key, from https://id.test?", auth=True)

    host = serve_mcp(link, key)
    client = era(host, {"elicitation": {"form": {}, "url": {}}})
    (asked,), result = client.answering("link", {"message": ""}, {"action": "accept"})
    assert (asked["mode"], asked["url"], words(result)) == ("url", "https://id.test/a?b=1", "Linked")
    assert "Only the user may answer" in words(client.call("key", message=""))
    assert "It asks: Sign in at" in words(era(host, FORMS).call("link", message=""))


def retry(client, first, response, name="pay", **arguments):
    responses = dict.fromkeys(first["inputRequests"], response)
    return client.start(name, arguments, requestState=first["requestState"], inputResponses=responses).json


@pytest.mark.stores("shared")
def test_a_question_outlives_a_restart_and_is_of_no_use_to_another(serve_mcp, new_store):
    host = serve_mcp(pay, steer, auth=USERS)
    first = Modern(host, FORMS, "ann").call("pay")
    host.agent.close()
    host = serve_mcp(pay, steer, auth=USERS)
    ann = Modern(host, FORMS, "ann")
    refusals = [
        retry(Modern(host, FORMS, "bob"), first, accept(answer=1)),
        retry(ann, first, accept(answer=1), name="steer"),
        retry(ann, {**first, "requestState": first["requestState"] + "x"}, accept(answer=1)),
        retry(ann, first, "yes"),
        retry(ann, first, accept(answer=1), total=999),
    ]
    assert [refusal["error"]["code"] for refusal in refusals] == [-32602] * 5
    assert [words(retry(ann, first, accept(answer=count))["result"]) for count in (2, 3)] == ["10", "10"]


@pytest.mark.stores("shared")
def test_a_legacy_answer_may_reach_another_worker(serve_mcp, new_store):
    client = Legacy(serve_mcp(pay, auth=USERS), FORMS, "ann")
    reply = client.start("pay")
    answer = {"id": reply.next()["id"], "result": accept(answer=2)}
    client.host = serve_mcp(pay, auth=USERS)
    assert Legacy(client.host, FORMS, "bob").tell(**answer).status == 400
    assert client.tell(**answer).status == 202
    assert words(last_message(reply)["result"]) == "10"


def test_a_legacy_question_that_may_not_wait_ends_in_words(serve_mcp):
    client = Legacy(serve_mcp(pay, limits=Limits(streams=1, heartbeat=0.02)), FORMS)
    first = client.start("pay")
    first.next(), first.next_event(comments=True)
    _, last = client.start("pay").rest()
    assert words(client.call("continue_task", **way_on(last["result"]), answer="2")) == "10"


def twice(ctx):
    ctx.state["said"] = [*ctx.state.get("said", []), ctx.text]
    return ctx.state["said"] if len(ctx.state["said"]) == 3 else InputRequired("Sure?")


def test_an_answer_is_not_taken_for_a_later_question(serve_mcp):
    client = Modern(serve_mcp(twice), FORMS)
    first = client.call("twice", message="")
    second = retry(client, first, accept(answer="yes"), "twice", message="")["result"]
    assert retry(client, first, accept(answer="yes"), "twice", message="")["result"] == second
    assert first["inputRequests"].keys() != second["inputRequests"].keys()


def test_nor_is_one_that_raced_with_another(serve_mcp):
    class Race:
        def routes(self, service):
            return [Route("/race", {"POST": self.serve})]

        async def serve(self, exchange):
            task = (await exchange.service.send(exchange, Send.of("go"))).task()
            await exchange.service.send(exchange, Send.answer(task, "first"))
            with pytest.raises(UnsupportedOperation, match="has been answered"):
                await exchange.service.send(exchange, Send.answer(task, "second"))
            raise UnsupportedOperation("As expected")

    agent = serve_mcp(twice, mcp=Race()).agent
    assert b"As expected" in agent.handle(Request("POST", "/race")).body


def test_without_elicitation_a_model_is_told_how_to_answer(serve_mcp, era):
    client = era(serve_mcp(pay))
    first = client.call("pay")
    assert (first["isError"], "structuredContent" in first) == (True, False)
    assert words(first).startswith("This is not the result")
    assert "How many at 5?\nAnswer with a value of this form: integer." in words(first)
    second = client.call("continue_task", **way_on(first), answer="many")
    assert (second["isError"], "That does not fit" in words(second)) == (False, True)
    stale = client.call("continue_task", **way_on(first), answer="7")
    assert "question_id must be that of the open question" in words(stale)
    assert client.call("continue_task", **way_on(second), answer=2)["structuredContent"] == {"result": 10}


def test_a_model_cannot_answer_for_a_person_and_can_cancel(serve_mcp):
    host = serve_mcp()
    host.agent.skill(lambda ctx: ctx.ask("ok", "Sure?", person=True), id="risky")
    client = Modern(host)
    way = way_on(client.call("risky", message=""))
    refusal = client.call("continue_task", **way, question_id="ok", answer="yes")
    assert (refusal["isError"], "Only the user may answer" in words(refusal)) == (True, True)
    assert words(client.call("continue_task", task_id=way["task_id"], cancel=True)) == "Cancelled by client"


def approve(ctx: Context, item: str = "") -> str:
    return ctx.receive("verdict", str)


def test_a_wait_for_a_signal_returns_the_task(serve_mcp, era):
    host = serve_mcp(approve)
    client = era(host, FORMS)
    first = client.call("approve")
    assert (first["isError"], words(first).startswith("This is not the result")) == (True, True)
    threading.Timer(0.05, host.agent.signal, [way_on(first)["task_id"], "verdict", "Paid"]).start()
    assert words(client.call("continue_task", **way_on(first))) == "Paid"


@pytest.mark.stores("shared")
@pytest.mark.parametrize("token", [{}, {"progressToken": 1}])
def test_a_call_that_a_deploy_cuts_off_says_how_to_go_on(serve_mcp, new_store, era, token):
    old, new = serve_mcp(), serve_mcp()
    old.agent.skill(lambda ctx: ctx.wait(20), id="job", restartable=True)
    new.agent.skill(lambda ctx: "Done", id="job", restartable=True)
    reply = era(old).start("job", {"message": ""}, _meta=token)
    old.agent.close(0)
    way = way_on(last_message(reply)["result"])
    client = era(new)
    eventually(lambda: words(client.call("continue_task", **way)) == "Done")


def polled(client, task_id, status):
    return eventually(lambda: (task := client.result("tasks/get", taskId=task_id))["status"] == status and task)


def test_a_slow_call_becomes_a_task_with_its_questions(serve_mcp):
    go_on = threading.Event()

    def slow(ctx: Context, total: int = 5) -> int:
        ctx.emit(Progress(text="Counting"))
        go_on.wait(10)
        return pay(ctx, total)

    host = serve_mcp(slow, auth=USERS)
    client = Modern(host, FORMS | TASKS, "ann")
    task = client.call("slow")
    assert (task["resultType"], task["status"], task["statusMessage"]) == ("task", "working", "Counting")
    go_on.set()
    (key,) = polled(client, task["taskId"], "input_required")["inputRequests"]
    for method in ("tasks/get", "tasks/update", "tasks/cancel"):
        assert Modern(host, TASKS, "bob").request(method, taskId=task["taskId"]).json["error"]["code"] == -32602
    client.result("tasks/update", taskId=task["taskId"], inputResponses={"other": accept(answer=1)})
    client.result("tasks/update", taskId=task["taskId"], inputResponses={key: accept(answer=2)})
    done = polled(client, task["taskId"], "completed")
    assert (done["result"]["structuredContent"], 300_000 < done["ttlMs"] < 360_000) == ({"result": 10}, True)
    assert client.result("tasks/cancel", taskId=task["taskId"])["resultType"] == "complete"


@dataclass
class Place:
    city: str
    seat: Seat = Seat.AISLE


@dataclass
class Trip:
    start: Place
    end: Place
    by: Place | None = None
    days: int = 1


def travel(ctx: Context, who: str = "") -> str:
    trips = [ctx.ask(name, "Where?", Trip) for name in ("out", "back")[: 1 + (who == "twice")]]
    return "; ".join(f"{trip.start.city} to {trip.end.city} in {trip.days}" for trip in trips)


TRIP = {"out": accept(days=3), "out/start": accept(city="Rome"), "out/end": accept(city="Oslo")}


def test_each_required_record_has_a_form_of_its_own(serve_mcp):
    client = Modern(serve_mcp(travel), FORMS)
    first = client.call("travel")
    forms = {key: request["params"] for key, request in first["inputRequests"].items()}
    assert {key: (form["message"], *form["requestedSchema"]["properties"]) for key, form in forms.items()} == {
        "out": ("Where?", "by", "days"),
        "out/start": ("Where?\nstart:", "city", "seat"),
        "out/end": ("Where?\nend:", "city", "seat"),
    }
    assert forms["out/end"]["requestedSchema"]["properties"]["seat"]["enum"] == ["aisle", "window"]

    def answer(*keys):
        responses = {key: TRIP[key] for key in keys}
        return client.start("travel", requestState=first["requestState"], inputResponses=responses).json["result"]

    assert list(answer("out/start", "out/end")["inputRequests"]) == ["out"]
    assert words(answer("out")) == "Rome to Oslo in 3"


def test_legacy_forms_are_answered_in_any_order_and_one_decline_cancels(serve_mcp):
    client = Legacy(serve_mcp(travel), FORMS)

    def result_of(responses):
        reply = client.start("travel")
        for request_id in reversed([reply.next()["id"] for _ in responses]):
            assert client.tell(id=request_id, result=responses[request_id.partition(":")[2]]).status == 202
        return last_message(reply)["result"]

    assert words(result_of(TRIP)) == "Rome to Oslo in 3"
    assert result_of(TRIP | {"out/start": {"action": "decline"}})["_meta"]["a2a/state"] == "canceled"


def update(client, task_id, responses):
    """The keys that are open afterwards."""
    client.result("tasks/update", taskId=task_id, inputResponses=responses)
    return list(client.result("tasks/get", taskId=task_id).get("inputRequests", ()))


def travelling(serve_mcp, who="", **options):
    client = Modern(serve_mcp(travel, mcp=MCP(require_tasks=["travel"]), **options), FORMS | TASKS)
    task_id = client.call("travel", who=who)["taskId"]
    polled(client, task_id, "input_required")
    return client, task_id


@pytest.mark.stores("shared")
def test_a_filled_form_outlives_a_restart_and_not_its_question(serve_mcp, new_store):
    client, task_id = travelling(serve_mcp, "twice")
    assert update(client, task_id, {"out/end": TRIP["out/end"]}) == ["out", "out/start"]
    client.host.agent.close()
    client.host = serve_mcp(travel)
    assert update(client, task_id, {"out": TRIP["out"]}) == ["out/start"]
    update(client, task_id, {"out/start": TRIP["out/start"]})
    assert list(polled(client, task_id, "input_required")["inputRequests"]) == ["back#2", "back#2/start", "back#2/end"]
    assert engine(client.host.agent).journal.store.read({task_id: 0})[task_id].head.draft is None
    update(client, task_id, {"back#2": accept(), "back#2/start": accept(city="A"), "back#2/end": accept(city="B")})
    assert words(polled(client, task_id, "completed")["result"]) == "Rome to Oslo in 3; A to B in 1"


@pytest.mark.stores("memory", "shared")
def test_forms_that_are_sent_side_by_side_make_one_answer(serve_mcp, new_store, monkeypatch):
    client, task_id = travelling(serve_mcp)
    add_to_draft = Service.add_to_draft

    async def after_the_rest(service, caller, *arguments):
        await add_to_draft(service, caller, task_id, {key: TRIP[key]["content"] for key in ("out/start", "out/end")})
        return await add_to_draft(service, caller, *arguments)

    monkeypatch.setattr(Service, "add_to_draft", after_the_rest)
    update(client, task_id, {"out": TRIP["out"]})
    assert words(polled(client, task_id, "completed")["result"]) == "Rome to Oslo in 3"


def test_filled_forms_count_towards_the_size_of_a_task(serve_mcp):
    client, task_id = travelling(serve_mcp, limits=Limits(output=100_000))
    responses = {"out/end": accept(city="x" * 60_000)}
    update(client, task_id, responses)
    refusal = client.request("tasks/update", taskId=task_id, inputResponses=responses).json
    assert "Limits.output" in refusal["error"]["message"]


def test_the_ends_of_a_task(serve_mcp):
    def end(ctx: Context, how: str) -> str:
        if how == "ask":
            return ctx.ask("it", "What?")
        ctx.wait(20 * (how == "hang"))
        raise SkillError("No") if how == "refuse" else KeyError(how)

    host = serve_mcp(end, mcp=MCP(require_tasks=["end"]))
    client = Modern(host, TASKS)
    ids = {how: client.call("end", how=how)["taskId"] for how in ("refuse", "crash", "hang", "ask")}
    client.result("tasks/cancel", taskId=ids["hang"])
    polled(client, ids["hang"], "cancelled")
    assert polled(client, ids["crash"], "failed")["error"]["code"] == -32603
    assert words(polled(client, ids["refuse"], "completed")["result"]) == "No"
    assert "It asks: What?" in words(polled(client, ids["ask"], "completed")["result"])
    assert Modern(host).start("end", {"how": "hang"}).json["error"]["code"] == -32021
