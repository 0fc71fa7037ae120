"""One run: the tree, the server and the program, from the first record to the last."""

import asyncio
import os
import secrets
import signal
import socket
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dispatcher.base.limits import MAX_AMOUNT, Limits
from dispatcher.capability.grants import Capability
from dispatcher.hosts.gateway.agents import Agent, ProgramTree
from dispatcher.hosts.gateway.door import Door
from dispatcher.hosts.gateway.keys import WithheldKeys
from dispatcher.hosts.gateway.link import Sender
from dispatcher.hosts.gateway.process import Program, located
from dispatcher.hosts.gateway.programs import Launch, name_of, point
from dispatcher.hosts.gateway.relay import Relay
from dispatcher.hosts.gateway.upstreams import KEY_VARIABLES, upstreams_of
from dispatcher.models.transport import REQUEST_SEC
from shp_trace.core.errors import InputError
from shp_trace.core.redaction import RedactionPolicy
from shp_trace.core.serving import LOOPBACK, authority, listen, serving
from shp_trace.core.writer import StreamError

if TYPE_CHECKING:
    from dispatcher.hosts.config import Config

OUTPUT_TOKENS = 32_000


@dataclass(frozen=True, kw_only=True)
class Options:
    """What `run` takes beside a config. `docs/run.md` describes each."""

    limits: Mapping[str, Any] = field(default_factory=dict)
    upstreams: Mapping[str, str] = field(default_factory=dict)
    strict: bool = False
    withhold_keys: bool = False
    titles: bool = True
    silence_sec: float = REQUEST_SEC


@dataclass(frozen=True)
class Ended:
    """`status` is the program's own, or minus the signal that ended it."""

    status: int
    tree: ProgramTree
    relay: Relay

    @property
    def agents(self) -> list[Agent]:
        return self.tree.agents

    @property
    def stream_error(self) -> StreamError | None:
        return self.tree.agent_state.tree.recorder.broken


def run_program(
    command: Sequence[str], config: "Config | None", options: Options, **tree: Any
) -> Ended:
    """Run a program to its end. `tree` has further arguments of a `Tree`."""
    limits, at_once = _limits({**(config.limits if config else {}), **options.limits})
    upstreams = upstreams_of(options.upstreams, os.environ)
    keys = WithheldKeys(os.environ if options.withhold_keys else {})
    root = _tree(config, tree | {"name": name_of(command), "limits": limits})
    root.titles = options.titles
    program, secret = Program(located(command[0])), secrets.token_hex(16)
    relay, sender = Relay(root, options.strict, at_once), Sender(keys, options.silence_sec)
    door, status = Door(relay, sender, upstreams, secret), None
    with listen() as listener, tempfile.TemporaryDirectory(prefix="shp-trace-") as scratch:
        origin = f"http://{authority(LOOPBACK, listener.getsockname()[1])}"
        env = {**os.environ, **keys.stand_ins}
        point(launch := Launch([*command], env, origin, secret, upstreams, Path(scratch)))
        try:
            with program.signals_passed(), root:
                program.start(launch.words, launch.env)
                status = asyncio.run(_serve(program, door, sender, listener))
                relay.tool_calls.close()
                root.end_children()
                root.end_root(_outcome(status))
        except StreamError:
            if status is None:
                raise
    assert status is not None
    return Ended(status, root, relay)


def _tree(config: "Config | None", given: dict[str, Any]) -> ProgramTree:
    redaction = RedactionPolicy(env=KEY_VARIABLES)
    if config is None:  # Its module is slow to import.
        return ProgramTree(capability=Capability(redaction=redaction), **given)
    redaction |= RedactionPolicy(config.redact, config.redact_env)
    given["capability"] = Capability(models=config.grants.models, redaction=redaction)
    given["labels"] = config.labels | given.get("labels", {})
    given |= {"functions": (), "mcp_servers": None}  # The program runs its own tools.
    return ProgramTree.from_config(config, folder=".", state=None, include_content=False, **given)


def _limits(given: dict[str, Any]) -> tuple[Limits, int | None]:
    """Give limits that bind only where they are named, and how many calls may run at once."""
    Limits(**given)
    if "max_total_usd" not in given:
        raise InputError("Give a budget: --max-total-usd USD, or max_total_usd in --config.")
    at_once = given.pop("max_concurrency", None)  # No request says that an agent has ended.
    unset: dict[str, Any] = dict.fromkeys(vars(Limits()), MAX_AMOUNT)
    return Limits(**unset | {"max_output_tokens": OUTPUT_TOKENS} | given), at_once


async def _serve(program: Program, door: Door, sender: Sender, listener: socket.socket) -> int:
    async with serving(door, listener, grace_s=1):
        # These are slow, so they are done while the program starts, and not at its first call.
        for load in (lambda: sender.client, lambda: import_module("genai_prices.data")):
            with suppress(Exception):  # A fault here shows again at that call.
                if program.is_running():
                    load()
        status = await asyncio.to_thread(program.wait)
        await door.close()
        await sender.close()
    return status


def _outcome(status: int) -> str:
    stopped = (signal.SIGINT, signal.SIGTERM)
    if -status in stopped or status - 128 in stopped:
        return "cancelled"
    return "failed" if status else "completed"
