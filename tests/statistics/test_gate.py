import random
from collections import Counter

import numpy as np
import pytest

from benchmarks.gate import Noise, Phone, farm_check, simulate
from farm.policy import comparing
from farm.records.comparisons import Speed
from farm.records.metrics import METRICS, Threshold
from farm.statistics import paired


def sample(latency, threshold=5.0, cases=1, most=100):
    """The verdict on a phone whose nth launch, of `side`, takes `latency(side, n)`."""
    pairs = []
    while len(pairs) < most:
        times = {
            side: latency(side, 2 * len(pairs) + turn)
            for turn, side in enumerate(paired.order(len(pairs)))
        }
        pairs.append((times["base"], times["head"]))
        found, settled = compared(pairs, threshold, cases)
        if settled:
            break
    return Speed.of(found)


def compared(pairs, threshold=5, cases=1):
    return comparing.of_pairs(METRICS["latency_ms"], Threshold(threshold), pairs, cases)


@pytest.mark.parametrize(
    ("head", "threshold", "verdict"),
    [
        (100, 5, "same"),
        (101, 5, "same"),
        (104, 5, "same"),
        (105, 5, "slower"),
        (300, 5, "slower"),
        (130, 50, "same"),
        (101, 1, "slower"),
        (99, 5, "same"),
        (90, 5, "faster"),
    ],
)
def test_without_noise_the_threshold_is_the_line(head, threshold, verdict):
    speed = sample(lambda side, _: head if side == "head" else 100, threshold)
    assert speed.verdict == verdict
    assert speed.change_percent == pytest.approx(head - 100)
    assert speed.low_percent < head - 100 < speed.high_percent


def test_sampling_stops_as_soon_as_the_answer_is_clear():
    assert sample(lambda side, _: 1.0).pairs == paired.MIN_PAIRS
    for cases in (1, 40, 10_000):
        speed = sample(lambda side, _: 2.0 if side == "head" else 1.0, cases=cases)
        assert (speed.verdict, speed.pairs) == ("slower", paired.pairs_to_prove(cases))
    assert paired.pairs_to_prove(1) < paired.pairs_to_prove(40) < paired.pairs_to_prove(10_000)


@pytest.mark.parametrize("count", range(paired.MIN_PAIRS))
def test_too_few_pairs_are_never_a_pass(count):
    found, settled = compared([(1.0, 1.0)] * count)
    assert (found.verdict, settled) == ("inconclusive", False)


def test_a_latency_of_zero_is_no_error():
    assert sample(lambda side, _: 0.0).verdict == "same"


@pytest.mark.parametrize(
    "disturbance",
    [
        lambda n: 1.03**n,
        lambda n: 1.2 if n % 2 else 1.0,
        lambda n: 1.3 if n % 3 == 1 else 1.0,
        lambda n: 1.3 if n % 4 in (1, 2) else 1.0,
        lambda n: 2.0 if n > 6 else 1.0,
    ],
    ids=["drift", "every second", "every third", "in step with ABBA", "a sudden step"],
)
def test_what_disturbs_both_sides_raises_no_alarm_and_hides_no_slowdown(disturbance):
    assert sample(lambda side, n: disturbance(n)).verdict in ("same", "inconclusive")
    assert (
        sample(lambda side, n: disturbance(n) * (1.5 if side == "head" else 1)).verdict == "slower"
    )


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.choice((1.0, 1.6)),
        lambda rng: rng.paretovariate(2),
        lambda rng: rng.lognormvariate(0, 0.3),
    ],
    ids=["two levels", "heavy tail", "wide"],
)
def test_false_alarms_stay_rare_whatever_the_shape_of_the_noise(draw):
    rng = random.Random(0)
    verdicts = Counter(sample(lambda *_: draw(rng), most=25).verdict for _ in range(400))
    assert verdicts["slower"] <= 4


@pytest.mark.slow
def test_simulated_prs_pass_and_slowdowns_are_caught():
    rates = simulate(farm_check, Noise("standard"), prs=100, seed=1)
    assert rates.false_alarms <= 1
    assert rates.inconclusive <= 1
    assert rates.caught_5 >= 93
    assert min(rates.caught_10, rates.caught_memory) >= 99 and rates.caught_load >= 95
    assert rates.launches <= 18


@pytest.mark.parametrize(("noise", "cases"), [(0.02, 1), (0.06, 40)])
def test_the_detectable_change_is_caught_and_a_third_of_it_is_not(noise, cases):
    rng = np.random.default_rng(0)

    def latency(change):
        phone = Phone(Noise("", noise), change / 100, rng)
        return lambda side, _: float(phone.launch(side).mean())

    same = latency(0)
    pairs = [(same("base", 0), same("head", 0)) for _ in range(200)]
    least = paired.detectable_percent(pairs, 60, cases)

    def caught(change):
        found = [sample(latency(change), change, cases, most=60).verdict for _ in range(60)]
        return found.count("slower") / len(found)

    assert caught(least) >= 0.9
    assert caught(least / 3) < 0.5
    assert paired.detectable_percent(pairs, paired.pairs_to_prove(cases) - 1, cases) is None
