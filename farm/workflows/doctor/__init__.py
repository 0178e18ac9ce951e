"""What is wrong with the set-up, found by trying it, and how to mend it."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from farm import devices
from farm.devices import Device
from farm.devices.adb import discovery
from farm.devices.adb.phone import Phone
from farm.devices.adb.server import Server, ServerDown
from farm.devices.health import not_ideal, obstacle, on_cores
from farm.devices.host import Host
from farm.measuring import device_pool, planning
from farm.records.cases import Case
from farm.records.delegates import BUILT_IN
from farm.records.devices import DeviceInfo
from farm.records.errors import DeviceBusy, FarmError, UsageError
from farm.records.files import write_atomically
from farm.records.runtimes import RuntimeChoice
from farm.records.suites import Suite
from farm.reports import wording
from farm.runners.runtimes import old_android
from farm.store import Store
from farm.store import devices as stored_devices
from farm.workflows.doctor import delegate_test

State = Literal["ok", "note", "problem"]

_LITTLE_SPACE_BYTES = 200e6
_LAUNCH_TIMEOUT_S = 120  # a GPU can need half a minute for its shaders
_BY_OUTCOME = {
    "crashed": "Try another runtime, or update the system; `farm explain` narrows it down.",
    "timeout": "Try another runtime, or update the device's system.",
    "mismatch": "Do not trust this delegate here; `farm explain` makes a bundle for a bug report.",
    "inconclusive": "The desktop could not confirm the output. Reinstall ai-edge-litert.",
    "not-run": "Check that the runtime is built for this device.",
}
_BY_KIND = {
    "cpu": "Name another runtime with --runtime.",
    "xnnpack": "It needs a runtime built with XNNPACK, and for fp16 a processor that has it.",
    "gpu": "It needs a GPU driver, and the runtime's GPU library beside the runtime.",
    "nnapi": "It needs Android 8.1 to 14, a vendor's driver, and a runtime such as litert:1.4.1.",
    "npu": "It needs LiteRT 2 and the chip vendor's libraries, listed in a variant's `libraries`.",
    "external": "Check the variant's `plugin`, `options` and `libraries`.",
}
_READINGS = {
    "thermal_status": "thermal status",
    "temperature_c": "temperature",
    "battery_percent": "battery level",
    "clock_limit": "clock limits",
    "screen_on": "screen state",
}


@dataclass(frozen=True)
class Check:
    """A `note` is worth knowing, but stops no run that was asked about."""

    device: str  # its serial; empty for what concerns them all
    subject: str
    state: State
    message: str
    remedy: str = ""


def examine(suite: Suite, db: str | None, save: Path | None) -> list[Check]:
    """Tries the suite's devices, runtimes and delegates; where it names none, all that there are.

    `save` is a folder for the phones' raw replies. Raises UsageError for an unknown device.
    """
    suite = replace(suite, devices=suite.devices or tuple(devices.default_names()))
    names = [entry for entry in suite.devices if isinstance(entry, str)]
    found, checks = _named(names)
    if len(names) < len(suite.devices) or not names:
        phones, adb_checks = _attached()
        found += [*phones, *([] if suite.devices else [Host()])]
        checks += adb_checks
    found = list({device.info.id: device for device in found}.values())
    checks += _database(db, found)
    if not names:  # a phone that is out of service is tried only when asked for
        resting = {check.device for check in checks if check.subject == "service"}
        found = [device for device in found if device.info.serial not in resting]
    impatient = replace(
        suite,
        models=(delegate_test.model(),),
        runners=(),
        steady=replace(suite.steady, wait_s=0),
        measure=replace(suite.measure, timeout_s=min(suite.measure.timeout_s, _LAUNCH_TIMEOUT_S)),
    )

    def visit(device: Device) -> list[Check]:
        return list(_device(device, impatient, save))

    with ThreadPoolExecutor(max(1, len(found))) as pool:
        try:
            return checks + [check for own in pool.map(visit, found) for check in own]
        except BaseException:
            for device in found:
                device.cancel()
            raise


def _named(names: Sequence[str]) -> tuple[list[Device], list[Check]]:
    found, checks = [], []
    for name in names:
        try:
            found += devices.find([name])
        except discovery.NotReady as error:
            checks.append(Check(name, "connection", "problem", "It cannot be reached.", str(error)))
    return found, checks


def _attached() -> tuple[list[Phone], list[Check]]:
    server = Server.default()
    try:
        listed, version = discovery.attached(server), int(server.ask("version"), 16)
    except ServerDown as error:
        return [], [Check("", "adb", "problem", "No phone can be reached.", str(error))]
    checks = [Check("", "adb", "ok", f"The server at {server} answers (version 1.0.{version}).")]
    if not listed:
        remedy = "Plug one in and turn on USB debugging, or measure with `--device host`."
        checks.append(Check("", "phones", "note", "No phone is attached.", remedy))
    for entry in listed:
        if entry.advice:
            message = "No runner fits it." if entry.phone else f"It is {entry.state}."
            checks.append(Check(entry.serials[0], "connection", "problem", message, entry.advice))
    return [entry.phone for entry in listed if entry.phone and not entry.advice], checks


def _database(db: str | None, found: Sequence[Device]) -> Iterator[Check]:
    try:
        with Store.existing(db) as store:
            yield Check("", "database", "ok", store.name if store else "The first run makes it.")
            for info in (device.info for device in found):
                if store and (reason := device_pool.barred(stored_devices.service(store, info.id))):
                    remedy = f"`farm devices in {info.id}` puts it back."
                    yield Check(info.serial, "service", "note", wording.not_run(reason), remedy)
    except FarmError as error:
        yield Check("", "database", "problem", "It cannot be used.", str(error))


def _device(device: Device, suite: Suite, save: Path | None) -> Iterator[Check]:
    info = device.info
    traits = (info.model, info.chip, info.android and f"Android {info.android}", info.platform)
    described = ", ".join(filter(None, traits)) + (" (simulated)" if info.simulated else "")
    yield Check(info.serial, "device", "ok", described)
    try:
        if isinstance(device, Phone):
            yield from _phone(device, suite, save)
        with device.hold(suite.steady):
            cores = device.cpus(suite.steady, threads=1)
            pinning = (
                f"Cores {', '.join(map(str, cores))}." if cores else "Launches are not pinned."
            )
            yield Check(info.serial, "pinning", "ok" if cores else "note", pinning)
            if isinstance(device, Phone):
                yield from _health(device, suite, cores)
            yield from _runtimes(device, suite)
    except DeviceBusy as error:
        yield Check(info.serial, "launches", "note", "They were not tried.", str(error))
    except FarmError as error:
        yield Check(info.serial, "launches", "problem", "They could not be made.", str(error))


def _phone(phone: Phone, suite: Suite, save: Path | None) -> Iterator[Check]:
    serial = phone.info.serial
    if save:
        for name, reply in phone.raw_replies().items():
            write_atomically(save / phone.info.id / f"{name}.txt", [f"{reply}\n".encode()])
        yield Check(serial, "raw replies", "ok", f"Saved in {save / phone.info.id}.")
    folder, free = phone.storage()
    if free is not None:
        message = f"{free / 1e6:,.0f} MB free in {folder}."
        if free < _LITTLE_SPACE_BYTES:
            yield Check(serial, "storage", "note", message, "Large models need more; free some.")
        else:
            yield Check(serial, "storage", "ok", message)


def _health(phone: Phone, suite: Suite, cores: tuple[int, ...]) -> Iterator[Check]:
    serial, health = phone.info.serial, on_cores(phone.health(), cores)
    unknown = [words for name, words in _READINGS.items() if getattr(health, name) is None]
    if reason := obstacle(health, suite.steady):
        remedy = "Runs wait for it. Cool and charge it, or change the limits under [steady]."
        yield Check(serial, "health", "problem", f"Not steady: {reason}.", remedy)
    elif reason := not_ideal(health, suite.steady):
        remedy = "Runs wait while it cools, and measure it in this state if that is stable."
        yield Check(serial, "health", "note", f"Not in its ideal state: {reason}.", remedy)
    elif unknown:
        remedy = "Runs go on without these, but may not notice throttling."
        yield Check(serial, "health", "note", f"It does not tell its {', '.join(unknown)}.", remedy)
    else:
        yield Check(serial, "health", "ok", "Cool and charged.")


def _runtimes(device: Device, suite: Suite) -> Iterator[Check]:
    info, serial = device.info, device.info.serial
    for choice in suite.runtimes:
        label = f" ({choice.label})" if len(suite.runtimes) > 1 else ""
        try:
            runtime = _case(suite, info, choice, "cpu").runtime
        except UsageError as error:
            yield Check(serial, f"runtime{label}", "problem", "It cannot be used.", str(error))
            continue
        assert runtime, "our runner always has one"
        warning = " ".join(old_android.warnings(runtime, info))
        yield Check(serial, f"runtime{label}", "note" if warning else "ok", warning or runtime.name)
        for name in suite.delegates or dict.fromkeys([*BUILT_IN, *suite.variants]):
            try:
                outcome, message = delegate_test.attempt(
                    device, _case(suite, info, choice, name), suite.measure
                )
            except UsageError as error:
                outcome, message = "unsupported", str(error)
            yield _verdict(suite, serial, name, label, outcome, message)


def _case(suite: Suite, info: DeviceInfo, choice: RuntimeChoice, delegate: str) -> Case:
    narrowed = replace(suite, runtimes=(choice,), delegates=(delegate,))
    return planning.plan(narrowed, [info])[0]


def _verdict(suite: Suite, serial: str, name: str, label: str, outcome: str, message: str) -> Check:
    if outcome == "ok":
        return Check(serial, name + label, "ok", message)
    # No device has every delegate, so a missing one is a problem only if it was asked for.
    harmless = outcome in ("unsupported", "fallback") and name != "cpu" and not suite.delegates
    remedy = _BY_OUTCOME.get(outcome) or _BY_KIND[suite.delegate(name).kind]
    state: State = "note" if harmless else "problem"
    return Check(serial, name + label, state, f"{outcome}: {message}", remedy)
