"""Typed skills: which parameters are the caller's, where arguments come from, and what comes back."""

import asyncio
import copy
import functools
import pickle
import threading
from collections.abc import AsyncIterator, Callable, Collection, Generator, Iterable, Iterator
from dataclasses import asdict, dataclass
from datetime import date
from decimal import Decimal
from typing import Annotated, Any, Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from a2a_core import (
    Agent,
    ApiKeyAuth,
    Artifact,
    Bounds,
    Context,
    Extension,
    InputRequired,
    InvalidParams,
    Limits,
    Message,
    Metadata,
    Part,
    Principal,
    Progress,
    SQLiteStore,
    TaskFailed,
)
from a2a_core.errors import ContentTypeNotSupported, InternalError, InvalidAgentResponse

from ..typed_values import Cabin, Tree, types
from ..wire import eventually, omni, rpc, state_of, text_of, v03, v1

DAY = date(2030, 1, 31)
ARGUMENTS = {"flight": "LH1", "day": "2030-01-31", "seat_count": 4}
TICKET = {"flight": "LH1", "day": "2030-01-31", "seats": 4}
AS_TEXT = '{"flight": "LH1", "day": "2030-01-31", "seats": 4}'
FILES = [Part(raw=b"a", filename="a.txt"), Part(url="https://files.test/b")]


@dataclass
class Ticket:
    flight: str
    day: date
    seats: int


def book(flight: str, day: date, seat_count: Annotated[int, Bounds(ge=1)] = 1) -> Ticket:
    return Ticket(flight, day, seat_count)


def weather(city: str) -> str:
    return f"Weather in {city}"


def search(query: str, limit: int = 5):
    return [query, limit]


def refund(ctx, dry_run: bool = True):
    return [dry_run, ctx.text]


def agent_with(function, **options):
    agent = Agent("Typed", **options)
    agent.skill(function, id="it")
    return agent


def call(function, content=None, **options):
    return agent_with(function).send(content, **options)


def refusal(function, content=None, **options):
    agent = agent_with(function)
    with pytest.raises(InvalidParams) as caught:
        agent.send(content, **options)
    assert agent.stats()["total"] == 0
    return caught.value


def returning(annotation, value):
    def skill():
        return value

    skill.__annotations__["return"] = annotation
    return call(skill)


# The signature


def first(anything, n: int):
    return [anything.skill, n]


def named(context: Any, n: int):
    return [context.skill, n]


def last(n: int, request: Context):
    return [request.skill, n]


def by_keyword(*, ctx, n: int):
    return [ctx.skill, n]


def by_position(n: int, m: int = 0, c: Context | None = None, /):
    return [c.skill, n + m]


def for_the_type_checker(n: "int", c: "not_imported.Context"):  # noqa: F821
    return [c.skill, n]


@pytest.mark.parametrize("function", [first, named, last, by_keyword, by_position, for_the_type_checker])
def test_the_context_goes_to_its_parameter(function):
    assert call(function, data={"n": 2}).data == ["it", 2]


def test_the_context_is_optional_and_may_be_all():
    assert call(lambda: "pong", "ping").text == "pong"
    assert call(lambda *, ctx: ctx.text, "ping").text == "ping"
    assert call(lambda *args, **kwargs: args[0].text, "ping").text == "ping"


