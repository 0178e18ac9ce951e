"""Launches, with their raw samples."""

from dataclasses import replace
from typing import Any

import numpy as np
from sqlalchemy import Row, delete, select

from farm.records.launches import Launch
from farm.store import tables, timelines
from farm.store.database import Store
from farm.store.encoding import decode, encode


def add(store: Store, result_id: int, number: int, launch: Launch) -> None:
    """Adding the same `number` again changes nothing.

    Outputs belong to `store.tensors`; the profile and an `ok` launch's log, to the result.
    """
    found = launch.measurement
    rest = replace(found, samples_ns=(), warmup_ns=(), outputs=(), collected={}, profile=())
    if found.timeline:
        rest = replace(rest, timeline=replace(found.timeline, starts_ns=()))
        samples = timelines.pack(found.timeline.starts_ns, found.samples_ns)
    else:
        samples = np.array(found.samples_ns, "<i8").tobytes()
    if found.status == "ok":
        rest = replace(rest, log="")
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
        "samples_ns": samples,
        "warmup_ns": np.array(found.warmup_ns, "<i8").tobytes(),
        "content": encode(replace(launch, measurement=rest)),
    }
    with store.writing() as connection:
        connection.execute(store.addition(tables.launches), row)


def of_result(store: Store, result_id: int) -> list[Launch]:
    """In the order of their numbers, which count from 0."""
    columns = tables.launches.c
    query = select(tables.launches).where(columns.result_id == result_id).order_by(columns.number)
    with store.reading() as connection:
        return [_launch(row) for row in connection.execute(query)]


def last_sustained(store: Store, result_id: int) -> Launch | None:
    """The result's latest valid sustained launch."""
    columns = tables.launches.c
    query = select(tables.launches).where(
        columns.result_id == result_id, columns.kind == "sustained", columns.valid
    )
    with store.reading() as connection:
        row = connection.execute(query.order_by(columns.number.desc()).limit(1)).first()
    return _launch(row) if row else None


def clear(store: Store, result_id: int) -> None:
    """For a comparison that starts again, since its sides must be measured together.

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
    warmup_ns = tuple(np.frombuffer(row.warmup_ns, "<i8").tolist())
    found = replace(launch.measurement, warmup_ns=warmup_ns)
    if found.timeline:
        starts_ns, samples_ns = timelines.unpack(row.samples_ns)
        found = replace(found, timeline=replace(found.timeline, starts_ns=starts_ns))
    else:
        samples_ns = tuple(np.frombuffer(row.samples_ns, "<i8").tolist())
    return replace(launch, measurement=replace(found, samples_ns=samples_ns))
