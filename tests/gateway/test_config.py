import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from a2a_core.gateway import ConfigError, Gateway
from a2a_core.gateway.config import Config

from .providers import answer, error

MODEL = "[providers.p.models.m]\ninput_price = 0.1\noutput_price = 0.2\n"
LOCAL = '[providers.p]\nbase_url = "http://127.0.0.1:1/v1"\n'


def remote(url, *lines):
    return "\n".join(["[providers.p]", f'base_url = "{url}"', *lines, MODEL])


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("[provider.p]", "provider is not a known key; there are providers, "),
        ("[[providers]]", "providers must be a table"),
        ('[providers."a/b"]', 'providers."a/b" must have a name without a slash'),
        ('[providers."a\\u001b"]', 'providers."a\\u001b" must be a name'),
        (MODEL, "providers.p.base_url is required"),
        (LOCAL, "providers.p.models needs at least one model"),
        (remote("localhost:11434"), "providers.p.base_url must be a URL"),
        (remote("http://localhost:port/v1"), "providers.p.base_url must be a URL"),
        (remote("https://a..test/v1"), "providers.p.base_url must be a URL"),
        (remote("https://a.test/v1/chat/completions"), "providers.p.base_url must be a URL"),
        (remote("https://me:sk-private@a.test"), "providers.p.base_url must be a URL"),
        (remote("http://a.test", 'api_key = "sk-private"'), "providers.p.base_url would carry the key unencrypted"),
        (remote("https://a.test", 'api_key_env = "sk-private"'), "providers.p.api_key_env must be the name"),
        (remote("https://a.test", 'api_key = "sk-private\\n"'), "providers.p.api_key must be printable"),
        (remote("https://a.test").replace("input_price = 0.1", ""), "providers.p.models.m.input_price is required"),
        (LOCAL + MODEL.replace("0.1", '"0.1"'), "providers.p.models.m.input_price must be a number of 0 or more"),
        (LOCAL + MODEL.replace("0.2", "nan"), "providers.p.models.m.output_price must be a number of 0 or more"),
        (LOCAL + MODEL.replace("output_", "out_"), "providers.p.models.m.out_price is not a known key"),
        (LOCAL + "[providers.p.models.llama3.2]", "a dot needs quotes"),
        (LOCAL + MODEL + "fit = { coding = 9 }", "providers.p.models.m.fit.coding must be a number from 0 to 1"),
        (LOCAL + 'capabilities = ["x"]\n' + MODEL, "providers.p.capabilities can hold only chat, "),
        (LOCAL + "quotas = [{ requests = 1 }]\n" + MODEL, "providers.p.quotas[0].per is required"),
        (LOCAL + 'quotas = [{ per = "day" }]\n' + MODEL, "providers.p.quotas[0].requests or tokens or cost is"),
        (LOCAL + MODEL + '[combos]\nfast = ["p/x"]', "combos.fast names 'p/x', which is not a chat model here"),
        (LOCAL + MODEL + "[combos]\nfast = []", "combos.fast must be a list of one or more names"),
        (LOCAL + "timeout = 5s", "line 3"),
        *(
            (LOCAL + f'api_key = "{reference}"\n' + MODEL, 'is not expanded: write api_key_env = "MY_KEY"')
            for reference in ("${MY_KEY}", "${MY_KEY:-sk-private}", "$MY_KEY", "%MY_KEY%", "os.environ/MY_KEY")
        ),
        (LOCAL + 'api_key_env = "$MY_KEY"\n' + MODEL, 'write api_key_env = "MY_KEY"'),
        (LOCAL + "api_key = ${MY_KEY}\n" + MODEL, "TOML has no variables; for a key, write api_key_env"),
        (LOCAL + "api_key = sk-private\n" + MODEL, "Text needs quotes"),
        (LOCAL + 'profile = "cost-saver"\n' + MODEL, "providers.p.profile is misplaced: move it above the file's"),
        (LOCAL + MODEL + 'profile = "cost-saver"', "providers.p.models.m.profile is misplaced: move it above"),
        (LOCAL + MODEL + '[combos]\nprofile = "cost-saver"', "combos.profile is misplaced: move it above"),
        (LOCAL + MODEL + '[[providers.p.quotas]]\nprofile = "balanced"', "quotas[0].profile is misplaced"),
        (LOCAL + MODEL + "timeout = 9", "providers.p.models.m.timeout is misplaced: move it up"),
        (LOCAL + "[providers.p.models.llama3:8b]", 'needs quotes: [providers.p.models."llama3:8b"]'),
        (LOCAL + "[providers.p.models.llama3.1:8b]", 'needs quotes: [providers.p.models."llama3.1:8b"]'),
        (LOCAL + "[providers.p.models.org/big]", 'needs quotes: [providers.p.models."org/big"]'),
        (LOCAL + "models = { llama3:8b = {} }", 'A name with ":" needs quotes'),
        (LOCAL + MODEL + "[combos]\nfast = [p/llama3:8b]", "Text needs quotes"),
        (LOCAL + "timeout =\xa05", "A no-break space stands there"),
        ("[principals.*]", 'A name with "*" needs quotes'),
        ("[principals.ann]\ncost = 5", "principals.ann.cost is not a known key; there are quotas"),
        ("[principals.ann]\nquotas = [{ cost = 5 }]", "principals.ann.quotas[0].per is required"),
    ],
)
def test_a_mistake_is_reported_with_its_file_and_key(tmp_path, text, problem):
    path = tmp_path / "gateway.toml"
    path.write_text(text, "utf-8")
    with pytest.raises(ConfigError, match=re.escape(problem)) as caught:
        Gateway.from_file(path)
    assert str(caught.value).startswith(f"{path}: ") and "sk-private" not in str(caught.value)


