import json
import random
from contextlib import suppress
from pathlib import Path

import pytest

from farm.records.errors import UsageError
from farm.runners.benchmark_model import delegation, log, profile
from farm.workflows.data.importing import logs as import_logs
from tests.runners.benchmark_model import logs

OWN = [
    logs.classic(logs.replacing("TfLiteGpuDelegateV2", 3, 5), logs.applied("GPU")),
    logs.litert(),
]


def only(text):
    (run,) = log.runs(text)
    return run


@pytest.fixture(scope="module")
def captures(test_data):
    index = json.loads((test_data / "captures" / "index.json").read_text())["captures"]
    return [
        (one["file"], (test_data / "captures" / one["file"]).read_text(), one["expected"])
        for one in index
        if one["file"].startswith("benchmark/")
    ]


def in_the_words_of_the_index(run):
    times, timed = run.timings, run.timings.timed
    figures = ("count", "avg_us", "min_us", "max_us", "std_us", "p5_us", "median_us", "p95_us")
    return {name: getattr(timed, name) for name in figures} | {
        "init_us": times.init_us,
        "first_inference_us": times.first_us,
        "warmup_count": times.warmup_count,
        "warmup_avg_us": times.warmup_avg_us,
        "memory_init_mb": times.memory_init_mb,
        "memory_overall_mb": times.memory_overall_mb,
        "gpu_backend": run.delegates.gpu_backend,
        "nnapi_accelerators": list(run.delegates.nnapi_accelerators),
        "unconsumed_flags": list(run.ignored_flags),
        "signature": run.signature,
        "delegates": [
            {
                "name": one.kind.upper(),
                "explicit": one.explicit,
                "coverage": one.coverage,
                "nodes_delegated": one.delegated,
                "nodes_total": one.total,
                "partitions": one.partitions,
                "kernels": one.kernels,
            }
            for one in run.delegates.applied
        ],
    }


def test_every_capture_gives_the_figures_of_its_index(captures):
    assert len(captures) >= 14
    for name, text, expected in captures:
        found = in_the_words_of_the_index(only(text))
        delegates = [one | {"explicit": bool(one["explicit"])} for one in expected["delegates"]]
        wanted = expected | {"delegates": delegates}
        assert wanted.keys() - found.keys() <= {"error_kind", "error_detail", "profile"}
        shared = wanted.keys() & found.keys()
        assert {key: found[key] for key in shared} == {key: wanted[key] for key in shared}, name


def test_every_capture_gives_the_failure_and_profile_of_its_index(captures):
    for name, text, expected in captures:
        run = only(text)
        if expected["error_kind"] == "crash":
            assert (run.failure.status, run.failure.signal) == ("crashed", "SIGSEGV")
        elif expected["error_kind"]:
            assert run.failure.status == "unsupported"
            assert expected["error_detail"] in run.failure.message
        else:
            assert run.failure is None, name
        stated = expected.get("profile", {"nodes": 0})
        assert len(run.nodes) == stated["nodes"], name
        if times := profile.operator_times(run.nodes):
            assert max(times, key=lambda one: one.time_ns).type == stated["top_node_type"]
            assert sum(one.time_ns for one in times) == pytest.approx(stated["avg_us"] * 1e3, 0.01)
        if "delegate_nodes" in stated:
            assert sum(one.delegated for one in times) == stated["delegate_nodes"]


@pytest.mark.parametrize(
    "saved",
    [
        lambda line: f"{line}\r",
        lambda line: f"    {line}",
        lambda line: f"\x1b[32m{line}\x1b[0m",
        lambda line: f"05-31 10:38:42.583 22206 22206 I tflite  : {line.removeprefix('INFO: ')}",
        lambda line: f"I/tflite  ( 4669): {line.removeprefix('INFO: ')}",
    ],
)
def test_the_way_that_a_log_was_saved_changes_nothing(saved):
    for text in OWN:
        assert only("".join(f"{saved(line)}\n" for line in text.splitlines())) == only(text)


@pytest.mark.parametrize(
    ("text", "count", "avg_us"),
    [
        ("count=1 curr=90\n\ncount=50 curr=7(all same)\n", 50, 7),
        ("count=0\n\ncount=1 curr=41\n", 1, 41),
        (
            "Average inference timings in us: Warmup: 14616, Init: 445, no stats: 13772\n",
            None,
            13772,
        ),
        (logs.TIMINGS.split("\n\n")[0] + "\n" + logs.SUMMARY, None, 2012.25),
        (logs.TIMINGS.split("\n\n")[0] + "\n", None, None),
        (logs.BLOCK, 50, 2010),
    ],
)
def test_the_timed_phase_is_told_from_the_warm_up(text, count, avg_us):
    timed = only(text).timings.timed
    assert (timed.count, timed.avg_us) == (count, avg_us)


