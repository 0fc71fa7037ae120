"""Runs the README's first examples as written, around a real Claude Code and a stand-in."""

import json
import os
import re
import subprocess
from pathlib import Path

from tests.support import gateway
from tests.support.coding_agents import PROGRAMS
from tests.support.provider import Provider, Turn

ROOT = Path(__file__).parents[2]
README = (ROOT / "README.md").read_text()
AGENTS = ROOT / ".cache/agents/node_modules/.bin"


def _child(description, prompt):
    asked = {"subagent_type": "general-purpose", "description": description, "prompt": prompt}
    return "Agent", asked | {"run_in_background": False}


# The scratch folder is no repository, so the push goes nowhere.
_STEPS = {
    "Fix the tests.": [
        [_child("Fix the parser", "Mend it."), _child("Review", "Look it over.")],
        "The tests pass.",
    ],
    "Mend it.": [
        [("Bash", {"command": "ls"})],
        [("Bash", {"command": "git status && git push origin main"})],
        "Mended.",
    ],
    "Look it over.": ["It is fine."],
}


def _model():
    left = {prompt: iter(steps) for prompt, steps in _STEPS.items()}

    def turn(seen):
        first = json.dumps(seen.body["messages"][0])
        steps = next((left[prompt] for prompt in left if prompt in first), None)
        step = next(steps) if steps and seen.body.get("tools") else "Fix the tests"
        return Turn((step,)) if isinstance(step, str) else Turn(("On it.",), step)

    return turn


def examples():
    """Give each `console` block's command, and the lines that it shows."""
    blocks = re.findall(r"^```console\n\$ (.*?)\n(.*?)^```", README, re.DOTALL | re.MULTILINE)
    return [(command, shown.splitlines()) for command, shown in blocks]


def outputs(home, programs):
    """Give what each example prints. `programs` is the folder that holds `shp-trace`."""
    assert (AGENTS / "claude").exists(), "Run `make coding-agents`."
    for folder in ("app", ".claude", "tmp"):
        (home / folder).mkdir(parents=True)
    (home / "app/policy.toml").write_text(re.search(r"```toml\n(.*?)```", README, re.DOTALL)[1])
    (home / ".claude/settings.json").write_text('{"permissions": {"allow": ["Bash"]}}')
    printed = {}
    with Provider(_model()) as provider:
        env = PROGRAMS["claude"].env | {"ANTHROPIC_API_KEY": gateway.KEY, "LANG": "C.UTF-8"}
        env |= {"HOME": home, "TMPDIR": home / "tmp", "GIT_CEILING_DIRECTORIES": home}
        env |= {"PATH": f"{programs}:{AGENTS}:{os.environ['PATH']}"}
        env |= {f"{api}_BASE_URL": provider.url for api in ("ANTHROPIC", "OPENAI", "GOOGLE_GEMINI")}
        env |= {"HTTPS_PROXY": provider.url, "NO_PROXY": "127.0.0.1"}
        # `run` comes first, since it makes the logs that the others read.
        for command, _ in sorted(examples(), key=lambda each: " run " not in each[0]):
            done = subprocess.run(
                ["bash", "-c", f"{command} 2>&1 </dev/null"],
                cwd=home / "app",
                env=env,
                stdout=subprocess.PIPE,
                text=True,
                timeout=180,
            )
            printed[command] = done.stdout.replace(str(home), "~")
    return printed


def missing(shown, printed):
    """List the lines of an example that were not printed. Figures vary, and `…` is any text."""

    def shape(line):
        return re.sub(r"\d+(?:[,.]\d+)*", "0", " ".join(re.sub("[│├└─]", " ", line).split()))

    lines = list(map(shape, printed.splitlines()))
    patterns = {line: ".*".join(map(re.escape, shape(line).split("…"))) for line in shown}
    return [
        line
        for line, pattern in patterns.items()
        if not any(re.fullmatch(pattern, x) for x in lines)
    ]
