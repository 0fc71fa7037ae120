"""Points a program at the gateway: by variables, and by what outranks a known one's own config."""

import json
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dispatcher.hosts.gateway.upstreams import PROVIDERS, Upstream
from dispatcher.models.api import Json, part
from dispatcher.models.wire import an_object
from shp_trace.core.errors import InputError

SECRET_HEADER, SECRET_VARIABLE = "x-shp-secret", "SHP_TRACE_SECRET"
_OURS = "shp-trace"
_CLAUDE_CLOUDS = ("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY")
_OPENCODE = {"anthropic": "anthropic/v1", "openai": "openai/v1", "google": "gemini/v1beta"}
_COMMENT = re.compile(r'("(?:[^"\\]|\\.)*")|//.*|/\*[\s\S]*?\*/|,(?=\s*[\]}])')


@dataclass
class Launch:
    """A command and its environment, as they are being pointed. `scratch` is ours alone."""

    words: list[str]
    env: dict[str, str]
    origin: str
    secret: str
    upstreams: Mapping[str, Upstream]
    scratch: Path

    def address(self, below: str) -> str:
        return f"{self.origin}/{self.secret}/{below}"

    def folder(self, variable: str, *in_home: str) -> Path:
        """Give the folder that a variable names, or its default."""
        home = self.env.get("HOME") or Path.home()
        return Path(self.env.get(variable) or Path(home, *in_home))

    def require_upstream(self, provider: str, address: object, source: object) -> None:
        """The key that goes with an address of the program's own must not go to the provider."""
        if address and not self.upstreams[provider].named:
            raise InputError(
                f"{source} sends the program's calls to an address of its own. "
                f"Give that address as --upstream {provider}=URL."
            )


def name_of(command: Sequence[str]) -> str:
    """Give a program's name, with no folder and no suffix that only says how it starts."""
    return re.sub(r"\.(exe|cmd|js)$", "", Path(command[0]).name)


def point(launch: Launch) -> None:
    """Change a launch so that its calls come to us, or raise if they are known not to."""
    env = launch.env
    for name, provider in PROVIDERS.items():
        first, *others = provider.variables
        address = launch.address("openai/v1" if name == "openai" else name)
        env |= dict.fromkeys([first, *filter(env.get, others)], address)
    if any(name.lower() in ("http_proxy", "all_proxy") for name in env):
        exempt = env.get("no_proxy") or env.get("NO_PROXY")
        exempt = exempt if exempt == "*" else ",".join(filter(None, [exempt, "127.0.0.1"]))
        env |= {"no_proxy": exempt, "NO_PROXY": exempt}
    if known := _KNOWN.get(name_of(launch.words)):
        known(launch)


def _claude(launch: Launch) -> None:
    """Its settings files outrank the environment, and `--settings` outranks them."""
    given = _take_option(launch.words, "--settings") or "{}"
    inline = given.lstrip().startswith("{")
    if not inline and not Path(given).is_file():
        raise InputError(f"{given}: there is no such settings file.")
    own = _decoded(given, "--settings") if inline else _settings(Path(given))
    files = [launch.folder("CLAUDE_CONFIG_DIR", ".claude") / "settings.json"]
    files += [Path(".claude/settings.json"), Path(".claude/settings.local.json")]
    env: Json = dict(launch.env)
    for source, settings in [*((path, _settings(path)) for path in files), ("--settings", own)]:
        env |= (variables := an_object(settings.get("env")))
        launch.require_upstream("anthropic", variables.get("ANTHROPIC_BASE_URL"), source)
    for name in _CLAUDE_CLOUDS:
        if str(env.get(name)).lower() in ("1", "true", "yes", "on"):
            raise InputError(f"With {name} set, Claude Code would go round the gateway.")
    own["env"] = an_object(own.get("env")) | {"ANTHROPIC_BASE_URL": launch.address("anthropic")}
    path = launch.scratch / "settings.json"  # Other users can read a command line.
    path.write_text(json.dumps(own))
    launch.words[1:1] = ["--settings", str(path)]


