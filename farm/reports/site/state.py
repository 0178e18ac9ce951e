"""What a site remembers in its `site-data` folder, so that a night need not read the past again."""

import hashlib
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Self, TypeVar

from farm.records.files import write_atomically
from farm.records.runs import Run
from farm.reports import labels
from farm.reports.budgets import Room
from farm.reports.phones import Concern
from farm.reports.summary import Verdict
from farm.store.encoding import decode, encode

T = TypeVar("T")
_STATE = "site-data/site.json"


@dataclass(frozen=True)
class RunEntry:
    run: Run
    verdict: Verdict
    cases: int
    failing: int
    counts: dict[str, int]
    simulated: bool  # some of its devices are
    compared: bool  # the verdict is that of a replay against its baseline
    has_report: bool


@dataclass(frozen=True)
class BudgetUse:
    """One budget of one model, and the case that has the least room in it."""

    room: Room
    case: str
    run: int
    result: int
    cases: int
    broken: int


@dataclass(frozen=True)
class ModelEntry:
    name: str
    owner: str
    measured_at: datetime
    counts: dict[str, int]  # of its latest results by state, worst first
    shipped: tuple[str, ...]  # the delegates to ship, on one chip or another
    budgets: tuple[BudgetUse, ...]

    @property
    def page(self) -> str:
        """Its page's path. A name that some file system might change or confuse gets a hash."""
        slug = re.sub(r"[^a-z0-9_-]+", "-", self.name.lower())[:80]
        if slug != self.name:
            slug += "-" + hashlib.sha256(self.name.encode()).hexdigest()[:8]
        return f"models/{slug}/index.html"

    @property
    def severity(self) -> int:
        return min(map(labels.SEVERITY.__getitem__, self.counts), default=len(labels.SEVERITY))


@dataclass(frozen=True)
class DeviceEntry:
    """How a device did in the last nightly run that used it."""

    run: int
    started_at: datetime
    concerns: tuple[Concern, ...]


@dataclass
class SiteState:
    last_run: int = 0  # the highest number that the site has caught up with
    unfinished: set[int] = field(default_factory=set)  # runs that were going on when written
    archives: set[int] = field(default_factory=set)  # the first number of each page of runs
    comparisons: list[tuple[int, int]] = field(default_factory=list)  # newest first
    models: dict[str, ModelEntry] = field(default_factory=dict)
    devices: dict[str, DeviceEntry] = field(default_factory=dict)


@dataclass
class Site:
    folder: Path
    state: SiteState
    coming: Collection[int] = ()  # the runs whose reports are being written

    @classmethod
    def open(cls, folder: Path) -> Self:
        return cls(folder, _read(SiteState, folder / _STATE) or SiteState())

    @staticmethod
    def exists(folder: Path) -> bool:
        return (folder / _STATE).is_file()

    def save(self) -> None:
        write_atomically(self.folder / _STATE, [encode(self.state).encode()])

    def has_report(self, run_id: int) -> bool:
        return run_id in self.coming or report_path(self.folder, run_id).is_file()

    def entry(self, run_id: int) -> RunEntry | None:
        return _read(RunEntry, self._entry_path(run_id))

    def save_entry(self, entry: RunEntry) -> None:
        write_atomically(self._entry_path(entry.run.id), [encode(entry).encode()])

    def _entry_path(self, run_id: int) -> Path:
        return self.folder / "site-data" / "runs" / f"{run_id}.json"


def report_path(folder: Path, run_id: int) -> Path:
    return folder / "runs" / str(run_id) / "index.html"


def _read(kind: type[T], path: Path) -> T | None:
    """None if the file is missing or damaged. All that it held can be made again."""
    try:
        return decode(kind, path.read_bytes())
    except (FileNotFoundError, ValueError):
        return None
