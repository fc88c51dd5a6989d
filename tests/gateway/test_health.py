"""Errors as providers word them, whose fault each is, and what the reports make of that."""

import threading

import pytest

from a2a_core.gateway import router

from ..fake_hosts import WsgiHost
from ..wire import omni
from .providers import DONE, answer, break_off, by_model, delta, error, event, refuse, stall, stream, talkative

KEY = "sk-proj-Abc123Def456Ghi789"
TWO = {"m": {}, "n": {}}


def verdicts(rig):
    return rig.report("health")["status"], rig.report("provider-discovery")["recommendedProvider"]


def message(text, **more):
    return {"error": {"message": text, **more}}


@pytest.mark.parametrize("has_worked", [False, True])
@pytest.mark.parametrize(
    "script",
    [*map(refuse, (401, 402, 403, 404, 429, 500)), refuse(429, Retry_After="0"), stream(delta("stop"), DONE)],
)
def test_a_provider_whose_calls_all_fail_is_neither_healthy_nor_recommended(rig, script, has_worked):
    provider = rig.add("a", answer("x"), models=TWO)
    if has_worked:
        rig.ask(model="m"), rig.ask(model="n")
        rig.clock.now += 600
    provider.script = script
    rig.ask(model="m")
    rig.clock.now += 60
    assert verdicts(rig) == ("degraded", None)
    rig.clock.now += 86400
    assert verdicts(rig) == ("degraded", None)
    provider.script = answer("back")
    assert (rig.ask(model="m").text, verdicts(rig)) == ("back", ("healthy", "a"))


@pytest.mark.parametrize("status", [400, 413, 422])
def test_a_provider_that_refuses_even_the_gateways_own_prompt_is_at_fault(rig, status):
    provider = rig.add("a", refuse(status))
    rig.ask(), rig.ask()
    assert verdicts(rig) == ("healthy", "a")
    rig.ask()
    rig.clock.now += 86400
    assert (rig.ask().status.error_code, verdicts(rig)) == (None, ("degraded", None))
    provider.script = answer("back")
    assert (rig.ask().text, verdicts(rig)) == ("back", ("healthy", "a"))
    provider.script = refuse(status)
    assert rig.ask().status.error_code == -32602
    provider.script = refuse(404)
    rig.clock.now += 600
    rig.ask()
    assert verdicts(rig) == ("degraded", None)


def test_one_huge_prompt_does_not_make_a_quota_look_used_up(rig):
    rig.add("a", answer("x", tokens=(100, 10)), quotas=[{"tokens": 1000, "per": "month"}])
    assert [rig.ask(text).state for text in ("Hi", "x" * 900)] == ["completed", "failed"]
    assert verdicts(rig) == ("healthy", "a")


@pytest.mark.parametrize("quota", [{"requests": 1}, {"tokens": 1000}, {"cost": 0.001}])
def test_a_quota_with_too_little_left_for_a_call_is_used_up(rig, quota):
    rig.add("a", talkative, quotas=[{**quota, "per": "day"}])
    rig.ask(max_tokens=2000)
    health = rig.report("health")
    [row] = health["degradedProviders"]
    assert (row["state"], row["retryAfterMs"], health["lockoutCount"]) == ("NO_QUOTA", 22_400_000, 1)
    assert verdicts(rig) == ("degraded", None)
    rig.clock.now += 22_400
    assert verdicts(rig) == ("healthy", "a")


def test_so_is_one_that_refuses_the_requests_that_do_come(rig):
    provider = rig.add("a", answer("x", tokens=(700, 10)), quotas=[{"tokens": 1000, "per": "day"}])
    assert [rig.ask("x" * 700).state for _ in range(2)] == ["completed", "failed"]
    assert verdicts(rig) == ("degraded", None)
    provider.script = answer("x")
    assert (rig.ask().text, verdicts(rig)) == ("x", ("healthy", "a"))


def test_a_paused_provider_is_not_recommended(rig):
    provider = rig.add("a", answer("x"))
    rig.add("spare", None)
    rig.ask(model="a/m")
    provider.script = refuse(429, Retry_After="60")
    rig.ask(model="a/m")
    assert verdicts(rig) == ("degraded", "spare")
    assert rig.report("health")["degradedProviders"][0]["state"] == "PAUSED"
    rig.clock.now += 60
    assert verdicts(rig) == ("healthy", "a")