def _codex(launch: Launch) -> None:
    """Only a command line outranks its config. Other users can read that, so it has no secret."""
    path = launch.folder("CODEX_HOME", ".codex") / "config.toml"
    config = _settings(path, tomllib.loads)
    name = str(config.get("model_provider"))
    own = an_object(part(config, "model_providers", name))
    launch.require_upstream("openai", own.get("base_url") or config.get("openai_base_url"), path)
    fields: Json = {
        "base_url": f"{launch.origin}/-/openai/v1",
        f"env_http_headers.{SECRET_HEADER}": SECRET_VARIABLE,
        "supports_websockets": False,
    }
    if not own:
        name, key = _OURS, next(filter(launch.env.get, ("CODEX_API_KEY", "OPENAI_API_KEY")), None)
        fields |= {"name": _OURS, "wire_api": "responses"}
        fields |= {"env_key": key} if key else {"requires_openai_auth": True}
    settings = {f"model_providers.{name}.{field}": value for field, value in fields.items()}
    settings["model_provider"] = name
    launch.words[1:1] = [w for k, v in settings.items() for w in ("-c", f"{k}={json.dumps(v)}")]
    launch.env[SECRET_VARIABLE] = launch.secret


def _opencode(launch: Launch) -> None:
    variable = "OPENCODE_CONFIG_CONTENT"
    own = _decoded(launch.env.get(variable) or "{}", variable)
    files = [*_opencode_files(launch)]
    for source, config in [*((path, _settings(path)) for path in files), (variable, own)]:
        for name, below in _OPENCODE.items():
            address = part(config, "provider", name, "options", "baseURL")
            launch.require_upstream(below.partition("/")[0], address, source)
    for name, below in _OPENCODE.items():
        table = own
        for key in ("provider", name, "options"):
            table[key] = an_object(table.get(key))
            table = table[key]
        table["baseURL"] = launch.address(below)
    launch.env[variable] = json.dumps(own)


def _opencode_files(launch: Launch) -> Iterator[Path]:
    for folder in (launch.folder("XDG_CONFIG_HOME", ".config") / "opencode", *_here_and_above()):
        for place in (folder, folder / ".opencode"):
            yield from (place / "opencode.json", place / "opencode.jsonc")
    yield from map(Path, filter(None, [launch.env.get("OPENCODE_CONFIG")]))


def _gemini(launch: Launch) -> None:
    """Nothing that a user can set outranks its settings, so they are only checked."""
    own = launch.folder("GEMINI_CLI_HOME") / ".gemini" / "settings.json"
    system = launch.env.get("GEMINI_CLI_SYSTEM_SETTINGS_PATH") or "/etc/gemini-cli/settings.json"
    files = (Path(system), Path(".gemini/settings.json"), own)
    chosen = (part(_settings(path), "security", "auth", "selectedType") for path in files)
    if next(filter(None, chosen), None) != "gemini-api-key":
        raise InputError(
            "Gemini CLI takes the gateway's address only when it is set to use an API key. Put "
            f'{{"security": {{"auth": {{"selectedType": "gemini-api-key"}}}}}} in {own}.'
        )


_KNOWN = {"claude": _claude, "codex": _codex, "opencode": _opencode, "gemini": _gemini}


def _here_and_above() -> list[Path]:
    return [Path.cwd(), *Path.cwd().parents]


def _take_option(words: list[str], flag: str) -> str | None:
    """Remove each use of an option from a command, and give the last one's value."""
    value, at = None, 1
    while at < len(words) and words[at] != "--":
        if words[at].startswith(f"{flag}="):
            value = words.pop(at).partition("=")[2]
        elif words[at] == flag and at + 1 < len(words):
            words[at : at + 2], value = [], words[at + 1]
        else:
            at += 1
    return value


def _jsonc(text: str) -> Any:
    return json.loads(_COMMENT.sub(lambda found: found[1] or "", text).strip() or "{}")


def _decoded(text: str, source: object, decode: Callable[[str], Any] = _jsonc) -> Json:
    try:
        return an_object(decode(text))
    except ValueError as error:
        raise InputError(f"{source}: cannot tell where this sends calls: {error}.") from None


def _settings(path: Path, decode: Callable[[str], Any] = _jsonc) -> Json:
    try:
        return _decoded(path.read_text("utf-8-sig", "replace"), path, decode)
    except OSError:
        return {}
