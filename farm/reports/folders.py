"""Which folder a database's reports go into.

Runs go by their numbers, so two databases cannot share a folder. The first to write keeps the one
that was asked for, and each other gets a folder inside it.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from filelock import FileLock

from farm.records.errors import UsageError
from farm.records.files import write_atomically
from farm.records.runs import Run
from farm.store import Store, overview, runs

# It names the database's newest run. The database may move, but no other has that very run.
_OWNER = "database.txt"


@contextmanager
def claimed(store: Store, out_dir: Path) -> Iterator[Path]:
    """Give this database's folder. No other process writes reports under `out_dir` meanwhile."""
    out_dir.mkdir(parents=True, exist_ok=True)
    with FileLock(out_dir / ".lock"):
        places = (out_dir / f"database-{number}" if number > 1 else out_dir for number in count(1))
        folder = next(place for place in places if _is_open_to(store, place))
        if newest := overview.last_run(store):
            write_atomically(folder / _OWNER, [_stamp(newest).encode()])
        yield folder


def _is_open_to(store: Store, folder: Path) -> bool:
    if not (folder / _OWNER).is_file():
        return True
    stamp = (folder / _OWNER).read_text(errors="replace").strip()
    with suppress(ValueError, UsageError):
        return stamp == _stamp(runs.get(store, int(stamp.partition(" ")[0])))
    return False


def _stamp(run: Run) -> str:
    return f"{run.id} {run.kind} {run.started_at.isoformat()}"
