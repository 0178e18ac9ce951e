"""Exit codes."""

from dataclasses import replace
from datetime import UTC, datetime

import pytest

from farm.records.accuracy import Accuracy
from farm.records.cases import CaseKey
from farm.records.findings import Assessment
from farm.records.results import Result
from farm.records.runs import Outcome, Run
from tests.results import changed, speed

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
        (changed(WRONG, excuse="known"), 0, 0),
        (replace(WRONG, side="base"), 0, 0),
        (replace(OK, status="crashed"), 1, 1),
        (replace(OK, status="timeout"), 1, 1),
        (changed(OK, speed=speed("slower")), 1, 1),
        (NOT_RUN, 3, 3),
    ],
)
def test_beside_a_good_case(result, usual, strict):
    assert (exit_code(OK, result), exit_code(OK, result, strict=True)) == (usual, strict)


def test_whole_runs():
    assert exit_code(WRONG, NOT_RUN) == 1
    assert exit_code(replace(OK, status="fallback")) == 3
    assert exit_code(changed(OK, speed=speed("inconclusive")), kind="check") == 3
    unsure = changed(WRONG, excuse="not new", speed=speed("inconclusive"))
    assert exit_code(OK, unsure, kind="check") == 3
    assert (
        exit_code(
            OK, replace(unsure, assessment=replace(unsure.assessment, advisory=True)), kind="check"
        )
        == 0
    )
    assert exit_code(replace(NOT_RUN, assessment=Assessment(skipped=True)), kind="check") == 0
