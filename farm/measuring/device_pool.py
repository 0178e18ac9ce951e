"""A run's devices at work, a thread each, and what becomes of one that fails."""

import threading
from collections.abc import Callable, Mapping
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from farm.devices import Cancelled, Device
from farm.measuring.held_device import DeviceGone, HeldDevice
from farm.measuring.progress import Progress
from farm.records.devices import Service
from farm.records.errors import FarmError, StoreError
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
        leave_out(store, run_id, device_id, "The device is not attached. Check its cable.")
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
            leave_out(store, run_id, device.info.id, obstacle)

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


def attempt(store: Store, held: HeldDevice, work: Work) -> str:
    """Hold the device and do the work. Returns what kept the device from it, if anything did."""
    if obstacle := barred(devices.service(store, held.info.id)):
        return obstacle
    try:
        with held:
            work(held)
        if held.gone:
            raise held.gone
    except (StoreError, Cancelled):
        raise
    except FarmError as error:
        held.progress.note(str(error))
        # A device that is merely away can be used the moment it is back.
        if isinstance(error, DeviceGone) and error.failing:
            until = datetime.now(UTC) + timedelta(seconds=held.suite.faults.quarantine_s)
            devices.quarantine(store, held.info.id, str(error), until)
        return str(error)
    devices.worked(store, held.info)
    return ""


def barred(service: Service) -> str:
    """Why a device must not be used now, or nothing."""
    if service.state == "out":
        return f"The device was taken out of service: {service.reason or 'no reason given'}."
    if service.state == "quarantined" and service.until and service.until > datetime.now(UTC):
        return f"The device is quarantined until {service.until:%H:%M} UTC. {service.reason}"
    return ""


def leave_out(store: Store, run_id: int, device_id: str | None, reason: str) -> None:
    """Give this reason to a device's remaining cases that have none. `--resume` takes them up."""
    left = (one for one in results.unmeasured(store, run_id, device_id) if not one.message)
    results.save_unmeasured(store, [replace(result, message=reason) for result in left])
