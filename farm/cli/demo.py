"""`farm demo`. Nothing is simulated: its runs are the commands that a user would type."""

import io
import json
import os
from contextlib import chdir, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import Any

import click

from farm.cli import options, run
from farm.records.errors import FarmError

# The demonstration must not reach a team's database, or write to the summary of a CI job.
_WITHHELD_VARIABLES = ("FARM_DB", "GITHUB_STEP_SUMMARY")
_STORY = {
    "v1": "Night 1: a classifier and a segmenter are measured on this machine.",
    "v2": "Night 2: the classifier is wider, and the segmenter's values are too large for fp16.",
}


@click.command("demo")
@click.argument("folder", required=False, type=Path)
@options.as_json
def command(folder: Path | None, as_json: bool) -> None:
    """Measure two versions of small models on this machine, and write a report.

    The second version has a slowdown and a wrong output, which farm finds. It needs no phone and
    no network, and writes into FOLDER, or else a new folder named farm-demo. It exits with 0.
    """
    from farm.workflows import demo

    folder = demo.prepare(folder)
    for name in _WITHHELD_VARIABLES:
        os.environ.pop(name, None)
    nights = []
    for version, story in _STORY.items():
        click.echo(f"{story}\n$ farm run {version}.toml", err=as_json)
        nights.append(_run_night(folder, version))
        click.echo(_night_text(nights[-1]), err=as_json)
    last = nights[-1]
    if not any(result["speed"] == "slower" for result in last["results"]):
        raise FarmError(
            f"The slowdown was not confirmed. Is this machine busy? See {last['report']}"
        )
    if as_json:
        document = {**last, "exit_code": 0, "folder": str(folder), "nights": nights}
        click.echo(json.dumps(document, indent=2))
        return
    click.echo(f"The models and suites are in {folder}. For your own, run `farm init FOLDER`.")
    click.echo(f"Report: {last['report']}")


def _run_night(folder: Path, version: str) -> dict[str, Any]:
    """The JSON document of `farm run`. Both nights share this process, and so start up once."""
    printed, log = io.StringIO(), io.StringIO()
    with chdir(folder), redirect_stdout(printed), redirect_stderr(log), suppress(SystemExit):
        run.command.main([f"{version}.toml", "--json"], standalone_mode=False)
    document: dict[str, Any] = json.loads(printed.getvalue())
    if not document["report"]:
        raise FarmError(f"`farm run {version}.toml` failed in {folder}:\n{log.getvalue().strip()}")
    return document


def _night_text(night: dict[str, Any]) -> str:
    lines = []
    for result in night["results"]:
        verdicts = [result["status"], result["accuracy"], result["speed"]]
        latency = f"{result['latency_ms']:.3f} ms" if result["latency_ms"] else ""
        words = ", ".join(word for word in verdicts if word)
        lines.append(f"{result['model']:<12}{result['delegate']:<14}{latency:>9}  {words}")
    for result in night["results"]:
        if result["fails"] or result["status"] != "ok":
            lines.append(f"{result['model']}, {result['delegate']}: {result['message']}")
    lines += [f"Incident {one['id']}: {one['title']}" for one in night["incidents"]]
    lines.append(f"Exit code {night['exit_code']}: {night['verdict']}")
    return "".join(f"  {line}\n" for line in lines)
