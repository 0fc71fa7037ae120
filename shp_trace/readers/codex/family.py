"""Tells a Sink of threads that spawned or forked each other, with each call once."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from shp_trace.core.usage import Usage
from shp_trace.readers.calls import calls_of
from shp_trace.readers.codex.counts import Counted
from shp_trace.readers.codex.rollout import Failure, Rollout
from shp_trace.readers.codex.settings import host_of
from shp_trace.readers.codex.titles import indexed_title
from shp_trace.readers.decoding import text_at, value_at
from shp_trace.readers.protocol import Agent, Call, Doubt, Sink
from shp_trace.readers.refusals import refused_call
from shp_trace.readers.totals import CUT_SHORT, SOURCE_TOTAL

_GAP = Doubt(
    SOURCE_TOTAL,
    "at_least",
    "Codex's running total is above the calls in its rollout, so lines are missing. "
    "Read a whole copy of the file.",
)
_NO_USAGE = Doubt(
    "no_usage",
    "at_least",
    "Codex worked, and logged no tokens for it. Its provider has to report usage.",
)
_BROKEN_OFF = Doubt(
    "no_usage",
    "at_least",
    "A Codex call was interrupted, or is still running, and has no tokens on record. "
    "The provider's bill has them.",
)
_NO_REVIEW = Doubt(
    "no_usage",
    "at_least",
    "Codex ran a review, whose rollout is not in the input or does not name its parent. "
    "With the whole `sessions` folder, its cost is in the total.",
)
_REVIEW_MODEL = Doubt(
    "replayed_model",
    "estimate",
    "A Codex review's calls were passed on without their model. Add the review's own rollout.",
)
_COMPACTED = Doubt(
    "no_usage",
    "at_least",
    "Older versions of Codex log no tokens for a compaction by the server. Newer ones do.",
)
_REPLAYED_MODEL = Doubt(
    "replayed_model",
    "estimate",
    "A Codex fork replays calls without their model, so its own was taken. "
    "Add the rollout that it was forked from.",
)
_STATUS = re.compile(r"status:? (\d{3})\b")
_REFUSALS = re.compile("limit|exceeded|unauthorized|bad_request|overloaded|policy")
_REVIEW, _MINUTE_NS = "review", 60 * 10**9
_UNIQUE_ID_CHARS = 24  # Early versions number their turns, and some servers their responses.


class Family:
    def __init__(self, rollouts: Iterable[Rollout]) -> None:
        # A thread has more files once it is archived, or reverted to an earlier turn.
        self._threads: defaultdict[str, list[Rollout]] = defaultdict(list)
        for each in sorted(rollouts, key=lambda r: (r.first.time_ns or 0, -r.last.line)):
            self._threads[each.header.id].append(each)
        self._sources = {id: {id, *self._climb(id, _source)} for id in self._threads}
        self._origins = {id: self._origin(id) for id in self._threads}
        self._responses: set[tuple[str, tuple[int, int]]] = set()
        self._marks: defaultdict[str, list[tuple[str, str | None]]] = defaultdict(list)
        self._told: set[tuple[object, ...]] = set()
        self._heard_ns = dict(sorted(self._heard()))

    def _heard(self) -> Iterator[tuple[str, int]]:
        """Give threads with a time at which their kin show them at work."""
        files = [file for files in self._threads.values() for file in files]
        spawned = {child for file in files for child in file.spawns}
        for file in files:
            yield from file.completions.items()
            if file.header.parent and file.header.id not in spawned:
                yield file.header.parent, file.first.time_ns or 0

    def tell(self, out: Sink) -> None:
        # What a fork replays belongs to the first that has it, so the forked go before their forks.
        for id in sorted(self._threads, key=lambda id: len(self._sources[id])):
            files, root = self._threads[id], self._root(id)
            top = self._threads.get(root, files)[0]
            out.conversation(root, top.first.time_ns or 0, bool(top.header.forked_from))
            has_calls = [self._tell_calls(file, out) for file in files]
            agent = _agent(files, any(has_calls), self._heard_ns.get(id, 0))
            if not agent.doubt and self._lacks_review(id):
                agent.doubt = _NO_REVIEW
            out.agent(files[0].first, agent)
            for file in files:
                self._tell_rest(file, out)

    def _lacks_review(self, id: str) -> bool:
        files = self._threads[id]
        if not (begun := {at for file in files for at in file.reviews}):
            return False
        begun -= {call.review_ns for file in files for call in file.calls}
        headers = (each[0].header for each in self._threads.values())
        return len(begun) > sum(h.parent == id and h.name == _REVIEW for h in headers)

    def _climb(self, id: str, step: Callable[[Rollout], str | None]) -> Iterator[str]:
        seen = {id}
        while id in self._threads and (above := step(self._threads[id][0])) and above not in seen:
            seen.add(id := above)
            yield id

    def _root(self, id: str) -> str:
        line = [id, *self._climb(id, lambda rollout: rollout.header.parent)]
        if line[-1] in self._threads:
            return line[-1]
        return self._threads[line[-2]][0].header.root or line[-1]

    def _origin(self, id: str) -> str:
        """Give the oldest thread that this one is known to be a fork of, or else itself."""
        line = [id, *self._climb(id, _forked_from)]
        oldest = next(self._threads[each][0] for each in reversed(line) if each in self._threads)
        return oldest.ancestors[-1] if oldest.ancestors else line[-1]

    def _tell_calls(self, file: Rollout, out: Sink) -> bool:
        id, host = file.header.id, host_of(file.header.provider)
        for counted in file.calls:
            if self._is_copy(counted, id):
                continue
            call = self._call(counted, id)
            call.usage.provider = host
            if not counted.model and file.model:
                call.model, call.doubts = file.model, [_REPLAYED_MODEL]
            if counted.review_ns:
                call.secondary, call.doubts = True, [_REVIEW_MODEL]
            call.request_id = _review_id(counted, file) or call.request_id
            for each in calls_of(call, counted.reading):
                out.call(counted.place, each)
        return any(not each.inherited for each in file.calls)

    def _call(self, counted: Counted, id: str) -> Call:
        turn, response_id = counted.turn or "", counted.response_id
        scope = turn if len(turn) >= _UNIQUE_ID_CHARS else f"{self._origins[id]}{turn}"
        # A store knows a replay by this, when the file that it was first read from is gone.
        request_id = counted.mark and f"codex:{scope}:{counted.mark}"
        if response_id and len(response_id) >= _UNIQUE_ID_CHARS:
            key = f"{response_id}:{counted.size[0]}"
        elif request_id and not response_id:
            key = request_id
        else:
            key = f"{id}:{response_id}:{counted.place.time_ns}:{counted.size[0]}"
        usage, secondary = counted.reading.usage, counted.inherited
        call = Call(key, id, counted.model, usage, response_id, request_id, secondary=secondary)
        call.instrumentation = None if response_id else "codex"
        return call

    def _is_copy(self, call: Counted, id: str) -> bool:
        holders = self._marks[call.mark] if call.mark else []
        if call.response_id:
            is_copy = (call.response_id, call.size) in self._responses
            self._responses.add((call.response_id, call.size))
        elif call.mark:
            is_copy = any(
                (holder in self._sources[id] or self._origins[holder] == self._origins[id])
                and (turn == call.turn or None in (turn, call.turn))
                for holder, turn in holders
            )
        else:
            is_copy = not self._is_new(id, call.place.time_ns, call.size)
        if not is_copy:
            holders.append((id, call.turn))
        return is_copy

    def _is_new(self, *key: object) -> bool:
        known = key in self._told
        self._told.add(key)
        return not known

    def _tell_rest(self, file: Rollout, out: Sink) -> None:
        id, origin = file.header.id, self._origins[file.header.id]
        for child, spawn in file.spawns.items():
            if child not in self._threads and self._is_new(child):
                missing = Agent(child, id, spawn.task, child=True, end=spawn.place)
                missing.title, missing.secondary = spawn.task, True
                out.agent(spawn.place, missing)
        for failure in file.failures:
            when = failure.turn or failure.place.time_ns
            if self._is_new(origin, when) and (call := _failed_call(failure, id)):
                out.call(failure.place, call)
        for key, (place, use) in file.tools.uses.items() if file.tools else ():
            if self._is_new(origin, key, use.tool):
                use.key, use.agent = f"{id}:{key}", id
                out.tool(place, use)


def _review_id(call: Counted, file: Rollout) -> str | None:
    """Some versions count a review in its parent's rollout too, and neither names the other."""
    is_lone_review = file.header.name == _REVIEW and not file.header.parent
    began_ns = file.first.time_ns if is_lone_review else call.review_ns
    if not (began_ns and call.mark):
        return None
    total = call.mark.split(":")[:3]
    return ":".join(["codex", _REVIEW, str(began_ns // _MINUTE_NS), *total])


def _forked_from(rollout: Rollout) -> str | None:
    return rollout.header.forked_from or next(iter(rollout.ancestors), None)


def _source(rollout: Rollout) -> str | None:
    """Some versions do not say that a child began as a fork of its parent."""
    return _forked_from(rollout) or rollout.header.parent


def _agent(files: list[Rollout], has_calls: bool, heard_ns: int) -> Agent:
    header, latest = files[0].header, max(files, key=lambda file: file.last.time_ns or 0)
    agent = Agent(header.id, header.parent, header.name, child=bool(header.parent))
    agent.end, agent.prompt = latest.last, files[0].prompt
    agent.project = agent.folder = header.cwd
    if agent.child:
        agent.title = header.task
        agent.end = None if latest.outcome == "unfinished" else latest.last
        agent.outcome = latest.outcome if agent.end else None
    else:
        agent.name = header.name or "codex"
        agent.title = indexed_title(latest.source.path, header.id) or latest.title
    agent.grants = sorted(set().union(*(file.grants for file in files))) or None
    is_open = latest.outcome == "unfinished" or not (latest.outcome or has_calls)
    if any(file.counts.has_gap for file in files):
        agent.doubt = _GAP
    elif is_open and heard_ns > (latest.last.time_ns or 0):
        agent.doubt = CUT_SHORT
    elif any(file.compacted_unseen for file in files):
        agent.doubt = _COMPACTED
    elif any(file.has_uncounted_work or (file.work.is_seen and not has_calls) for file in files):
        agent.doubt = _NO_USAGE
    elif any(file.work.has_broken_call for file in files):
        agent.doubt = _BROKEN_OFF
    elif not has_calls and agent.child and agent.end:
        agent.cost_usd = 0
    return agent


def _failed_call(failure: Failure, agent: str) -> Call | None:
    """Give the call that ended a turn, unless the fault was not a call's."""
    said = text_at(failure.error, "message") or text_at(failure.error) or ""
    info = value_at(failure.error, "codex_error_info")
    kind, detail = next(iter(info.items()), ("", None)) if type(info) is dict else (info, None)
    found = _STATUS.search(said)
    status = value_at(detail, "http_status_code") or (found and int(found[1]))
    key = f"{agent}:failed:{failure.turn or failure.place.time_ns}"
    named = kind if isinstance(kind, str) and _REFUSALS.search(kind) else None
    if not status and said.startswith("{"):
        status = 400  # Codex gives the body of that reply as it came, and words every other.
    if status or named:
        return refused_call(key, agent, failure.model, status, said.split(", url: ")[0], named)
    if said.startswith("stream disconnected") and "error sending request" not in said:
        return Call(key, agent, failure.model, Usage(), error_code="stream_error")
    return None
