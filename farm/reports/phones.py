"""The farm: how well each device serves, so that one sees which to replace."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from statistics import median, median_low

from farm.records.devices import Service
from farm.records.results import BLAMELESS, Result
from farm.records.runs import Outcome, Run
from farm.reports import units, wording
from farm.reports.labels import DeviceLabel
from farm.store import Store, devices, overview
from farm.store.overview import Reliability, Spread, Spreads

NIGHTS = 14
_MAD_TO_DEVIATION = 1.4826
# Twice the noise for which the gate is tuned, so about four times the launches.
_NOISY = 0.04
_OFTEN_THROTTLED = 0.1
_MORE_FAILING = 0.05
_SILENT = timedelta(days=2)


@dataclass(frozen=True)
class DeviceRow:
    device: DeviceLabel
    service: Service
    noise: float | None  # the deviation between launches as a share of latency, of a median case
    hottest_c: float | None
    launches: int
    discarded: int
    recent: Reliability
    concerns: dict[str, str] = field(default_factory=dict)  # a word, and what to do about it


def phones(
    store: Store,
    outcome: Outcome,
    labels: Mapping[str, DeviceLabel],
    spreads: Spreads,
) -> list[DeviceRow]:
    """Every device that the farm has had contact with, those with the most concerns first."""
    launched = defaultdict(list)
    for result in outcome.results:
        launched[result.key.device].append(spreads.get(result.id, ()))
    recent = overview.reliability(store, outcome.run, NIGHTS)
    found = [
        _phone(labels[key], service, launched[key], recent.get(key, Reliability()))
        for key, service in devices.services(store).items()
        if key in labels and service.last_contact
    ]
    # A model that crashes everywhere is no phone's fault.
    usual = median_low([phone.recent.failing for phone in found if phone.recent.cases] or [0])
    lost = {one.key.device: wording.message(one) for one in outcome.heads if _is_lost(one)}
    judged = [
        replace(
            phone, concerns=_concerns(phone, usual, outcome.run, lost.get(phone.device.info.id))
        )
        for phone in found
    ]
    return sorted(judged, key=lambda phone: (-len(phone.concerns), phone.device.name))


def _phone(
    device: DeviceLabel, service: Service, cases: list[Sequence[Spread]], recent: Reliability
) -> DeviceRow:
    launches = [launch for case in cases for launch in case]
    noises = [noise for case in cases if (noise := _noise(case)) is not None]
    temperatures_c = [one.temperature_c for one in launches if one.temperature_c is not None]
    return DeviceRow(
        device,
        service,
        noise=median(noises) if noises else None,
        hottest_c=max(temperatures_c, default=None),
        launches=len(launches),
        discarded=sum(bool(launch.discarded) for launch in launches),
        recent=recent,
    )


def _is_lost(result: Result) -> bool:
    return result.not_run is not None and result.not_run.kind not in BLAMELESS


def _concerns(
    phone: DeviceRow, usual_failing: float, run: Run, cause: str | None
) -> dict[str, str]:
    concerns = _absence(phone.service, run)
    if phone.recent.failing > usual_failing + _MORE_FAILING:
        advice = f"In this run: {cause}" if cause else "Check its cable, battery and cooling."
        concerns["failing"] = f"It loses more cases than the others. {advice}"
    if phone.discarded > _OFTEN_THROTTLED * phone.launches:
        concerns["hot"] = "It often throttles. Cool it, or replace it."
    if phone.noise is not None and phone.noise > _NOISY:
        concerns["noisy"] = "Small changes are hard to see on it. Stop what else runs there."
    return concerns


def _absence(service: Service, run: Run) -> dict[str, str]:
    if service.state != "in":
        return {service.state: service.reason or "It is out of service."}
    if service.last_contact and (silence := run.started_at - service.last_contact) > _SILENT:
        return {"silent": f"Not seen for {units.count(silence.days, 'day')}. Plug it in again."}
    return {}


def _noise(launches: Sequence[Spread]) -> float | None:
    times_ns = [launch.median_ns for launch in launches if not launch.discarded]
    if len(times_ns) < 3 or (middle := median(times_ns)) <= 0:
        return None
    return _MAD_TO_DEVIATION * median([abs(time - middle) for time in times_ns]) / middle
