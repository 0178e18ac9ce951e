"""The demonstration's phones. No number here was measured, and each phone is marked `simulated`.

The results and the answers to suspicions are made up. The incidents come from the product's own
review of them.
"""

import math
import random
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import product

from farm.records.accuracy import Accuracy
from farm.records.cases import Case, CaseKey
from farm.records.comparisons import Comparison
from farm.records.delegates import BUILT_IN, Delegation
from farm.records.devices import DeviceInfo, Health
from farm.records.files import File
from farm.records.incidents import Confirmation
from farm.records.launches import Launch, Measurement, OperatorTime
from farm.records.metrics import Estimate
from farm.records.models import InputSet
from farm.records.results import NotRun, Provenance, Result
from farm.records.runs import Run
from farm.records.runtimes import Runner, Runtime
from farm.records.suites import Suite
from farm.statistics.intervals import median
from farm.store import Store, devices, incidents, launches, results, runs
from farm.workflows.history import review

# The nights of the story.
RUNTIME_UPDATE, SYSTEM_UPDATE, TONIGHT = 55, 41, 60
MODELS_MS = {"classifier": 9.0, "classifier_int8": 5.0, "segmenter": 14.0}
# Each phone's time with each delegate, as a share of the model's. None falls back.
SPEEDS = {
    "flagship": {"cpu": 1.0, "xnnpack": 0.36, "gpu": 0.22, "vendor": 0.12},
    "midrange": {"cpu": 1.9, "xnnpack": 0.71, "gpu": 0.64, "vendor": 0.41},
    "budget": {"cpu": 4.2, "xnnpack": 1.7, "gpu": 2.4, "vendor": None},
}
PHONES = {
    name: DeviceInfo(name, name, "android-arm64", android=android, simulated=True)
    for name, android in zip(SPEEDS, ("16", "15", "13"), strict=True)
}
PROFILE = {"CONV_2D": 0.62, "DEPTHWISE_CONV_2D": 0.27, "ADD": 0.07, "MEAN": 0.04}
ANSWERS = {
    RUNTIME_UPDATE: ("runtime", "litert:1.4.1"),
    SYSTEM_UPDATE: ("device", ""),
    TONIGHT: ("model", "classifier"),
}


def add_history(store: Store, suite: Suite) -> None:
    devices.seen(store, PHONES.values())
    for night in range(TONIGHT):
        started = datetime.now(UTC) - timedelta(days=TONIGHT - night)
        commit = random.Random(night).randbytes(6).hex()
        run = Run("nightly", "demo", started, finished_at=started, commit=commit)
        _add_night(store, runs.start(store, run, suite=suite)[0], suite, night)
    for incident in incidents.listed(store):
        if incident.cause == "runtime":
            incidents.set_state(store, incident.id, "accepted", "The upgrade mends a crash.")


def add_tonight(store: Store, run: Run, suite: Suite) -> None:
    _add_night(store, run, suite, TONIGHT)


def _add_night(store: Store, run: Run, suite: Suite, night: int) -> None:
    keys = [
        CaseKey(model, phone, delegate)
        for model, phone in product(MODELS_MS, PHONES)
        for delegate in SPEEDS[phone]
    ]
    cases = [_case(key, suite, night) for key in keys]
    planned = runs.plan(store, run.id, [(case, "head") for case in cases])
    results.save(
        store, *(_measure(store, *pair, run, night) for pair in zip(planned, cases, strict=True))
    )
    _review(store, run, suite, night)


def _case(key: CaseKey, suite: Suite, night: int) -> Case:
    model = next(model for model in suite.models if model.name == key.model)
    name = "litert:1.4.1" if night >= RUNTIME_UPDATE else "litert:1.4.0"
    runtime = Runtime(name, File.of(name, name.encode()))
    return Case(key, model, InputSet(), BUILT_IN["cpu"], Runner(), runtime)


