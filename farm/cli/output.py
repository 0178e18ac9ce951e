"""How a command that made a run ends: reports, the summary or JSON, and the exit code."""

import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from farm.cli import summary
from farm.records.errors import FarmError, UsageError
from farm.records.files import write_atomically
from farm.reports import document, html, junit, markdown
from farm.store import Store, runs


@dataclass(frozen=True)
class Output:
    out: Path
    as_json: bool = False
    markdown: Path | None = None
    junit: Path | None = None

    def __post_init__(self) -> None:
        """A folder that cannot be written must not come to light after a night's work."""
        for folder in (self.out, *(file.parent for file in (self.markdown, self.junit) if file)):
            existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
            if not (existing.is_dir() and os.access(existing, os.W_OK)):
                raise UsageError(f"{existing} is not a folder that can be written. Name another.")


def conclude(store: Store, run_id: int, output: Output) -> NoReturn:
    outcome = runs.outcome(store, run_id, profiles=False)
    if output.junit:
        write_atomically(output.junit, [junit.render(outcome).encode()])
    if output.markdown:
        write_atomically(output.markdown, [markdown.render(outcome).encode()])
    if step_summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        with Path(step_summary).open("a", encoding="utf-8") as stream:
            stream.write(markdown.render(outcome))
    exit_code, report = outcome.exit_code, None
    try:
        report = html.write_run(store, run_id, output.out).absolute()
    except OSError as error:  # a full disk must not hide a finding
        retry = f"`farm report {run_id} --out DIR` writes it elsewhere."
        print(f"Error: the report could not be written: {error}. {retry}", file=sys.stderr)
        exit_code = exit_code or FarmError.exit_code
    if output.as_json:
        print_json(document.of_outcome(outcome, report) | {"exit_code": exit_code})
    else:
        summary.show(outcome, report)
    sys.exit(exit_code)


def print_json(content: Any) -> None:
    print(json.dumps(content, indent=2, default=str))
