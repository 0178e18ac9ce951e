"""Verdicts on texts, rates and perplexity, from made-up scores and times."""

from dataclasses import replace

import numpy as np
import pytest

from farm.accuracy import texts
from farm.accuracy.texts import Continuation
from farm.measuring import language
from farm.policy import comparing
from farm.quality.language import TextScorer
from farm.quality.scores import Scores
from farm.records.launches import Measurement, Timeline
from farm.records.metrics import DECODE_RATE, METRICS, PERPLEXITY
from farm.records.texts import TurnSize, TurnTimes
from farm.reports import texts as shown_texts
from farm.store import Store
from tests.histories import Nights

SURE, CLOSE = 0.98, 0.35
DESKTOP = [SURE, SURE, CLOSE, SURE, 0.7, SURE, 0.6, SURE]


def wrote(probabilities=DESKTOP, parts_at=None, own=0.7):
    """A side that gives the desktop's tokens these probabilities, and may choose others itself."""
    tokens = [at + (100 if parts_at is not None and at >= parts_at else 0) for at in range(8)]
    pieces, own_scores = [f" w{token}" for token in tokens], np.log(np.full(8, own))
    return Continuation("".join(pieces), tokens, own_scores, np.log(probabilities), pieces)


def moved(log_odds):
    return 1 / (1 + np.exp(-(texts.log_odds(np.log(DESKTOP)) + log_odds)))


def judged(device, desktop=None, noise=texts.LEAST_NOISE, tolerance=None):
    return texts.judge(["Go on."], [desktop or wrote()], [device], noise, tolerance)


@pytest.mark.parametrize(
    ("device", "verdict", "words"),
    [
        (wrote(moved(0.2)), "match", ""),
        (wrote(moved(0.1), parts_at=2), "match", "close call"),
        (wrote(parts_at=1), "mismatch", "part at token 2, where the desktop gave ' w1'"),
        (wrote(moved(-3 * (np.arange(8) == 5))), "mismatch", "gives token 6"),
        (wrote(moved(0.6)), "inconclusive", "too little to call a fault"),
        (wrote(moved(-1.7 * (np.arange(8) == 5))), "inconclusive", "by up to 1.7 log-odds"),
        (wrote(moved(0.9)), "mismatch", "overall"),
        (wrote(parts_at=2, own=1e-5), "mismatch", "sampler"),
        (wrote(parts_at=4, own=0.3), "match", "close call"),
        (wrote(parts_at=4, own=0.01), "mismatch", "the fault is in its decoding"),
        (wrote([np.nan] * 8), "mismatch", "NaN"),
        (wrote(DESKTOP[:5]), "mismatch", "into 5 tokens"),
        (wrote([]), "inconclusive", "could not score"),
    ],
)
def test_the_verdict(device, verdict, words):
    found = judged(device)
    assert found.verdict == verdict
    assert words in found.message


def test_a_match_is_earned():
    short = Continuation(" a", [1], np.log([0.9]), np.log([0.9]), [" a"])
    assert judged(short, short).verdict == "inconclusive"
    assert judged(wrote(), noise=1.5).verdict == "inconclusive"
    assert judged(wrote(), wrote([np.nan] * 8)).verdict == "inconclusive"


def repeating(*probabilities):
    count, scores = len(probabilities), np.log(probabilities)
    return Continuation(" a" * count, [1] * count, scores, scores, [" a"] * count)


@pytest.mark.parametrize(
    ("sides", "verdict", "constant"),
    [
        ([repeating(*[0.001] * 8)], "inconclusive", True),
        ([repeating(), repeating()], "inconclusive", True),
        ([repeating()], "inconclusive", False),
        ([repeating(*DESKTOP)], "match", False),
        ([wrote([1.0] * 8)], "match", False),
    ],
)
def test_a_model_that_ignores_what_it_reads_is_constant(sides, verdict, constant):
    found = texts.judge(["Go on."] * len(sides), sides, sides, texts.LEAST_NOISE)
    assert (found.verdict, found.constant) == (verdict, constant)


def test_a_noisier_model_gets_a_wider_tolerance():
    assert judged(wrote(moved(0.7))).verdict == "mismatch"
    assert judged(wrote(moved(0.7)), noise=0.5).verdict == "match"


