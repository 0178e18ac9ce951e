import random

import pytest

from farm.statistics.intervals import latency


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
