from dataclasses import replace

from farm.reports import labels
from farm.reports.ranking import rank
from farm.reports.site import shipping
from tests.reports.scenes import fallback, outcome, result


def reasons(ranking):
    return {loss.result.key.delegate: loss.reason for loss in ranking.losses}


def test_the_fastest_correct_delegate_wins_and_each_faster_one_is_told_why_not():
    (ranking,) = rank(
        outcome(
            result(delegate="cpu", latency_ms=20),
            result(delegate="xnnpack", latency_ms=5),
            result(delegate="gpu", latency_ms=2, verdict="mismatch"),
            result(delegate="gpu-fp16", latency_ms=3, verdict="inconclusive"),
            result(delegate="slow-and-wrong", latency_ms=30, verdict="mismatch"),
            result(delegate="npu", latency_ms=None, status="unsupported"),
            fallback(latency_ms=4),
        )
    )
    assert ranking.answer == "xnnpack: 5.00 ms, load time 12.0 ms, peak memory 31.0 MB"
    assert reasons(ranking) == {
        "gpu": "its output is wrong (drift)",
        "gpu-fp16": "its output could not be verified",
        "nnapi": "it fell back, so the time is that of xnnpack",
    }
    speedups = {one.key.delegate: ranking.speedup(one) for one in ranking.results}
    assert (speedups["xnnpack"], speedups["gpu"], speedups["nnapi"]) == (4, None, None)


def test_devices_are_never_pooled():
    rankings = rank(
        outcome(
            result(device="a", delegate="gpu", latency_ms=1),
            result(device="a", delegate="cpu", latency_ms=9),
            result(device="b", delegate="gpu", latency_ms=90),
            result(device="b", delegate="cpu", latency_ms=10),
        )
    )
    assert {one.key.device: one.best.key.delegate for one in rankings} == {"a": "gpu", "b": "cpu"}


def test_overlapping_intervals_are_a_tie():
    times = {"cpu": 10.3, "xnnpack": 10, "gpu": 11}
    (ranking,) = rank(
        outcome(*(result(delegate=name, latency_ms=ms) for name, ms in times.items()))
    )
    assert ranking.caveat == "tied within noise with cpu"


def test_without_intervals_the_order_is_not_claimed():
    few = {"launches": 2}
    (ranking,) = rank(outcome(result(**few), result(delegate="gpu", latency_ms=9, **few)))
    assert ranking.best.key.delegate == "gpu"
    assert "too few launches" in ranking.answer


def test_a_delegate_that_is_wrong_on_one_input_set_wins_on_none():
    day, _ = rank(
        outcome(
            result(inputs="day"),
            result(inputs="day", delegate="gpu", latency_ms=1),
            result(inputs="night", delegate="gpu", latency_ms=1, verdict="mismatch"),
        )
    )
    assert day.best.key.delegate == "cpu"
    assert reasons(day) == {"gpu": "its output is wrong on the input set night"}


def test_with_nothing_verified_there_is_no_winner_and_the_fastest_is_named():
    (ranking,) = rank(outcome(result(verdict=None), result("net", "gpu", 2, verdict=None)))
    assert ranking.best is None
    assert reasons(ranking) == {"gpu": "its output could not be verified"}


def test_the_base_side_and_skipped_cases_take_no_part():
    base = replace(result(delegate="gpu", latency_ms=1), side="base")
    (ranking,) = rank(outcome(result(), base, result("other", skipped=True)))
    assert [one.key.delegate for one in ranking.results] == ["cpu"]


def test_a_mean_is_labelled():
    assert "10.0 ms (mean)" in rank(outcome(result(mean_only=True)))[0].answer


def test_a_delegate_that_crashes_on_one_signature_is_warned_of_and_not_shipped():
    found = outcome(
        *(result(signature=name) for name in ("encode", "decode")),
        result(delegate="gpu", latency_ms=2, signature="encode"),
        result(delegate="gpu", latency_ms=None, signature="decode", status="crashed"),
    )
    assert rank(found)[0].warning == "gpu crashes on decode, in the same file"
    _, encode = shipping.choices(found, labels.devices(found.devices))
    assert encode.delegate == "cpu"
    assert encode.remarks == ["Not gpu: it crashes on another signature or input set."]
