"""The farm: how well each device serves, and which ones need a hand."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from statistics import median, median_low

from farm.records.devices import Service
from farm.records.results import NotRun, NotRunKind, Result
from farm.records.runs import Outcome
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
_TOLD_REASONS = 3
# What to do about a device that lost cases. The reasons that are not here say nothing of it.
_ADVICE: dict[NotRunKind, str] = {
    "unsteady": "See that it has air and a charger that keeps up.",
    "full": "Free some of its storage.",
    "busy": "Stop what else uses it, or run at another time.",
    "lost": "Check its cable and its hub, and restart it.",
    "fault": "`farm doctor` tests it.",
    "quarantined": "`farm doctor` tests it.",
    "out of service": "Put it back in service, or take it out of the suite.",
    "deadline": "Move the deadline, or give it fewer cases.",
    "detached": "",  # The sentences for these two have their own advice.
    "unserved": "",
}


@dataclass(frozen=True)
class Concern:
    word: str
    advice: str  # the reason, and what to do about it
    # The share of this run's cases that the device lost. Any loss is worse than any other concern.
    lost_share: float = 0

    @property
    def tone(self) -> str:
        return "bad" if self.lost_share else "warn"


@dataclass(frozen=True)
class DeviceRow:
    device: DeviceLabel
    service: Service
    measured: int  # cases, in this run
    noise: float | None  # the deviation between launches as a share of latency, of a median case
    hottest_c: float | None
    launches: int
    discarded: int
    recent: Reliability
    of_run: tuple[Concern, ...] = ()
    concerns: tuple[Concern, ...] = ()  # those of the run, and those of `absence`

    @property
    def has_lost(self) -> bool:
        return any(concern.lost_share for concern in self.concerns)


def phones(
    store: Store,
    outcome: Outcome,
    labels: Mapping[str, DeviceLabel],
    spreads: Spreads,
) -> list[DeviceRow]:
    """Every device that the farm has had contact with or has lost cases on, worst first."""
    by_device = defaultdict(list)
    for result in outcome.results:
        by_device[result.key.device].append(result)
    recent = overview.reliability(store, outcome.run, NIGHTS)
    found = [
        _phone(labels[key], service, by_device[key], spreads, recent.get(key, Reliability()))
        for key, service in devices.services(store).items()
        if key in labels and (service.last_contact or any(one.not_run for one in by_device[key]))
    ]
    died = {row.device: row.recent.died / row.recent.cases for row in found if row.recent.cases}
    judged = []
    for row in found:
        others = [share for device, share in died.items() if device is not row.device]
        own = (*_losses(by_device[row.device.info.id]), *_weaknesses(row, others))
        concerns = (*own, *absence(row.service, outcome.run.started_at))
        judged.append(replace(row, of_run=own, concerns=concerns))
    return sorted(judged, key=lambda row: (urgency(row.concerns), row.device.name))


def urgency(concerns: Sequence[Concern]) -> tuple[float, int]:
    """A key that sorts the worst device first."""
    return -sum(concern.lost_share for concern in concerns), -len(concerns)


def absence(service: Service, now: datetime) -> Iterator[Concern]:
    if service.state != "in":
        yield Concern(service.state, service.reason or "It is out of service.")
    elif service.last_contact and (silence := now - service.last_contact) > _SILENT:
        days = units.count(silence.days, "day")
        yield Concern("silent", f"Not seen for {days}. Plug it in again.")


def _phone(
    device: DeviceLabel,
    service: Service,
    results: Sequence[Result],
    spreads: Spreads,
    recent: Reliability,
) -> DeviceRow:
    cases = [spreads.get(result.id, ()) for result in results]
    launches = [launch for case in cases for launch in case]
    noises = [noise for case in cases if (noise := _noise(case)) is not None]
    temperatures_c = [one.temperature_c for one in launches if one.temperature_c is not None]
    return DeviceRow(
        device,
        service,
        measured=sum(one.status != "not-run" and not one.skipped for one in results),
        noise=median(noises) if noises else None,
        hottest_c=max(temperatures_c, default=None),
        launches=len(launches),
        discarded=sum(bool(launch.discarded) for launch in launches),
        recent=recent,
    )


def _losses(results: Sequence[Result]) -> Iterator[Concern]:
    """One concern for all the cases of this run that the device did not measure."""
    planned = {result.key for result in results if not result.skipped}
    lost = {one.key: one.not_run for one in results if one.not_run and one.not_run.kind in _ADVICE}
    if not lost:
        return
    examples: dict[NotRunKind, NotRun] = {reason.kind: reason for reason in lost.values()}
    kinds = Counter(reason.kind for reason in lost.values()).most_common(_TOLD_REASONS)
    sentences = [f"It lost {len(lost):,} of {units.count(len(planned), 'case')} in this run."]
    for kind, _ in kinds:
        sentences += wording.not_run(examples[kind]).rstrip(".") + ".", _ADVICE[kind]
    yield Concern("lost-cases", " ".join(filter(None, sentences)), len(lost) / len(planned))


def _weaknesses(row: DeviceRow, others_died: Sequence[float]) -> Iterator[Concern]:
    """`others_died` has the other devices' shares of crashes, which are the models' doing."""
    recent, cases = row.recent, units.count(row.recent.cases, "recent case")
    # With no other device to compare with, it is suspect only if most of its cases crash.
    usual = median_low(others_died) + _MORE_FAILING if others_died else 0.5
    if recent.not_run > _MORE_FAILING * recent.cases:
        advice = "Check its cable, battery and cooling."
        yield Concern("failing", f"{recent.not_run:,} of its {cases} did not run. {advice}")
    elif recent.died > usual * recent.cases:
        more = ", more than on the others" if others_died else ""
        advice = "`farm doctor` tests it with a model that is known to work."
        yield Concern("failing", f"{recent.died:,} of its {cases} crashed or hung{more}. {advice}")
    if row.discarded > _OFTEN_THROTTLED * row.launches:
        yield Concern("hot", "It often throttles. Cool it, or replace it.")
    if row.noise is not None and row.noise > _NOISY:
        yield Concern("noisy", "Small changes are hard to see on it. Stop what else runs there.")


def _noise(launches: Sequence[Spread]) -> float | None:
    times_ns = [launch.median_ns for launch in launches if not launch.discarded]
    if len(times_ns) < 3 or (middle := median(times_ns)) <= 0:
        return None
    return _MAD_TO_DEVIATION * median([abs(time - middle) for time in times_ns]) / middle
