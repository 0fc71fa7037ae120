"""The TOML config: the agents that can be invoked, the projects, and a tree's settings."""

from __future__ import annotations

import os
import re
import tomllib
from collections.abc import Collection
from decimal import Decimal
from hashlib import sha256
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PrivateAttr,
    StringConstraints,
    ValidationError,
    ValidationInfo,
)

from dispatcher.base.limits import Limits
from dispatcher.capability.grants import ANY, Capability
from dispatcher.capability.names import BUILT_IN, FOR_RULE_KIND
from dispatcher.hosts.imports import Reference, ToolName, by_name, import_function
from dispatcher.models.formats import format_named
from dispatcher.tools.mcp.settings import Server, ServerName
from shp_trace.core.errors import InputError
from shp_trace.core.redaction import RedactionPolicy
from shp_trace.core.tool_policy import ToolPolicy

MAX_BYTES = 2**20
AGENT_ID = r"^[a-zA-Z0-9_-]+$"
UUID = r"^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$"


def _beside_the_config(path: Path, info: ValidationInfo) -> Path:
    return Path((info.context or {}).get("home", "."), path.expanduser()).absolute()


Place = Annotated[Path, AfterValidator(_beside_the_config)]
Uuid = Annotated[str, StringConstraints(pattern=UUID, to_lower=True)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Agent(_Table):
    """An agent that `invoke_agent` offers. Its path is relative to the config or a target."""

    definition: Path
    models: frozenset[str] | None = None


class Project(_Table):
    """A project's own folder, and those of its targets."""

    folder: Place
    main_branch: Place | None = None
    environments: dict[Uuid, Place] = {}
    preview_branches: dict[Uuid, Place] = {}

    def targets(self, project_id: str) -> dict[str, Path]:
        """Give each target's folder, under the name that its grant has."""
        named = {"project": self.folder, "main_branch": self.main_branch}
        named |= {f"environment/{id}": path for id, path in self.environments.items()}
        named |= {f"preview_branch/{id}": path for id, path in self.preview_branches.items()}
        return {f"{project_id}/{name}": path.resolve() for name, path in named.items() if path}


class Grants(_Table):
    """What the root holds, where that is less than all that is configured."""

    tools: frozenset[str] | None = None
    models: frozenset[str] = frozenset({ANY})
    projects: frozenset[Uuid] | None = None
    targets: frozenset[str] | None = None
    private_network: bool = False


class Config(_Table):
    """`docs/reference/config.md` describes each key."""

    api: str = "chat"
    api_base: str | None = None
    api_key_env: str | None = None
    model: str | None = None
    prices: Place | None = None
    events: Place | None = None
    state: Place | None = None
    folder: Place | None = None
    project: str | None = None
    principal: str | None = None
    labels: dict[str, str] = {}
    include_content: bool = False
    allow: list[str] = []
    deny: list[str] = []
    profile: str | None = None
    redact: list[str] = []
    redact_env: list[str] = []
    limits: dict[str, Any] = {}
    grants: Grants = Field(default_factory=Grants)
    functions: Annotated[dict[ToolName, Reference], BeforeValidator(by_name)] = {}
    mcp_servers: dict[ServerName, Server] = {}
    default_agent: str | None = None
    agents: dict[Annotated[str, StringConstraints(pattern=AGENT_ID)], Agent] = {}
    agents_folder: Path | None = None
    projects: dict[Uuid, Project] = {}
    _home: Path = PrivateAttr(default_factory=Path.cwd)
    _hash: str | None = PrivateAttr(None)

    def model_post_init(self, context: Any) -> None:
        if context:
            self._home, self._hash = context["home"], context["hash"]

    @property
    def home(self) -> Path:
        """The config's folder."""
        return self._home

    @property
    def hash(self) -> str | None:
        return self._hash

    @property
    def targets(self) -> dict[str, Path]:
        return {n: p for id, each in self.projects.items() for n, p in each.targets(id).items()}

    def agents_in(self, root: Path) -> dict[str, Agent]:
        """Give the listed agents, and those whose files are in `agents_folder` under `root`."""
        if self.agents_folder is None:
            return self.agents
        # The longer name comes last, so that `a.agent.md` wins over `a.md`.
        names = sorted((path.name for path in (root / self.agents_folder).glob("*.md")), key=len)
        found = {
            id: Agent(definition=self.agents_folder / name)
            for name in names
            if re.fullmatch(AGENT_ID, id := name.removesuffix(".md").removesuffix(".agent"))
            if id.lower() != "readme"
        }
        return self.agents | {id: found[id] for id in sorted(found.keys() - self.agents.keys())}

    def settings(self, options: dict[str, Any]) -> dict[str, Any]:
        """Give the arguments of a `Tree`: these settings, but for those in `options`."""
        names = "api_key_env model prices events state project principal labels include_content"
        settings = {name: getattr(self, name) for name in ("api", *names.split())} | options
        if "functions" not in options:
            named = self.functions.items()
            settings["functions"] = {name: import_function(each, self.home) for name, each in named}
        servers = {name: each.beside(self.home) for name, each in self.mcp_servers.items()}
        settings.setdefault("mcp_servers", servers)
        if (project := str(settings["project"]).lower()) in self.projects:
            settings["project"] = project
            settings.setdefault("folder", self.folder or self.projects[project].folder)
        folder = Path(settings.setdefault("folder", self.folder or ".")).resolve()
        settings["limits"] = settings.get("limits") or self.checked_limits()
        if not settings.get("capability"):
            own = {ANY} if options.get("functions") else set(settings["functions"])
            settings["capability"] = self._capability(folder, own, settings["mcp_servers"] or ())
        return settings

    def checked_limits(self) -> Limits:
        if unknown := sorted(self.limits.keys() - vars(Limits()).keys()):
            known = ", ".join(vars(Limits()))
            raise InputError(f"There is no limit {unknown[0]}. Choose from {known}.")
        return Limits(**self.limits)

    def _capability(
        self, folder: Path, functions: set[str], servers: Collection[str]
    ) -> Capability:
        """Give reading of the working folder, what each allow needs, and the host's tools."""
        grants = self.grants
        projects = frozenset(self.projects) if grants.projects is None else grants.projects
        targets = {
            name: path
            for name, path in self.targets.items()
            if name.partition("/")[0] in projects
            if grants.targets is None or name in grants.targets
        }
        rules = ["Read(**)", *self.allow, *(f"!{rule.strip().lstrip('!')}" for rule in self.deny)]
        if not (self.profile or any(rule.strip().lower().startswith("mcp") for rule in self.allow)):
            # A deny alone would otherwise shut every tool of every server.
            rules += [f"Mcp({server})" for server in servers]
        # A relative rule means the same in every folder that a child can work in.
        layers = [ToolPolicy(rules, base=base) for base in (folder, *targets.values())]
        policy = ToolPolicy([rule for each in layers for rule in each.rules], profile=self.profile)
        kinds = {rule.partition("(")[0] for rule in policy.rules}
        tools = {tool for kind in kinds for tool in FOR_RULE_KIND.get(kind, ())}
        reach = {BUILT_IN[tool] for tool in tools} | {"user_tools", *(["mcp"] if servers else [])}
        tools |= functions | {f"mcp__{server}" for server in servers}
        return Capability(
            tools=({ANY} if ANY in tools else tools) if grants.tools is None else grants.tools,
            reach=reach | ({"private_network"} if grants.private_network else set()),
            models=grants.models,
            projects=projects,
            targets=targets,
            backend=self.api_base,
            policies=[policy],
            redaction=RedactionPolicy(self.redact, self.redact_env),
        )


def load_config(path: str | os.PathLike[str]) -> Config:
    """Read and check a config. Its relative paths start at its own folder."""
    home = Path(path).absolute().parent
    try:
        with Path(path).open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise InputError(f"a config may hold {MAX_BYTES:,} bytes.")
        tables = tomllib.loads(content.decode("utf-8-sig"), parse_float=Decimal)
        origin = {"home": home, "hash": sha256(content).hexdigest()}
        config = Config.model_validate(tables, context=origin)
        _check_names(config)
    except OSError as error:
        raise InputError(f"{path}: cannot read the config: {error.strerror}.") from error
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text. Save the config as UTF-8.") from None
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
        text = "; ".join(faults).replace("Extra inputs are not permitted", "there is no such key")
        raise InputError(f"{path}: {text}.") from None
    except (tomllib.TOMLDecodeError, RecursionError, InputError) as error:
        raise InputError(f"{path}: {error}") from error
    return config


def _check_names(config: Config) -> None:
    format_named(config.api)
    config.checked_limits()
    folder, roots = config.agents_folder, (config.home, *config.targets.values())
    if folder and not any((root / folder).is_dir() for root in roots):
        raise InputError(f"agents_folder {folder} is not beside the config or in a target.")
    if config.default_agent not in (None, *config.agents_in(config.home)):
        name = config.default_agent
        raise InputError(f"default_agent is {name!r}, which is not in [agents] or agents_folder.")
    for kind in ("projects", "targets"):
        known = getattr(config, kind)
        if unknown := sorted(set(getattr(config.grants, kind) or ()).difference(known)):
            raise InputError(f"grants.{kind} has {unknown[0]}, and there are: {', '.join(known)}.")
