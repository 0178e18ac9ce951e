"""When each case was last measured, and how that went."""

import json
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Select, func, select

from farm.records.cases import CaseKey
from farm.records.findings import Assessment, BudgetCheck
from farm.records.results import RAN
from farm.store import cases, recipes, tables
from farm.store.database import Store
from farm.store.encoding import decode


@dataclass(frozen=True)
class Latest:
    measured_at: datetime
    duration_s: float | None  # of all its launches; None for an imported result
    accuracy: str | None
    unconfirmed: bool = False  # it seemed worse than history, and nothing has settled that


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
        *cases.KEY_COLUMNS,
        *(results.measured_at, results.accuracy, results.verdicts),
        duration.label("duration_s"),
    ).join_from(tables.cases, tables.results, results.id == last.scalar_subquery())
    with store.reading() as connection:
        return {
            cases.key_of(row): Latest(
                row.measured_at,
                row.duration_s,
                row.accuracy,
                _is_unconfirmed(row.verdicts),
            )
            for row in connection.execute(query)
        }


def was_unconfirmed(store: Store, result_id: int) -> bool:
    """Whether the last nightly result of this result's case left a suspicion unconfirmed."""
    with store.reading() as connection:
        row = connection.execute(_previous(result_id, tables.results.c.verdicts)).first()
    return row is not None and _is_unconfirmed(row.verdicts)


def budgets_before(store: Store, result_id: int) -> tuple[tuple[BudgetCheck, ...], bool]:
    """How a result's case last stood with its budgets, and whether its files were the same then."""
    query = _previous(result_id, tables.assessments.c.content, tables.results.c.recipe)
    query = query.join(tables.assessments, tables.assessments.c.result_id == tables.results.c.id)
    with store.reading() as connection:
        if (row := connection.execute(query).first()) is None:
            return (), False
        found = recipes.fingerprints(connection, {row.recipe, row.own_recipe})
    return decode(Assessment, row.content).budgets, len(set(found.values())) == 1


def _previous(result_id: int, *wanted: ColumnElement[Any]) -> Select[Any]:
    """The query for the last nightly result with timings that a result's case had before it."""
    columns, own = tables.results.c, tables.results.alias()
    return (
        select(*wanted, own.c.recipe.label("own_recipe"))
        .select_from(tables.results.join(tables.runs))
        .join(own, (own.c.id == result_id) & (own.c.case_id == columns.case_id))
        .where(tables.runs.c.kind == "nightly", columns.id < result_id, columns.status.in_(RAN))
        .order_by(columns.measured_at.desc())
        .limit(1)
    )


def _is_unconfirmed(verdicts: str | None) -> bool:
    return "inconclusive" in json.loads(verdicts or "{}").values()
