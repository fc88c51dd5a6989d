import pytest

from ..fake_hosts import WsgiHost
from .providers import answer, refuse


def daily(requests):
    return [{"requests": requests, "per": "day"}]


def test_the_quota_summary_warns_of_what_is_nearly_used(rig):
    rig.add("tight", answer("x"), quotas=daily(10))
    rig.add("open", answer("x"))
    for _ in range(8):
        rig.ask(model="tight/m")
    assert rig.report("quota-management")["warnings"] == 0
    rig.ask(model="tight/m")
    task = rig.ask(skill="quota-management")
    assert "| tight | requests | day | 9 | 10 | 10.0 | 2030-03-18T00:00:00.000Z |" in task.text
    assert "| open | unlimited |" in task.text and "Warning: tight has 10% of its quota left." in task.text
    assert (task.metadata["queryType"], task.metadata["providerCount"], task.metadata["warnings"]) == ("summary", 2, 1)


def test_the_ranking_is_by_the_amount_left(rig):
    rig.add("limited", refuse(429))
    rig.add("small", answer("x"), quotas=daily(5))
    rig.add("large", answer("x"), quotas=daily(50))
    rig.add("open", answer("x"))
    rig.ask(model="large/m"), rig.ask(model="limited/m")
    report = rig.report("quota-management", "Who has the MOST quota?")
    assert (report["queryType"], report["providers"]) == ("ranking", ["open", "large", "small", "limited"])


def test_free_combos_are_shown_with_their_real_prices(rig):
    rig.add("paid", None)
    rig.add("gift", None, prices=(0, 0))
    rig.config["combos"]["Free-ish"] = ["paid/m"]
    task = rig.ask("Suggest something", "quota-management")
    assert task.metadata == {"queryType": "free_suggestion", "freeCombos": 1, "freeModels": ["gift/m"]}
    assert "| Free-ish | paid/m | $1.00 | $2.00 |" in task.text


def test_discovery_ranks_by_setup_and_health(rig, monkeypatch):
    monkeypatch.delenv("ABSENT_KEY", raising=False)
    rig.add("down", refuse(500), breaker_failures=1)
    rig.add("keyless", None, api_key_env="ABSENT_KEY")
    rig.add("untried", None, capabilities=["chat", "images"])
    rig.add("working", answer("x"))
    rig.ask(model="down/m"), rig.ask(model="working/m")
    report = rig.report("provider-discovery")
    assert [(candidate["id"], candidate["health"]) for candidate in report["candidates"]] == [
        ("working", "healthy"),
        ("untried", "unknown"),
        ("keyless", "unknown"),
        ("down", "down"),
    ]
    assert (report["recommendedProvider"], report["totalCandidates"], report["configuredCandidates"]) == (
        "working",
        4,
        3,
    )
    assert rig.report("provider-discovery", "Who has vision?")["recommendedProvider"] == "untried"
    assert rig.report("provider-discovery", "Self-hosted?")["totalCandidates"] == 4
    assert rig.report("provider-discovery", "Images?", capability="video")["recommendedProvider"] is None


def test_a_model_that_cannot_chat_gets_no_prompt(rig):
    rig.add("a", answer("x"), models={"m": {"input_price": 9}, "embedder": {"capabilities": ["embeddings"]}})
    assert rig.ask().metadata["routing_decision"]["modelUsed"] == "m"
    assert rig.report("provider-discovery", "Who can embed?")["recommendedProvider"] == "a"


def test_a_conversation_is_priced_on_each_model_without_a_call(rig):
    provider = rig.add("dear", None, prices=(10, 30))
    rig.add("cheap", None, model={"max_output_tokens": 50})
    messages = [{"role": "system", "content": "x" * 168}, {"role": "user", "content": "é" * 100}]
    result = WsgiHost(rig.agent).result("costAnalysis", {"messages": messages, "max_tokens": 200})
    assert result["metadata"]["estimates"] == [
        {"id": "cheap/m", "inputTokens": 100, "outputTokens": 50, "cost": 0.0002, "estimated": True},
        {"id": "dear/m", "inputTokens": 100, "outputTokens": 200, "cost": 0.007, "estimated": True},
    ]
    assert "Estimated cost" in result["completion"] and provider.bodies == []
    assert WsgiHost(rig.agent).result("costAnalysis", {"range": "7d"})["metadata"]["estimates"] == []


def test_spending_adds_up(rig):
    rig.add("broken", refuse(500))
    rig.add("cheap", answer("x", tokens=(1000, 500)))
    rig.add("dear", answer("x", tokens=(1000, 500)), prices=(10, 20))
    rig.chain(), rig.ask(model="cheap/m"), rig.ask(model="dear/m"), rig.ask(model="cheap/m")
    report = rig.report("cost-analysis")
    assert (report["totalCost"], report["totalRequests"], report["fallbackRate"]) == (0.026, 4, 0.25)
    assert report["providerCosts"] == [
        {"id": "dear", "requests": 1, "cost": 0.02, "tokens": 1500},
        {"id": "cheap", "requests": 3, "cost": 0.006, "tokens": 4500},
    ]
    assert [row["id"] for row in report["modelCosts"]] == ["dear/m", "cheap/m"]
    assert ["dear" in hint for hint in report["savings"]] == [True, True, False]


@pytest.mark.parametrize(
    ("text", "period", "requests"),
    [("today", "1d", 1), ("this week", "7d", 2), ("so far", "30d", 3), ("this year", "ytd", 4), ("90d", "90d", 5)],
)
def test_a_range_holds_only_its_own_spending(rig, text, period, requests):
    rig.add("a", answer("x"))
    now = rig.clock.now
    for days_ago in (100, 80, 40, 10, 1.1, 0.9):
        rig.clock.now = now - days_ago * 86400
        rig.ask()
    rig.clock.now = now
    report = rig.report("cost-analysis", text)
    assert (report["range"], report["totalRequests"]) == (period, requests)