def logged(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


def charge(account: str, ctx: Context, amount: int, admin: bool = False, fee=1):
    return [account, amount, admin, fee]


class Bank:
    @logged
    async def charge(self, amount: "int", fee=1):
        return ["acme", amount, False, fee]

    __call__ = charge


@pytest.mark.parametrize(
    "function",
    [
        functools.partial(charge, "acme", admin=False),
        functools.partial(charge, account="acme", admin=False),
        functools.partial(functools.partial(logged(charge), "acme"), admin=False),
        logged(functools.partial(charge, "acme", admin=False)),
        functools.update_wrapper(functools.partial(charge, "acme", admin=False), charge),
        Bank().charge,
        Bank(),
    ],
)
def test_what_is_bound_or_not_annotated_is_never_the_callers(function):
    assert call(function, data={"amount": 3}).data == ["acme", 3, False, 1]
    for name in ("account", "admin", "fee", "self", "ctx"):
        assert f"{name} is unknown" in str(refusal(function, data={"amount": 3, name: True}))


def test_a_cached_function_is_a_skill():
    assert call(functools.cache(weather), "Rome").text == "Weather in Rome"


def test_postponed_annotations_find_local_classes():
    @dataclass
    class Leg:
        day: "date"

    @dataclass
    class Trip:
        legs: "list[Leg]"

    def plan(trip: "Trip", n: "int" = 0) -> "Leg":
        return trip.legs[n]

    assert call(plan, data={"trip": Trip([Leg(DAY)])}).parse(Leg) == Leg(DAY)


def test_the_function_stays_itself():
    agent = Agent("Typed")
    assert agent.skill(book) is agent.skill(id="again")(book) is book
    assert book("LH1", DAY) == Ticket("LH1", DAY, 1)


@dataclass
class Upload:
    file: Part


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("(ctx, city)", "parameter 'city': it needs an annotation"),
        ("(ctx, hook: Callable = print)", "parameter 'hook': Callable is not a supported type"),
        ("(*cities: str)", "parameter 'cities': arguments need names"),
        ("(ctx, **more: int)", "parameter 'more': arguments need names"),
        ("(city: 'Town')", "parameter 'city': .*'Town' is not defined"),
        ("(context: str, question: str)", "parameter 'context': it would be given the Context"),
        ("(context: list[str], question: str)", "parameter 'context': it would be given the Context"),
        ("(context: str | None = None)", "parameter 'context': it would be given the Context"),
        ("(upload: Upload)", "parameter 'upload': Upload.file: Part is no data"),
        ("(city: Annotated[str, Bounds(ge=1)])", "parameter 'city': ge=1 cannot bound a string"),
        ("(city: str) -> complex", "return annotation: complex is not"),
    ],
)
def test_an_unsupported_signature_names_its_parameter(source, cause):
    names = {"Callable": Callable, **globals()}
    exec(f"def skill{source}: ...", names)
    with pytest.raises(TypeError, match=f"Skill 'it': {cause}"):
        agent_with(names["skill"])


def test_a_decorator_that_cannot_pass_the_arguments_is_named():
    with pytest.raises(TypeError, match="its decorator does not take"):
        agent_with(functools.wraps(refund)(lambda ctx: refund(ctx)))


# Where arguments come from


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (None, {"data": ARGUMENTS}),
        ("Please book this", {"data": ARGUMENTS}),
        (None, {"data": {"flight": "LH1", "day": DAY, "seatCount": 4.0}}),
        ("LH1", {"data": {"day": DAY, "seat_count": "4"}}),
        (None, {"params": {**ARGUMENTS, "sessionId": "for something else"}}),
        *(
            (wrapping % '{"flight": "LH1", "day": "2030-01-31", "seatCount": 4}', {})
            for wrapping in ("%s", "\ufeff %s\r\n", "```json\n%s\n```", "```\n%s\n```\n", "user: %s")
        ),
    ],
)
def test_each_source_of_arguments(content, options):
    assert call(book, content, **options).data == TICKET


def test_text_fills_the_one_required_string():
    assert call(weather, "Rome").text == call(weather, data={"city": "Rome"}).text == "Weather in Rome"
    assert call(weather, '{"city": "Rome"}').text == 'Weather in {"city": "Rome"}'
    assert call(search, "cats").data == ["cats", 5]
    assert call(search, '{"query": "cats", "limit": 2}').data == ["cats", 2]
    for text in ("[1, 2]", "{name} in a template", "user: hello", "42"):
        assert call(search, text).data == [text, 5]
    assert "city is required" in str(refusal(weather))


def test_text_fills_nothing_else():
    def translate(text: str, language: str): ...

    error = refusal(translate, "Hello")
    assert str(error).startswith("Invalid params: text is required; language is required. Its arguments go in a JSON")
    assert call(refund, "please").data == [True, "please"]


