from pathlib import Path

import pytest

from farm.records.errors import UsageError
from farm.reports import wording
from farm.workflows.data.importing import logs as import_logs
from tests.runners.benchmark_model import logs


def imported(text, model=None, delegate=None):
    return import_logs.results(text, Path("saved.log"), model=model, device="P1", delegate=delegate)


def test_a_log_names_its_own_case():
    (result,) = imported(logs.classic("Use gpu: [1]", logs.applied("GPU")))
    assert (result.key.model, result.key.delegate) == ("my net", "gpu")
    assert (result.key.runner, result.status, result.launches) == ("benchmark_model", "ok", 0)
    assert (result.latency_ms, result.mean_only) == (2.01225, True)
    assert (result.value("load_ms"), result.value("first_ms")) == (12.503, 3.1)
    assert "median 2.001 ms" in wording.summary(result)


def test_a_log_that_was_copied_from_a_web_page_reads_the_same():
    text = logs.classic("Use gpu: [1]", logs.applied("GPU"))
    assert imported(text.replace(" ", "\N{NO-BREAK SPACE}")) == imported(text)


def test_cpu_timings_never_count_as_the_delegates():
    (result,) = imported(logs.classic("Use NNAPI: [1]", logs.unused("NNAPI")))
    assert (result.key.delegate, result.status) == ("nnapi", "fallback")
    assert imported(logs.classic("Use gpu: [0]"), delegate="gpu")[0].status == "fallback"


def test_an_excerpt_takes_the_users_word():
    (result,) = imported(logs.SUMMARY, delegate="gpu")
    assert (result.key.model, result.status, result.delegation) == ("saved", "ok", None)


def summed_up(text, **given):
    return [(r.key.delegate, r.status, r.latency_ms) for r in imported(text, **given)]


@pytest.mark.parametrize(
    ("text", "delegate"),
    [
        (logs.BLOCK, "unknown"),
        (logs.TIMINGS + logs.SUMMARY, "unknown"),
        (f"$ ./benchmark_model --graph=a.tflite --use_npu=true\n{logs.BLOCK}", "npu-unconfirmed"),
        (f"$ bm --use_gpu=true \\\n> --graph=a\n{logs.TIMINGS}{logs.SUMMARY}", "gpu-unconfirmed"),
        (logs.classic("Use gpu: [1]"), "gpu-unconfirmed"),
    ],
)
def test_a_log_that_names_no_delegate_is_neither_that_delegates_nor_a_fallback(text, delegate):
    (result,) = imported(text)
    assert (result.key.delegate, result.status, result.delegation) == (delegate, "ok", None)


@pytest.mark.parametrize(
    "between", ["^C\n", "\n", "\n$ ./benchmark_model --graph='/data/my net.tflite'\n"]
)
def test_a_half_typed_command_does_not_name_the_next_run(between):
    (result,) = imported(f"$ ./benchmark_model --use_gpu=true --graph=ol{between}{logs.classic()}")
    assert (result.key.model, result.key.delegate) == ("my net", "cpu")


def test_repeats_that_disagree_are_all_kept_and_either_is_said():
    slow, fast = (logs.classic().replace("2012.25", mean) for mean in ("6000", "2000"))
    assert summed_up(slow + fast) == [("cpu", "ok", 6), ("cpu", "ok", 2)]
    assert "2 runs of it, from 2 to 6 ms" in imported(slow + fast)[0].message
    assert "median is stored" in imported(fast + fast)[0].message


OPTIONS = """\
==============Summary of All Runs w/ Different Performance Options==============
INFO: cpu w/ 4 threads (xnnpack): count=50 first=900 curr=900 min=800 max=1200 avg=1000.5 std=9
INFO:           cpu w/ 1 threads: count=50 first=900 curr=900 min=800 max=9000 avg=4000 std=9
INFO:                   gpu-fp16: count=50 first=2050 curr=1990 min=1900 max=2400 avg=2012.25 std=70
INFO:             nnapi(qti-dsp):  failed!
"""


def test_a_summary_of_options_gives_a_result_for_each():
    alone = [("xnnpack-4t", "ok", 1.0005), ("cpu", "ok", 4)]
    failed = ("nnapi-qti-dsp", "unsupported", None)
    assert summed_up(OPTIONS) == [*alone, ("gpu-fp16-unconfirmed", "ok", 2.01225), failed]
    for line, status in ((logs.applied("GPU"), "ok"), (logs.unused("GPU"), "fallback")):
        whole = logs.classic(line) + OPTIONS
        assert summed_up(whole) == [*alone, ("gpu-fp16", status, 2.01225), failed]
    assert {result.key.model for result in imported(whole)} == {"my net"}


def test_the_timings_of_a_failed_run_are_not_a_result():
    (result,) = imported(logs.classic() + "ERROR: Benchmarking failed.\n")
    assert (result.status, result.latency_ms) == ("unsupported", None)


def test_a_session_gives_one_result_for_each_command():
    repeats = [logs.classic().replace("2012.25", mean) for mean in ("2900", "3100", "3000")]
    session = "".join([*repeats, logs.classic("Num threads: [4]"), logs.classic()[:150]])
    found = [(result.key.delegate, result.latency_ms) for result in imported(session)]
    assert found == [("cpu", 3.0), ("cpu#2", 2.01225)]


def test_a_log_without_timings_is_refused():
    with pytest.raises(UsageError, match=r"saved\.log holds no timings"):
        imported(logs.classic()[:200])
