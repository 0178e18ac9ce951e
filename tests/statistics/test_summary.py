import random
from dataclasses import astuple

import numpy as np
import pytest

from farm.statistics.intervals import median, percentile


def latency(values):
    return astuple(median(values))


def test_few_launches_give_a_median_and_no_interval():
    assert latency([3.0]) == (3.0, None, None)
    assert latency([4.0, 1.0, 2.0, 3.0]) == (2.5, None, None)


@pytest.mark.parametrize(("count", "low", "high"), [(5, 1, 5), (6, 1, 6), (10, 2, 9), (20, 6, 15)])
def test_the_ends_are_the_ranks_of_the_sign_test(count, low, high):
    assert latency(range(count, 0, -1))[1:] == (low, high)


@pytest.mark.parametrize("count", [5, 9, 30])
def test_the_interval_holds_the_median_of_skewed_launches(count):
    rng = random.Random(count)
    ends = [latency([rng.lognormvariate(0, 1) for _ in range(count)])[1:] for _ in range(2000)]
    assert sum(low <= 1 <= high for low, high in ends) >= 0.92 * len(ends)


@pytest.mark.parametrize(("share", "needed"), [(0.9, 29), (0.99, 299)])
def test_a_percentile_needs_enough_samples(share, needed):
    assert percentile([range(needed - 1)], share) is None
    assert percentile([range(needed)], share).value == np.ceil(share * needed) - 1


@pytest.mark.parametrize("between_launches", [0, 0.05])
def test_a_percentiles_interval_holds_it_though_launches_differ(between_launches):
    rng = np.random.default_rng(0)
    true = np.exp(1.2816 * np.hypot(between_launches, 0.1))
    held = 0
    for _ in range(400):
        launches = rng.lognormal(rng.normal(0, between_launches, (5, 1)), 0.1, (5, 100))
        found = percentile(launches, 0.9)
        held += found.low <= true <= found.high
    assert held >= 0.9 * 400
