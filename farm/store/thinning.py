"""Replacing old results' launches with their summaries."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import datetime

import numpy as np
from sqlalchemy import Connection, delete, exists, func, select

from farm.records.launches import Launch, Measurement
from farm.records.traces import Trace
from farm.store import disk_space, launches, overview, results, tables
from farm.store.database import Store
from farm.store.encoding import encode
from farm.store.summaries import LaunchSummary

_RESULTS, _LAUNCHES = tables.results.c, tables.launches.c
# What is left for the chart of a sustained launch.
_MEDIANS, _READINGS = 30, 8


def old_results(
    connection: Connection, before: datetime, kept: Collection[int]
) -> dict[int, list[int]]:
    """By run, the ids of the results from before this time that have launches and are not kept."""
    query = (
        select(_RESULTS.run_id, _RESULTS.id)
        .where(_RESULTS.measured_at < before)
        .where(exists().where(_LAUNCHES.result_id == _RESULTS.id))
    )
    found: dict[int, list[int]] = {}
    for run_id, result_id in connection.execute(query.order_by(_RESULTS.id)):
        if result_id not in kept:
            found.setdefault(run_id, []).append(result_id)
    return found


def thin(store: Store, run_id: int, result_ids: Collection[int]) -> bool:
    """Thin these results of one run. Says whether it compressed records of the first release."""
    spreads, compressed = overview.spreads(store, [run_id]), False
    for ids in disk_space.batches(store, result_ids):
        sustained = {one: launches.last_sustained(store, one) for one in _sustained(store, ids)}
        rows = []
        for one in ids:
            launch = sustained.get(one)
            summary = LaunchSummary(tuple(spreads.get(one, ())), launch and _outline(launch))
            rows.append({"result_id": one, "content": encode(summary, brief=True)})
        plain = results.where(store, _RESULTS.id.in_(_plain(store, ids)))
        with store.writing() as connection:
            connection.execute(delete(tables.launches).where(_LAUNCHES.result_id.in_(ids)))
            connection.execute(store.addition(tables.launch_summaries), rows)
            results.compact(store, connection, plain)
        compressed |= bool(plain)
    return compressed


def _sustained(store: Store, ids: Sequence[int]) -> set[int]:
    query = select(_LAUNCHES.result_id).where(_LAUNCHES.kind == "sustained")
    with store.reading() as connection:
        return set(connection.scalars(query.where(_LAUNCHES.result_id.in_(ids))))


def _plain(store: Store, ids: Sequence[int]) -> list[int]:
    """Those of these results whose details are not compressed."""
    details = tables.result_details.c
    first = func.substr(details.content, 1, 1, type_=tables.Compressed)
    query = select(details.result_id, first).where(details.result_id.in_(ids))
    with store.reading() as connection:
        return [result_id for result_id, start in connection.execute(query) if start == "{"]


def _outline(launch: Launch) -> Launch:
    """A sustained launch with the medians of equal spans of time, and a few of its readings."""
    timeline = launch.measurement.timeline
    assert timeline
    starts_ns, times_ns = np.asarray(timeline.starts_ns), np.asarray(launch.measurement.samples_ns)
    edges_ns = np.linspace(0, starts_ns[-1], _MEDIANS, endpoint=False)
    firsts = np.unique(starts_ns.searchsorted(edges_ns))
    medians = (np.median(part) for part in np.split(times_ns, firsts[1:]))
    found = Measurement(
        "ok",
        samples_ns=[int(float(f"{one:.4g}")) for one in medians],
        timeline=replace(timeline, starts_ns=starts_ns[firsts].round(-6).tolist()),
    )
    readings = launch.trace.readings if launch.trace else ()
    during = [one for one in readings if timeline.began_ns <= one.time_ns <= timeline.ended_ns]
    chosen = np.linspace(0, len(during) - 1, min(_READINGS, len(during))).round().astype(int)
    drawn = (replace(during[at], current=None, charge=None, voltage=None) for at in chosen)
    return Launch("sustained", launch.started_at, 0, found, trace=Trace(tuple(drawn)))