def test_broken_json_does_not_run_a_skill_on_its_defaults():
    assert "cannot be read from the text, as JSON (Expecting" in str(refusal(refund, '{"dry_run": False}'))
    for text in ('{"query": "cats", "limit": 2,}', "{'limit': 2, 'query': 'cats'}", '{query: "cats"}', '{"query": "ca'):
        assert "cannot be read from the text" in str(refusal(search, text))


@pytest.mark.parametrize(
    "text",
    [
        'Here: {"dry_run": false}',
        'Sure!\n```json\n{\n  "dryRun": false\n}\n```',
        '```python\n{"dry_run": false}\n```',
        '[{"dry_run": false}]',
        '// a comment\n{"dry_run": false}',
    ],
)
def test_json_amid_other_text_does_not_run_a_skill_on_its_defaults(text):
    assert "the arguments are amid other text" in str(refusal(refund, text))
    assert call(search, text.replace("dry_run", "limit")).data == [text.replace("dry_run", "limit"), 5]


def test_json_that_names_no_argument_is_only_prose():
    assert call(refund, 'Why is {"a": 1} here?').data[0] is True


def test_json_with_curly_quotes_is_not_taken_for_plain_text():
    assert "cannot be read from the text" in str(refusal(search, "{\u201cquery\u201d: \u201ccats\u201d}"))


@pytest.mark.parametrize(
    "parts",
    [
        [Part("cats"), Part('{"limit": 2}')],
        [Part('{"query": "cats", "limit": 2}'), Part("For context:"), Part("[root] said: hello")],
        [Part('{"query": "dogs"}'), Part('`{"query": "cats", "limit": 2}`')],
        [Part('{"query": "cats", "limit": 2}'), Part('{"limit": 9}', metadata={"adk_thought": True})],
        [Part(data={}), Part('{"query": "cats", "limit": 2}')],
    ],
)
def test_json_may_be_one_part_among_others(parts):
    assert call(search, Message(parts)).data == ["cats", 2]


def test_json_in_text_has_the_limits_of_a_body():
    agent = agent_with(refund, limits=Limits(depth=5, values=50))
    for text, cause in (('{"a":' * 6 + "1" + "}" * 6, "deeper than 5"), (f'{{"a": {[0] * 60}}}', "Limits.values")):
        with pytest.raises(InvalidParams, match=cause):
            agent.send(text)


def test_a_lone_record_may_come_without_its_name():
    def rebook(ticket: Ticket):
        return ticket

    ticket = Ticket("LH1", DAY, 4)
    assert call(rebook, data=ticket).data == call(rebook, ticket).data == TICKET
    assert call(rebook, data={"ticket": ticket}).data == TICKET
    assert "seats is unknown" in str(refusal(rebook, data={"ticket": ticket, "seats": 1}))
    assert "did you mean ticket?" in str(refusal(rebook, data={"tickt": ticket}))
    assert [place for place, _ in refusal(rebook, data={**TICKET, "day": 1}).violations] == ["/day"]


@dataclass
class Query:
    query: str
    limit: int = 5


def test_a_lone_record_may_have_a_field_of_its_own_name_or_be_in_a_union():
    def find(query: Query):
        return query

    def either(query: Query | Ticket | None = DAY):
        return [query]

    for data in (Query("cats"), {"query": "cats"}, {"query": Query("cats")}):
        assert call(find, data=data).parse(Query) == call(either, data=data).parse(list[Query])[0] == Query("cats")
    assert call(either, data=Ticket("LH1", DAY, 4)).data == [TICKET]
    assert call(either, data={"query": None}).data == [None]


def test_an_optional_parameter_keeps_what_annotated_says():
    def upload(
        n: Annotated[int, "How many."] | None = None,
        files: Annotated[list[Part], "Scans.", Bounds(max_length=1)] | None = None,
    ): ...

    description = agent_with(upload).card()["skills"][0]["description"]
    assert "- n (integer or null, default null): How many." in description
    assert "- files (files): Scans." in description
    assert "files must have a length of at most 1" in str(refusal(upload, files=FILES))


