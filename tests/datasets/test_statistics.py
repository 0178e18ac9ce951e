"""The intervals of scores, and the comparison of two on the same samples."""

import numpy as np
import pytest
from scipy import stats

from farm.policy import comparing
from farm.records.metrics import METRICS
from farm.statistics import samples
from farm.statistics.samples import SampleScore

TOP1 = METRICS["top1_percent"]


def sides(lost, won, count=1000):
    base, head = np.ones(count), np.ones(count)
    base[-100:] = head[-100:] = 0
    head[:lost], base[lost : lost + won] = 0, 0
    return SampleScore.of_mean(base), SampleScore.of_mean(head)


def compared(base, head, comparisons=30):
    return comparing.of_samples(TOP1, TOP1.threshold, base, head, comparisons)


@pytest.mark.parametrize(("hits", "count"), [(0, 7), (904, 1000), (12, 12)])
def test_a_share_has_wilsons_interval(hits, count):
    found, expected = samples.share(hits, count), stats.binomtest(hits, count)
    ends = expected.proportion_ci(method="wilson")
    assert (found.low, found.high) == pytest.approx((100 * ends.low, 100 * ends.high))


def test_other_means_are_compared_as_by_the_paired_t_test():
    base, head = np.random.RandomState(0).uniform(size=(2, 50))
    found = samples.difference(SampleScore.of_mean(base), SampleScore.of_mean(head))
    expected = stats.ttest_rel(100 * head, 100 * base)
    assert (found.low, found.high) == pytest.approx(tuple(expected.confidence_interval()))
    assert found.chance == pytest.approx(expected.pvalue / 2)


@pytest.mark.parametrize(
    ("lost", "won", "verdict"),
    [(0, 0, "same"), (9, 0, "same"), (15, 0, "worse"), (40, 25, "inconclusive"), (0, 15, "better")],
)
def test_only_a_proven_loss_of_a_point_fails(lost, won, verdict):
    assert compared(*sides(lost, won)).verdict == verdict


def test_a_loss_is_proven_that_the_two_totals_could_not_show():
    base, head = sides(15, 0)
    assert head.estimate.high > base.estimate.low
    assert compared(base, head).high < 0


def test_equally_good_models_fail_no_more_often_than_promised():
    random = np.random.RandomState(0)
    flips = random.multinomial(900, [0.05, 0.05, 0.9], 3000)
    failed = sum(compared(*sides(lost, won), 1).verdict == "worse" for lost, won, _ in flips)
    assert 0 < failed <= 0.005 * len(flips)