def test_the_health_report_names_what_is_down(rig):
    rig.add("down", refuse(500), breaker_failures=2)
    rig.add("up", answer("x"))
    assert rig.report("health")["telemetry"] == {"count": 0, "failures": 0, "p95": None, "models": []}
    rig.chain(), rig.ask(model="down/m")
    rig.clock.now += 10
    task = rig.ask(skill="health")
    assert task.metadata["providerSummary"] == {"total": 2, "healthy": 1, "degradedCount": 1}
    assert task.metadata["degradedProviders"] == [
        {
            "provider": "down",
            "state": "OPEN",
            "failures": 2,
            "retryAfterMs": 20000,
            "lastFailure": "2030-03-17T17:46:40.000Z",
            "reason": "it reported an error (HTTP 500)",
        }
    ]
    assert "Status: degraded" in task.text and "routing log: 2, of which 1 failed" in task.text


@pytest.mark.parametrize(("successes", "failures"), [(0, 1), (1, 3)])
def test_a_failing_provider_is_not_called_healthy_before_its_breaker_opens(rig, successes, failures):
    provider = rig.add("a", None)
    for provider.script in [answer("x")] * successes + [refuse(500)] * failures:
        assert rig.report("provider-discovery")["recommendedProvider"] == "a"
        rig.ask()
    assert rig.report("provider-discovery")["recommendedProvider"] is None
    [row] = rig.report("health")["degradedProviders"]
    assert (row["state"], row["retryAfterMs"]) == ("DEGRADED", 0)
    provider.script = answer("back")
    assert (rig.ask().text, rig.report("health")["status"]) == ("back", "healthy")


def test_names_stay_text_in_tables_and_in_sql(rig):
    rig.add("a|<b>'); --", answer("x"), quotas=daily(2))
    rig.ask()
    assert "| a\\|\\<b\\>'); -- | requests | day | 1 | 2 |" in rig.ask(skill="quota-management").text


@pytest.mark.parametrize(
    "skill", ["smart-routing", "fusion", "quota-management", "provider-discovery", "cost-analysis", "health"]
)
def test_without_providers_each_skill_says_how_to_add_one(rig, skill):
    task = rig.ask(skill=skill)
    assert "[providers.local]\nbase_url" in task.output + task.status.text


def test_the_catalogue_counts_what_can_work(rig):
    report = rig.report("list-capabilities")
    assert (report["totalSkills"], report["coverage"]["api"]) == (7, {"have": 5, "total": 7})
    rig.add("a", None)
    rig.start()
    assert rig.report("list-capabilities")["coverage"]["api"] == {"have": 7, "total": 7}


@pytest.fixture
def history(rig):
    """One request at noon on each of the last 80 days, and today's at 17:46 on 17 March 2030."""
    rig.add("a", answer("x"))
    now = rig.clock.now
    for days_ago in range(80, 0, -1):
        rig.clock.now = (now // 86400 - days_ago + 0.5) * 86400
        rig.ask()
    rig.clock.now = now
    rig.ask()


PERIODS = [
    ("What did we spend yesterday?", "yesterday", "03-16T00", 1),
    ("since yesterday", "since yesterday", "03-16T00", 2),
    ("Last 7 days", "7d", "03-10T00", 8),
    ("in the past two weeks", "14d", "03-03T00", 15),
    ("the last 24 hours", "1d", "03-16T17", 1),
    ("36h", "36h", "03-16T05", 2),
    ("the last hour", "1h", "03-17T16", 1),
    ("this month", "mtd", "03-01T00", 17),
    ("last month", "last month", "02-01T00", 28),
    ("the past month", "30d", "02-15T00", 31),
    ("year to date", "ytd", "01-01T00", 76),
    ("on 2030-03-01", "2030-03-01", "03-01T00", 1),
    ("from 2030-03-01 to 2030-03-03", "2030-03-01 to 2030-03-03", "03-01T00", 3),
    ("since 2030-03-15", "since 2030-03-15", "03-15T00", 3),
]


def test_a_period_is_read_from_the_message_or_the_option(rig, history):
    for text, name, start, requests in PERIODS:
        for report in (rig.report("cost-analysis", text), rig.report("cost-analysis", range=name)):
            found = (report["range"], report["rangeStart"][5:13], report["totalRequests"], report["rangeWarning"])
            assert found == (name, start, requests, None)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        *((text, "is not clear") for text in ("in February", "since Monday", "3 days ago", "in 2029", "1.5 days")),
        *((text, "is not clear") for text in ("the day before yesterday", "twenty one days", "last 10 minutes")),
        ("last 500 days", "goes back further than the ledger's 400 days"),
        ("last year", "goes back further than the ledger's 400 days"),
        ("2030-02-30", "has a date that does not exist"),
        ("2030-03-09 to 2030-03-01", "is empty"),
    ],
)
def test_a_period_that_cannot_be_given_gets_a_message(rig, text, problem):
    task = rig.ask(text, "cost-analysis")
    assert task.metadata["rangeWarning"].startswith(f"The period in the message {problem}, so this is the last 30 days")
    assert task.metadata["rangeWarning"] in task.text
    assert rig.ask("Report", "cost-analysis", range=text).status.text.startswith(f"Invalid params: range {problem}")
    assert "range is not a period" in rig.ask("Report", "cost-analysis", range="lately").status.text
