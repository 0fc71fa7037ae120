"""The seam between a format and the tables: a `Reader` tells a `Sink` what its files hold."""

import hashlib
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol, runtime_checkable

from msgspec import Struct

from shp_trace.core.resources import Access
from shp_trace.core.usage import Usage

Part = Literal["tools", "accesses", "data", "content", "hashes", "descriptions"]
"""What a question may do without: tool calls, what they touched, the fields that have no column,
prompts and answers, the hashes and secrets of lines, and the schema's `DESCRIPTIONS`."""


class SourceTraits(NamedTuple):
    """All that the store and the SQL know of a format. Each is a column of `sources`."""

    rank: int
    """Of two copies of a call, the one from the lower rank counts."""
    cost_step_usd: Decimal = Decimal("0.000001")
    """What its stated costs may be rounded to."""
    chained: bool = False
    """Its lines are records as they were written, each of which may hash the one before."""
    appendable: bool = False
    """Each line stands alone, so a file that has grown is read from where it was left."""
    scattered: bool = False
    """A trace may lie in any files, so its parts are held until all have been read."""
    stands_in: bool = False
    """It shows some calls and sums the rest, so it gives way to any other record of its run."""


class Claim(Struct, frozen=True, gc=False):
    """A reader's word that a file is in its format."""

    group: str | None = None
    """Files with the same group are read together. With none, a file stands alone."""
    by_line: bool = True
    """The format has one record on each line."""
    kin: tuple[str, ...] = ()
    """Other groups that it speaks of or repeats. Those that are found are read with it."""


class Resume(NamedTuple):
    """Where an earlier reading stopped: in which line, and with how much of that line read."""

    offset: int
    line: int
    begun: bytes


class Source(Struct, gc=False):
    """One log file, and what reading has found out about it."""

    path: str
    """No `Path`, since making and sending one costs more than reading a small file."""
    file: str
    format: str
    group: str | None = None
    source_id: int = 0
    stored: int = 0
    """The file's size when it was found."""
    resume: Resume | None = None
    """Set where a store already holds the beginning."""
    size: int = 0
    lines: int = 0
    """Lines with a line end."""
    digest: Any = None
    sha256: str | None = None
    keys: Sequence[str] | None = None
    """Of rows that change in place, oldest first. A later copy that has them all replaces it."""

    @contextmanager
    def being_read(self, hashed: bool) -> Iterator[None]:
        if hashed:
            self.digest = self.digest or hashlib.sha256()
        yield
        self.sha256, self.digest = self.digest and self.digest.hexdigest(), None

    def seen(self, chunk: bytes) -> None:
        """Take note of the next piece of the content."""
        self.size += len(chunk)
        if self.digest:
            self.lines += len(chunk) - len(chunk.replace(b"\n", b""))  # Quicker than count.
            self.digest.update(chunk)


class Place(Struct, gc=False):
    """Where and when something was logged."""

    source_id: int
    line: int
    time_ns: int | None = None
    text: bytes | None = None
    """The line, for the Sink to hash. Needed for a problem, and where hashes are wanted."""
    line_hash: str | None = None
    position: int | None = None
    """The number of a held part, which keeps its events' ids when it is assembled again."""
    secrets: str | None = None


class Doubt(NamedTuple):
    """Why an amount is not exact, and which way it may be off."""

    code: str
    certainty: Literal["at_least", "at_most", "estimate"]
    advice: str
    """The cause and its cure for this source, in the same words for all like cases."""


class Agent(Struct, gc=False):
    """A conversation's top agent, or with `child` one that another spawned."""

    key: str
    parent: str | None = None
    name: str | None = None
    child: bool = False
    end: Place | None = None
    outcome: str | None = None
    code: str | None = None
    reason: str | None = None
    cost_usd: Decimal | float | None = None
    """0 for a child that is known to have made no call of its own."""
    doubt: Doubt | None = None
    """It spent more than the calls on record show."""
    description: str | None = None
    project: str | None = None
    labels: Mapping[str, str] | None = None
    grants: Sequence[str] | None = None
    """What it may use, as `tool:NAME`, `tool:*` or `sandbox:LEAVE`."""
    guards: Sequence[str] | None = None
    prompt: str | None = None
    answer: str | None = None
    copy_key: str | None = None
    """What a copy in another conversation would share with it."""
    secondary: bool = False
    """Where there is a copy, that is the one to count."""
    title: str | None = None
    """The short name that the program logged, and never the prompt. `description` stands in."""
    folder: str | None = None
    """The working folder that it started in, where a policy's relative rules start."""
    conversation: str | None = None
    """Its program's id, for the top agent of a trace that has an id of its own."""


