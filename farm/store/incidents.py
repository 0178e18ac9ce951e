"""Incidents, the changes that they track, and the state of a run's review."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import fields, replace
from typing import Any

from sqlalchemy import ColumnElement, Connection, func, select, true, update

from farm.records.errors import UsageError
from farm.records.incidents import Confirmation, Incident, Tracked
from farm.records.results import Result
from farm.store import cases, points, results, tables
from farm.store.database import Store
from farm.store.encoding import decode, encode
from farm.store.incident_tables import changes, incidents, reviews, sightings

_NAMES = [field.name for field in fields(Incident) if field.name != "changes"]
_Confirmations = tuple[Confirmation, ...]


def of_run(store: Store, run_id: int) -> tuple[Incident, ...]:
    """The incidents that a run opened, saw again or closed, as they are now."""
    seen = select(sightings.c.incident_id).where(sightings.c.run_id == run_id)
    return _where(store, incidents.c.id.in_(seen))


def of_runs(store: Store, run_ids: Collection[int]) -> tuple[Incident, ...]:
    """The incidents that any of these runs opened, saw again or closed."""
    seen = select(sightings.c.incident_id).where(sightings.c.run_id.in_(run_ids))
    return _where(store, incidents.c.id.in_(seen))


def still_open(store: Store) -> list[tuple[Incident, int]]:
    """Each open incident, oldest first, with the last run that saw it."""
    found = listed(store, "open")
    query = select(sightings.c.incident_id, func.max(sightings.c.run_id))
    query = query.where(sightings.c.incident_id.in_([one.id for one in found]))
    with store.reading() as connection:
        last = {
            row[0]: row[1] for row in connection.execute(query.group_by(sightings.c.incident_id))
        }
    return [(one, last.get(one.id, one.opened_run)) for one in found]


def listed(store: Store, state: str | None = None) -> tuple[Incident, ...]:
    """All incidents, or those in one state, oldest first."""
    return _where(store, incidents.c.state == state if state else true())


def get(store: Store, incident_id: int) -> Incident:
    if abs(incident_id) <= tables.LARGEST_ID:
        for incident in _where(store, incidents.c.id == incident_id):
            return incident
    raise UsageError(f"{store.name} has no incident {incident_id}. `farm changes` lists them.")


def _where(store: Store, condition: ColumnElement[bool]) -> tuple[Incident, ...]:
    with store.reading() as connection:
        rows = connection.execute(select(incidents).where(condition).order_by(incidents.c.id)).all()
        members = defaultdict(list)
        for one in _tracked(connection, condition):
            members[one.change.incident].append(one.change)
    return tuple(
        Incident(**{name: getattr(row, name) for name in _NAMES}, changes=tuple(members[row.id]))
        for row in rows
    )


def tracked(store: Store, device_id: str | None = None) -> list[Tracked]:
    """The changes of open and accepted incidents that have not recovered, oldest first."""
    condition = (incidents.c.state != "closed") & ~changes.c.recovered
    if device_id is not None:
        on_device = select(tables.cases.c.id).where(tables.cases.c.device == device_id)
        condition &= changes.c.case_id.in_(on_device)
    with store.reading() as connection:
        found = _tracked(connection, condition)
    # Their ends are read from the results, since those that they were stored with may be outdated.
    ends = points.by_id(store, (p.result_id for one in found for p in (one.good, one.bad) if p))
    return [
        replace(one, good=one.good and ends[one.good.result_id], bad=ends[one.bad.result_id])
        for one in found
    ]


def _tracked(connection: Connection, condition: ColumnElement[bool]) -> list[Tracked]:
    query = select(changes, incidents.c.state).join(incidents).where(condition)
    found = []
    for row in connection.execute(query.order_by(changes.c.id)):
        one = decode(Tracked, row.content)
        change = replace(one.change, incident=row.incident_id)
        found.append(replace(one, change=change, id=row.id, accepted=row.state == "accepted"))
    return found


def set_state(store: Store, incident_id: int, state: str, note: str) -> None:
    with store.writing() as connection:
        _update(connection, [incident_id], state=state, note=note)


def set_title(store: Store, incident_id: int, title: str) -> None:
    with store.writing() as connection:
        _update(connection, [incident_id], title=title)


def unannounced(store: Store, run_id: int) -> tuple[Incident, ...]:
    """The run's open incidents of which no webhook has been told."""
    seen = select(sightings.c.incident_id).where(sightings.c.run_id == run_id)
    untold = (incidents.c.state == "open") & ~incidents.c.announced
    return _where(store, incidents.c.id.in_(seen) & untold)


