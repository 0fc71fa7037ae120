"""Ties each child of a conversation to the call that spawned it, and to its parent."""

import os
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain

from msgspec import Struct

from shp_trace.readers.claude_code.compactions import is_compaction
from shp_trace.readers.claude_code.denials import STOPS
from shp_trace.readers.claude_code.lines import MAIN, Link, Spot, link_in
from shp_trace.readers.claude_code.session import SPAWNS, Outcome, Session, Use
from shp_trace.readers.lines import BOM, first_bytes

_STATUSES = {
    "completed": "completed",
    "failed": "failed",
    "killed": "cancelled",
    "stopped": "cancelled",
}
_MOST_SIDECAR_BYTES = 2**20
_AT_ONCE_NS = 2 * 10**9
_NO_LINK = Link()


class Child(Struct, gc=False):
    """`key` is the child's thread if it has one, and else its spawn's id."""

    key: str
    parent: str
    start: Spot
    name: str | None = None
    description: str | None = None
    prompt: str | None = None
    spawn_id: str | None = None
    end: Spot | None = None
    outcome: str | None = None
    has_file: bool = False
    only_delegates: bool = False


def children_of(session: Session) -> Iterator[Child]:
    spawns = {id: use for id, use in session.uses.items() if use.name in SPAWNS}
    threads = {key: thread for key, thread in session.threads.items() if key != MAIN}
    if not (spawns or threads):
        return
    sidecars = {key: _sidecar(thread.first.path, key) for key, thread in threads.items()}
    spawn_of = _match(session, spawns, sidecars)
    thread_of = {id: key for key, id in spawn_of.items()}
    runs = {run: id for id in spawns if (run := _said(session, id).run_id)}
    workflow_of = {
        key: runs[folder]
        for key, thread in threads.items()
        if runs and (folder := os.path.basename(os.path.dirname(thread.first.path))) in runs
    }
    for id, use in spawns.items():
        result = session.results.get(id)
        key = thread_of.get(id, id)
        if result and result.denial and result.denial not in STOPS and key not in threads:
            continue  # The call was denied, so there was no child.
        child = _spawned(session, id, use, key, sidecars.get(key, _NO_LINK))
        child.only_delegates = id in workflow_of.values()
        if key == id and not child.only_delegates and _never_ran(session, id, bool(threads)):
            child.outcome = "refused"
        yield child
    for key, thread in threads.items():
        if key not in spawn_of:
            sidecar = sidecars[key]
            parent = sidecar.parent_agent_id or workflow_of.get(key, MAIN)
            name = sidecar.agent_type or ("compaction" if is_compaction(key) else None)
            child = Child(key, parent, thread.first, name, sidecar.description, thread.prompt)
            child.end, child.has_file = thread.last, True
            yield child


def _never_ran(session: Session, id: str, files_are_kept: bool) -> bool:
    """Of a spawn that left no trace of a child, say whether it is proven that there was none."""
    result = session.results.get(id)
    if not result or not result.failed or result.denial or _said(session, id).agent_id:
        return False
    took_ns = (result.place.time_ns or 2**63) - (session.uses[id].place.time_ns or 0)
    return result.turned_down or (files_are_kept and took_ns <= _AT_ONCE_NS)


def _match(session: Session, spawns: dict[str, Use], sidecars: dict[str, Link]) -> dict[str, str]:
    """Give each child's spawn, from the best evidence that there is for it."""
    in_order = sorted(spawns, key=lambda id: spawns[id].place.rank[1:])
    evidence = [
        *((key, link.tool_use_id) for key, link in sidecars.items()),
        *((_said(session, id).agent_id, id) for id in in_order),
        *session.spawned_by.items(),
    ]
    spawn_of: dict[str, str] = {}
    taken = set()
    for key, id in chain(evidence, _by_prompt(session, spawns, spawn_of)):
        if key and id and id in spawns and key not in spawn_of and id not in taken:
            spawn_of[key] = id
            taken.add(id)
    # A later call for the same child resumes it, and is no new child.
    for id in in_order:
        if id not in taken and _said(session, id).agent_id in spawn_of:
            del spawns[id]
    return spawn_of


def _by_prompt(
    session: Session, spawns: dict[str, Use], matched: dict[str, str]
) -> Iterator[tuple[str, str]]:
    """Pair a child and a spawn where they alone share a prompt, if any is not yet `matched`."""
    if session.threads.keys() <= {MAIN, *matched}:
        return
    asked, begun = defaultdict(list), defaultdict(list)
    for id, use in spawns.items():
        asked[_argument(use, "prompt")].append(id)
    for key, thread in session.threads.items():
        if key != MAIN and thread.prompt:
            begun[thread.prompt].append(key)
    for prompt, keys in begun.items():
        if len(keys) == len(asked[prompt]) == 1:
            yield keys[0], asked[prompt][0]


def _spawned(session: Session, id: str, use: Use, key: str, sidecar: Link) -> Child:
    said = _said(session, id)
    name = _argument(use, "subagent_type") or sidecar.agent_type or said.agent_type
    child = Child(key, use.place.thread, use.place, name, _argument(use, "description"))
    child.name = name or ("workflow" if use.name == "Workflow" else None)
    child.prompt, child.spawn_id = _argument(use, "prompt"), id
    child.has_file = key in session.threads
    result = session.results.get(id)
    if result and said.status == "async_launched":
        names = (id, said.agent_id, said.task_id)
        notice = next((session.notices[n] for n in names if n and n in session.notices), None)
        if notice and notice.link:
            child.end, child.outcome = notice.place, _STATUSES.get(notice.link.status or "")
    elif result:
        child.end, child.outcome = result.place, _outcome(result)
    return child


def _outcome(result: Outcome) -> str:
    if result.denial:
        return "cancelled"
    return "failed" if result.failed else "completed"


def _said(session: Session, id: str) -> Link:
    result = session.results.get(id)
    return (result and result.link) or _NO_LINK


def _argument(use: Use, name: str) -> str | None:
    value = use.input.get(name) if isinstance(use.input, dict) else None
    return value if isinstance(value, str) and value else None


def _sidecar(transcript: str, key: str) -> Link:
    if not key.replace("-", "").replace("_", "").isalnum():
        return _NO_LINK
    folder = transcript.removesuffix(os.path.basename(transcript))
    try:
        text = first_bytes(f"{folder}agent-{key}.meta.json", _MOST_SIDECAR_BYTES)
    except OSError:
        return _NO_LINK
    return link_in(text.removeprefix(BOM))
