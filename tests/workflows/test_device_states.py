"""Only times from like states of a device are compared: in pairs, and in history."""

import itertools
from datetime import UTC, datetime

import pytest

from farm.measuring.ab_test import ABTest
from farm.records.devices import DeviceState
from farm.records.launches import Launch, Measurement
from farm.records.metrics import Threshold
from farm.reports import wording
from farm.store import Store, launches
from farm.workflows.history.listing import list_changes
from tests import builders
from tests.histories import Nights

COOL, WARM = "cores 4, 5", "cores 4, 5; thermal status 1"


class Side:
    """A model of 10 ms, on a device whose next state `statuses` gives. Heat doubles its time."""

    alive, exact_metrics = True, {}
    has_dataset, scores = False, None

    def __init__(self, statuses):
        self.statuses = statuses

    def time(self):
        status = next(self.statuses)
        found = Measurement("ok", samples_ns=(10_000_000 * (1 + status),))
        return Launch("timed", datetime.now(UTC), 1, found, state=DeviceState((4, 5), status))


def compared(base, head):
    test = ABTest(Side(base), Side(head), {"latency_ms": Threshold(5)}, 1, 5, 30)
    test.sample(float("inf"))
    return test.comparisons()["latency_ms"]


def test_a_pair_counts_only_in_one_state():
    found = compared(itertools.repeat(0), itertools.cycle([1, 1, 0]))
    assert (found.verdict, found.change) == ("same", 0)
    found = compared(itertools.repeat(0), itertools.repeat(1))
    assert (found.verdict, found.obstacle, found.pairs) == ("inconclusive", "unsteady", 0)


@pytest.fixture
def nights(tmp_path):
    with Store.open(str(tmp_path / "farm.db")) as store:
        yield Nights(store)


def run(nights, state, count=1, slowness=1.0):
    nights.phones["A"] = slowness * (2 if state == WARM else 1)
    return nights.run(count, device_state=state)


def test_a_warm_phone_is_no_regression_and_is_compared_with_itself(nights):
    run(nights, COOL, 8)
    first = run(nights, WARM)
    assert (first.exit_code, first.incidents) == (0, ())
    assert "differs from that of run 8" in wording.summary(first.results[0])
    assert "latency_ms" not in first.results[0].assessment.baseline
    assert run(nights, WARM, 7).exit_code == 0
    assert not list_changes(nights.store).changes
    (incident,) = run(nights, WARM, slowness=1.5).incidents
    assert (incident.state, incident.cause) == ("open", "device")


def test_a_phone_that_cools_hides_no_slower_model(nights):
    run(nights, WARM, 4)
    nights.models["net"] = 12.0
    for _ in range(2):
        outcome = run(nights, COOL)
        (incident,) = outcome.incidents
        assert (outcome.exit_code, incident.state, incident.cause) == (1, "open", "model")
        (change,) = incident.changes
        assert (change.before, change.after, change.ab_change) == pytest.approx((20, 12, 20))
        assert "+20" in wording.summary(outcome.results[0])


def test_a_slow_phone_is_not_mended_by_another_state(nights):
    run(nights, WARM, 8)
    assert run(nights, WARM, slowness=1.5).exit_code == 1
    assert run(nights, COOL, slowness=1.5).incidents[0].state == "open"
    assert run(nights, WARM).incidents[0].state == "closed"


# The phone is warm from the start, and its third timed launch caps its clocks for good.
CAPPING = """#!/bin/sh
case $* in *output_filepath*) ;; *) echo >> /lab/calls ;; esac
limit=/sys/devices/system/cpu/cpufreq/policy0/scaling_max_freq
[ "$(wc -l < /lab/calls)" = 3 ] && echo 1000000 > $limit
us=$((20000000 / ($(cat $limit) / 1000)))
echo "Inference timings in us: Init: 9, Warmup (avg): $us, Inference (avg): $us"
"""


@pytest.mark.slow
def test_a_phone_that_is_never_ideal_is_measured_in_one_state(farm, lab, tmp_path):
    lab.add().heat(status=1, temperature_c=37, clock=1, slowness=1)
    (tmp_path / "benchmark_model").write_text(CAPPING)
    model = builders.save(tmp_path / "net.tflite", builders.chain("ADD"))
    settings = ("--set", "steady.settle_s=0.5", "--set", "measure.profile=false")
    runner = ("--runner", "benchmark_model=benchmark_model", "--delegate", "cpu")
    done = farm("run", model, *runner, *settings, "--db", "farm.db", "--json", prefix=lab.prefix)
    (result,) = done.json["results"]
    assert (result["status"], result["launches"], result["latency_high_ms"]) == ("ok", 5, 20), done
    assert result["latency_low_ms"] == 20
    assert result["device_state"].endswith("thermal status 1; clocks up to 1000 MHz")
    assert "stable" in result["message"] and "another state" in result["message"]
    with Store.open(str(tmp_path / "farm.db")) as store:
        last = launches.of_result(store, result["id"])[-1].state
    assert (last.thermal_status, last.clock_limits_khz, last.ideal) == (1, (1_000_000,), False)