def test_a_failing_model_is_named_beside_a_sibling_that_works(rig):
    rig.add("a", by_model(m=refuse(404), n=answer("x")), models=TWO)
    rig.ask(model="m")
    rig.clock.now += 1
    rig.ask(model="n")
    [row] = rig.report("health")["degradedModels"]
    assert (row["model"], row["reason"]) == ("a/m", "it does not know the model or the path (HTTP 404)")
    assert verdicts(rig) == ("degraded", "a")
    rig.clock.now += 301  # and nobody asks for it any more
    assert verdicts(rig) == ("healthy", "a")


BAD_KEY = "it refused the gateway's key"
NO_CREDIT = "its account is out of credit"
# The status and the body, the gateway's reason, and words of the provider's that the log must have.
OPERATORS_FAULTS = {
    "Gemini": (400, [message("API key not valid.", code=400, status="INVALID_ARGUMENT")], BAD_KEY, "not valid"),
    "Anthropic": (400, {"type": "error", **message("Your credit balance is too low")}, NO_CREDIT, "too low"),
    "xAI's key": (400, {"code": "Bad argument", "error": "Incorrect API key provided: sk***89."}, BAD_KEY, "provided"),
    "xAI's credit": (429, {"error": "Your team has used all available credits"}, NO_CREDIT, "Your team"),
    "OpenAI's key": (401, message("Incorrect API key provided: sk-proj-****i789."), BAD_KEY, "provided: [key]"),
    "OpenAI's credit": (429, message("You exceeded your quota", code="insufficient_quota"), NO_CREDIT, "exceeded"),
    "DeepSeek": (402, message("Insufficient Balance"), NO_CREDIT, "Insufficient Balance"),
    "a flat message": (401, {"message": f"Unauthorized: {KEY}", "request_id": "1"}, BAD_KEY, "Unauthorized: [key]"),
    "a detail": (403, {"detail": "Invalid API key"}, BAD_KEY, "Invalid API key"),
    "a list of errors": (401, {"errors": [{"message": "Authentication error"}]}, BAD_KEY, "Authentication error"),
    "plain text": (401, "No entry\r\n\x1b[2J", BAD_KEY, "No entry"),
    "LiteLLM's key": (400, message("No connected db.", type="no_db_connection", code="400"), BAD_KEY, "connected"),
    "LiteLLM's budget": (400, message("Max budget: 1.0", type="budget_exceeded", code="400"), NO_CREDIT, "Max budget"),
    "behind LiteLLM": (401, message("litellm.AuthenticationError: Invalid API key"), "service behind it", "Invalid"),
    "a code as text": (200, message("Who is there?", code="401"), BAD_KEY, "Who is there?"),
    "with HTTP 200": (200, message("Insufficient credits", code=402), NO_CREDIT, "Insufficient credits"),
}


@pytest.mark.parametrize("shape", OPERATORS_FAULTS)
def test_a_bad_key_or_an_empty_account_is_the_operators_fault(rig, shape, caplog):
    status, body, reason, words = OPERATORS_FAULTS[shape]
    provider = rig.add("a", answer("x"), api_key=KEY)
    rig.ask()
    provider.script = error(status, body)
    refusal = WsgiHost(rig.agent).error("message/send", omni(model="m"))
    assert refusal["code"] == -32603 and reason in refusal["message"] and words not in refusal["message"]
    [record] = caplog.records
    assert record.levelname == "ERROR" and words in record.message and record.message.isprintable()
    assert "sk" not in record.message and "89" not in record.message
    assert verdicts(rig) == ("degraded", None) and rig.report("cost-analysis")["unreportedCost"] == 0


@pytest.mark.parametrize("status", [401, 402])
def test_a_key_or_an_account_behind_one_model_says_nothing_of_its_sibling(rig, status):
    rig.add("a", by_model(m=refuse(status), n=answer("x")), models=TWO)
    rig.ask(model="n"), rig.ask(model="m")
    health = rig.report("health")
    assert ([row["model"] for row in health["degradedModels"]], health["degradedProviders"]) == (["a/m"], [])
    assert verdicts(rig) == ("degraded", "a")


def test_a_stand_in_for_a_key_hides_no_other_word(rig, caplog):
    rig.add("a", error(404, message("model llama3 not found")), api_key="ollama")
    rig.ask()
    assert "model llama3 not found" in caplog.text


