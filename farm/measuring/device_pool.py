"""Running a run's work on each device in a thread of its own, and quarantining those that fail."""

import threading
from collections.abc import Callable, Mapping
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from datetime import UTC, datetime, timedelta

from farm.devices import Device
from farm.measuring.held_device import DeviceGone, HeldDevice, not_run_for
from farm.measuring.progress import Progress
from farm.records.devices import Service
from farm.records.errors import FarmError, StoreError
from farm.records.results import NotRun
from farm.records.suites import Suite
from farm.store import Store, devices, results

Work = Callable[[HeldDevice], None]

_RETRY_DEVICE_S = 10


def on_each_device(
    store: Store,
    run_id: int,
    suite: Suite,
    attached: Mapping[str, Device],
    progress: Progress,
    work: Work,
) -> None:
    """Call `work` with each device held, all at once. It does what is left to do there.

    A device that fails gets another go for as long as others are on their first, so nobody
    waits for it. Whatever stays unmeasured is given the reason.
    """
    for device_id in results.unmeasured_devices(store, run_id) - attached.keys():
        results.leave_out(store, run_id, device_id, NotRun("detached"))
    first_goes, lock, over = len(attached), threading.Lock(), threading.Event()

    def serve(device: Device) -> None:
        nonlocal first_goes
        obstacle = attempt(store, HeldDevice(device, suite, progress), work)
        with lock:
            first_goes -= 1
            if not first_goes:
                over.set()
        while obstacle and not over.wait(_RETRY_DEVICE_S):
            if device.recover(0):
                obstacle = attempt(store, HeldDevice(device, suite, progress), work)
        if obstacle:
            results.leave_out(store, run_id, device.info.id, obstacle)

    with ThreadPoolExecutor(max(1, len(attached)), "device") as pool:
        try:
            serving = [pool.submit(serve, device) for device in attached.values()]
            for ended in wait(serving, return_when=FIRST_EXCEPTION).done:
                ended.result()
        except BaseException:
            over.set()
            for device in attached.values():
                device.cancel()
            raise


def attempt(store: Store, held: HeldDevice, work: Work) -> NotRun | None:
    """Hold the device and do the work. Returns what kept the device from it, if anything did."""
    if obstacle := barred(devices.service(store, held.info.id)):
        return obstacle
    try:
        with held:
            work(held)
        if held.gone:
            raise held.gone
    except StoreError:
        raise
    except FarmError as error:
        held.progress.note(str(error))
        # A device that is merely away can be used the moment it is back.
        if isinstance(error, DeviceGone) and error.failing:
            until = datetime.now(UTC) + timedelta(seconds=held.suite.faults.quarantine_s)
            devices.quarantine(store, held.info.id, str(error), until)
        return not_run_for(error)
    devices.worked(store, held.info)
    return None


def barred(service: Service) -> NotRun | None:
    """Why a device must not be used now, if there is a reason."""
    if service.state == "out":
        return NotRun("out of service", service.reason)
    if service.state == "quarantined" and service.until and service.until > datetime.now(UTC):
        return NotRun("quarantined", f"{service.until:%H:%M} UTC. {service.reason}")
    return None
