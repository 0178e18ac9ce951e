"""Which candidate a comparison recommends, and which it marks as beaten."""

from dataclasses import replace
from datetime import UTC, datetime

from farm.policy import choosing
from farm.records.candidates import Objection
from farm.records.cases import CaseKey
from farm.records.comparisons import Comparison
from farm.records.datasets import Scoring
from farm.records.metrics import Estimate
from farm.records.results import Result
from farm.records.runs import Outcome, Run


def candidate(number, latency_ms, top1, size_mb=1.0, delegate="cpu"):
    metrics = {
        "latency_ms": Estimate(latency_ms, 0.98 * latency_ms, 1.02 * latency_ms),
        "top1_percent": Estimate(top1),
        "size_mb": Estimate(size_mb),
    }
    return Result(CaseKey(f"m{number}", "phone", delegate), "ok", id=number, metrics=metrics)


def decided(results, objected=None):
    objections = {one.id: [] for one in results} | (objected or {})
    return choosing.decide(0, results, objections)


def exit_code(results):
    return Outcome(Run("compare", "s", datetime.now(UTC)), tuple(results), {}).exit_code


def test_the_fastest_without_an_objection_is_recommended():
    results = [
        candidate(1, 10, 90),
        candidate(2, 5, 90),
        candidate(3, 1, 10),
        candidate(4, 4.9, 90, delegate="gpu"),
    ]
    found = [one.assessment.candidacy for one in decided(results, {3: [Objection("finding")]})]
    assert [one.recommended for one in found] == [False, False, False, True]
    assert [one.best_of_delegate for one in found] == [False, True, False, True]
    assert found[3].tied_with == (2,)


def test_a_candidate_is_beaten_only_by_one_that_is_worse_on_no_count():
    base = candidate(1, 10, 90)
    assert choosing.beats(candidate(2, 5, 90), base)
    assert choosing.beats(candidate(2, 10.2, 91), base)
    assert not choosing.beats(candidate(2, 9.9, 90), base)
    assert not choosing.beats(candidate(2, 5, 89.9), base)
    assert not choosing.beats(candidate(2, 5, 91, size_mb=2), base)
    assert not choosing.beats(replace(candidate(2, 5, 91), status="fallback"), base)


def test_a_delegate_that_loses_quality_for_every_model_is_ruled_out():
    result = replace(candidate(2, 1, 80, delegate="npu"), scoring=Scoring("val", 1000, "key"))
    assert choosing.objections(result, {"top1_percent": Comparison("same", -0.2)}) == []
    (found,) = choosing.objections(result, {"top1_percent": Comparison("worse", -10)})
    assert (found.kind, found.change) == ("first delegate", -10)


def test_without_a_recommendation_a_doubt_leaves_no_verdict():
    results = [candidate(1, 10, 90), candidate(2, 5, 88)]
    over_budget = [Objection("finding")]
    assert exit_code(decided(results, {2: over_budget})) == 0
    assert exit_code(decided(results, {1: over_budget, 2: over_budget})) == 1
    assert exit_code(decided(results, {1: over_budget, 2: [Objection("doubt")]})) == 3