def test_a_result_that_a_type_checker_passes_is_not_refused():
    class Name(str):
        pass

    assert returning(str | int, Name("Ada")).text == "Ada"
    assert returning(Iterable[int], {1}).data == returning(Collection[int], {1: 2}.keys()).data == [1]
    assert returning(Collection[str] | dict[str, int], {"a": 1}).data == {"a": 1}


def test_every_dialect_calls_it(serve):
    host = serve(book)
    text = '{"flight": "LH1", "day": "2030-01-31", "seatCount": 4}'
    data, as_text = host.send(v1(parts=[{"data": ARGUMENTS}]))["artifacts"][0]["parts"]
    assert (data["data"], as_text["text"]) == (TICKET, AS_TEXT)
    task = host.result("message/send", v03(parts=[{"kind": "data", "data": ARGUMENTS}]))
    assert (task["artifacts"][0]["parts"][0]["data"], text_of(task)) == (TICKET, AS_TEXT)
    rest = host.post(v1(text), "/a2a/rest/message:send").json
    assert text_of(rest["task"]) == AS_TEXT
    (artifact,) = host.result("message/send", omni(text))["artifacts"]
    assert artifact == {"type": "json", "content": AS_TEXT.replace(" ", "")}
    frames = host.call("message/stream", omni(text)).rest()
    assert [frame["params"]["chunk"]["content"] for frame in frames if "chunk" in frame["params"]] == [AS_TEXT]


def test_a_direct_calls_params_are_the_arguments(serve):
    host = serve(book, weather)
    envelope = {"metadata": {"trace": 1}, "contextId": "c"}
    assert host.result("book", ARGUMENTS | envelope) == {"completion": AS_TEXT, "data": TICKET, "contextId": "c"}
    assert host.result("book", omni("LH1", day="2030-01-31", seatCount=4))["data"] == TICKET
    assert host.result("weather", omni("Rome"))["completion"] == "Weather in Rome"
    for params in ({**ARGUMENTS, "seat": 1}, omni("LH1", day="2030-01-31", seat=1)):
        assert "seat is unknown" in host.error("book", params)["message"]
    assert "city is required" in host.error("weather")["message"]


def test_later_turns_have_the_first_messages_arguments(tmp_path):
    def order(ctx, dish: str, extras: list[Any], photo: Part) -> str | InputRequired:
        extras[0].append("changed")
        photo.filename += "!"
        if ctx.text != "yes":
            return InputRequired("Sure?")
        return f"{dish} {extras} {photo.filename} {ctx.data}"

    here, there = (agent_with(order, store=SQLiteStore(tmp_path / "tasks.db")) for _ in range(2))
    for answering in (here, there):
        task = here.send("soup", data={"extras": [[]]}, files=FILES[:1])
        assert answering.send('{"dish": "cake"}', task_id=task.id).state == "input-required"
        done = answering.send("yes", data={"other": 1}, task_id=task.id)
        assert done.text == "soup [['changed']] a.txt! {'other': 1}"
        assert done.history[0].data == {"extras": [[]]}
    here.close()
    there.close()


def test_a_restart_has_the_same_arguments(tmp_path):
    async def hang(ctx, day: date):
        await ctx.wait()

    def finish(day: date):
        return day

    dying, heir = (Agent("Typed", store=SQLiteStore(tmp_path / "tasks.db")) for _ in range(2))
    dying.skill(hang, id="it", restartable=True)
    heir.skill(finish, id="it", restartable=True)
    task = dying.send(data={"day": DAY}, wait=False)
    dying.close(0)
    eventually(lambda: heir.tasks.sweep() or heir.tasks.get(task.id).state == "completed")
    assert heir.tasks.get(task.id).parse(date) == DAY
    heir.close()


