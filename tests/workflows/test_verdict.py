"""Exit codes, and the failures that a suite expects."""

from dataclasses import replace
from datetime import UTC, date, datetime

import pytest

from farm.measuring import expectations
from farm.records.accuracy import Accuracy
from farm.records.cases import CaseKey
from farm.records.devices import DeviceInfo
from farm.records.gate import Speed
from farm.records.results import Result
from farm.records.runs import Outcome, Run
from farm.records.suites import Expected

PHONE = DeviceInfo("id", "serial", "android-arm64", chip="SM8550")
OK = Result(CaseKey("net [v2]", "id", "gpu"), "ok", accuracy=Accuracy("match"))
WRONG = replace(OK, accuracy=Accuracy("mismatch"))
UNJUDGED = replace(OK, accuracy=Accuracy("inconclusive"))
NOT_RUN = Result(OK.key)


def exit_code(*results, kind="nightly", strict=False):
    return Outcome(Run(kind, "suite", datetime.now(UTC), strict=strict), results, {}).exit_code


@pytest.mark.parametrize(
    ("result", "usual", "strict"),
    [
        (OK, 0, 0),
        (UNJUDGED, 0, 1),
        (replace(OK, status="fallback"), 0, 1),
        (replace(OK, status="unsupported"), 0, 1),
        (WRONG, 1, 1),
        (replace(WRONG, status="fallback"), 1, 1),
        (replace(WRONG, excuse="known"), 0, 0),
        (replace(WRONG, side="base"), 0, 0),
        (replace(OK, status="crashed"), 1, 1),
        (replace(OK, status="timeout"), 1, 1),
        (replace(OK, speed=Speed("slower")), 1, 1),
        (NOT_RUN, 3, 3),
    ],
)
def test_beside_a_good_case(result, usual, strict):
    assert (exit_code(OK, result), exit_code(OK, result, strict=True)) == (usual, strict)


def test_whole_runs():
    assert exit_code(WRONG, NOT_RUN) == 1
    assert exit_code(replace(OK, status="fallback")) == 3
    assert exit_code(replace(OK, speed=Speed("inconclusive")), kind="check") == 3
    unsure = replace(WRONG, excuse="not new", speed=Speed("inconclusive"))
    assert exit_code(OK, unsure, kind="check") == 3
    assert exit_code(OK, replace(unsure, advisory=True), kind="check") == 0
    assert exit_code(replace(NOT_RUN, skipped="identical"), kind="check") == 0


def test_an_expected_failure_is_excused_until_its_day_ends():
    entry = Expected("driver", date(2027, 1, 31), "NET [v2]", "gpu*", "sm85*")

    def judged(result, day=31, month=1, device=PHONE):
        return expectations.apply(result, [entry], device, date(2027, month, day))

    assert not judged(WRONG).fails
    assert judged(WRONG, device=replace(PHONE, chip="MT6989")).fails
    expired = judged(WRONG, day=1, month=2)
    assert expired.fails
    assert "only until 2027-01-31" in expired.summary
    assert "was not wrong" in judged(OK).summary
    assert exit_code(OK, judged(NOT_RUN)) == 3
