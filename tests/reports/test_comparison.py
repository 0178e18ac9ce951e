import pytest

from farm.records.delegates import Delegation
from farm.records.metrics import Estimate
from farm.reports import comparison
from tests.reports.scenes import fallback, outcome, result


def compare(before, after):
    return comparison.compare(outcome(*before), outcome(*after, run_id=2), 5)


@pytest.mark.parametrize(
    ("latency_ms", "speed", "tone"),
    [
        (10.05, "same", "good"),
        (10.7, "inconclusive", "warn"),
        (11.2, "slower", "bad"),
        (8.5, "faster", "good"),
    ],
)
def test_only_a_whole_interval_beyond_the_threshold_is_a_change(latency_ms, speed, tone):
    compared = compare([result()], [result(latency_ms=latency_ms)])
    (head,) = compared.heads
    assert head.speed.verdict == speed
    assert head.speed.low_percent < head.speed.change_percent < head.speed.high_percent
    assert comparison.verdict(compared).tone == tone


def test_without_intervals_even_a_doubling_is_inconclusive():
    (head,) = compare([result(launches=2)], [result(latency_ms=20)]).heads
    assert (head.speed.verdict, head.speed.change_percent) == ("inconclusive", 100)


@pytest.mark.parametrize(
    "now", [result(latency_ms=1, verdict="mismatch"), fallback(delegate="cpu")]
)
def test_a_wrong_output_or_a_fallback_is_worse_and_never_faster(now):
    compared = compare([result()], [now])
    assert compared.heads[0].speed is None
    assert comparison.verdict(compared).headline == "1 case looks worse"


def test_a_new_crash_is_worse_and_an_old_one_is_not():
    crashed = result(delegate="nnapi", latency_ms=None, status="crashed")
    assert compare([fallback()], [crashed]).heads[0].fails
    assert not compare([crashed], [crashed]).heads[0].fails


def test_more_memory_is_worse():
    compared = compare([result()], [result(peak_memory_mb=Estimate(101, 100, 102))])
    assert comparison.verdict(compared).headline == "1 case looks worse"


def test_lost_delegation_and_a_new_case_that_fails_are_worse():
    before, now = (result(delegation=Delegation("gpu", True, taken, 8)) for taken in (8, 6))
    crashed = result("new", latency_ms=None, status="crashed")
    assert comparison.verdict(compare([before], [now, crashed])).headline == "2 cases look worse"


def test_a_case_that_did_not_run_is_no_pass():
    compared = compare([result(), result("b")], [result(), result("b", latency_ms=None)])
    assert comparison.verdict(compared).tone == "warn"


def test_it_says_what_changed_between_the_runs():
    (head,) = compare([result()], [result(runtime_sha256="9" * 64, build="build-2")]).heads
    assert head.assessment.notes == ("Changed: runtime, system.",)


def test_cases_on_different_devices_are_listed_and_not_paired():
    compared = compare([result(device="a")], [result(device="b")])
    assert comparison.verdict(compared).headline == "Nothing to compare"
    assert compared.run.notes == (
        "1 case is only in run 1: net with cpu on A.",
        "1 case is only in run 2: net with cpu on B.",
    )
