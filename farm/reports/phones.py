"""The farm: how well each device serves, so that one sees which to replace."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from statistics import median

from farm.records.devices import Service
from farm.records.runs import Outcome, Run
from farm.reports import units
from farm.reports.labels import DeviceLabel
from farm.store import Store, devices, overview
from farm.store.overview import Reliability, Spread

NIGHTS = 14
_MAD_TO_DEVIATION = 1.4826
# From here on, the gate needs several times the usual launches to see a change of 5%.
_NOISY = 0.04
_OFTEN_THROTTLED = 0.1
_OFTEN_FAILING = 0.05
_SILENT = timedelta(days=2)


@dataclass(frozen=True)
class Phone:
    device: DeviceLabel
    service: Service
    noise: float | None  # the deviation between launches as a share of latency, of a median case
    hottest_c: float | None
    launches: int
    discarded: int
    recent: Reliability
    concerns: dict[str, str]  # a word, and what to do about it


def phones(
    store: Store,
    outcome: Outcome,
    labels: Mapping[str, DeviceLabel],
    spreads: Mapping[int, Sequence[Spread]],
) -> list[Phone]:
    """Every device that the farm has had contact with, those with the most concerns first."""
    launched = defaultdict(list)
    for result in outcome.results:
        launched[result.key.device].append(spreads.get(result.id, ()))
    recent = overview.reliability(store, outcome.run, NIGHTS)
    found = [
        _phone(labels[key], service, launched[key], recent.get(key, Reliability()), outcome.run)
        for key, service in devices.services(store).items()
        if key in labels and (service.last_contact or key in outcome.devices)
    ]
    return sorted(found, key=lambda phone: (-len(phone.concerns), phone.device.name))


def _phone(
    device: DeviceLabel,
    service: Service,
    cases: list[Sequence[Spread]],
    recent: Reliability,
    run: Run,
) -> Phone:
    launches = [launch for case in cases for launch in case]
    noises = [noise for case in cases if (noise := _noise(case)) is not None]
    noise = median(noises) if noises else None
    temperatures_c = [one.temperature_c for one in launches if one.temperature_c is not None]
    discarded = sum(bool(launch.discarded) for launch in launches)
    concerns = _absence(service, run)
    if recent.not_run + recent.died > _OFTEN_FAILING * recent.cases:
        concerns["failing"] = (
            "If other devices run the same cases, check its cable, then replace it."
        )
    if discarded > _OFTEN_THROTTLED * len(launches):
        concerns["hot"] = "It often throttles. Cool it, or replace it."
    if noise is not None and noise > _NOISY:
        concerns["noisy"] = "Small changes are hard to see on it. Stop what else runs there."
    hottest_c = max(temperatures_c, default=None)
    return Phone(device, service, noise, hottest_c, len(launches), discarded, recent, concerns)


def _absence(service: Service, run: Run) -> dict[str, str]:
    if service.state != "in":
        return {service.state: service.reason or "It is out of service."}
    if service.last_contact and (silence := run.started_at - service.last_contact) > _SILENT:
        return {"silent": f"Not seen for {units.count(silence.days, 'day')}. Plug it in again."}
    return {}


def _noise(launches: Sequence[Spread]) -> float | None:
    times_ms = [launch.latency_ms for launch in launches if not launch.discarded]
    if len(times_ms) < 3 or (middle := median(times_ms)) <= 0:
        return None
    return _MAD_TO_DEVIATION * median([abs(time - middle) for time in times_ms]) / middle
