"""Launches, with their raw samples."""

from collections.abc import Collection
from dataclasses import replace
from datetime import datetime
from typing import Any

from sqlalchemy import Row, delete, select, update

from farm.records.launches import Launch
from farm.store import samples, summaries, tables
from farm.store.database import Store
from farm.store.encoding import decode, encode

# These fields have columns, so a stored record has values for them that take no room.
_IN_COLUMNS: dict[str, Any] = {"started_at": datetime.min, "duration_s": 0.0}


def add(store: Store, result_id: int, number: int, launch: Launch) -> None:
    """Store a launch, unless the result has one of this number already.

    Its outputs are left to `store.tensors`. Its profile, and its log if it is `ok`, are stored with
    the result.
    """
    found = launch.measurement
    rest = replace(found, samples_ns=(), warmup_ns=(), outputs=(), collected={}, profile=())
    if found.timeline:
        rest = replace(rest, timeline=replace(found.timeline, starts_ns=()))
    if found.status == "ok":
        rest = replace(rest, log="")
    starts_ns = found.timeline.starts_ns if found.timeline else ()
    row = {
        "result_id": result_id,
        "number": number,
        "kind": launch.kind,
        "started_at": launch.started_at,
        "duration_s": launch.duration_s,
        "valid": launch.valid,
        "discarded": launch.discarded,
        "latency_ms": launch.latency_ms if found.samples_ns else None,
        "temperature_c": launch.after.temperature_c,
        "samples_ns": samples.pack(found.samples_ns, starts_ns),
        "warmup_ns": samples.pack(found.warmup_ns),
        "content": encode(replace(launch, measurement=rest, **_IN_COLUMNS), brief=True),
    }
    with store.writing() as connection:
        connection.execute(store.addition(tables.launches), row)


def of_result(store: Store, result_id: int) -> list[Launch]:
    """A result's launches in order. There are none once they have been thinned."""
    columns = tables.launches.c
    query = select(tables.launches).where(columns.result_id == result_id).order_by(columns.number)
    with store.reading() as connection:
        return [_launch(row) for row in connection.execute(query)]


def last_sustained(store: Store, result_id: int) -> Launch | None:
    """The result's latest valid sustained launch, or the summary of it that thinning left."""
    columns = tables.launches.c
    query = select(tables.launches).where(
        columns.result_id == result_id, columns.kind == "sustained", columns.valid
    )
    with store.reading() as connection:
        row = connection.execute(query.order_by(columns.number.desc()).limit(1)).first()
        return _launch(row) if row else summaries.of_result(connection, result_id).sustained


def count_only(
    store: Store, result_id: int, counted: Collection[int], valid: Collection[int]
) -> None:
    """Of the launches with the numbers in `valid`, show only the `counted` ones as valid.

    The launches' own records stay as they are, since later launches can change which ones count.
    """
    columns = tables.launches.c
    with store.writing() as connection:
        for number in valid:
            reason = "" if number in counted else "the device was in another state"
            row = update(tables.launches).where(
                columns.result_id == result_id, columns.number == number
            )
            connection.execute(row.values(valid=not reason, discarded=reason))


def clear(store: Store, result_id: int) -> None:
    """Drop the launches of a comparison that starts again, as its sides are measured together.

    Launches that lost the device stay, so that a case cannot take it down again and again.
    """
    columns = tables.launches.c
    own = columns.result_id == result_id
    with store.writing() as connection:
        rows = connection.execute(select(tables.launches).where(own).order_by(columns.number)).all()
        connection.execute(delete(tables.launches).where(own))
        kept = (row for row in rows if decode(Launch, row.content).lost_in)
        for number, row in enumerate(kept):
            connection.execute(tables.launches.insert(), {**row._asdict(), "number": number})


def _launch(row: Row[*tuple[Any, ...]]) -> Launch:
    launch = decode(Launch, row.content)
    samples_ns, starts_ns = samples.unpack(row.samples_ns)
    warmup_ns = tuple(samples.unpack(row.warmup_ns)[0])
    found = replace(launch.measurement, samples_ns=samples_ns, warmup_ns=warmup_ns)
    if found.timeline:
        found = replace(found, timeline=replace(found.timeline, starts_ns=starts_ns))
    return replace(launch, measurement=found, started_at=row.started_at, duration_s=row.duration_s)
