"""What is left of a result's launches after `farm prune` has thinned them."""

from collections.abc import Iterable
from dataclasses import dataclass

from sqlalchemy import Connection, select

from farm.records.launches import Launch
from farm.store import tables
from farm.store.encoding import decode

_COLUMNS = tables.launch_summaries.c


@dataclass(frozen=True)
class LaunchSummary:
    # For each timed launch, the fields of an `overview.Spread`.
    spreads: tuple[tuple[int, int, int, int, int, int, float | None, str], ...] = ()
    # A sustained launch with a few medians for its samples, and a few of its readings.
    sustained: Launch | None = None


def of_result(connection: Connection, result_id: int) -> LaunchSummary:
    """The result's summary, which is empty if its launches were not thinned."""
    content = connection.scalar(select(_COLUMNS.content).where(_COLUMNS.result_id == result_id))
    return decode(LaunchSummary, content) if content else LaunchSummary()


def of_runs(connection: Connection, run_ids: Iterable[int]) -> dict[int, LaunchSummary]:
    """The summaries of these runs' thinned results, by result id."""
    query = select(tables.launch_summaries).join(tables.results)
    rows = connection.execute(query.where(tables.results.c.run_id.in_(run_ids)))
    return {row.result_id: decode(LaunchSummary, row.content) for row in rows}
