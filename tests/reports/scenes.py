"""Runs with every kind of result, written through the real store."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np

from farm.policy.assessing import Baseline, assess
from farm.policy.rules import Rules
from farm.records.accuracy import Accuracy, OutputVerdict
from farm.records.cases import Case, CaseKey
from farm.records.delegates import BUILT_IN, Delegation
from farm.records.devices import DeviceInfo, Health
from farm.records.files import File
from farm.records.incidents import Change, Incident, OperatorMove, Tracked
from farm.records.launches import Launch, Measurement, OperatorTime
from farm.records.metrics import LATENCY, Estimate
from farm.records.models import InputSet, Model
from farm.records.results import Result
from farm.records.runs import Outcome, Run
from farm.records.runtimes import Runner
from farm.records.tensors import Tensor
from farm.store import devices, incidents, launches, points, results, runs, tensors
from tests.results import changed

FIRST_NIGHT = datetime(2026, 3, 1, 2, tzinfo=UTC)
PHONES = {
    name: DeviceInfo(name, name.upper(), "android-arm64", f"Phone {name}", f"chip-{name}", "15")
    for name in ("a", "b")
}


def result(model="net", delegate="cpu", latency_ms=10.0, device="a", verdict="match", **fields):
    """A measured result whose interval is ±2%."""
    key = CaseKey(
        model, device, delegate, fields.pop("signature", ""), fields.pop("inputs", "default")
    )
    if latency_ms is None:
        return changed(Result(key), **fields)
    kind = "drift" if verdict == "mismatch" else None
    ends = (latency_ms * 0.98, latency_ms * 1.02) if fields.get("launches", 5) >= 5 else ()
    defaults = {
        "status": "ok",
        "launches": 5,
        "latency_ms": Estimate(latency_ms, *ends),
        "load_ms": Estimate(12.0, 11.0, 13.0),
        "first_ms": latency_ms * 2,
        "peak_memory_mb": Estimate(31.0, 31.0, 31.0),
        "accuracy": verdict
        and Accuracy(verdict, outputs=(OutputVerdict("y", verdict, kind, tolerance=0.01),)),
        "delegation": Delegation(delegate, True, 9, 10, 1, ("SOFTMAX",)),
        "profile": (OperatorTime(0, "CONV_2D", latency_ms * 9e5), OperatorTime(1, "SOFTMAX", 1e5)),
        "model_sha256": "1" * 64,
        "runtime_sha256": "2" * 64,
        "runtime_name": "litert:1.4.0",
        "build": "build-1",
    }
    return changed(Result(key), **{**defaults, **fields})


def fallback(model="net", delegate="nnapi", latency_ms=1.0, **fields):
    delegation = Delegation("xnnpack", False, 0, 10)
    return result(model, delegate, latency_ms, status="fallback", delegation=delegation, **fields)


def assessed(head, base, rules=Rules(), latency=None, **more):
    """The two sides of a check as the real policy leaves them. `latency` is their A/B test."""
    baseline = Baseline("base", base, {LATENCY: latency} if latency else {}, **more)
    return replace(head, assessment=assess(head, rules, baseline)), replace(base, side="base")


def outcome(*found, run_id=1):
    numbered = (replace(one, id=at + 1, run=run_id) for at, one in enumerate(found))
    return Outcome(Run("nightly", "suite", FIRST_NIGHT, run_id), tuple(numbered), PHONES)


def record(
    store, found, night=0, phones=PHONES, finished=True, settings=None, options=None, **run_fields
):
    """Store a run of these results, and return them with their ids.

    `settings` is the run's suite, and `options` has the changed options of a model's delegate.
    """
    devices.seen(store, phones.values())
    started = FIRST_NIGHT + timedelta(days=night)
    run = Run(**{"kind": "nightly", "suite": "suite", "started_at": started, **run_fields})
    model = Model("net", File.of("net.tflite", b"model"))

    def case(key):
        delegate = replace(BUILT_IN["cpu"], **(options or {}).get(key.model, {}))
        return Case(key, model, InputSet(), delegate, Runner(), None)

    run, planned = runs.start(store, run, [(case(one.key), one.side) for one in found], settings)
    measured_at = started + timedelta(minutes=5)
    stored = [
        replace(
            one,
            id=slot.id,
            run=run.id,
            measured_at=None if one.status == "not-run" else measured_at,
        )
        for one, slot in zip(found, planned, strict=True)
    ]
    results.save(store, *stored)
    if finished:
        runs.finish(store, run.id)
    return stored


def add_launches(store, stored, medians_ms, temperature_c=33.0, discarded=()):
    """`discarded` holds the numbers of those that were throttled."""
    for number, median_ms in enumerate(medians_ms):
        samples = np.linspace(0.97, 1.03, 21) * median_ms * 1e6
        measurement = Measurement("ok", samples_ns=tuple(samples.astype(int).tolist()))
        launch = Launch(
            "timed",
            stored.measured_at,
            1.0,
            measurement,
            after=Health(temperature_c=temperature_c),
            discarded="throttled" if number in discarded else "",
        )
        launches.add(store, stored.id, number, launch)


def add_tensors(store, stored, reference, device, image=None, **quantisation):
    sides = {"reference": reference, "device": device}
    samples = {
        side: [(Tensor("y", np.asarray(data), **quantisation),)] for side, data in sides.items()
    }
    if image is not None:
        samples["input"] = [(Tensor("x", image),)]
    tensors.save(store, stored.id, samples)


def add_incident(store, stored, title, night, good=None):
    """A confirmed slowdown of this result's case, or of these results', which began on `night`.

    `good` is a result from before it.
    """
    found = stored if isinstance(stored, list) else [stored]
    date = FIRST_NIGHT + timedelta(days=night, minutes=5)
    moves = (OperatorMove("CONV_2D", 9, 12),)
    incident = Incident(0, "open", "runtime", title, "Try `farm bisect`.", found[0].run, date, ())
    at = points.by_id(store, [one.id for one in (*found, good) if one])
    tracked = [
        Tracked(
            Change(one.key, "latency", date, 10, 13, 30, True, operators=moves),
            "runtime",
            "litert:2",
            good and at[good.id],
            at[one.id],
        )
        for one in found
    ]
    incidents.save_review(
        store,
        found[0].run,
        result_ids=(),
        assessed=(),
        opened=[(incident, tracked)],
        updated=(),
        seen=(),
        closed=(),
    )
