"""Every device that is attached or on record, and a person's say in whether it is used."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from farm import devices
from farm.devices.adb import discovery
from farm.devices.adb.server import Server, ServerDown
from farm.devices.host import Host
from farm.records.devices import DeviceInfo, Health, Service
from farm.records.errors import DeviceError, UsageError
from farm.store import Store
from farm.store import devices as stored_devices


@dataclass(frozen=True)
class Entry:
    serials: tuple[str, ...]
    state: str  # adb's word, with `ready` for its `device`; or `busy`, `unresponsive` or `absent`
    info: DeviceInfo | None = None  # None for a phone that has never said who it is
    health: Health = Health()
    service: Service = Service()
    advice: str = ""


def list_devices(servers: Sequence[Server], store: Store | None) -> tuple[list[Entry], list[str]]:
    """The attached phones, those on record that are not, and the host; and the servers' faults."""
    listed, faults = [], []
    for server in servers:
        try:
            listed += discovery.attached(server)
        except ServerDown as error:
            faults.append(str(error))
    with ThreadPoolExecutor(max(1, len(listed))) as pool:
        entries = list(pool.map(_examined, listed))
    host = Host()
    entries.append(Entry(("host",), "ready", host.info, host.health()))
    return _with_records(entries, store) if store else entries, faults


def _examined(listed: discovery.Attached) -> Entry:
    entry = Entry(listed.serials, listed.state, advice=listed.advice)
    if not (phone := listed.phone):
        return entry
    try:
        # Reading a phone's health would disturb whoever is measuring on it.
        if holder := phone.holder():
            return replace(entry, state="busy", info=phone.info, advice=f"In use by {holder}.")
        return replace(entry, state="ready", info=phone.info, health=phone.health())
    except DeviceError as error:
        return replace(entry, state="unresponsive", info=phone.info, advice=str(error))


def _with_records(entries: list[Entry], store: Store) -> list[Entry]:
    known, services = stored_devices.known(store), stored_devices.services(store)
    present = {entry.info.id for entry in entries if entry.info}
    missing = [info for info in known.values() if info.platform and info.id not in present]
    completed = []
    for entry in entries:
        same = [info for info in missing if not entry.info and info.serial in entry.serials]
        if len(same) == 1:
            missing.remove(same[0])
            entry = replace(entry, info=same[0])
        completed.append(entry)
    completed += [Entry((info.serial,), "absent", info) for info in missing]
    return [
        replace(entry, service=services.get(entry.info.id, Service())) if entry.info else entry
        for entry in completed
    ]


def resolve(name: str, store: Store | None) -> DeviceInfo:
    """The one device that `name` stands for, attached or only on record."""
    known = stored_devices.known(store) if store else {}
    if name in known:
        return known[name]
    try:
        infos = [device.info for device in devices.find([name])]
    except UsageError:
        if not (infos := [info for info in known.values() if info.serial == name]):
            raise
    if len(infos) > 1:
        ids = ", ".join(f"{info.id} ({info.model})" for info in infos)
        raise UsageError(f"{name} stands for {len(infos)} devices. Name one by its id: {ids}.")
    return infos[0]
