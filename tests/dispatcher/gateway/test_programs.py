"""How a program is pointed at us, and what is refused before it starts. No call is made."""

import json
import tomllib
from pathlib import Path

import pytest

from dispatcher.hosts.gateway.programs import Launch, point
from dispatcher.hosts.gateway.upstreams import upstreams_of
from shp_trace.core.errors import InputError

US, OWN = "http://127.0.0.1:1", "http://127.0.0.1:2"
ALL = dict.fromkeys(("anthropic", "openai", "gemini"), OWN)
CLAUDE = {".claude/settings.json": json.dumps({"env": {"ANTHROPIC_BASE_URL": OWN}})}
CODEX = {".codex/config.toml": f'model_provider = "own"\nmodel_providers.own.base_url = "{OWN}"'}
OPENCODE = {
    "opencode.jsonc": '// Mine\n{"provider": {"openai": {"options": {"baseURL": "//own",}}}}'
}


@pytest.fixture
def pointed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def launch(*words, files=(), upstreams=ALL, **env):
        for path, text in dict(files).items():
            Path(path).parent.mkdir(exist_ok=True)
            Path(path).write_text(text, "utf-8-sig")
        env["HOME"] = str(tmp_path)
        point(found := Launch([*words], env, US, "SECRET", upstreams_of(upstreams, env), tmp_path))
        assert "SECRET/" not in str(found.words)
        return found

    return launch


def test_an_upstream_is_the_flags_or_else_the_variables():
    env = {"ANTHROPIC_BASE_URL": f"{OWN}/v1/", "OPENAI_API_BASE": f"{OWN}/a"}
    found = upstreams_of({"gemini": US}, env | {"GOOGLE_GEMINI_BASE_URL": OWN})
    assert [each.address for each in found.values()] == [f"{OWN}/v1", f"{OWN}/a", US]


def test_variables_that_would_lead_round_us_are_changed(pointed):
    env = pointed("python", OPENAI_API_BASE=OWN, http_proxy=OWN, NO_PROXY="a").env
    assert env["OPENAI_API_BASE"] == env["OPENAI_BASE_URL"] == f"{US}/SECRET/openai/v1"
    assert env["no_proxy"] == env["NO_PROXY"] == "a,127.0.0.1"
    assert "ANTHROPIC_API_URL" not in env


def test_claudes_own_settings_are_kept(pointed):
    own = '{"model": "opus", "env": {"A": "1"}}'
    _, flag, path, *rest = pointed("/bin/claude", "--settings", own, "-p", "x", files=CLAUDE).words
    env = {"A": "1", "ANTHROPIC_BASE_URL": f"{US}/SECRET/anthropic"}
    assert json.loads(Path(path).read_text()) == {"model": "opus", "env": env}
    assert (flag, rest) == ("--settings", ["-p", "x"])


def test_codex_keeps_its_own_provider_or_gets_ours(pointed):
    def settings(**given):
        return tomllib.loads("\n".join(pointed("codex", **given).words[2::2]))

    assert settings()["model_providers"]["shp-trace"]["requires_openai_auth"]
    ours = settings(OPENAI_API_KEY="k")["model_providers"]["shp-trace"]
    assert ours["env_key"] == "OPENAI_API_KEY"
    own = settings(files=CODEX)
    assert own["model_provider"] == "own"
    assert own["model_providers"]["own"]["base_url"].startswith(US)


def test_opencodes_inline_config_is_kept(pointed):
    given = '{"model": "m", "provider": {"openai": {"options": {"timeout": 5}}}}'
    env = pointed("opencode", OPENCODE_CONFIG_CONTENT=given).env
    config = json.loads(env["OPENCODE_CONFIG_CONTENT"])
    options = {"timeout": 5, "baseURL": f"{US}/SECRET/openai/v1"}
    assert (config["model"], config["provider"]["openai"]["options"]) == ("m", options)


@pytest.mark.parametrize(
    ("name", "files", "provider"),
    [("claude", CLAUDE, "anthropic"), ("codex", CODEX, "openai"), ("opencode", OPENCODE, "openai")],
)
def test_a_key_for_another_address_is_not_sent_to_the_provider(pointed, name, files, provider):
    with pytest.raises(InputError, match=f"{next(iter(files))} sends .* --upstream {provider}=URL"):
        pointed(name, files=files, upstreams={})


def test_a_program_that_would_go_round_is_not_started(pointed):
    with pytest.raises(InputError, match="CLAUDE_CODE_USE_BEDROCK"):
        pointed("claude", CLAUDE_CODE_USE_BEDROCK="1")
    settings = '{"security": {"auth": {"selectedType": "%s"}}}'
    with pytest.raises(InputError, match="gemini-api-key"):
        pointed("gemini", files={".gemini/settings.json": settings % "oauth-personal"})
    pointed("gemini", files={".gemini/settings.json": settings % "gemini-api-key"})


@pytest.mark.parametrize(
    ("words", "told"),
    [
        ("touch made", "Give a budget: --max-total-usd"),
        ("--max-total-usd=$5 touch made", "max_total_usd must be a number"),
        ("--max-total-usd=1 no-such-program", "no such program"),
        ("--max-total-usd=1 --upstream=other=a touch made", "Choose from anthropic"),
        ("--max-total-usd=1 --upstream=openai=a touch made", "upstream for openai"),
        ("--max-total-usd=1 --events=file/run.jsonl touch made", "Cannot write the stream"),
    ],
)
def test_bad_input_starts_nothing(run, provider, tmp_path, monkeypatch, words, told):
    monkeypatch.chdir(tmp_path)
    Path("file").touch()
    assert told in run("run", *provider.flags, *words.split(), status=2).stderr
    assert not Path("made").exists()