def test_an_error_that_arrives_in_pieces_is_read_whole(rig, caplog):
    def script(exchange):
        exchange.begin(400, {"Transfer-Encoding": "chunked"})
        for piece in (b'[{"error": {"mess', b'age": "API key not valid."}}]', b""):
            exchange.chunk(piece)

    rig.add("a", script)
    assert BAD_KEY in rig.ask().status.text and "'API key not valid.'" in caplog.text


def test_a_copy_of_the_prompt_in_an_error_is_neither_logged_nor_believed(rig, caplog):
    fault = {"msg": "Input should be a string", "loc": ["body", "messages"], "input": "my credit balance is private"}
    rig.add("a", error(422, {"object": "error", "message": {"detail": [fault]}}))
    assert rig.ask().status.error_code == -32602
    assert "Input should be a string" in caplog.text and "private" not in caplog.text


@pytest.mark.parametrize(
    ("body", "advice"),
    [
        (message("'max_tokens' is not supported. Use 'max_completion_tokens' instead."), "needs max_tokens_field ="),
        ({"detail": [{"msg": "Extra inputs", "loc": ["body", "stream_options"]}]}, "needs stream_usage = false"),
        (message("Invalid model: m"), "does not know the model"),
    ],
)
def test_a_400_that_the_configuration_causes_is_not_blamed_on_the_caller(rig, body, advice):
    rig.add("a", error(400, body))
    status = rig.ask().status
    assert status.error_code is None and advice in status.text


@pytest.mark.parametrize(("options", "code"), [({}, -32603), ({"budget": 1}, -32603), ({"max_tokens": 800}, -32602)])
def test_a_max_tokens_that_is_too_high_is_the_fault_of_whoever_set_it(rig, options, code):
    rig.add("a", error(400, message("max_tokens is too large")), model={"max_output_tokens": 900})
    refusal = WsgiHost(rig.agent).error("message/send", omni(metadata=options))
    assert (refusal["code"], "set a lower max_output_tokens" in refusal["message"]) == (code, code == -32603)


CONTEXT_FULL = message("Context size has been exceeded.", code=500, type="server_error")
BUSY = {
    "llama.cpp": error(500, CONTEXT_FULL),
    "llama.cpp's stream": stream(event(CONTEXT_FULL)),
    "llama.cpp's start": error(503, message("Loading model", code=503, type="unavailable_error")),
    "Ollama": error(503, message("server busy, please try again.  maximum pending requests exceeded")),
    "Anthropic": error(529, message("Overloaded", type="overloaded_error")),
}


@pytest.mark.parametrize("form", BUSY)
def test_a_busy_server_is_worth_another_try(rig, form):
    provider = rig.add("a", answer("x"), breaker_failures=1)
    rig.ask()
    provider.script = BUSY[form]
    reply = WsgiHost(rig.agent).call("message/send", omni())
    assert (reply.status, reply.headers["retry-after"], verdicts(rig)) == (429, "1", ("healthy", "a"))
    provider.script = answer("x")
    assert (rig.ask().text, len(provider.bodies)) == ("x", 3)


GEMINI_LIMIT = [
    message(
        "You exceeded your current quota, please check your plan and billing details.",
        details=[{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "45s"}],
    )
]


@pytest.mark.parametrize(
    ("script", "seconds"),
    [
        (refuse(429), 10),
        (refuse(429, retry_after_ms="2500", Retry_After="9"), 2.5),
        (error(429, GEMINI_LIMIT), 45),
        (error(429, message("Limit reached for `m` in organization `o`. Please try again in 1m2.5s.")), 62.5),
        (error(429, message("You exceeded your current quota.", type="insufficient_quota")), 10),
        (error(429, message("Your account reached its request limit"), Retry_After="30"), 30),
    ],
    ids=["plain", "milliseconds", "Gemini", "Groq", "no credit", "the account's limit"],
)
def test_a_429_pauses_its_model_alone(rig, script, seconds):
    provider = rig.add("a", script, models=TWO)
    rig.ask(model="m")
    provider.script = answer("x")
    rig.clock.now += seconds - 0.5
    assert rig.ask(model="m").status.text.endswith("so it is paused for 1 s more")
    assert rig.ask(model="n").text == "x"
    rig.clock.now += 0.5
    assert rig.ask(model="m").text == "x"