def test_peak_memory_is_preferred_to_growth():
    sampled = "INFO: Overall peak memory footprint (MB) via periodic monitoring: 40\n"
    found = [only(text).measurement for text in (logs.classic(), logs.classic() + sampled, OWN[1])]
    assert [one.peak_memory_bytes / 2**20 for one in found] == [8.25, 40, 40]


GPU_LEAVES_SOME = (
    "ERROR: Following operations are not supported by GPU delegate:",
    "UNPACK: Operation is not supported.",
    "29 operations will run on the GPU, and the remaining 6 operations will run on the CPU.",
    "ERROR: Falling back to OpenGL",
    "INFO: Initialized OpenGL-based API.",
    logs.applied("GPU", "partially executed by the delegate w/ 2 delegate kernels."),
)


def test_partial_gpu_delegation_is_no_failure():
    run = only(logs.classic(*GPU_LEAVES_SOME))
    found = delegation.judge(run.delegates, "gpu")
    assert run.failure is None
    assert (found.delegated, found.total, found.partitions) == (29, 35, 2)
    assert (found.backend, found.cpu_operators) == ("opengl", ("UNPACK",))


XNNPACK = logs.replacing("TfLiteXNNPackDelegate", 5, 5)


@pytest.mark.parametrize(
    ("lines", "asked", "ran", "took_any"),
    [
        ([], "cpu", "cpu", True),
        ([logs.replacing("TfLiteFlexDelegate", 1, 5)], "cpu", "cpu", True),
        ([XNNPACK], "cpu", "xnnpack", False),
        (["GPU acceleration is unsupported on this platform."], "gpu", "cpu", False),
        ([logs.unused("NNAPI"), XNNPACK], "nnapi", "xnnpack", False),
        (
            ["Created TensorFlow Lite XNNPACK delegate", logs.unused("XNNPACK")],
            "xnnpack",
            "cpu",
            False,
        ),
        (
            ["NNAPI accelerators available: [nnapi-reference]", logs.applied("NNAPI")],
            "nnapi",
            "cpu",
            False,
        ),
        (
            ["NNAPI accelerators available: [dsp,nnapi-reference]", logs.applied("NNAPI")],
            "nnapi",
            "nnapi",
            True,
        ),
        (
            [logs.replacing("Vx Delegate", 5, 5), logs.applied("EXTERNAL")],
            "external",
            "external",
            True,
        ),
        ([logs.replacing("LITERT_CL", 5, 5)], "gpu", "gpu", True),
        ([logs.replacing("LITERT_CL", 5, 5, subgraph=1), XNNPACK], "gpu", "xnnpack", False),
        (
            [logs.replacing("LITERT_CL", 5, 5), "Restored original execution plan"],
            "gpu",
            "cpu",
            False,
        ),
        ([logs.replacing("DispatchDelegate", 1, 1)], "npu", "npu", True),
        (["NPU accelerator registered.", XNNPACK], "npu", "xnnpack", False),
    ],
)
def test_a_delegate_counts_only_if_the_log_shows_it(lines, asked, ran, took_any):
    found = delegation.judge(only(logs.classic(*lines)).delegates, asked)
    assert (found.delegate, found.took_any) == (ran, took_any)


def imported(text):
    with suppress(UsageError):
        return import_logs.results(text, Path("a.log"), model=None, device="d", delegate=None)
    return ()


def test_a_cut_off_log_gives_the_right_latency_or_none():
    for text in OWN:
        found = {one.latency_ms for end in range(len(text)) for one in imported(text[:end])}
        assert found == {2.01225}


def mutated(text, rng):
    junk = ["", "\n", "\0", "9" * 400, "e+99", "-", "nan", "count=", ": [", "%", "٣", "(", "."]
    for _ in range(rng.randint(1, 8)):
        at = rng.randrange(len(text) + 1)
        filling = rng.choice([*junk, text[rng.randrange(len(text) + 1) :][:200]])
        text = text[:at] + filling + text[at + rng.choice([0, 1, 5, 80]) :]
    return text


def assert_survives_mutation(texts, times):
    rng = random.Random(0)
    results = [one for text in texts for _ in range(times) for one in imported(mutated(text, rng))]
    assert len(results) > times
    assert all(one.latency_ms is None or 0 < one.latency_ms < float("inf") for one in results)


def test_mutated_logs_never_raise():
    assert_survives_mutation([*OWN, logs.classic(*GPU_LEAVES_SOME)], 200)


def test_mutated_captures_never_raise(captures):
    assert_survives_mutation([text for _, text, _ in captures], 40)
