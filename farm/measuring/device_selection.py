"""Which devices a suite runs on."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from farm import devices
from farm.devices import Device
from farm.records.cases import Case
from farm.records.devices import DeviceInfo, Service
from farm.records.errors import UsageError
from farm.records.results import Result
from farm.records.selectors import Selector
from farm.records.suites import Suite
from farm.store import Store, files, results, runs
from farm.store import devices as stored_devices

_LATELY = timedelta(days=2)


@dataclass(frozen=True)
class Chosen:
    """`infos` has the devices to plan for. Those missing from `devices` are not attached."""

    devices: dict[str, Device]  # by id
    infos: list[DeviceInfo]
    notes: list[str]  # for the run


def choose_devices(suite: Suite, store: Store | None) -> Chosen:
    """Raises UsageError for a serial that the farm has never seen, or if no device is left.

    A known phone that is named but missing is planned for, so that one loose cable costs the
    night only that phone's cases.
    """
    known = stored_devices.known(store) if store else {}
    services = stored_devices.services(store) if store else {}
    found: list[Device] = []
    missing: list[DeviceInfo] = []
    errors: list[UsageError] = []
    for name in (entry for entry in suite.devices if isinstance(entry, str)):
        infos = named(name, known.values())
        if any(not info.is_host for info in infos):
            devices.reconnect(name)
        try:
            found += devices.find([name])
        except UsageError as error:
            if not infos:
                raise
            missing += infos
            errors.append(error)
    selectors = [entry for entry in suite.devices if isinstance(entry, Selector)]
    if not suite.devices:
        found = devices.find([])
    elif selectors:
        phones = {device.info.id: device for device in devices.find([])}
        infos = [device.info for device in phones.values()]
        found += [phones[info.id] for one in selectors for info in select(one, infos, services)]
    if not found:
        raise errors[0]
    infos, notes = in_service([*(device.info for device in found), *missing], services)
    ids = {info.id for info in infos}
    away = sorted(
        one.serial for one in absent(suite, known.values(), services, ids, datetime.now(UTC))
    )
    if away and (suite.devices or not devices.default_names()):
        notes.append(f"Seen lately, but not attached and ready, so left out: {', '.join(away)}.")
    return Chosen({one.info.id: one for one in found if one.info.id in ids}, infos, notes)


def absent(
    suite: Suite,
    known: Iterable[DeviceInfo],
    services: Mapping[str, Service],
    present: Collection[str],
    now: datetime,
) -> Iterator[DeviceInfo]:
    """The phones, seen lately, that the suite would have taken without naming them."""
    entries = suite.devices or (Selector(),)
    selectors = [one for one in entries if isinstance(one, Selector) and one.take == "all"]
    for info in known:
        service = services[info.id]
        lately = service.last_contact and now - service.last_contact < _LATELY
        wanted = service.state != "out" and any(_fits(one, info, service) for one in selectors)
        if lately and wanted and info.id not in present:
            yield info


def _fits(selector: Selector, info: DeviceInfo, service: Service) -> bool:
    return not info.is_host and selector.fits(replace(info, tags=service.tags))


def choose_again(
    store: Store, result: Result, names: Sequence[str]
) -> tuple[Suite, Chosen, list[Case]]:
    """A stored result's suite, and its case with its very files: on its device, or on `names`."""
    case, suite = results.case(store, result.id), runs.suite(store, result.run)
    if not (case and suite):
        raise UsageError(f"Result {result.id} was not measured by farm, so it has no files.")
    files.restore(store, case)
    original = stored_devices.known(store)[case.key.device]
    own = "host" if original.is_host else original.id
    chosen = choose_devices(replace(suite, devices=tuple(names) or (own,)), store)
    for info in chosen.infos:
        if info.platform != original.platform:
            raise UsageError(
                f"Result {result.id} has files for {original.platform}, and {info.serial} is "
                f"{info.platform}. Choose another device."
            )
    cases = [replace(case, key=replace(case.key, device=info.id)) for info in chosen.infos]
    return suite, chosen, cases


def named(name: str, infos: Iterable[DeviceInfo]) -> list[DeviceInfo]:
    return [info for info in infos if info.platform and name in (info.id, info.serial)]


def select(
    selector: Selector, infos: Sequence[DeviceInfo], services: Mapping[str, Service]
) -> list[DeviceInfo]:
    """The phones that fit. For `any`, the first of them that is in service."""
    fitting = [info for info in infos if _fits(selector, info, services.get(info.id, Service()))]
    if not fitting:
        wanted = ", ".join(
            f"{name} {value}"
            for name, value in vars(selector).items()
            if name != "take" and value not in (None, "*")
        )
        raise UsageError(f"No phone has {wanted or 'been found'}. `farm devices` lists them.")
    if selector.take == "all":
        return fitting
    return [min(fitting, key=lambda info: services.get(info.id, Service()).state != "in")]


def in_service(
    infos: Iterable[DeviceInfo], services: Mapping[str, Service]
) -> tuple[list[DeviceInfo], list[str]]:
    """Each device once with its tags, less those that a person took out, which get a note."""
    kept, notes = [], []
    for info in {info.id: info for info in infos}.values():
        service = services.get(info.id, Service())
        if service.state == "out":
            notes.append(f"{info.serial} is out of service: {service.reason or 'no reason given'}.")
        else:
            kept.append(replace(info, tags=service.tags))
    if not kept:
        raise UsageError(f"{' '.join(notes)} No device is left; `farm devices` puts one back.")
    return kept, notes
