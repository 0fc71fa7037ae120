"""What the words of a Claude Code agent file mean here: its tools, and its models."""

import os
import re
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase

from dispatcher.base.definition import Definition
from dispatcher.capability.guards import Decision, DecisionControl, ToolCall
from shp_trace.core.access import words

# Listed, so that a misspelled tool is still refused.
_UNMATCHED = re.compile(
    r"mcp__.+|Todo(Read|Write)|Notebook(Read|Edit)|WebSearch|BashOutput|Kill(Bash|Shell)|"
    r"PowerShell|Skill|SlashCommand|AskUserQuestion|(Enter|Exit)(PlanMode|Worktree)|exit_plan_mode|"
    r"Task(Create|Get|List|Update|Output|Stop)|Team(Create|Delete)|Cron(Create|Delete|List)|"
    r"(List|Read)McpResource\w*|RefreshMcpTools|(Tool|MCP)Search|LSP|Monitor|Workflow|Artifact|"
    r"SendMessage|ListAgents|ScheduleWakeup|RemoteTrigger|PushNotification|ReadNotifications|"
    r"ReportFindings|Propose(Skills|Goal)"
)
_FAMILY = re.compile(r"(sonnet|opus|haiku|fable)(\[1m\])?", re.IGNORECASE)


def has_no_match(tool: str) -> bool:
    """Say whether only Claude Code has a tool of this name, unless the host adds one."""
    return bool(_UNMATCHED.fullmatch(tool))


def scope_control(definition: Definition) -> DecisionControl | None:
    """Give the guard that keeps a child to its file's `Bash(git diff:*)` and `Agent(worker)`."""
    commands, agents = definition.commands, definition.agents

    def judge(call: ToolCall) -> Decision:
        if commands and call.tool in ("run_command", "Bash"):
            line = " ".join(words(call.target or ""))
            if not any(_covers(pattern, line) for pattern in commands):
                return Decision("deny", f"The agent file allows only: {', '.join(commands)}.")
        if agents and call.tool == "invoke_agent" and call.arguments.get("agent_id") not in agents:
            return Decision("deny", f"The agent file allows only agent_id: {', '.join(agents)}.")
        return Decision("allow")

    return DecisionControl(judge, policy_id="agent-file") if commands or agents else None


def _covers(pattern: str, line: str) -> bool:
    pattern = re.sub(r"[?\[]", r"[\g<0>]", pattern)  # Only * is a wildcard.
    if pattern.endswith((":*", " *")):
        return fnmatchcase(f"{line} ", f"{pattern[:-2]} *")
    return fnmatchcase(line, pattern)


def family_of(model: str | None) -> str | None:
    """Give the family that a name such as `sonnet` stands for."""
    found = _FAMILY.fullmatch(model or "")
    return found[1].lower() if found else None


def model_in(
    family: str, inherited: str | None, granted: Collection[str], listed: Iterable[str]
) -> str | None:
    """Choose a family's model: the user's own choice if there is one, and else the newest."""
    if pinned := os.environ.get(f"ANTHROPIC_DEFAULT_{family.upper()}_MODEL"):
        return pinned
    for models in ([inherited or ""], granted, listed):
        if found := [model for model in models if re.search(f"claude.*{family}", model)]:
            # Of two names for one version, the shorter is the plain model.
            return max(sorted(found, key=lambda model: (len(model), model)), key=_version)
    return None


def _version(model: str) -> list[int]:
    return [int(number) for number in re.findall(r"(?<=[-.])\d{1,2}(?!\d)", model)]
