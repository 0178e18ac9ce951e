"""`farm prune`: freeing room in the database and in this machine's cache."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from farm.records.files import cache_dir
from farm.store import Store, pruning

# These files can be made again without a network. Downloaded runtimes and hosts' locks stay.
# Earlier versions filled the last three folders.
_CACHE_PATTERNS = (
    *("files/**/*", "unpacked/**/*", "computed/**/*.val", "computed/*.lock"),
    *("references/*", "calibrations/*", "bundles/*"),
)
# The cache serves every database on this machine, so a run of another may be using it.
_MAYBE_IN_USE = timedelta(days=1)


@dataclass(frozen=True)
class Freed:
    tensors: int
    files: int
    database_bytes: int
    cache_bytes: int
    thinned: int  # the results whose launches became summaries


def prune(
    store: Store, keep_days: float, dry_run: bool = False, thin_days: float | None = None
) -> Freed:
    now = datetime.now(UTC)
    before = now - timedelta(days=keep_days)
    thin_before = None if thin_days is None else now - timedelta(days=thin_days)
    plan = pruning.plan(store, before, thin_before)
    # The cache goes first, since the database may need the room to work in.
    cache_bytes = _prune_cache(min(before, now - _MAYBE_IN_USE), plan.needed, dry_run)
    if not dry_run:
        pruning.carry_out(store, plan)
    return Freed(
        tensors=sum(plan.tensors.values()),
        files=len(plan.files),
        database_bytes=sum(plan.files.values()),
        cache_bytes=cache_bytes,
        thinned=sum(map(len, plan.thinned.values())),
    )


def _prune_cache(before: datetime, needed: Collection[str], dry_run: bool) -> int:
    size_bytes = 0
    for path in [path for pattern in _CACHE_PATTERNS for path in cache_dir("").glob(pattern)]:
        with suppress(FileNotFoundError):  # Another prune was first.
            status = path.lstat()
            old = max(status.st_atime, status.st_mtime) < before.timestamp()
            if old and path.is_file() and path.name not in needed:
                if not dry_run:
                    path.unlink()
                size_bytes += status.st_size
    return size_bytes
