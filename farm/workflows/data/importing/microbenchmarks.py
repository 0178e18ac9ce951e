"""Jetpack Microbenchmark's `benchmarkData.json`: times that were taken inside an app."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from statistics import median
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from farm.measuring import metrics
from farm.records.cases import CaseKey
from farm.records.delegates import BUILT_IN
from farm.records.devices import DeviceInfo
from farm.records.errors import UsageError
from farm.records.launches import Launch, Measurement
from farm.records.metrics import LATENCY, Estimate
from farm.records.results import Provenance, Result
from farm.workflows.data.importing.headers import ImportOptions

RUNNER = "microbenchmark"
MAX_BYTES = 100 << 20
_TIME = "timeNs"
_LONGEST_NS = 1e15
# The library puts each of its suppressed warnings in front of a benchmark's name.
_WARNINGS = re.compile(
    r"(?:(?:DEBUGGABLE|EMULATOR|ENG-BUILD|CODE-COVERAGE|UNLOCKED|LOW-BATTERY|SIMPLEPERF|PROFILED"
    r"|(?:UNSUSTAINED-)?ACTIVITY-MISSING|[A-Z]+(?:-[A-Z]+)*-(?:ENABLED|COMPILED))_)*"
)


class _JsonObject(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, coerce_numbers_to_str=True)


class _Build(_JsonObject):
    model: str = Field(min_length=1)
    fingerprint: str = ""


class _BuildContext(_JsonObject):
    build: _Build


class _Runs(_JsonObject):
    runs: list[float] = []


class _Times(_JsonObject):
    runs: list[Annotated[float, Field(gt=0, lt=_LONGEST_NS)]] = Field(min_length=1)


class _Metrics(_JsonObject):
    model_config = ConfigDict(extra="allow")
    time_ns: _Times | None = None
    allocation_count: _Runs = _Runs()


class _Benchmark(_JsonObject):
    name: str = Field(min_length=1)
    class_name: str = ""
    params: dict[str, str | bool] = {}
    metrics: _Metrics
    total_run_time_ns: float = Field(0, ge=0, lt=_LONGEST_NS)
    repeat_iterations: int | None = None
    thermal_throttle_sleep_seconds: float | None = None


class _BenchmarkData(_JsonObject):
    context: _BuildContext
    benchmarks: list[_Benchmark]


@dataclass(frozen=True)
class AppResult:
    """One benchmark. Its key and its device have the device's name where an id would be."""

    result: Result
    launch: Launch
    device: DeviceInfo


def is_json(text: str) -> bool:
    return re.match(r'\s*\{\s*"', text) is not None


def read(
    text: str, path: Path, options: ImportOptions, moment: datetime
) -> tuple[list[AppResult], list[str]]:
    """The file's benchmarks, and notes on those that have no times. Raises UsageError."""
    data = _parsed(text, path)
    build = data.context.build
    name = options.given.get("device", build.model)
    found, notes = [], []
    for benchmark in data.benchmarks:
        if benchmark.metrics.time_ns is None:
            others = ", ".join(benchmark.metrics.model_extra or ()) or "no metric"
            notes.append(f"{path}: {benchmark.name} has {others}, but no {_TIME}, and is left out.")
            continue
        key = _key(benchmark, name, options)
        is_emulator = "emulator" in key.conditions
        device = DeviceInfo(name, name, None, build.model, build=build.fingerprint)
        result, launch = _measured(benchmark, key, build.fingerprint, moment)
        found.append(AppResult(result, launch, replace(device, simulated=is_emulator)))
    if not found:
        raise UsageError(
            f"{path} has no benchmark with the metric {_TIME}. farm reads the results of "
            "Microbenchmark, and not those of Macrobenchmark."
        )
    for key, count in Counter(one.result.key for one in found).items():
        if count > 1:
            raise UsageError(
                f"{path} has {count} benchmarks named {key.title}. Rename all but one."
            )
    return found, notes


def _parsed(text: str, path: Path) -> _BenchmarkData:
    if len(text) > MAX_BYTES:
        raise UsageError(f"{path} is over {MAX_BYTES >> 20} MiB, the limit for JSON. Split it.")
    try:
        return _BenchmarkData.model_validate_json(text)
    except ValidationError as error:
        fault = error.errors()[0]
        steps = (f"[{part}]" if isinstance(part, int) else f".{part}" for part in fault["loc"])
        place = "".join(steps).lstrip(".")
        raise UsageError(
            f"{path} is not a whole benchmarkData.json of Jetpack Microbenchmark: "
            f"{f'{place}: ' if place else ''}{fault['msg']}. Copy it from the device again, or "
            "give a CSV file."
        ) from None


def _key(benchmark: _Benchmark, device: str, options: ImportOptions) -> CaseKey:
    warnings = _WARNINGS.match(benchmark.name)
    assert warnings  # The pattern also matches nothing.
    owner = benchmark.class_name.rpartition(".")[2]
    test = f"{owner}.{benchmark.name[warnings.end() :]}".lstrip(".")
    delegate = options.given.get("delegate") or str(benchmark.params.get("delegate", "app"))
    return CaseKey(
        options.given.get("model", test),
        device,
        delegate.lower() if delegate.lower() in BUILT_IN else delegate,
        signature=test if "model" in options.given else "",
        runner=RUNNER,
        # Times from a debuggable build, say, do not belong in the series of a release build.
        conditions=" ".join(warnings[0].lower().split("_")).strip(),
    )


def _measured(
    benchmark: _Benchmark, key: CaseKey, build: str, moment: datetime
) -> tuple[Result, Launch]:
    assert benchmark.metrics.time_ns
    times_ns = benchmark.metrics.time_ns.runs
    measurement = Measurement("ok", samples_ns=tuple(max(round(ns), 1) for ns in times_ns))
    launch = Launch("timed", moment, benchmark.total_run_time_ns / 1e9, measurement)
    # Samples are stored in whole nanoseconds, and the median should be the file's own.
    figures = metrics.summarise([launch], {}) | {LATENCY: Estimate(median(times_ns) / 1e6)}
    result = Result(
        key,
        "ok",
        launches=1,
        metrics=figures,
        provenance=Provenance(build=build),
        notes=tuple(_notes(benchmark, key)),
    )
    return result, launch


def _notes(benchmark: _Benchmark, key: CaseKey) -> Iterator[str]:
    if key.conditions:
        yield f"Microbenchmark warned that these times are not reliable: {key.conditions}."
    if (repeats := benchmark.repeat_iterations or 1) > 1:
        yield f"Each sample is the mean of {repeats:,} calls, so single calls have a longer tail."
    if slept_s := benchmark.thermal_throttle_sleep_seconds:
        yield f"The phone was throttled, and the benchmark paused for {slept_s:g} s to cool it."
    if allocations := benchmark.metrics.allocation_count.runs:
        yield f"A call makes {median(allocations):,.0f} allocations."
