from dataclasses import replace

import pytest

from farm.records.accuracy import Accuracy, OutputVerdict
from farm.records.delegates import Delegation
from farm.records.gate import Gate, Speed
from farm.workflows.check import check_rules
from tests.reports.checked import PHONE, result


def judged(base, head):
    head = check_rules.against_base(head, base, Gate())
    return check_rules.excused(head, base, PHONE, Gate())


def wrong(*verdicts, speed="same"):
    outputs = tuple(OutputVerdict(f"y{n}", verdict) for n, verdict in enumerate(verdicts))
    return result(accuracy=Accuracy("mismatch", outputs=outputs), speed=Speed(speed))


def undefined(**fields):
    output = OutputVerdict("y", "inconclusive", "non-finite")
    return result(accuracy=Accuracy("inconclusive", outputs=(output,)), **fields)


def ruined():
    output = OutputVerdict("y0", "mismatch", "non-finite")
    return result(accuracy=Accuracy("mismatch", outputs=(output,)))


def expected(head):
    return replace(head, excuse="Expected." * (head.status != "ok"), tolerated="Expected.")


def taking(delegated, total):
    return result(delegation=Delegation("gpu", True, delegated, total))


@pytest.mark.parametrize(
    ("base", "head", "fails"),
    [
        (result(), wrong("mismatch"), True),
        (
            result(accuracy=Accuracy("match", outputs=(OutputVerdict("y", "match"),))),
            undefined(),
            True,
        ),
        (undefined(), undefined(), False),
        (undefined(), result(speed=Speed("slower")), False),
        (undefined(), undefined(speed=Speed("slower")), True),
        (wrong("mismatch"), ruined(), True),
        (ruined(), wrong("mismatch"), False),
        (result(), expected(result(status="fallback")), False),
        (taking(60, 60), expected(taking(30, 60)), False),
        (
            result(status="fallback"),
            expected(result(status="fallback", speed=Speed("slower"))),
            True,
        ),
        (wrong("mismatch"), wrong("mismatch"), False),
        (wrong("mismatch", "match"), wrong("mismatch", "mismatch"), True),
        (wrong("mismatch"), wrong("mismatch", speed="slower"), True),
        (wrong("mismatch"), result(speed=Speed("slower")), False),
        (wrong("mismatch"), result(status="crashed"), True),
        (result(status="crashed"), wrong("mismatch"), True),
        (result(status="crashed"), result(status="timeout"), False),
        (result(status="unsupported"), result(status="crashed"), True),
        (result(), result(status="fallback"), True),
        (result(), result(status="unsupported"), True),
        (result(status="fallback"), result(status="fallback"), False),
        (result(status="fallback"), result(), False),
        (taking(60, 60), taking(30, 60), True),
        (taking(60, 60), taking(60, 61), False),
        (taking(50, 60), taking(10, 20), False),
    ],
)
def test_only_what_is_new_fails(base, head, fails):
    assert judged(base, head).fails is fails


def test_a_wrong_output_is_never_faster():
    head = wrong("mismatch", speed="faster")
    assert judged(result(), head).speed.verdict == "inconclusive"
    assert judged(wrong("mismatch"), head).speed.verdict == "same"


def test_a_base_that_did_not_run_is_no_pass():
    head = judged(result(status="not-run", message="It was too hot."), result())
    assert head.speed.verdict == "inconclusive"
    assert "too hot" in head.summary