def test_a_file_from_notepad_is_read_or_explained(tmp_path):
    path = tmp_path / "gateway.toml"
    with pytest.raises(ConfigError, match="No such file"):
        Gateway.from_file(path)
    path.write_text(LOCAL + MODEL, "utf-16")
    with pytest.raises(ConfigError, match="must be saved as UTF-8"):
        Gateway.from_file(path)
    path.write_text(LOCAL + MODEL, "utf-8-sig", newline="\r\n")
    agent = Gateway.from_file(path).agent()
    assert agent.send("Hi", skill="cost-analysis").metadata["estimates"][0]["cost"] == 0.0001005


@pytest.mark.parametrize("key", ["api_key", "api_key_env"])
def test_a_key_is_in_no_repr_or_warning(key):
    provider = {"base_url": "http://a.test/v1", "allow_http": True, key: "sk_private"}
    values = {"providers": {"p": {**provider, "models": {"m": {"input_price": 0, "output_price": 0}}}}}
    warnings = Gateway(values).warnings()
    assert "sk_private" not in repr([vars(Config(values)), warnings])
    assert len(warnings) == (key == "api_key_env")


@pytest.mark.parametrize(
    "script",
    [error(404, "404 page not found"), error(405, ""), error(200, {"error": "Unexpected endpoint or method."})],
    ids=["Ollama", "a web server", "LM Studio"],
)
def test_a_base_url_without_its_version_is_named_at_the_start_and_in_the_failure(rig, script):
    provider = rig.add("a", script)
    assert "/v1" not in rig.ask().status.text and rig.gateway.warnings() == []
    rig.config["providers"]["a"]["base_url"] = provider.url.removesuffix("/v1")
    rig.start()
    assert rig.gateway.warnings() == ["providers.a: its base_url may lack /v1 at the end"]
    assert rig.ask().status.text.endswith("; its base_url may lack /v1 at the end")
    provider.script = answer("Some servers need none")
    assert rig.ask().text == "Some servers need none"


@pytest.mark.parametrize(
    ("host", "stops"),
    [("localhost", True), ("api.openai.com", True), ("my.openai.azure.com", True), ("api.groq.com", False)],
)
def test_a_provider_is_taken_to_stop_at_a_close_only_where_that_is_known(host, stops):
    provider = {"base_url": f"https://{host}/v1", "models": {"m": {"input_price": 1, "output_price": 1}}}
    assert Config({"providers": {"p": provider}}).providers[0].stops_on_close is stops


@pytest.mark.parametrize(("host", "field"), [("api.openai.com", "max_completion_tokens"), ("localhost", "max_tokens")])
def test_the_limit_goes_under_the_name_that_the_provider_takes(host, field):
    provider = {"base_url": f"https://{host}/v1", "models": {"m": {"input_price": 1, "output_price": 1}}}
    assert Config({"providers": {"p": provider}}).providers[0].max_tokens_field == field


KEYS = ["base_url", "api_key", "enabled", "quotas", "timeout", "capabilities", "models", "m", "fit", "per", "cost"]
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=2),
    max_leaves=4,
)


@settings(max_examples=50)
@given(st.sampled_from(KEYS[:7]), VALUES)
def test_any_value_is_taken_or_refused_by_its_key(key, value):
    try:
        config = Config({"providers": {"p": {"base_url": "http://localhost", "models": {"m": {}}, key: value}}})
    except ConfigError as error:
        assert str(error).startswith(f"providers.p.{key}")
    else:
        assert config.models
