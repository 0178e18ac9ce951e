"""Results, planned and measured. Each part of a result is written on its own."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from sqlalchemy import ColumnElement, Connection, Table, bindparam, null, select, update

from farm.records.cases import Case, CaseKey
from farm.records.errors import UsageError
from farm.records.explanations import Explanation
from farm.records.findings import Assessment
from farm.records.metrics import LATENCY, Estimate
from farm.records.results import NotRun, Provenance, Result
from farm.store import cases, tables
from farm.store.database import Store
from farm.store.encoding import decode, encode
from farm.store.profiles import operators, packed

_COLUMNS = tables.results.c
# The fields of Result, and of its provenance, that are also columns under their own names.
_PLAIN = ("status", "measured_at", "launches")
_PROVENANCE = (
    *("model_sha256", "runtime_sha256", "runner_sha256", "inputs_sha256"),
    *("runtime_name", "build", "device_state", "method"),
)
_UNASSESSED = Assessment()


def save(store: Store, *results: Result) -> None:
    """Store what was measured and its first assessment, for all of these results or none."""
    if results:
        with store.writing() as connection:
            write(store, connection, results)


def write(store: Store, connection: Connection, results: Sequence[Result]) -> None:
    """The same as `save`, within the caller's transaction."""
    _update(connection, map(_columns, results))
    _replace(store, connection, tables.result_details, list(map(_details, results)))
    write_assessments(store, connection, results)


def compact(store: Store, connection: Connection, results: Sequence[Result]) -> None:
    """Write stored results' records again in today's form, within the caller's transaction."""
    _replace(store, connection, tables.result_details, list(map(_details, results)))
    _replace(store, connection, tables.assessments, list(map(_assessment, results)))


def save_assessments(store: Store, results: Sequence[Result]) -> None:
    """Store the assessments of these results, and leave their other parts alone."""
    with store.writing() as connection:
        write_assessments(store, connection, results)


def write_assessments(store: Store, connection: Connection, results: Sequence[Result]) -> None:
    """The same as `save_assessments`, within the caller's transaction."""
    _update(connection, map(_assessment_columns, results))
    _replace(store, connection, tables.assessments, list(map(_assessment, results)))


def save_explanation(store: Store, result_id: int, explanation: Explanation) -> None:
    row = {"result_id": result_id, "content": encode(explanation)}
    with store.writing() as connection:
        _replace(store, connection, tables.explanations, [row])


def leave_out(store: Store, run_id: int, device_id: str | None, reason: NotRun) -> None:
    """Give this reason to the unmeasured cases of a run, or of one of its devices, that have none.

    `--resume` takes them up.
    """
    condition = _unmeasured(run_id) & _COLUMNS.not_run.is_(None)
    if device_id is not None:
        on_device = select(tables.cases.c.id).where(tables.cases.c.device == device_id)
        condition &= _COLUMNS.case_id.in_(on_device)
    _set_reason(store, condition, reason)


def give_up(store: Store, result_id: int, reason: NotRun) -> None:
    """Give a case the reason why it did not run, unless someone has measured it meanwhile."""
    _set_reason(store, (_COLUMNS.id == result_id) & _COLUMNS.measured_at.is_(None), reason)


def get(store: Store, result_id: int) -> Result:
    if abs(result_id) <= tables.LARGEST_ID:
        for result in where(store, _COLUMNS.id == result_id):
            return result
    raise UsageError(f"{store.name} has no result {result_id}. `farm export` lists their ids.")


def of_run(
    store: Store, run_id: int, device_id: str | None = None, profiles: bool = True
) -> list[Result]:
    """A run's results, in the order in which they were planned."""
    condition = _COLUMNS.run_id == run_id
    if device_id is not None:
        condition &= tables.cases.c.device == device_id
    return where(store, condition, profiles)


def unmeasured(store: Store, run_id: int, device_id: str | None = None) -> list[Result]:
    """The results that are only planned, or that a fault of the farm kept from running."""
    condition = _unmeasured(run_id)
    return where(
        store, condition & (tables.cases.c.device == device_id) if device_id else condition
    )


def unmeasured_devices(store: Store, run_id: int) -> set[str]:
    query = select(tables.cases.c.device).join(tables.results).where(_unmeasured(run_id))
    with store.reading() as connection:
        return set(connection.scalars(query.distinct()))


def measured_ids(store: Store, run_id: int) -> set[int]:
    query = select(_COLUMNS.id).where(_COLUMNS.run_id == run_id, _COLUMNS.measured_at.is_not(None))
    with store.reading() as connection:
        return set(connection.scalars(query))


def where(store: Store, condition: ColumnElement[bool], profiles: bool = True) -> list[Result]:
    """The results that meet a condition on the tables `results` and `cases`."""
    details = tables.result_details.c
    parts = (tables.result_details, tables.assessments, tables.explanations)
    source = tables.results.join(tables.cases)
    for part in parts:
        source = source.outerjoin(part, part.c.result_id == _COLUMNS.id)
    query = select(
        *(part.c.content for part in parts),
        details.profile if profiles else null(),
        *(_COLUMNS[name] for name in ("not_run", "not_run_detail", LATENCY, "metrics")),
        *(_COLUMNS[name] for name in ("id", "run_id", "side", *_PLAIN, *_PROVENANCE)),
        *cases.KEY_COLUMNS,
    )
    with store.reading() as connection:
        rows = connection.execute(query.select_from(source).where(condition).order_by(_COLUMNS.id))
        return [_result(*row) for row in rows.all()]