def test_files_fill_their_parameters_in_order():
    def compare(old: Part, new: Part | None, note: str = ""):
        return [old.filename, new and new.url]

    def merge(rest: Annotated[list[Part], Bounds(max_length=2)], cover: Part) -> list[Part]:
        return [cover, *rest]

    assert call(compare, files=FILES).data == ["a.txt", "https://files.test/b"]
    assert call(compare, files=FILES[:1]).data == ["a.txt", None]
    assert call(merge, files=FILES).files == FILES
    assert "has 2 too many" in str(refusal(compare, files=FILES * 2))
    assert "rest must have a length of at most 2" in str(refusal(merge, files=FILES * 2))
    assert [place for place, _ in refusal(compare, data={"note": 1}).violations] == ["/old", "/note"]


def test_declared_input_modes_leave_room_for_the_arguments():
    agent = agent_with(book, input_modes=["text/plain"])
    assert agent.send(data=ARGUMENTS).data == TICKET
    with pytest.raises(ContentTypeNotSupported):
        agent.send(data=ARGUMENTS, files=FILES)


@given(types, st.data())
def test_any_value_comes_back_from_a_skill(typed, data):
    def mirror(value, other: int = 0):
        return value

    value = data.draw(typed.values)
    mirror.__annotations__ |= {"value": list[typed.annotation], "return": list[typed.annotation]}
    assert call(mirror, data={"value": [value]}).parse(list[typed.annotation]) == [value]


# Bad input


def test_one_error_lists_every_fault(serve):
    host = serve(book)
    bad = {"fligth": "LH1", "day": "tomorrow", "seatCount": 2.5}
    faults = {
        "/fligth": "fligth is unknown (did you mean flight?)",
        "/day": 'day must be a date such as 2030-01-31, not "tomorrow"',
        "/seatCount": "seatCount must be an integer, not 2.5",
        "/flight": "flight is required",
    }
    violations = [{"field": place, "description": f"{text} (in message.parts[1])"} for place, text in faults.items()]
    params = v1(parts=[{"text": ""}, {"data": bad}])
    for method in ("SendMessage", "SendStreamingMessage"):
        error = host.error(method, params)
        assert (error["code"], error["message"]) == (-32602, "Invalid params: " + "; ".join(faults.values()))
        assert error["data"][1] == {"@type": "type.googleapis.com/google.rpc.BadRequest", "fieldViolations": violations}
    rest = host.post(params, "/a2a/rest/message:send")
    assert (rest.status, rest.json["error"]["details"][1]["fieldViolations"]) == (400, violations)
    assert host.error("message/send", v03(parts=[{"text": ""}, {"data": bad}]))["data"]["fieldViolations"] == violations
    assert host.post(rpc("book", bad), "/a2a/tasks").json["error"]["code"] == -32602
    assert host.agent.stats()["total"] == 0


def test_data_that_is_no_object_is_named():
    assert str(refusal(book, data=[1])) == "Invalid params: the arguments must be an object, not a list"


def test_an_errors_size_is_bounded(serve):
    def plant(tree: Tree, sizes: dict[str, int]): ...

    tree = {"label": "x", **{f"{number}" + "k" * 1000: 1 for number in range(100)}}
    for _ in range(40):
        tree = {"label": "x", "sub_trees": [tree]}
    sizes = {f"{number}\n" + "k" * 1000: "v" * 1000 for number in range(1000)}
    for data in ({"tree": tree}, {"sizes": sizes}):
        reply = serve(plant).call("SendMessage", v1(parts=[{"data": data}]))
        assert reply.json["error"]["message"].endswith("and there is more")
        assert "\n" not in reply.json["error"]["message"]
        assert len(reply.body) < 100_000


def test_arguments_are_built_once_for_a_turn():
    built = []

    @dataclass
    class Counted:
        def __post_init__(self):
            built.append(self)

    def take(counted: Counted):
        return [counted is built[0], len(built)]

    assert call(take, data={"counted": {}}).data == [True, 1]


# Output


