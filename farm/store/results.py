"""Results, planned and measured."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from sqlalchemy import ColumnElement, Connection, bindparam, null, select, update

from farm.records.cases import Case, CaseKey
from farm.records.errors import UsageError
from farm.records.results import Result
from farm.store import cases, tables
from farm.store.database import Store
from farm.store.encoding import decode, encode
from farm.store.profiles import operators, packed

# The fields of Result that are also columns under their own names.
_PLAIN = (
    *("status", "measured_at", "launches", "latency_ms", "load_ms", "peak_memory_bytes", "excuse"),
    *("model_sha256", "runtime_sha256", "runner_sha256", "inputs_sha256", "runtime_name", "build"),
)


def save(store: Store, *results: Result) -> None:
    """Overwrite planned or measured results, all or none. Saving twice is harmless."""
    if results:
        with store.writing() as connection:
            write(store, connection, results)


def save_unmeasured(store: Store, results: Sequence[Result]) -> None:
    """Like `save`, but spares any that another host has measured since it was read."""
    columns = tables.results.c
    for run_id in {result.run for result in results}:
        with store.writing() as connection:
            query = select(columns.id).where(_unmeasured(run_id)).order_by(columns.id)
            still = set(connection.scalars(query.with_for_update()))
            if left := [result for result in results if result.id in still]:
                write(store, connection, left)


def write(store: Store, connection: Connection, results: Iterable[Result]) -> None:
    """`save`, within the caller's transaction."""
    rows, details = zip(*((_columns(result), _details(result)) for result in results), strict=True)
    connection.execute(
        update(tables.results).where(tables.results.c.id == bindparam("result")), rows
    )
    insert = store.insert(tables.result_details)
    replacing = {"content": insert.excluded.content, "profile": insert.excluded.profile}
    connection.execute(
        insert.on_conflict_do_update(index_elements=["result_id"], set_=replacing), details
    )


def get(store: Store, result_id: int) -> Result:
    for result in where(store, tables.results.c.id == result_id):
        return result
    raise UsageError(f"{store.name} has no result {result_id}. `farm export` lists their ids.")


def of_run(
    store: Store, run_id: int, device_id: str | None = None, profiles: bool = True
) -> list[Result]:
    """In the order in which they were planned. Never save one that was read without `profiles`."""
    condition = tables.results.c.run_id == run_id
    if device_id is not None:
        condition &= tables.cases.c.device == device_id
    return where(store, condition, profiles)


def unmeasured(store: Store, run_id: int, device_id: str | None = None) -> list[Result]:
    """Those that are only planned, or that a fault of the farm kept from running."""
    condition = _unmeasured(run_id)
    return where(
        store, condition & (tables.cases.c.device == device_id) if device_id else condition
    )


def unmeasured_devices(store: Store, run_id: int) -> set[str]:
    query = select(tables.cases.c.device).join(tables.results).where(_unmeasured(run_id))
    with store.reading() as connection:
        return set(connection.scalars(query.distinct()))


def measured_ids(store: Store, run_id: int) -> set[int]:
    columns = tables.results.c
    query = select(columns.id).where(columns.run_id == run_id, columns.measured_at.is_not(None))
    with store.reading() as connection:
        return set(connection.scalars(query))


def _unmeasured(run_id: int) -> ColumnElement[bool]:
    return (tables.results.c.run_id == run_id) & tables.results.c.measured_at.is_(None)


def where(store: Store, condition: ColumnElement[bool], profiles: bool = True) -> list[Result]:
    """For the store's other modules: the condition may name `results` and `cases`."""
    columns, details = tables.results.c, tables.result_details.c
    own = [columns[name] for name in ("id", "run_id", "side", *_PLAIN)]
    query = (
        select(details.content, details.profile if profiles else null(), *cases.KEY_COLUMNS, *own)
        .select_from(tables.results.join(tables.cases).outerjoin(tables.result_details))
        .where(condition)
        .order_by(columns.id)
    )
    with store.reading() as connection:
        return [_result(*row) for row in connection.execute(query).all()]


def case(store: Store, result_id: int) -> Case | None:
    """What a result measured; None for an imported one. `files.restore` fetches its files."""
    query = select(tables.recipes.c.content).join(tables.results)
    with store.reading() as connection:
        content = connection.scalar(query.where(tables.results.c.id == result_id))
    return decode(Case, content) if content else None


def cases_of_run(store: Store, run_id: int) -> list[Case]:
    query = select(tables.recipes.c.content).join(tables.results)
    with store.reading() as connection:
        contents = connection.scalars(query.where(tables.results.c.run_id == run_id))
        return [decode(Case, content) for content in contents]


def _columns(result: Result) -> dict[str, Any]:
    return {
        "result": result.id,
        **{name: getattr(result, name) for name in _PLAIN},
        "accuracy": result.accuracy.verdict if result.accuracy else None,
        "error_ratio": result.accuracy.error_ratio if result.accuracy else None,
        "non_finite": result.non_finite,
        "speed": result.speed.verdict if result.speed else None,
        "delegated_share": result.delegation.share if result.delegation else None,
    }


def _details(result: Result) -> dict[str, Any]:
    content = encode(replace(result, profile=()))
    return {"result_id": result.id, "content": content, "profile": packed(result.profile)}


def _result(content: str | None, profile: bytes | None, *columns: Any) -> Result:
    """The columns have the last word."""
    key = CaseKey(*columns[: len(cases.KEY_COLUMNS)])
    result = decode(Result, content) if content else Result(key)
    # No one else has it yet, and `replace` would take longer than all the rest.
    vars(result).update(
        zip(("id", "run", "side", *_PLAIN), columns[len(cases.KEY_COLUMNS) :], strict=True),
        key=key,
        profile=operators(profile),
    )
    return result
