from pathlib import Path

import pytest

from farm.records.errors import UsageError
from farm.workflows.data.importing import logs as import_logs
from tests.runners.benchmark_model import logs


def imported(text, model=None, delegate=None):
    return import_logs.results(text, Path("saved.log"), model=model, device="P1", delegate=delegate)


def test_a_log_names_its_own_case():
    (result,) = imported(logs.classic("Use gpu: [1]", logs.applied("GPU")))
    assert (result.key.model, result.key.delegate) == ("my net", "gpu")
    assert (result.key.runner, result.status, result.launches) == ("benchmark_model", "ok", 0)
    assert (result.latency_ms, result.mean_only) == (2.01225, True)
    assert (result.load_ms, result.first_ms) == (12.503, 3.1)
    assert "median 2.001 ms" in result.summary


def test_cpu_timings_never_count_as_the_delegates():
    (result,) = imported(logs.classic("Use NNAPI: [1]", logs.unused("NNAPI")))
    assert (result.key.delegate, result.status) == ("nnapi", "fallback")
    assert imported(logs.classic(), delegate="gpu")[0].status == "fallback"


def test_an_excerpt_takes_the_users_word():
    (result,) = imported(logs.SUMMARY, delegate="gpu")
    assert (result.key.model, result.status, result.delegation) == ("saved", "ok", None)


def test_an_excerpt_is_not_taken_for_the_cpus():
    commands = ("", "$ ./benchmark_model --graph=a.tflite --use_npu=true\n")
    assert [imported(text + logs.BLOCK)[0].key.delegate for text in commands] == ["unknown", "npu"]


def test_the_timings_of_a_failed_run_are_not_a_result():
    (result,) = imported(logs.classic() + "ERROR: Benchmarking failed.\n")
    assert (result.status, result.latency_ms) == ("unsupported", None)


def test_a_session_gives_one_result_for_each_command():
    repeats = [logs.classic().replace("2012.25", mean) for mean in ("1000", "9000", "3000")]
    session = "".join([*repeats, logs.classic("Num threads: [4]"), logs.classic()[:150]])
    found = [(result.key.delegate, result.latency_ms) for result in imported(session)]
    assert found == [("cpu", 3.0), ("cpu#2", 2.01225)]


def test_a_log_without_timings_is_refused():
    with pytest.raises(UsageError, match=r"saved\.log holds no timings"):
        imported(logs.classic()[:200])
