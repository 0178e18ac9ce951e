"""How a command that made a run ends: reports, the summary or JSON, and the exit code."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from farm.cli import summary, verdict_files
from farm.records.errors import FarmError, UsageError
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
        files = {"--markdown": self.markdown, "--junit": self.junit}
        for place in filter(None, (self.out, *files.values())):
            is_file = place in files.values()
            if is_file and place.exists() and not place.is_file():
                continue  # a device or a pipe, such as /dev/stdout
            folder = place.parent if is_file else place
            existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
            if not (existing.is_dir() and os.access(existing, os.W_OK)):
                raise UsageError(f"{existing} is not a folder that can be written. Name another.")
        # A command that is killed must not leave the last one's verdict behind.
        earlier = {option: path for option, path in files.items() if path and path.is_file()}
        verdict_files.write_no_verdict(earlier, "The command did not measure to its end.")


def conclude(store: Store, run_id: int, output: Output) -> NoReturn:
    outcome = runs.outcome(store, run_id, profiles=False)
    exit_code, report = outcome.exit_code, None

    @contextmanager
    def writing(place: object, advice: str = "Name another place.") -> Iterator[None]:
        """A file that cannot be written costs neither a finding nor the other outputs."""
        nonlocal exit_code
        try:
            yield
        except OSError as error:
            reason = error.strerror or error
            print(f"Error: {place} could not be written: {reason}. {advice}", file=sys.stderr)
            exit_code = exit_code or FarmError.exit_code

    for path, module in ((output.junit, junit), (output.markdown, markdown)):
        if path:
            with writing(path):
                verdict_files.write(path, module.render(outcome))
    if step_summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        with (
            writing(step_summary, "GITHUB_STEP_SUMMARY names it."),
            Path(step_summary).open("a", encoding="utf-8") as stream,
        ):
            stream.write(markdown.render(outcome))
    with writing(f"The report in {output.out}", f"`farm report {run_id} --out DIR` tries again."):
        report = html.write_run(store, run_id, output.out).absolute()
    if output.as_json:
        print_json(document.of_outcome(outcome, report) | {"exit_code": exit_code})
    else:
        summary.show(outcome, report)
    sys.exit(exit_code)


def print_json(content: Any) -> None:
    print(json.dumps(content, indent=2, default=str))
