import json

import numpy as np
import pytest

from benchmarks.changes import CELLS
from benchmarks.changes_month import month
from farm.statistics.change_points import steps


def noisy(*levels, noise=0.02, seed=0):
    values = np.concatenate([np.full(count, float(level)) for level, count in levels])
    return values * np.exp(np.random.default_rng(seed).normal(0, noise, len(values)))


def places(values):
    return [step.index for step in steps(values)]


@pytest.mark.parametrize(
    "cell", [cell for cell in CELLS if cell.target_percent], ids=lambda c: c.name
)
def test_the_rates(cell):
    rows = cell.series(np.random.default_rng(7), 600)
    cuts = [[(step.index, step.after > step.before) for step in steps(row)] for row in rows]
    assert cell.met(cell.percent(cuts))


def test_several_steps_and_their_sizes():
    found = steps(noisy((10, 60), (12, 6), (10, 50), (5, 40), (5.5, 30)))
    assert [step.index for step in found] == [60, 66, 116, 156]
    assert [step.change_percent for step in found] == pytest.approx([20, -17, -50, 10], abs=3)


def test_gaps_keep_their_places():
    values = noisy((10, 30), (13, 30))
    values[[3, 4, 30, 31]], values[50] = np.nan, 0
    assert places(values) == [32]


@pytest.mark.parametrize("spikes", [[0], [40], [89], [88, 89], [10, 11, 50, 52, 87]])
def test_outliers_are_no_steps(spikes):
    values = noisy((10, 90))
    values[spikes] *= 3
    assert places(values) == []


def test_a_series_with_two_modes_has_no_steps():
    modes = [np.random.default_rng(seed).choice([1, 1.5], 200, p=[0.7, 0.3]) for seed in range(20)]
    assert sum(bool(places(noisy((10, 200)) * mode)) for mode in modes) <= 1


def test_without_noise():
    assert places([10] * 50) == places([10] * 20 + [10.2] * 20) == []
    assert places([10] * 20 + [11] * 3) == [20]
    assert places([]) == places([10] * 4 + [20] * 3) == []


def test_a_creep_adds_up_to_steps():
    found = steps(np.linspace(10, 13, 120) * noisy((1, 120), noise=0.01))
    assert found and all(step.change_percent > 0 for step in found)


def test_any_series_gives_ordered_steps_whatever_its_unit():
    rng = np.random.default_rng(0)
    for _ in range(300):
        count = rng.integers(60)
        values = rng.choice([1, 2, 1e6, np.nan], count, p=rng.dirichlet([0.5] * 4))
        values = np.sort(values) if rng.random() < 0.5 else values
        found = places(values * noisy((1, count), noise=rng.choice([0, 0.1])))
        assert found == sorted(set(found)) and all(0 < at < count for at in found)
    values = noisy((10, 30), (11, 30))
    assert places(values) == places(values * 1e6) != []


def test_real_histories(test_data):
    def series(name):
        found = json.loads((test_data / f"series/{name}.json").read_text())["series"]
        return {one["id"]: np.array(one["values"], float) for one in found}

    assert {15, 71} <= set(places(series("otava_tigerbeetle")["tigerbeetle"]))
    assert places(series("mozilla_talos")["runs5"]) == []  # two modes
    cyclic = [values for name, values in series("nyrkio_ci").items() if "rocksdb" in name]
    assert cyclic and not any(map(places, cyclic))


@pytest.mark.slow
def test_a_simulated_month_of_a_small_farm():
    tally = month(phones=6, models=12, seed=1)
    assert tally["false"] == 0
    assert tally["right cause"] == tally["confirmed"] >= 0.9 * tally["regressions"]