def _slowdown(key: CaseKey, night: int) -> float:
    events = (
        (1.21, RUNTIME_UPDATE, key.delegate == "xnnpack" and key.model == "classifier_int8"),
        (1.24, SYSTEM_UPDATE, key.delegate == "gpu" and key.device == "midrange"),
        (1.7, TONIGHT, key.model == "classifier"),
    )
    return math.prod(factor for factor, since, hit in events if hit and night >= since)


def _measure(store: Store, planned: Result, case: Case, run: Run, night: int) -> Result:
    key, worn = planned.key, planned.key.device == "budget"
    if worn and night % 4 == 0 and key.model == "segmenter":
        return replace(
            planned,
            not_run=NotRun("unsteady", "Its battery stayed at 14% for 10 minutes. Charge it."),
        )
    dice, speed = random.Random(f"{key} {night}"), SPEEDS[key.device][key.delegate]
    true_ms = MODELS_MS[key.model] * (speed or SPEEDS[key.device]["cpu"]) * _slowdown(key, night)
    medians_ms = [true_ms * dice.lognormvariate(0, 0.06 if worn else 0.015) for _ in range(5)]
    if night == TONIGHT:
        _add_launches(store, planned, medians_ms, dice, worn)
    latency = median(medians_ms)
    middle, accelerated = latency.value, key.delegate in ("gpu", "vendor")
    updated = night >= SYSTEM_UPDATE and key.device == "midrange"
    assert case.runtime
    return replace(
        planned,
        status="ok" if speed else "fallback",
        message="" if speed else "The delegate took no operator.",
        measured_at=run.started_at + timedelta(seconds=1),
        launches=len(medians_ms),
        metrics={
            "latency_ms": latency,
            "load_ms": Estimate(dice.lognormvariate(0, 0.04) * (180 if accelerated else 6)),
            "first_ms": Estimate(middle * 1.8),
            "peak_memory_mb": Estimate(dice.gauss(61 if key.delegate == "gpu" else 24, 0.1)),
            **({} if key.delegate == "cpu" else {"delegated_percent": Estimate(100 * bool(speed))}),
        },
        accuracy=Accuracy("match"),
        delegation=Delegation(key.delegate if speed else "cpu", bool(speed), 28 * bool(speed), 28),
        profile=tuple(
            OperatorTime(index, name, share * middle * 1e6)
            for index, (name, share) in enumerate(PROFILE.items())
        ),
        provenance=Provenance(
            model_sha256=case.model.path.sha256,
            runtime_sha256=case.runtime_sha256,
            runtime_name=case.runtime.name,
            build=f"simulated/{'BP2' if updated else 'BP1'}",
        ),
    )


def _add_launches(
    store: Store, result: Result, medians_ms: list[float], dice: random.Random, worn: bool
) -> None:
    throttled = [1.5 * medians_ms[0]] * worn
    for number, median_ms in enumerate(medians_ms + throttled):
        samples = tuple(round(median_ms * 1e6 * dice.lognormvariate(0, 0.012)) for _ in range(40))
        launch = Launch(
            "timed",
            datetime.now(UTC),
            0.3,
            Measurement("ok", samples_ns=samples),
            after=Health(temperature_c=(40 if worn else 31) + number + dice.random()),
            discarded="thermal status 2" if number >= len(medians_ms) else "",
        )
        launches.add(store, result.id, number, launch)


def _review(store: Store, run: Run, suite: Suite, night: int) -> None:
    for phone in PHONES.values():
        for suspicion in review.suspects(store, run.id, suite, phone):
            key = suspicion.history.key
            percent = 100 * (_slowdown(key, night) / _slowdown(key, night - 1) - 1)
            if suspicion.history.tracked and not percent:
                continue  # a known slowdown, which stays as it is
            answer = Confirmation("latency", "cleared", "Simulated.")
            if percent:
                ends = percent - 2, percent + 2
                tested = {"latency_ms": Comparison("worse", percent, *ends, 5, pairs=10)}
                answer = Confirmation("latency", "confirmed", "Simulated.", *ANSWERS[night], tested)
            incidents.save_confirmations(store, suspicion.history.tonight.result_id, (answer,))
    review.conclude(store, run.id, suite)