@pytest.mark.parametrize(
    ("annotation", "value", "data", "text"),
    [
        (str, "plain", None, "plain"),
        (Annotated[str, "A name", Bounds(min_length=1)], "plain", None, "plain"),
        (str | Ticket, "plain", None, "plain"),
        (str | Ticket, Ticket("LH1", DAY, 4), TICKET, AS_TEXT),
        (int, 0, 0, "0"),
        (bool, False, False, "false"),
        (date, DAY, "2030-01-31", "2030-01-31"),
        (Decimal, Decimal("1.50"), "1.50", "1.50"),
        (bytes, b"a", "YQ==", "YQ=="),
        (Cabin, Cabin.FIRST, "first", "first"),
        (Literal["a"], "a", "a", "a"),
        (list[str], [], [], "[]"),
        (Iterable[int], [1], [1], "[1]"),
        (dict[str, date], {"Zürich": DAY}, {"Zürich": "2030-01-31"}, '{"Zürich": "2030-01-31"}'),
        (Ticket | None, None, None, ""),
        (None, None, None, ""),
    ],
)
def test_a_result_is_data_and_text_and_reads_back(annotation, value, data, text):
    task = returning(annotation, value)
    assert (task.state, task.data, task.text) == ("completed", data, text)
    assert task.parse(annotation) == value


@pytest.mark.parametrize(
    ("annotation", "value", "logged"),
    [
        (list[Ticket], [Ticket("LH1", DAY, "4")], 'the result[0].seats must be an integer, not "4"'),
        (Ticket, None, "the result must be a Ticket, not null"),
        (Ticket | InputRequired, "text", "the result must be a Ticket"),
        (str, 5, "the result must be a string, not 5"),
        (str, FILES[0], "not a value of type Part"),
        (None, "text", "the result must be None"),
        (list[Part], [FILES[0], 1], "the result must be a Part"),
        (Annotated[int | None, Bounds(ge=0)], -1, "the result must be at least 0"),
    ],
)
def test_a_mismatch_fails_the_task_and_is_logged_with_its_path(annotation, value, logged, caplog):
    task = returning(annotation, value)
    assert (task.state, task.artifacts, task.status.error_code) == ("failed", [], -32603)
    assert "the server's log has the cause" in task.status.text
    assert logged in caplog.text


def test_control_values_and_emitted_values_are_exempt():
    def slow(ctx, n: int) -> Iterator[int]:
        ctx.emit("Counting: ")
        yield Progress(50)
        yield Metadata(cost=Decimal("0.1"))
        yield None
        yield n
        yield Artifact("aside")
        yield InputRequired("More?")

    task = call(slow, data={"n": 1})
    assert (task.text, task.output, task.metadata) == ("More?", "Counting: 1\n\naside", {"cost": "0.1"})


def test_a_plain_function_may_return_an_iterator():
    assert returning(Iterable[int | Progress], iter([Progress(), 1, 2])).text == "1\n2\n"


def test_nothing_is_checked_after_a_question():
    def ask(ctx, n: int) -> int:
        ctx.emit(InputRequired("More?"))

    assert call(ask, data={"n": 1}).state == "input-required"


def test_a_skill_that_takes_only_the_context_is_unchecked():
    def wrong(ctx: Context) -> "NotImported":  # noqa: F821
        return values[ctx.text]

    values = {"ticket": Ticket("LH1", DAY, 4), "dict": {"day": DAY}, "files": FILES}
    assert (call(wrong, "ticket").data, call(wrong, "ticket").text) == (TICKET, AS_TEXT)
    assert call(wrong, "dict", data={"any": 1}).output_parts() == [Part(data={"day": "2030-01-31"})]
    assert call(wrong, "files").files == FILES


def test_generators_stream_and_each_value_is_checked(caplog):
    async def days(count: int) -> AsyncIterator[date | Progress]:
        for number in range(1, count + 1):
            yield date(2030, 1, number)
            await asyncio.wait_for(asyncio.to_thread(seen.acquire), 10)  # the caller has it already

    def ending(last: Any) -> Generator[str, None, int]:
        yield "a"
        return last

    seen = threading.Semaphore(0)
    stream = agent_with(days).stream(data={"count": 2})
    got = [seen.release() or update.artifact.parse(date) for update in stream if update.artifact]
    assert (got, stream.result.text) == ([date(2030, 1, 1), date(2030, 1, 2)], "2030-01-01\n2030-01-02\n")
    assert call(ending, data={"last": 1}).text == "a1"
    task = call(ending, data={"last": 1.5})
    assert (task.state, task.output) == ("failed", "a")
    assert "must be an integer, not 1.5" in caplog.text


