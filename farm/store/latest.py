"""When each case was last measured, and how that went."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import func, select

from farm.records.cases import CaseKey
from farm.store import cases, tables
from farm.store.database import Store


@dataclass(frozen=True)
class Latest:
    measured_at: datetime
    duration_s: float | None  # of all its launches; None for an imported result
    accuracy: str | None


def of_cases(store: Store, before_run: int = 0) -> dict[CaseKey, Latest]:
    """Each case's last nightly result, leaving out the run `before_run`."""
    earlier, runs = tables.results.alias(), tables.runs.c
    last = (
        select(earlier.c.id)
        .join(tables.runs)
        .where(earlier.c.case_id == tables.cases.c.id, earlier.c.measured_at.is_not(None))
        .where(runs.kind.in_(("nightly", "import")), runs.id != before_run)
        .order_by(earlier.c.measured_at.desc())
        .limit(1)
        .correlate(tables.cases)
    )
    results, launches = tables.results.c, tables.launches.c
    duration = select(func.sum(launches.duration_s)).where(launches.result_id == results.id)
    query = select(
        *cases.KEY_COLUMNS, results.measured_at, results.accuracy, duration.label("duration_s")
    ).join_from(tables.cases, tables.results, results.id == last.scalar_subquery())
    with store.reading() as connection:
        return {
            cases.key_of(row): Latest(row.measured_at, row.duration_s, row.accuracy)
            for row in connection.execute(query)
        }
