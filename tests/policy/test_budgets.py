"""Which budgets a case has, and whether it keeps to them."""

import random
from dataclasses import replace
from datetime import date
from itertools import pairwise

import pytest

from farm.policy import budgets, rules
from farm.policy.budgets import EarlierBudgets
from farm.records.datasets import Dataset
from farm.records.files import File
from farm.records.findings import BudgetCheck
from farm.records.gate import Gate
from farm.records.metrics import Estimate, Threshold
from farm.records.models import Model
from farm.records.suites import Budget, Suite
from farm.statistics import intervals
from tests.reports.checked import PHONE, result

KEY, DEVICE = result("detector").key, replace(PHONE, chip="SM4350", tags=("Low-End",))
LIMIT = BudgetCheck("latency_ms", "max", 30)


def rules_of(suite):
    return rules.for_case(suite, KEY, DEVICE, date.today())


@pytest.mark.parametrize(
    ("patterns", "applies"),
    [
        ({}, True),
        ({"model": "DETECT*", "delegate": "gpu", "chip": "sm4*", "tag": "low-end"}, True),
        ({"model": "classifier"}, False),
        ({"delegate": "cpu"}, False),
        ({"chip": "SM8*"}, False),
        ({"tag": "flagship"}, False),
    ],
)
def test_a_budget_applies_where_all_of_its_patterns_fit_or_is_pointed_out(patterns, applies):
    suite = Suite("s", (), budgets=(Budget(**patterns, max={"latency_ms": 30}),))
    assert rules_of(suite).budgets == (LIMIT,) * applies
    notes = list(rules.unused(suite, [KEY], {DEVICE.id: DEVICE}))
    assert len(notes) == (not applies)


def test_a_models_own_limits_replace_the_suites():
    own = {"load_ms": None, "p90_ms": Threshold(20)}
    model = Model("detector", File("m", "0", 1), max_latency_ms=30, thresholds=own)
    gate = Gate(threshold_percent=8, max_latency_ms=1, max_memory_mb=50)
    found = rules_of(Suite("s", (model,), gate=gate, thresholds={"p90_ms": Threshold(10)}))
    assert found.budgets == (LIMIT, BudgetCheck("peak_memory_mb", "max", 50))
    assert (found.thresholds["latency_ms"], found.thresholds["p90_ms"]) == (
        Threshold(8),
        Threshold(20),
    )
    assert "load_ms" not in found.thresholds


@pytest.mark.parametrize(
    ("found", "before", "kept"),
    [
        (Estimate(25, 24, 26), False, True),
        (Estimate(35, 34, 36), True, False),
        (Estimate(29, 28, 31), None, True),
        (Estimate(31, 29, 32), None, False),
        (Estimate(31, 29, 32), True, True),
        (Estimate(29, 28, 31), False, False),
    ],
)
def test_an_interval_that_holds_the_limit_keeps_the_last_verdict(found, before, kept):
    earlier = EarlierBudgets([replace(LIMIT, kept=before)], same_files=True)
    (checked,) = budgets.check([LIMIT], {"latency_ms": found}, earlier)
    assert (checked.kept, checked.close) == (kept, found.low < 30 < found.high)


def test_a_minimum_and_an_edited_limit():
    least = BudgetCheck("delegated_percent", "min", 90)
    assert budgets.check([least], {"delegated_percent": Estimate(80)})[0].kept is False
    earlier = EarlierBudgets([replace(LIMIT, limit=20, kept=False)], same_files=True)
    assert budgets.check([LIMIT], {"latency_ms": Estimate(29, 28, 31)}, earlier)[0].kept


def test_a_case_that_sits_on_its_budget_does_not_flap():
    rng, earlier, verdicts = random.Random(0), EarlierBudgets(), []
    for _ in range(365):
        night = 30 * rng.lognormvariate(0, 0.01)
        found = intervals.median([night * rng.lognormvariate(0, 0.02) for _ in range(5)])
        checks = budgets.check([LIMIT], {"latency_ms": found}, earlier)
        earlier = EarlierBudgets(checks, same_files=True)
        verdicts.append(checks[0].kept)
    assert sum(a != b for a, b in pairwise(verdicts)) <= 2


def test_a_suites_threshold_for_a_score_holds_only_for_models_with_a_data_set():
    plain = Model("detector", File("m", "0", 1))
    scored = replace(plain, dataset=Dataset(File("val", "1", 1)))
    limits = {"map_percent": Threshold(amount=2), "decode_tokens_per_s": Threshold(3)}
    without, with_data = (Suite("s", (one,), thresholds=limits) for one in (plain, scored))
    assert (rules_of(without).asked, rules_of(with_data).asked) == (set(), {"map_percent"})
    first, second = rules.unused(without, [KEY], {DEVICE.id: DEVICE})
    assert "map_percent checked nothing" in first and "data set" in first
    assert list(rules.unused(with_data, [KEY], {DEVICE.id: DEVICE})) == [second]
