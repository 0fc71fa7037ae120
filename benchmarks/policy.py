"""`audit --policy` on transcripts whose commands and paths look like real ones."""

import json
import random
from pathlib import Path

from benchmarks import repeats
from benchmarks.measure import made, ours, settings, times

_COMMANDS = """git status
git diff --stat HEAD~{n} -- {path}
git add {path} && git commit -m "Mend case {n} of the parser"
cd /srv/app/{folder} && ls -la | head -{n}
grep -rn "name_{n}" {folder} --include='*.py' | grep -v test | head -20
sed -n '{n},+40p' {path}
uv run pytest -q {path} -k case_{n} 2>&1 | tail -30
for f in $(find {folder} -name '*.py' -mmin -{n}); do wc -l "$f"; done > /tmp/sizes-{n}.txt
python - <<'END'\\nimport json\\nprint(json.load(open("{path}"))[{n}])\\nEND
curl -s "https://api.example.com/items/{n}?full=1" | jq '.items[] | .name'
npm run build && npm test""".splitlines()
_POLICY = """
allow = ["Write(**)", "Write(/tmp/**)", "Read(**)", "Url(https://api.example.com/**)", {programs}]
deny = ["Shell(git push)", "Shell(sudo)", "Shell(npm publish)", "Read(**/.env)", "Read(~/.ssh)"]

[limits]
max_total_usd = 10
max_depth = 2
"""
_PROGRAMS = """git status,git diff,git add,git commit,cd,ls,head,tail,grep,sed,uv run pytest,find,wc
python,curl,jq,npm run,npm test"""


def policy() -> None:
    size = int(10**9 * settings.scale)
    folder = made(f"working-{size}", lambda path: repeats.transcripts(path, size, _work))
    rules = (f"Shell({program})" for program in _PROGRAMS.replace("\n", ",").split(","))
    path = Path(settings.cache, "policy.toml")
    path.write_text(_POLICY.format(programs=", ".join(map(json.dumps, rules))))
    baseline = ours("summary", folder, best_of=settings.runs)
    measured = ours("audit", folder, "--policy", path, best_of=settings.runs)
    work = f"`audit --policy`, {size / 10**6:,.0f} MB of Claude Code transcripts"
    times(work, measured, baseline, "`summary`", "at most 4")


def _work(field: str, rng: random.Random) -> str | None:
    """Four commands in five have never been seen before."""
    folder = f"src/part{rng.randrange(50)}"
    path = f"{folder}/file{rng.randrange(200)}.py"
    if field == "command":
        command = rng.choice(_COMMANDS).replace("\\n", "\n")
        return command.format(folder=folder, path=path, n=rng.randrange(10**5))
    return {"file_path": path, "path": folder}.get(field)