def mark_announced(store: Store, incident_ids: Collection[int]) -> None:
    with store.writing() as connection:
        _update(connection, incident_ids, announced=True)


def _update(connection: Connection, incident_ids: Collection[int], **values: Any) -> None:
    connection.execute(update(incidents).where(incidents.c.id.in_(incident_ids)).values(**values))


def reviewed(store: Store, run_id: int) -> tuple[dict[int, _Confirmations], set[int]]:
    """A run's confirmations so far by result id, and the ids of its results that are concluded."""
    query = select(reviews).join(tables.results).where(tables.results.c.run_id == run_id)
    with store.reading() as connection:
        rows = connection.execute(query).all()
    found = {
        row.result_id: decode(_Confirmations, row.confirmations)
        for row in rows
        if row.confirmations
    }
    return found, {row.result_id for row in rows if row.concluded}


def save_confirmations(store: Store, result_id: int, found: _Confirmations) -> None:
    content = {"confirmations": encode(found, _Confirmations)}
    insert = store.insert(reviews).values(result_id=result_id, concluded=False, **content)
    with store.writing() as connection:
        connection.execute(insert.on_conflict_do_update(index_elements=["result_id"], set_=content))


def save_review(
    store: Store,
    run_id: int,
    *,
    result_ids: Collection[int],
    assessed: Sequence[Result],
    opened: Iterable[tuple[Incident, Sequence[Tracked]]],
    updated: Iterable[Tracked],
    seen: Collection[int],
    closed: Collection[int],
) -> None:
    """Store what a review concluded from these results, unless another review was first.

    A change in `updated` that has no id yet joins the incident that it names.
    """
    with store.writing() as connection:
        if not _claim(store, connection, result_ids):
            connection.rollback()
            return
        results.write_assessments(store, connection, assessed)
        touched, members = {*seen, *closed}, [(one.change.incident, one) for one in updated]
        for incident, own in opened:
            row = {name: getattr(incident, name) for name in _NAMES if name != "id"}
            incident_id = connection.execute(incidents.insert().returning(incidents.c.id), row)
            touched.add(new_id := incident_id.scalar_one())
            members += [(new_id, one) for one in own]
        _write_changes(connection, members)
        _update(connection, closed, state="closed", closed_run=run_id)
        if touched:
            rows = [{"run_id": run_id, "incident_id": one} for one in sorted(touched)]
            connection.execute(store.addition(sightings), rows)


def _claim(store: Store, connection: Connection, result_ids: Collection[int]) -> bool:
    if not result_ids:
        return True
    claim = store.insert(reviews).on_conflict_do_update(
        index_elements=["result_id"], set_={"concluded": True}, where=~reviews.c.concluded
    )
    rows = [{"result_id": one, "concluded": True} for one in sorted(result_ids)]
    return len(connection.execute(claim.returning(reviews.c.result_id), rows).all()) == len(rows)


def _write_changes(connection: Connection, members: Sequence[tuple[int | None, Tracked]]) -> None:
    case_ids = cases.known(connection) if members else {}
    for incident_id, one in members:
        row = {"recovered": one.recovered, "content": encode(one)}
        if one.id:
            connection.execute(update(changes).where(changes.c.id == one.id), row)
        else:
            place = {"incident_id": incident_id, "case_id": case_ids[one.change.key]}
            connection.execute(changes.insert(), {**row, **place})
