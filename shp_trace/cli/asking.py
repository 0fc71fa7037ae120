"""What every command that reads inputs shares: its options, and how it prints."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import reduce
from typing import Any, TextIO, TypeVar

import click
import pyarrow as pa

from shp_trace.analysis import caveats
from shp_trace.analysis.opening import open_model
from shp_trace.analysis.owners import Owners
from shp_trace.core.prices import Prices
from shp_trace.core.progress import Progress
from shp_trace.core.text import printable
from shp_trace.core.workers import cores
from shp_trace.engine.model import Model
from shp_trace.engine.reading import Reading
from shp_trace.engine.scope import Scope
from shp_trace.engine.titles import Titles
from shp_trace.output.rows import Row, markdown_text, rows_of, write_csv, write_json, write_markdown
from shp_trace.output.screen import Screen
from shp_trace.output.table import table_lines
from shp_trace.readers.registry import READERS

Command = TypeVar("Command", bound=Callable[..., Any])
FORMATS = ("table", "json", "csv", "markdown")
_MOST_PROBLEMS = 20

inputs_argument = click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
usual_inputs = click.argument("inputs", metavar="[INPUT]...", nargs=-1)
source_option = click.option(
    "--source",
    multiple=True,
    type=click.Choice(list(READERS), case_sensitive=False),
    metavar="NAME",
    help=f"These logs only: {', '.join(READERS)}. May be repeated.",
)
prices_option = click.option(
    "--prices", metavar="FILE", help="Rates in TOML, tried before those of genai-prices."
)
memory_option = click.option(
    "--memory-limit", metavar="SIZE", help="Spill to disk past this, such as 2GB."
)
content_option = click.option(
    "--include-content", is_flag=True, help="Keep prompts, answers and tool text, redacted."
)
titles_option = click.option(
    "--no-titles", is_flag=True, help="Leave out the titles of conversations and children."
)
owners_option = click.option(
    "--owners",
    type=click.Path(exists=True, dir_okay=False),
    callback=lambda context, option, path: path and Owners(path),
    help="A CSV that gives projects, folders or labels an owner.",
)
prompts_option = click.option(
    "--include-content",
    "prompt_titles",
    is_flag=True,
    help="Show the start of a prompt, redacted, where no title was logged.",
)


def combined(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    return lambda command: reduce(lambda f, option: option(f), reversed(options), command)


_narrowing_options = combined(
    source_option,
    prices_option,
    click.option("--since", metavar="TIME", help="From this month, day or time on."),
    click.option("--until", metavar="TIME", help="Up to, and without, this one."),
    click.option("--tz", default="UTC", show_default=True, metavar="ZONE", help="The time zone."),
    click.option("--trace", metavar="ID", help="This trace or conversation only. A start will do."),
    titles_option,
    memory_option,
)
local_input_options = combined(inputs_argument, _narrowing_options)
input_options = combined(
    usual_inputs,
    _narrowing_options,
    click.option(
        "--engine",
        type=click.Choice(["duckdb", "spark"]),
        default="duckdb",
        help="Spark reads an archive.  [default: duckdb]",
    ),
)


def format_option(*more: str) -> Callable[[Command], Command]:
    choices = click.Choice([*FORMATS, *more])
    return combined(
        click.option("--format", type=choices, default="table", show_default=True),
        click.option("--all", "all_rows", is_flag=True, help="Do not shorten a long table."),
    )


@dataclass
class Asked:
    """Open inputs, and the way to answer on them."""

    model: Model
    notes: list[str]
    progress: Progress
    screen: Screen

    def answer(
        self,
        table: pa.Table,
        format: str,
        *,
        lines: Callable[[Iterable[Row]], Iterable[str]] | None = None,
        beside: Iterable[str] = (),
        out: TextIO | None = None,
    ) -> None:
        """Print rows, with `lines` as their form for people, and the sentences `beside` them."""
        beside = list(beside)
        self.warn_of_problems()
        out = out or sys.stdout
        columns = table.column_names
        rows = rows_of(table, self.model.scope.zone)
        if format == "table":
            text = lines(rows) if lines else table_lines(columns, rows, self.screen)
            out.writelines(f"{line}\n" for line in text)
            for sentence in beside:
                out.writelines(f"{line}\n" for line in ["", *self.screen.wrapped(sentence)])
        elif format == "markdown":
            write_markdown(columns, rows, out)
            out.writelines(f"\n{markdown_text(sentence)}\n" for sentence in beside)
        else:
            write_json(rows, out) if format == "json" else write_csv(columns, rows, out)
            warn(beside)
        out.flush()

    def left_out(self, totals: Mapping[str, Any] | None = None) -> list[str]:
        """Say what a total over these inputs leaves out."""
        totals = totals or self.model.rows("SELECT * FROM totals")[0]
        return caveats.left_out(self.model, totals)

    def warn_of_problems(self) -> None:
        """Name each problem of the input on stderr, as file:line."""
        problems = self.model.rows(
            "SELECT *, count(*) OVER () AS problems FROM problems "
            f"ORDER BY file, line, cause LIMIT {_MOST_PROBLEMS}"
        )
        self.progress.clear()
        warn(f"{p['file']}:{p['line']}: {'skipped: ' * p['skipped']}{p['cause']}" for p in problems)
        if problems and (more := problems[0]["problems"] - len(problems)):
            warn([f"... and {more:,} more; `shp-trace query input_problems` lists them all."])
        warn(self.notes)


@contextmanager
def asked(
    options: Mapping[str, Any],
    *,
    data: bool = True,
    hashes: bool = False,
    tools: bool = True,
    descriptions: bool = True,
    user_sql: bool = False,
    only: Iterable[str] = (),
    carried: Iterable[str] = (),
) -> Iterator[Asked]:
    """Open the inputs that the options name. `only` is every table that will be read, if known."""
    scope = Scope.of(options["since"], options["until"], options["tz"], options["trace"])
    prices = Prices(options["prices"])
    with ExitStack() as stack:
        progress = stack.enter_context(Progress())
        titles = titles_for(options["no_titles"], options.get("prompt_titles", False))
        content = options.get("include_content", False) or titles == "prompts"
        reading = Reading(
            data or content,
            hashes,
            content,
            options["memory_limit"],
            options.get("engine", "duckdb"),
            progress,
            cores(),
            tools,
            titles,
            options.get("source", ()),
            os.environ,
            descriptions,
            user_sql,
        )
        model, notes = open_model(options["inputs"], scope, prices, reading, stack, carried)
        model.on_step = lambda name: progress.step(f"Working out {name.removeprefix('all_')}")
        if only and not scope.has_range:
            model.build([*only, "problems"], once=True)
        if scope.trace is not None and not model.rows("SELECT 1 FROM trees_in_scope LIMIT 1"):
            notes.append(f"No tree has the trace id {scope.trace}, or an id that begins so.")
        screen = Screen.of(sys.stdout, all_rows=options.get("all_rows", False))
        yield Asked(model, notes, progress, screen)


def titles_for(no_titles: bool, prompt_titles: bool = False) -> Titles:
    return "none" if no_titles else "prompts" if prompt_titles else "logged"


def warn(sentences: Iterable[str]) -> None:
    for sentence in sentences:
        print(printable(sentence), file=sys.stderr)
