"""Energy from simulated batteries: 4 V, 150 mA idle, 900 mA under load, 30 inferences a second."""

import random
from dataclasses import replace

import pytest

from farm.records.traces import Trace, TraceReading
from farm.statistics.energy import estimate

TRUE_MJ = 4 * (900 - 150) / 30


def energy(seconds=300, per_ma=1000, per_mah=1000, per_v=1000, step_mah=0.001, noise=0.0, **more):
    """`shown` is the share of the current that the gauge shows; `edit` changes each reading."""
    chance, charge_mah, readings = random.Random(more.get("seed")), 3000.0, []
    for second in range(-15, seconds + 16):
        ma = more.get("busy_ma", 900) if 0 < second <= seconds else 150
        charge_mah -= ma / 3600
        reading = TraceReading(
            second * 10**9,
            charging=False,
            current=round(ma * more.get("shown", 1) * chance.gauss(1, noise) * per_ma),
            charge=round(charge_mah // step_mah * step_mah * per_mah),
            voltage=round(4 * per_v),
        )
        readings.append(more.get("edit", lambda one: one)(reading))
    trace = Trace(tuple(readings), 0, seconds * 10**9, slept=more.get("slept", False))
    return estimate(trace, 0, seconds * 10**9, 30 * seconds)


@pytest.mark.parametrize("per_ma", [1, -1, 1000, -1000, 10**6])
@pytest.mark.parametrize(("per_mah", "per_v", "step_mah"), [(1000, 10**6, 4), (1, 1000, 1)])
def test_any_unit_and_sign(per_ma, per_mah, per_v, step_mah):
    found = energy(per_ma=per_ma, per_mah=per_mah, per_v=per_v, step_mah=step_mah)
    assert found.value == pytest.approx(TRUE_MJ)
    assert 0.95 * TRUE_MJ < found.low <= found.value <= found.high < 1.05 * TRUE_MJ


def test_the_interval_holds_the_truth():
    for shown in (1, 0.9):
        found = [energy(60, noise=0.2, shown=shown, seed=seed) for seed in range(200)]
        found = [one for one in found if one != "disagrees"]
        assert len(found) > 190
        assert sum(one.low <= TRUE_MJ <= one.high for one in found) >= 0.94 * len(found)


@pytest.mark.parametrize(
    ("reason", "battery"),
    [
        ("powered", {"edit": lambda one: replace(one, charging=one.time_ns == 10**11)}),
        ("no-battery", {"edit": lambda one: TraceReading(one.time_ns)}),
        ("no-current", {"edit": lambda one: replace(one, current=-(2**31))}),
        ("no-current", {"shown": 0}),
        ("slept", {"slept": True}),
        ("too-short", {"seconds": 3}),
        ("coarse-voltage", {"per_v": 1}),
        ("coarse-counter", {"step_mah": 40}),
        ("coarse-counter", {"edit": lambda one: replace(one, charge=None)}),
        ("disagrees", {"shown": 0.5}),
        ("disagrees", {"per_ma": 10}),
        ("disagrees", {"edit": lambda one: replace(one, charge=6_000_000 - one.charge)}),
        ("noisy", {"busy_ma": 155, "noise": 0.2, "seed": 0}),
        # A gauge that updates so seldom that it still shows the load afterwards.
        ("noisy", {"edit": lambda one: replace(one, current=900_000) if one.time_ns > 0 else one}),
        ("noisy", {"edit": lambda one: replace(one, current=850_000)}),
    ],
)
def test_why_there_is_no_figure(reason, battery):
    assert energy(**battery) == reason