def test_the_suites_tolerance_replaces_the_calibrated_ones():
    assert judged(wrote(moved(0.9)), tolerance=1).verdict == "match"
    assert judged(wrote(moved(0.2)), tolerance=0.1).verdict == "mismatch"


def test_the_report_says_where_and_by_how_much_the_texts_part():
    (one,) = shown_texts.shown(judged(wrote(moved(0.1), parts_at=2)).texts)
    assert (one.shared, one.rest[:5]) == (" w0 w1", " w102")
    assert [parted for _, parted in one.desktop] == [False] * 2 + [True] * 6
    assert "close call: ' w2' has 35% on the desktop, and 37.3% on the device" in one.remark


def test_rates_are_medians_and_those_of_a_sustained_launch_are_from_its_end():
    prefill_ns, decode_ns = (10**8,) * 8, (10**9,) * 7 + (4 * 10**9,)
    burst = Measurement("ok", turns=TurnTimes(TurnSize(100, 20), prefill_ns, decode_ns))
    wanted = {"first_token_ms": 150, "prefill_tokens_per_s": 1000, "decode_tokens_per_s": 20}
    assert language.values(burst) == wanted
    sustained = replace(burst, timeline=Timeline(0, 12 * 10**9, 8, False, ()))
    assert language.values(sustained)[DECODE_RATE] == 5


def test_history_takes_a_lower_rate_for_a_regression_and_a_higher_one_for_none(tmp_path):
    with Store.open(str(tmp_path / "farm.db")) as store:
        nights = Nights(store)
        nights.signature, nights.latency_ms = "128+32", lambda case: 10.0
        nights.more = lambda case: {DECODE_RATE: float(case.model.path.path.read_text().split()[0])}
        nights.run()
        nights.models["net"] = 13.0
        assert nights.run().exit_code == 0
        nights.models["net"] = 8.0
        (result,) = nights.run().results
    assert [(one.kind, one.metric) for one in result.findings] == [("regressed", DECODE_RATE)]


def scores_of(losses, count=10, own=lambda at: range(9)):
    """A model whose mean loss on each passage is given, and which writes `own` tokens after it."""
    decisions = [np.array([count * loss, count, *own(at)], float) for at, loss in enumerate(losses)]
    scorer = TextScorer(["some text"] * len(losses))
    return Scores("data", scorer, decisions, scorer.totals(range(len(losses)), decisions))


LOSSES = np.random.default_rng(0).uniform(2, 5, 30)
NOISE = np.random.default_rng(1).normal(0, 0.02, 30)


@pytest.mark.parametrize(
    ("factor", "passages", "verdict"),
    [
        (1.01, 30, "same"),
        (1.2, 30, "worse"),
        (3, 30, "worse"),
        (0.8, 30, "better"),
        (1.2, 3, "inconclusive"),
    ],
)
def test_a_higher_perplexity_is_worse(factor, passages, verdict):
    base, head = (scores_of(one[:passages]) for one in (LOSSES, LOSSES + NOISE + np.log(factor)))
    assert base.estimates[PERPLEXITY].value == pytest.approx(np.exp(LOSSES[:passages].mean()))
    metric, sides = METRICS[PERPLEXITY], (side.by_metric[PERPLEXITY] for side in (base, head))
    found = comparing.of_samples(metric, metric.threshold, *sides, 1)
    assert (found.verdict, found.threshold) == (verdict, 5)
    assert found.low < 100 * (factor - 1) < found.high


def test_agreement_counts_choices_up_to_the_first_that_differs():
    base, head = (
        scores_of([1, 1]),
        scores_of([1, 1], own=lambda at: [0, 1, 2, 50, 4] if at else range(9)),
    )
    assert head.against(base, "base").agreement.percent == pytest.approx(100 * 12 / 13)


def test_another_tokeniser_gets_no_advantage_from_shorter_tokens():
    base, head = scores_of([4, 4]), scores_of([2, 2], count=20)
    beside = head.against(base, "base")
    assert beside.agreement is None
    assert beside.estimates[PERPLEXITY] == base.estimates[PERPLEXITY]