class Call(Struct, gc=False):
    """One model call, placed at its answer. `agent` is its agent's key."""

    key: str
    agent: str
    model: str | None
    usage: Usage
    response_id: str | None = None
    request_id: str | None = None
    start: Place | None = None
    finish_reason: str | None = None
    incomplete: bool = False
    cost_usd: Decimal | float | None = None
    shared_usd: Decimal | None = None
    """Its part of a cost that is stated for many calls. See `readers.totals`."""
    shared_by: str | None = None
    status_code: int | None = None
    error_code: str | None = None
    instrumentation: str | None = None
    """What wrote its span, or a log that has no response id. Calls with no id in common can be
    one call only if this differs."""
    doubts: Sequence[Doubt] = ()
    secondary: bool = False
    reason: str | None = None
    """What the server said when it refused the call."""


class ToolUse(Struct, gc=False):
    """One tool call, placed at its start. `end` is where its result is."""

    key: str
    agent: str
    tool: str | None
    call_id: str | None = None
    end: Place | None = None
    executed: bool | None = None
    failed: bool | None = None
    code: str | None = None
    """Why it was denied."""
    reason: str | None = None
    arguments: str | None = None
    result: str | None = None
    copy_key: str | None = None
    secondary: bool = False
    accesses: Sequence[Access] | None = None
    """From `core.accesses.accesses_of`, if they are wanted. None says that they are not known."""
    alike: Hashable = None
    """Equal for calls with the same arguments, such as their hash. It is compared, never kept."""


class Sink(Protocol):
    """Derives ids, checks numbers, redacts, drops what is not wanted, and batches."""

    def wants(self, part: Part) -> bool: ...

    def conversation(self, id: str, ended_ns: int = 0, forked: bool = False) -> None:
        """Begin a conversation, whose trace and span ids derive from its id and from the keys.

        Of copies in two conversations, the one that is no fork counts, or else that ended first.
        """

    def trace(self, trace_id: str) -> None:
        """Begin a trace whose keys are span ids already."""

    def agent(self, at: Place, agent: Agent) -> None: ...

    def call(self, at: Place, call: Call) -> None: ...

    def tool(self, at: Place, use: ToolUse) -> None: ...

    def problem(self, at: Place, code: str, cause: str, *, skipped: bool = False) -> None: ...

    def passed_over(self, what: str) -> None:
        """Count one more record of an unknown type, such as a "transcript line", for a note."""

    def later(self, job: Callable[[], None]) -> None:
        """Do this after the next few groups are read. Like work is quicker when done together."""

    def scan(self, source: Source, first: int, lines: list[bytes]) -> None:
        """Note each of these lines that holds a secret."""

    def lines(self, source: Source, first: int, text: bytes) -> None:
        """Take lines of a stream as they were written, with line feeds between them."""

    def record(self, at: Place, record: Mapping[str, Any]) -> None:
        """Take one record of a stream, which has been through `stream.records.clean`."""


class Format(Protocol):
    format: str
    traits: SourceTraits

    def homes(self, env: Mapping[str, str]) -> Iterable[Path]:
        """Say where this program keeps its logs. A name may hold `*`."""

    def claims(self, head: bytes, path: str) -> Claim | None:
        """Know a file by what is particular to the format.

        `head` is the first bytes of a binary file. Of a text file it is each of the first lines
        in turn, and then its first bytes.
        """


class Reader(Format, Protocol):
    def read(self, group: Sequence[Source], out: Sink) -> None:
        """Read one conversation, or one file that stands alone."""


class Unpacked(NamedTuple):
    """One conversation, copied out of a database. `keys` become those of its `Source`."""

    id: str
    path: Path
    keys: Sequence[str]


@runtime_checkable
class Unpacker(Protocol):
    """What the reader of a database does too, so that each conversation is a source."""

    def unpack(self, path: Path, name: str, folder: Path) -> Iterable[Unpacked]: ...


class Document(NamedTuple):
    """A stretch of a file that can be decoded alone, with the function that does so."""

    line: int
    content: bytes
    """Empty if it is left in the file for `decode` to fetch."""
    decode: Callable[[int, bytes], Any]


class Fault(NamedTuple):
    """A problem, as it was found where there is no Sink."""

    line: int
    line_hash: str | None
    code: str
    cause: str
    skipped: bool
    once: bool = False
    """It is worth saying only once of a file."""


class Found(NamedTuple):
    parts: list[tuple[str, int, str | None, bytes, Any]]
    """Each has its trace, line and hash, the JSON to hold, and what `part_in` makes of that."""
    rooted: set[str]
    """The traces whose root is among them."""
    faults: list[Fault]


class Assembler(Format, Protocol):
    """The reader of a scattered format, whose three steps may be in different processes."""

    def documents_in(self, source: Source, out: Sink) -> Iterator[Document]: ...

    def parts_in(self, documents: Iterable[Document], wanted: frozenset[Part]) -> Found: ...

    def part_in(self, held: str) -> Any: ...

    def assemble(self, trace_id: str, parts: Sequence[tuple[Place, Any]], out: Sink) -> None: ...
