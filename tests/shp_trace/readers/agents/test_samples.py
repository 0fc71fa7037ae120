"""What the programs themselves logged of a scripted run, against the model's own bill."""

import json
from collections import Counter

import pytest

NAMES = {
    "codex": ["alpha", "beta", "codex", "gamma"],
    "codex-refused": ["alpha", "beta", "codex", "gamma"],
    "codex-v1": ["Epicurus", "Peirce", "Raman", "codex"],
    "opencode": ["general", "general", "opencode", "reviewer"],
    "opencode-fork": ["general", "general", "opencode", "opencode", "reviewer"],
    "gemini": ["gemini", "generalist", "reviewer"],
}
AGENTS = """
WITH own AS (
    SELECT agent_id, sum(calls) AS calls, sum(input_tokens) AS sent, sum(output_tokens) AS got,
        sum(cache_read_tokens) AS reads, sum(cache_write_tokens) AS writes,
        sum(reasoning_tokens) AS thought
    FROM charges GROUP BY 1
)
SELECT coalesce(COLUMNS(['calls', 'sent', 'got', 'reads', 'writes', 'thought', 'above']), 0)
FROM (
    SELECT o.*, p.sent AS above
    FROM agents a LEFT JOIN own o USING (agent_id) LEFT JOIN own p ON a.parent_id = p.agent_id
)"""


def sent(agent):
    return agent["input"] + agent["cache_read"] + agent["cache_write"]


@pytest.mark.parametrize("name", NAMES)
def test_the_tree_its_tokens_and_its_denials_are_the_true_ones(samples, read, name):
    folder = samples / "coding-agents" / name
    truth, seen = json.loads((folder / "truth.json").read_text()), read(folder)
    agents = truth["agents"]
    expected = [
        (a["calls"], sent(a), a["output"], a["cache_read"], a["cache_write"], a["reasoning"], above)
        for a in agents.values()
        for above in [sent(agents[a["parent"]]) if a["parent"] else 0]
    ]
    silent = [(0,) * 6 + (sent(agents["root"]),)] * (len(NAMES[name]) - len(agents))
    assert sorted(seen.rows(AGENTS)) == sorted(expected + silent)
    assert sorted(row[0] for row in seen.tree) == NAMES[name]
    assert seen.total[3] == "exact"
    denied = seen.rows("SELECT tool FROM refusals WHERE kind = 'tool'")
    assert Counter(tool for (tool,) in denied) == Counter(each["tool"] for each in truth["denials"])
    assert len(seen.refusals) - len(denied) == len(truth["refused_requests"])
    assert seen.rows("SELECT DISTINCT project FROM trees") == [("/srv/demo",)]