@pytest.mark.parametrize(
    "script",
    [
        error(429, message("Request too large for m on tokens per min (TPM): Limit 30000, Requested 45000.")),
        error(400, message("request (2643 tokens) exceeds the available context size (1024 tokens)", code=400)),
        error(500, message("The request exceeds the available context size.", type="exceed_context_size_error")),
        stream(b'error: {"code": 400, "message": "the request exceeds the available context size"}\n\n', DONE),
        error(403, message("This model requires moderation, and your input was flagged")),
    ],
    ids=["OpenAI", "llama.cpp", "llama.cpp with 500", "llama.cpp's stream", "OpenRouter"],
)
def test_a_prompt_that_is_refused_under_any_status_is_the_callers_error(rig, script):
    provider = rig.add("a", script, breaker_failures=1)
    assert rig.ask().status.error_code == -32602
    provider.script = answer("x")
    assert (rig.ask().text, len(provider.bodies)) == ("x", 2)


def poisoned_by(script):
    return lambda exchange: (script if "poison" in str(exchange.body) else answer("fine"))(exchange)


@pytest.mark.parametrize(
    "script",
    [refuse(500), refuse(402), stall, stream(break_off), stream(delta("abort"), DONE)],
    ids=["500", "402", "stall", "cut", "abort"],
)
def test_one_callers_prompts_cannot_open_the_breaker(rig, script):
    provider = rig.add("a", poisoned_by(script), breaker_failures=2, timeout=0.6 if script is stall else 60)
    rig.add("dear", answer("dear"), prices=(9, 9))
    for number in range(2):
        assert rig.ask(f"poison {number}", model="a/m").state == "failed"
    assert provider.bodies[-1]["messages"] == router.CHECK.messages and provider.bodies[-1]["max_tokens"] == 16
    assert rig.ask().text == "fine"


THINKS = stream(delta(reasoning_content="Hm"), delta("length"), DONE)


@pytest.mark.parametrize("script", [refuse(400), refuse(413), stream(delta("content_filter"), DONE), THINKS])
@pytest.mark.parametrize("check", [answer("OK"), THINKS], ids=["answered", "spent on reasoning"])
def test_nor_mark_a_model_as_down_by_being_refused(rig, script, check):
    provider = rig.add("a", lambda exchange: (script if "poison" in str(exchange.body) else check)(exchange))
    for _ in range(7):
        assert (rig.ask("poison", max_tokens=1).status.error_code, verdicts(rig)) == (-32602, ("healthy", "a"))
    assert len(provider.bodies) == 7 + 2  # a check after every third


def test_nor_keep_the_breaker_open(rig):
    provider = rig.add("a", refuse(500), breaker_failures=1)
    rig.ask()
    assert rig.ask().status.text.endswith("its circuit breaker is open")
    provider.script = poisoned_by(refuse(500))
    rig.clock.now += 30
    rig.ask("poison")
    assert rig.ask().text == "fine"


def test_one_check_runs_at_a_time_and_a_success_meanwhile_overrules_it(rig):
    gate = threading.Event()

    def script(exchange):
        if exchange.body["messages"] == router.CHECK.messages:
            gate.wait(20)
        (answer("fine") if "good" in str(exchange.body) else refuse(500))(exchange)

    provider = rig.add("a", script, breaker_failures=1)
    assert [rig.agent.send(text).output for text in ("bad", "bad", "good")] == ["", "", "fine"]
    gate.set()
    rig.finish_checks()
    assert (len(provider.bodies), rig.ask("good").output) == (3 + 1, "fine")


def test_a_broken_model_does_not_open_its_siblings_breaker(rig):
    rig.add("a", by_model(m=refuse(500), n=answer("fine")), models=TWO, breaker_failures=1)
    rig.ask(model="m")
    assert rig.ask(model="m").status.text.endswith("its circuit breaker is open")
    assert rig.ask(model="n").text == "fine"


def test_the_gateways_own_check_is_booked_obeys_quotas_and_does_not_pass_for_health(rig):
    provider = rig.add("a", poisoned_by(refuse(500)), breaker_failures=1, quotas=[{"requests": 3, "per": "day"}])
    rig.ask("poison")
    costs = rig.report("cost-analysis")
    assert (costs["totalCost"], costs["totalRequests"], verdicts(rig)) == (0.000014, 0, ("degraded", None))
    rig.ask("poison")
    assert len(provider.bodies) == 3
