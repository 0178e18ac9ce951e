"""What the policy makes of a result, a baseline and a suite's rules."""

from dataclasses import replace
from datetime import date

import pytest

from farm.policy import comparing, rules
from farm.policy.assessing import Baseline, assess
from farm.policy.rules import Rules
from farm.records.accuracy import Accuracy, OutputVerdict
from farm.records.delegates import Delegation
from farm.records.findings import BudgetCheck
from farm.records.metrics import METRICS, Threshold
from farm.records.suites import Expected, Suite
from farm.reports import wording
from tests.reports.checked import PHONE, outcome_of, result
from tests.results import speed

EXPECTING = Rules(expected=Expected("A driver's fault.", date.max))


def judged(base, head, verdict=None, rules=Rules()):
    baseline = Baseline("base", base, {"latency_ms": speed(verdict)} if verdict else {})
    return replace(head, assessment=assess(head, rules, baseline))


def with_outputs(verdict, *outputs, **fields):
    named = (OutputVerdict(f"y{at}", *one) for at, one in enumerate(outputs))
    return result(accuracy=Accuracy(verdict, outputs=tuple(named), **fields))


def taking(delegated, total, model="old"):
    return result(delegation=Delegation("gpu", True, delegated, total), model_sha256=model)


RIGHT = with_outputs("match", ["match"])
WRONG = with_outputs("mismatch", ["mismatch"], ["match"])
ALL_WRONG = with_outputs("mismatch", ["mismatch"], ["mismatch"])
RUINED = with_outputs("mismatch", ["mismatch", "non-finite"])
NAN = with_outputs("inconclusive", ["inconclusive", "non-finite"])
CONSTANT = with_outputs("inconclusive", ["inconclusive"], constant=True)
CRASHED, FALLBACK, UNSUPPORTED = (result(status=s) for s in ("crashed", "fallback", "unsupported"))


@pytest.mark.parametrize(
    ("base", "head", "verdict", "fails"),
    [
        (RIGHT, WRONG, None, True),
        (RIGHT, NAN, None, True),
        (RIGHT, CONSTANT, None, True),
        (CONSTANT, CONSTANT, None, False),
        (NAN, NAN, None, False),
        (NAN, RIGHT, "slower", False),
        (NAN, NAN, "slower", True),
        (WRONG, RUINED, None, True),
        (RUINED, WRONG, None, False),
        (WRONG, WRONG, "same", False),
        (WRONG, ALL_WRONG, None, True),
        (WRONG, WRONG, "slower", True),
        (WRONG, RIGHT, "slower", False),
        (WRONG, CRASHED, None, True),
        (CRASHED, WRONG, None, True),
        (CRASHED, result(status="timeout"), None, False),
        (UNSUPPORTED, CRASHED, None, True),
        (RIGHT, FALLBACK, None, True),
        (RIGHT, UNSUPPORTED, None, True),
        (FALLBACK, FALLBACK, None, False),
        (FALLBACK, RIGHT, None, False),
        (taking(60, 60), taking(30, 60), None, True),
        (taking(60, 60), taking(57, 60), None, True),
        (taking(60, 60), taking(60, 61), None, False),
        (taking(50, 60), taking(10, 20), None, False),
        (taking(60, 60), taking(30, 60, "new"), "faster", False),
        (taking(60, 60), taking(30, 60, "new"), "same", True),
        (taking(60, 60), taking(30, 60), "faster", True),
    ],
)
def test_only_what_is_new_fails(base, head, verdict, fails):
    assert judged(base, head, verdict).fails is fails


def test_an_expected_failure_excuses_no_slowdown():
    assert not judged(RIGHT, FALLBACK, rules=EXPECTING).fails
    assert not judged(taking(60, 60), taking(30, 60), rules=EXPECTING).fails
    assert judged(FALLBACK, FALLBACK, "slower", EXPECTING).fails


def test_an_expected_failure_is_excused_until_its_day_ends():
    suite = Suite("s", (), expect=(Expected("driver", date(2027, 1, 31), "M", "gpu*", "sm85*"),))

    def on(day, head, chip="SM8550"):
        own = rules.for_case(suite, head.key, replace(PHONE, chip=chip), day)
        return replace(head, assessment=assess(head, own))

    assert not on(date(2027, 1, 31), WRONG).fails
    assert on(date(2027, 1, 31), WRONG, "MT6989").fails
    expired = on(date(2027, 2, 1), WRONG)
    assert expired.fails and "only until 2027-01-31" in wording.summary(expired)
    assert "was not wrong" in wording.summary(on(date(2027, 1, 31), RIGHT))


def test_a_wrong_output_is_never_faster():
    assert judged(RIGHT, WRONG, "faster").speed.verdict == "inconclusive"
    assert judged(WRONG, WRONG, "faster").speed.verdict == "same"


@pytest.mark.parametrize(
    ("name", "before", "after", "verdict"),
    [
        ("peak_memory_mb", 18, 101, "worse"),
        ("peak_memory_mb", 100, 126, "worse"),
        ("peak_memory_mb", 100, 123, "same"),
        ("peak_memory_mb", 18, 27, "same"),
        ("load_ms", 100, 155, "worse"),
        ("load_ms", 100, 140, "same"),
        ("load_ms", 2, 20, "same"),
        ("p99_ms", 10, 100, "same"),
    ],
)
def test_the_default_thresholds(name, before, after, verdict):
    threshold = Rules().thresholds.get(name)
    found, settled = comparing.of_pairs(METRICS[name], threshold, [(before, after)] * 20, 20)
    assert (found.verdict, settled, found.notable) == (verdict, True, True)


def test_the_shares_of_the_false_alarm_rate_add_up_to_one():
    for gated in (["latency_ms"], ["load_ms"], ["latency_ms", "load_ms", "p90_ms"]):
        shares = [1 / comparing.comparisons_for(METRICS[name], gated, 40) for name in gated]
        assert 0 < 40 * sum(shares) <= 1 + 1e-9


def test_a_threshold_for_a_metric_that_was_not_measured_is_no_pass():
    asked = Rules(thresholds={"p99_ms": Threshold(10)}, asked=frozenset({"p99_ms"}))
    head = judged(RIGHT, RIGHT, "same", asked)
    assert outcome_of(head).exit_code == 3 and "299 inferences" in wording.summary(head)


def test_a_budget_on_a_case_that_is_unsupported_is_pointed_out():
    limited = Rules(budgets=(BudgetCheck("p90_ms", "max", 30),))
    words = "Its budget for p90_ms checked nothing"
    assert words in wording.summary(judged(UNSUPPORTED, UNSUPPORTED, rules=limited))
    assert words not in wording.summary(judged(RIGHT, RIGHT, rules=limited))
    assert not judged(UNSUPPORTED, UNSUPPORTED).assessment.notes
