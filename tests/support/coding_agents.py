"""Four real coding agents, each set up to run offline, and a model that leads them through a task.

The root starts alpha and beta. Alpha reads a file and writes another, and beta starts gamma.
"""

import json
import re
from collections.abc import Callable
from typing import NamedTuple

from tests.support.provider import Turn

TASK = "<<root>> a private task"
DONE = "A private last word."


class Program(NamedTuple):
    """`files` go in the scratch home. `direct` gives what points it at an address without us."""

    words: list[str]
    env: dict[str, str]
    files: dict[str, str]
    steps: Callable[[str], dict[str, list]]
    direct: Callable[[str], tuple[list[str], dict[str, str]]]
    logs: str
    depths: list[int]


def script(steps):
    """Give a model that plays each agent's next step: tool calls, or its last words."""
    taken = {}

    def turn(seen):
        name = _agent_of(seen.body)
        own = steps.get(name, ['{"complexity_reasoning": "hard", "complexity_score": 90}'])
        taken[name] = taken.get(name, -1) + 1
        step = own[min(taken[name], len(own) - 1)]
        step = step(seen.body) if callable(step) else step
        return Turn((step,)) if isinstance(step, str) else Turn(("On it.",), step)

    return turn


def _agent_of(body):
    """Titles and routing are asked for with no tools."""
    messages = body.get("messages") or body.get("contents") or body["input"]
    if not body.get("tools") and not any(m.get("type") == "additional_tools" for m in messages):
        return None
    told = (m for m in messages if m.get("role") == "user" or m.get("type") == "agent_message")
    contents = [m.get("content") or m.get("parts") or "" for m in told]
    pieces = [p for c in contents for p in ([{"text": c}] if isinstance(c, str) else c)]
    text = " ".join(p.get("text") or p.get("encrypted_content") or "" for p in pieces)
    return re.findall(r"<<(\w+)>>", text)[-1]


def _tree(start, read, write):
    return {
        "root": [[start("alpha"), start("beta")], DONE],
        "alpha": [[read], [write], "Alpha is done."],
        "beta": [[start("gamma")], "Beta is done."],
        "gamma": ["Gamma is done."],
    }


def _asking(name, kind):
    return {
        "subagent_type": kind,
        "description": f"Be {name}",
        "prompt": f"<<{name}>> a private part",
    }


def _claude(folder):
    return _tree(
        lambda name: ("Agent", _asking(name, "general-purpose") | {"run_in_background": False}),
        ("Read", {"file_path": f"{folder}/in.txt"}),
        ("Write", {"file_path": f"{folder}/out.txt", "content": "made\n"}),
    )


def _opencode(folder):
    return _tree(
        lambda name: ("task", _asking(name, "worker")),
        ("read", {"filePath": f"{folder}/in.txt"}),
        ("write", {"filePath": f"{folder}/out.txt", "content": "made\n"}),
    )


def _codex(folder):
    def start(name):
        task = {"task_name": name, "message": f"<<{name}>> a private part", "fork_turns": "none"}
        return "collaboration.spawn_agent", task

    def command(line):
        return "exec", f"text(await tools.exec_command({json.dumps({'cmd': line})}))"

    def after(names, words):
        def step(body):
            heard = str([item for item in body["input"] if item.get("type") == "agent_message"])
            is_time = all(f"{name} is done." in heard for name in names)
            return words if is_time else [("collaboration.wait_agent", {"timeout_ms": 10_000})]

        return step

    steps = _tree(start, command("cat in.txt"), command("echo made > out.txt"))
    steps["root"][1] = after(["Alpha", "Beta"], DONE)
    steps["beta"][1] = after(["Gamma"], "Beta is done.")
    return steps


def _gemini(folder):
    def start(name):
        return "invoke_agent", {"agent_name": "generalist", "prompt": f"<<{name}>> a private part"}

    steps = _tree(
        start,
        ("read_file", {"file_path": f"{folder}/in.txt"}),
        ("write_file", {"file_path": f"{folder}/out.txt", "content": "made\n"}),
    )
    done = [("complete_task", {"result": {"response": "Done."}})]
    return steps | {
        "alpha": [*steps["alpha"][:2], done],
        "beta": [done],
    }  # It has no grandchildren.


def _codex_at(url):
    own = f'{{name="own",base_url="{url}/v1",env_key="OPENAI_API_KEY"}}'
    return ["-c", "model_provider=own", "-c", f"model_providers.own={own}"], {}


_OPENCODE_CONFIG = {
    "autoupdate": False,
    "share": "disabled",
    "subagent_depth": 2,
    "agent": {
        "worker": {"mode": "subagent", "description": "Works", "permission": {"task": "allow"}}
    },
}
_GEMINI_SETTINGS = {
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
}
_CODEX_CONFIG = """
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
agents.max_depth = 2
features.plugins = false
"""


def _on(prefix, names):
    return {f"{prefix}{name}": "1" for name in names.split()}


PROGRAMS = {
    "claude": Program(
        ["-p", TASK, "--permission-mode", "acceptEdits"],
        _on("", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC DISABLE_TELEMETRY DISABLE_AUTOUPDATER"),
        {},
        _claude,
        lambda url: ([], {"ANTHROPIC_BASE_URL": url}),
        ".claude/projects",
        [0, 1, 1, 2],
    ),
    "codex": Program(
        ["exec", "--skip-git-repo-check", "-c", "sandbox_mode=danger-full-access", TASK],
        {},
        {".codex/config.toml": _CODEX_CONFIG},
        _codex,
        _codex_at,
        ".codex/sessions",
        [0, 1, 1, 2],
    ),
    "opencode": Program(
        ["run", "--pure", "-m", "anthropic/claude-sonnet-4-6", TASK],
        _on("OPENCODE_DISABLE_", "AUTOUPDATE MODELS_FETCH LSP_DOWNLOAD DEFAULT_PLUGINS"),
        {"work/opencode.json": json.dumps(_OPENCODE_CONFIG)},
        _opencode,
        lambda url: ([], {"ANTHROPIC_BASE_URL": f"{url}/v1"}),
        ".local/share/opencode/opencode.db",
        [0, 1, 1, 2],
    ),
    "gemini": Program(
        ["--skip-trust", "--yolo", "-p", TASK],
        {},
        {".gemini/settings.json": json.dumps(_GEMINI_SETTINGS)},
        _gemini,
        lambda url: ([], {"GOOGLE_GEMINI_BASE_URL": url}),
        ".gemini/tmp",
        [0, 1, 1],
    ),
}
