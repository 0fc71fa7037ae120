"""`keygen`, `seal` and `verify`."""

import json
from dataclasses import asdict
from pathlib import Path

import click

from shp_trace.core.errors import InputError
from shp_trace.core.text import counted, printable
from shp_trace.seal import keys
from shp_trace.seal.sealing import default_seal_path, seal_streams
from shp_trace.seal.verifying import Verdict, verify_chains, verify_seal

_FILE = click.Path(dir_okay=False, path_type=Path)
_EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.argument("name", default="shp-trace", type=click.Path(path_type=Path))
def keygen(name: Path) -> None:
    """Make an Ed25519 key pair for seals: NAME.key signs, and NAME.pub verifies.

    \b
    Example:  shp-trace keygen keys/audit
    """
    if name.is_dir():
        raise InputError(f"{name} is a folder. Name the pair too, as in {name / 'audit'}.")
    stem = name.with_suffix("") if name.suffix in (".key", ".pub") else name
    private, public = Path(f"{stem}.key"), Path(f"{stem}.pub")
    key = keys.write_key_pair(private, public)
    _say(f"Private key: {private} (keep it where the agents cannot read it)")
    _say(f"Public key:  {public} (give it to whoever verifies)")
    _say(f"Key id:      {keys.key_id(key)}")


@click.command()
@click.argument("target", type=click.Path(exists=True, path_type=Path))
@click.option("--key", required=True, type=_EXISTING_FILE, help="The private key, NAME.key.")
@click.option("-o", "--output", type=_FILE, help="Where the seal goes.  [default: TARGET.seal]")
def seal(target: Path, key: Path, output: Path | None) -> None:
    """Sign the lines of a JSONL stream, or of every stream in a folder.

    The streams do not change. An older seal is replaced only if they still match it.

    \b
    Example:  shp-trace seal events.jsonl --key keys/audit.key
    """
    output = output or default_seal_path(target)
    files = seal_streams(target, output, keys.read_private_key(key))
    lines = counted(sum(file.lines for file in files), "line")
    _say(f"Sealed {lines} of {counted(len(files), 'file')} in {output}")


@click.command()
@click.argument("target", type=click.Path(path_type=Path))
@click.option("--key", type=_EXISTING_FILE, help="The public key, NAME.pub.")
@click.option("--seal", "seal_path", type=_FILE, help="The seal.  [default: TARGET.seal]")
@click.option("--strict", is_flag=True, help="Also fail on unsealed and torn lines.")
@click.option("--format", "form", type=click.Choice(["table", "json"]), default="table")
def verify(target: Path, key: Path | None, seal_path: Path | None, strict: bool, form: str) -> None:
    """Find lines of a stream, or of a folder of them, that were edited, removed, added or moved.

    Without --key, this checks each stream's own hash chain. With it, this also checks the seal,
    which shows a cut tail, a rewritten chain and a missing file. Exit status 1: not verified.

    \b
    Examples:  shp-trace verify events.jsonl
               shp-trace verify logs --key keys/audit.pub
    """
    verdicts = _verdicts(target, key, seal_path)
    failed = [each for each in verdicts if each.fails or (strict and each.findings)]
    if form == "json":
        files = [{**asdict(each), "verified": each not in failed} for each in verdicts]
        result = {"verified": not failed, "sealed": bool(key), "files": files}
        click.echo(json.dumps(result, indent=2, default=str))
    else:
        for verdict in verdicts:
            _say_findings(verdict)
        _say(_failure(failed, verdicts) if failed else _success(verdicts))
    if failed:
        raise SystemExit(1)


def _verdicts(target: Path, key: Path | None, seal_path: Path | None) -> list[Verdict]:
    beside = default_seal_path(target)
    if key:
        if not (seal_path or beside).is_file():
            raise InputError(f"There is no seal at {seal_path or beside}. Name one with --seal.")
        return list(verify_seal(target, seal_path or beside, keys.read_public_key(key)))
    if seal_path:
        raise click.UsageError("--seal needs --key, the public key of whoever sealed.")
    if beside.is_file():
        click.echo(printable(f"Warning: {beside} is not checked without --key."), err=True)
    return list(verify_chains(target))


def _say_findings(verdict: Verdict) -> None:
    for finding in verdict.findings:
        place = f":{finding.line}" if finding.line else ""
        if finding.last_line != finding.line:
            place += f"-{finding.last_line}"
        _say(f"{verdict.path}{place}: {finding.kind}: {finding.message}")


def _failure(failed: list[Verdict], verdicts: list[Verdict]) -> str:
    return f"NOT VERIFIED: {len(failed):,} of {counted(len(verdicts), 'file')} failed."


def _success(verdicts: list[Verdict]) -> str:
    lines = sum(each.lines for each in verdicts)
    sealed = [each for each in verdicts if each.sealed_lines is not None]
    if not sealed:
        return (
            f"The chain holds over {counted(lines, 'line')} of {counted(len(verdicts), 'file')}. "
            "Only a seal shows a changed last line, a cut tail or a rewritten chain."
        )
    covered = sum(each.sealed_lines or 0 for each in sealed)
    return (
        f"Verified: {counted(covered, 'line')} of {counted(len(sealed), 'file')}, "
        f"as sealed at {sealed[0].sealed_at}."
        + (f" Unsealed: {counted(lines - covered, 'line')}." if lines > covered else "")
    )


def _say(text: str) -> None:
    click.echo(printable(text))
