"""Which of the workers' devices a submitted suite runs on."""

import time
from collections import Counter
from collections.abc import Iterable

from farm import devices as attached
from farm.fleet import closing
from farm.fleet.queues import Queues
from farm.measuring import device_selection
from farm.records.devices import DeviceInfo
from farm.records.errors import UsageError, nearest
from farm.records.selectors import Selector
from farm.records.suites import Suite
from farm.store import Store, devices, fleet

_POLL_S = 0.5


def choose_devices(
    store: Store, queues: Queues, suite: Suite
) -> tuple[list[DeviceInfo], list[str]]:
    """The devices, and notes for the run. A worker that is just starting is given a moment."""
    give_up_at = time.monotonic() + closing.SILENT_S
    while True:
        try:
            return _choose(store, queues, suite)
        except UsageError:
            if time.monotonic() > give_up_at:
                raise
            time.sleep(_POLL_S)


def _choose(store: Store, queues: Queues, suite: Suite) -> tuple[list[DeviceInfo], list[str]]:
    known, services = devices.known(store), devices.services(store)
    served = closing.served(store)
    checks = Counter(job.device for job in queues.jobs() if job.kind == "check")
    # "Any one of" takes the first, so it goes to the phone that has the fewest checks to do.
    ready = sorted((known[device] for device in served), key=lambda one: (checks[one.id], one.id))
    chosen: list[DeviceInfo] = []
    for entry in suite.devices or (Selector(),):
        if not isinstance(entry, Selector):
            chosen += _named(entry, ready, known.values())
        elif all(info.is_host for info in ready):
            raise UsageError(
                f"No worker of {store.name} serves a phone. Start `farm worker` on a host that has "
                "one, or use `--device host`."
            )
        else:
            chosen += device_selection.select(entry, ready, services)
    infos, notes = device_selection.in_service(chosen, services)
    for info in device_selection.absent(suite, known.values(), services, served, fleet.now(store)):
        notes.append(f"No worker served {info.serial} when this run was submitted.")
    return infos, notes


def _named(name: str, ready: list[DeviceInfo], known: Iterable[DeviceInfo]) -> list[DeviceInfo]:
    """A device that is away can be named: its jobs wait for it."""
    if name == "host":
        return device_selection.named(name, ready)[:1] or [attached.find(["host"])[0].info]
    if found := device_selection.named(name, ready) or device_selection.named(name, known):
        return found
    advice = nearest(name, (info.serial for info in ready))
    raise UsageError(
        f"No worker has ever served {name!r}. {advice} `farm queue` lists the workers."
    )