@pytest.mark.parametrize("task", [True, False])
@pytest.mark.parametrize("user_agent", ["litellm/1", "agent-framework-python/1", "other"])
def test_no_caller_is_sent_the_text_twice(serve, user_agent, task):
    host = serve()
    host.agent.skill(book, task=task)
    headers = {"user-agent": user_agent}
    sent = host.result("SendMessage", v1(parts=[{"data": ARGUMENTS}]), headers=headers)
    streamed = host.call("SendStreamingMessage", v1(parts=[{"data": ARGUMENTS}]), headers=headers).results()
    if status := sent.get("task", {}).get("status", {}).get("message"):  # LiteLLM reads that alone
        sent = status
    expected = 0 if "framework" in user_agent else 1  # Microsoft shows the data itself
    assert (str(sent).count(AS_TEXT), str(streamed).count(AS_TEXT)) == (expected, expected)


def test_the_copy_that_ends_a_03_stream_has_the_answer_once(serve):
    as_strands = {"user-agent": "python-httpx/0.28"}
    last = serve(book).call("message/stream", v03(parts=[{"data": ARGUMENTS}]), headers=as_strands).results()[-1]
    assert (state_of(last), last["status"]["message"]["parts"][0]["text"]) == ("completed", AS_TEXT)


# Calling and testing


def test_a_result_is_read_into_a_type_that_lacks_some_fields():
    @dataclass
    class Stub:
        day: date

    task = call(book, data=ARGUMENTS)
    assert task.parse(Stub) == Stub(DAY)
    with pytest.raises(InvalidAgentResponse, match="label is required"):
        task.parse(Tree)


def test_task_failed_chains_the_skills_exception():
    def divide(n: int):
        return 1 / n

    agent = agent_with(divide)
    task = agent.send(data={"n": 0})
    agent.skill(divide, task=False)
    attempts = {
        TaskFailed: [lambda: task.text, lambda: task.parse(int), lambda: list(agent.stream(skill="it", data={"n": 0}))],
        InternalError: [
            lambda: agent.send(skill="divide", data={"n": 0}),
            lambda: list(agent.stream(skill="divide", data={"n": 0})),
        ],
    }
    for kind, calls in attempts.items():
        for attempt in calls:
            with pytest.raises(kind) as caught:
                attempt()
            assert isinstance(caught.value.__cause__, ZeroDivisionError)
    assert pickle.loads(pickle.dumps(task)) == copy.deepcopy(task) == agent.tasks.get(task.id)
    assert "division" not in f"{asdict(task)}{pickle.dumps(task)}"


def test_a_call_in_process_takes_headers_and_a_principal_and_stays_trusted():
    def whoami(ctx: Context, n: int):
        return [ctx.principal, sorted(ctx.scopes), ctx.headers, ctx.extensions]

    auth = ApiKeyAuth({"k": "bob"}, header="X-Door")
    agent = Agent("Typed", auth=auth, readable_headers=["X-Session"], extensions=[Extension("urn:a")])
    agent.skill(whoami, scopes=["admin"])
    headers = {"X-Team": "a", "X-Door": "k", "Authorization": "s", "X-Session": "1", "A2A-Extensions": "urn:a"}
    task = agent.send(data={"n": 1}, headers=headers, principal=Principal("alice", ["read"]))
    shown = {"x-team": "a", "x-session": "1", "a2a-extensions": "urn:a"}
    assert task.data == ["alice", ["read"], shown, ["urn:a"]]
    with pytest.raises(TypeError, match="must be strings"):
        agent.send(headers={"X-Count": 1})