def case(store: Store, result_id: int) -> Case | None:
    """What a result measured; None for an imported one. `files.restore` fetches its files."""
    query = select(tables.recipes.c.content).join(tables.results)
    with store.reading() as connection:
        content = connection.scalar(query.where(_COLUMNS.id == result_id))
    return decode(Case, content) if content else None


def cases_of_run(store: Store, run_id: int) -> list[Case]:
    query = select(tables.recipes.c.content).join(tables.results)
    with store.reading() as connection:
        contents = connection.scalars(query.where(_COLUMNS.run_id == run_id))
        return [decode(Case, content) for content in contents]


def _unmeasured(run_id: int) -> ColumnElement[bool]:
    return (_COLUMNS.run_id == run_id) & _COLUMNS.measured_at.is_(None)


def _set_reason(store: Store, condition: ColumnElement[bool], reason: NotRun) -> None:
    query = update(tables.results).where(condition)
    with store.writing() as connection:
        connection.execute(query.values(not_run=reason.kind, not_run_detail=reason.detail))


def _update(connection: Connection, rows: Iterable[dict[str, Any]]) -> None:
    if listed := list(rows):
        connection.execute(update(tables.results).where(_COLUMNS.id == bindparam("result")), listed)


def _replace(store: Store, connection: Connection, part: Table, rows: list[dict[str, Any]]) -> None:
    if rows:
        insert = store.insert(part)
        values = {name: insert.excluded[name] for name in rows[0] if name != "result_id"}
        connection.execute(
            insert.on_conflict_do_update(index_elements=["result_id"], set_=values), rows
        )


def _columns(result: Result) -> dict[str, Any]:
    values = result.values
    return {
        "result": result.id,
        **{name: getattr(result, name) for name in _PLAIN},
        **{name: getattr(result.provenance, name) for name in _PROVENANCE},
        LATENCY: values.pop(LATENCY, None),
        "metrics": json.dumps(values, separators=(",", ":")) if values else None,
        "not_run": result.not_run and result.not_run.kind,
        "not_run_detail": result.not_run and result.not_run.detail,
        "accuracy": result.accuracy.verdict if result.accuracy else None,
        "error_ratio": result.accuracy.error_ratio if result.accuracy else None,
        "non_finite": result.non_finite,
        "constant": result.constant,
    }


def _assessment_columns(result: Result) -> dict[str, Any]:
    verdicts = {name: one.verdict for name, one in result.assessment.comparisons.items()}
    return {
        "result": result.id,
        "verdicts": json.dumps(verdicts, separators=(",", ":")) if verdicts else None,
        "suspect": bool({"worse", "inconclusive"} & set(verdicts.values())),
        "excuse": tolerated.kind if (tolerated := result.assessment.tolerated) else "",
    }


def _assessment(result: Result) -> dict[str, Any]:
    return {"result_id": result.id, "content": encode(result.assessment, brief=True)}


def _details(result: Result) -> dict[str, Any]:
    """The row for what has neither a column nor a table of its own."""
    rest = replace(
        result,
        **{name: getattr(Result, name) for name in ("id", "run", *_PLAIN, "profile", "not_run")},
        provenance=replace(result.provenance, **dict.fromkeys(_PROVENANCE, "")),
        assessment=_UNASSESSED,
        explanation=None,
    )
    content = encode(rest, brief=True)
    return {"result_id": result.id, "content": content, "profile": packed(result.profile)}


def _result(
    details: str | None,
    assessment: str | None,
    explanation: str | None,
    profile: bytes | None,
    not_run: Any,
    not_run_detail: str | None,
    latency_ms: float | None,
    metrics: str | None,
    *columns: Any,
) -> Result:
    """The columns have the last word. An imported result may have nothing else."""
    names = ("id", "run", "side", *_PLAIN)
    first_of_key = len(names) + len(_PROVENANCE)
    key = CaseKey(*columns[first_of_key:])
    known = {k: v for k, v in zip(_PROVENANCE, columns[len(names) :], strict=False) if v}
    if details:
        result = decode(Result, details)
    else:
        values = {LATENCY: latency_ms, **json.loads(metrics or "{}")}
        result = Result(key, metrics={k: Estimate(v) for k, v in values.items() if v is not None})
    # No one else has the result yet, and `replace` would take longer than all the rest.
    vars(result).update(
        zip(names, columns, strict=False),
        key=key,
        provenance=Provenance(**vars(result.provenance) | known),
        profile=operators(profile),
        not_run=NotRun(not_run, not_run_detail or "") if not_run else None,
        assessment=decode(Assessment, assessment) if assessment else _UNASSESSED,
        explanation=decode(Explanation, explanation) if explanation else None,
    )
    return result
