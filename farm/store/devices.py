"""The devices that the farm has seen, and whether it uses them."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Row, select, update

from farm.records.devices import DeviceInfo, Service
from farm.store import tables
from farm.store.database import Store
from farm.store.encoding import decode, encode


def seen(store: Store, infos: Iterable[DeviceInfo]) -> None:
    """Record contact with these devices, and how they are today."""
    insert = store.insert(tables.devices).values(last_contact=datetime.now(UTC))
    changing = {name: insert.excluded[name] for name in ("serial", "info", "last_contact")}
    if rows := _rows(infos):
        with store.writing() as connection:
            connection.execute(
                insert.on_conflict_do_update(index_elements=["id"], set_=changing), rows
            )


def add(store: Store, infos: Iterable[DeviceInfo]) -> None:
    """Record those that are new, with no claim of contact."""
    if rows := _rows(infos):
        with store.writing() as connection:
            connection.execute(store.addition(tables.devices), rows)


def known(store: Store) -> dict[str, DeviceInfo]:
    """Every device by id, as it was when last seen, with the tags that it has today."""
    with store.reading() as connection:
        rows = connection.execute(
            select(tables.devices.c.id, tables.devices.c.info, tables.devices.c.tags)
        )
        return {row.id: replace(decode(DeviceInfo, row.info), tags=tuple(row.tags)) for row in rows}


def services(store: Store) -> dict[str, Service]:
    """Whether each device is in service, by id."""
    with store.reading() as connection:
        return {row.id: _service(row) for row in connection.execute(select(tables.devices))}


def service(store: Store, device_id: str) -> Service:
    query = select(tables.devices).where(tables.devices.c.id == device_id)
    with store.reading() as connection:
        row = connection.execute(query).first()
    return _service(row) if row else Service()


def worked(store: Store, info: DeviceInfo) -> None:
    """Record contact with a device that did its work, which ends a quarantine."""
    seen(store, [info])
    if service(store, info.id).state == "quarantined":
        set_state(store, info.id, "in")


def set_state(
    store: Store, device_id: str, state: str, reason: str = "", until: datetime | None = None
) -> None:
    """`state` is one of Service's."""
    _update(store, device_id, state=state, reason=reason, until=until)


def quarantine(store: Store, device_id: str, reason: str, until: datetime) -> None:
    """A device that a person took out stays out."""
    if service(store, device_id).state != "out":
        set_state(store, device_id, "quarantined", reason, until)


def set_tags(store: Store, device_id: str, tags: Iterable[str]) -> None:
    _update(store, device_id, tags=sorted(set(tags)))


def _update(store: Store, device_id: str, **values: object) -> None:
    with store.writing() as connection:
        query = update(tables.devices).where(tables.devices.c.id == device_id)
        connection.execute(query.values(**values))


def _service(row: Row[*tuple[Any, ...]]) -> Service:
    return Service(row.state, row.reason, row.until, tuple(row.tags), row.last_contact)


def _rows(infos: Iterable[DeviceInfo]) -> list[dict[str, str]]:
    return [
        {"id": info.id, "serial": info.serial, "info": encode(info)}
        for info in sorted(infos, key=lambda info: info.id)
    ]
