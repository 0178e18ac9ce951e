"""Stores the iterations of in-app results, and holds those results to a suite's budgets."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date

from farm.policy import assessing, rules
from farm.records.devices import DeviceInfo
from farm.records.metrics import LATENCY, METRICS
from farm.records.results import Result
from farm.records.runs import Outcome
from farm.records.suites import Suite
from farm.store import Store, devices, launches, results, runs, series
from farm.workflows.data.importing.microbenchmarks import AppResult

# Microbenchmark times calls and nothing else, so budgets for other metrics are not its own.
_MEASURED = {name for name, metric in METRICS.items() if name == LATENCY or metric.percentile}


@dataclass(frozen=True)
class AppVerdict:
    results: Sequence[Result]  # with their assessments, in the order given
    run: int  # that of the newest
    exit_code: int = 0
    notes: Sequence[str] = ()


def add_devices(store: Store, found: Sequence[AppResult]) -> None:
    infos = (replace(one.device, id=series.IMPORTED + one.device.id) for one in found)
    devices.add(store, {info.id: info for info in infos}.values())


def conclude(store: Store, found: Sequence[AppResult], suite: Suite | None) -> AppVerdict:
    """Finishes results that are stored and have their ids. It is harmless to repeat.

    The exit code is for the newest result of each series, since the others are history.
    """
    for one in found:
        launches.add(store, one.result.id, 0, one.launch)
    latest = max(found, key=lambda one: (one.launch.started_at, one.result.run)).result.run
    if suite is None:
        return AppVerdict([one.result for one in found], latest)
    phones = {one.device.id: _with_traits(store, one.device) for one in found}
    assessed, skipped = [], set()
    for result in (one.result for one in found):
        asked = rules.for_case(suite, result.key, phones[result.key.device], date.today())
        skipped |= {one.metric for one in asked.budgets} - _MEASURED
        own = rules.Rules(tuple(one for one in asked.budgets if one.metric in _MEASURED))
        assessed.append(replace(result, assessment=assessing.assess(result, own)))
    results.save_assessments(store, list({result.id: result for result in assessed}.values()))
    by_time = sorted(zip(found, assessed, strict=True), key=lambda pair: pair[0].launch.started_at)
    newest = tuple({result.key: result for _, result in by_time}.values())
    exit_code, verdict = Outcome(runs.get(store, latest), newest, {}).verdict
    if not any(result.assessment.budgets for result in newest):
        exit_code = 3
        verdict = (
            "No verdict: no budget of the suite for a time applies to these results. A budget's "
            f"`model` must match a name such as {newest[0].key.model!r}."
        )
    return AppVerdict(assessed, latest, exit_code, [*_on_skipped(skipped), verdict])


def _with_traits(store: Store, device: DeviceInfo) -> DeviceInfo:
    """The device with the chip and the tags of the farm's phone of that serial or else model."""
    known = [info for info in devices.known(store).values() if info.platform]
    alike = [info for info in known if device.id in (info.serial, info.id)]
    alike = alike or [info for info in known if info.model == device.model]
    tags = {tag for info in alike for tag in info.tags}
    return replace(device, chip=alike[0].chip if alike else "", tags=tuple(sorted(tags)))


def _on_skipped(metrics: set[str]) -> Iterator[str]:
    if metrics:
        yield f"Not checked, since Microbenchmark has only times: {', '.join(sorted(metrics))}."
