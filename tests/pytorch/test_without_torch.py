"""What can be checked of the PyTorch formats in a plain install."""

import random
import zipfile
from contextlib import suppress
from importlib.util import find_spec

import pytest

from farm.records.devices import Completed
from farm.runners import executor_runner, speed_benchmark_torch
from farm.runners.speed_benchmark_torch import printed

PRINTED = """\
(7, {mask 2: (1,1,.,.) =
Columns 1 to 20.01 *
  1.5000 -2.0000

Columns 3 to 30.01 *
  3.0000

(2,1,.,.) =
  4  5  6

(1,2,.,.) =
 1.0000e-06 nan 2.0000e+01

(2,2,.,.) =
 0 0 0
[ CPUFloatType{2,2,1,3} ]}, [ 24
 16
[ CPULongType{2} ]])
Starting benchmark.
"""


@pytest.mark.skipif(bool(find_spec("torch")), reason="this environment has the extras")
@pytest.mark.parametrize(("name", "extra"), [("m.pte", "executorch"), ("m.ptl", "torch")])
def test_a_missing_extra_names_the_install_command(farm, tmp_path, name, extra):
    (tmp_path / "m.pte").write_bytes(b"\x08\0\0\0ET12" + bytes(64))
    with zipfile.ZipFile(tmp_path / "m.ptl", "w") as archive:
        archive.writestr("m/bytecode.pkl", b"")
    done = farm("inspect", name)
    assert done.code == 2
    assert f"pip install '.[{extra}]'" in done.stderr


def test_printed_tensors_are_put_back_in_order():
    mask, labels = printed.tensors(PRINTED)
    assert mask.data[0, 0, 0].tolist() == pytest.approx([0.015, -0.02, 0.03])
    assert mask.data[1, 0, 0].tolist() == [4, 5, 6]
    assert mask.resolution == pytest.approx(2e-3)
    assert (labels.dtype, labels.data.tolist(), labels.resolution) == ("int64", [24, 16], 0)


def test_a_tensor_that_lost_lines_is_refused():
    for lost in ("  4  5  6\n", "(2,2,.,.) =\n 0 0 0\n", "Columns 3 to 30.01 *\n  3.0000\n"):
        with pytest.raises(ValueError):
            printed.tensors(PRINTED.replace(lost, ""))


def test_mangled_printing_raises_nothing_but_value_errors():
    rng = random.Random(0)
    for _ in range(1000):
        at = rng.randrange(len(PRINTED))
        junk = rng.choice(["", "0", "9" * 30, ",", "e+999", "\n", "-"])
        with suppress(ValueError):
            assert len(printed.tensors(PRINTED[:at] + junk + PRINTED[at + rng.randrange(9) :])) <= 2


def et_log(*lines, level="I"):
    return "".join(f"{level} 00:00:00.0172 executorch:executor_runner.cpp:62] {x}\n" for x in lines)


def test_executor_runner_is_read_from_logcat_on_android():
    def logged(*lines, level="I"):
        logcat = "\n".join(f"12-25 10:00:00.100  4321  4321 {level} ExecuTorch: {x}" for x in lines)
        return Completed(134 if level == "F" else 0, False, "", {}, logcat=logcat)

    timed = logged(
        "Model loaded in 2.5 ms.", *(f"Iteration {n} of 4: {n}.0 ms" for n in range(1, 5))
    )
    found = executor_runner.timings(executor_runner.whole_log(timed))
    assert (found.load_ns, found.samples_ns) == (2_500_000, (4_000_000,))
    said = "In function main(), assert failed (method.ok()): Loading failed with status 0x14"
    refused = executor_runner.failure(logged(said, level="F"))
    assert (refused.status, refused.message) == ("unsupported", "Loading failed with status 0x14.")


def test_executor_runners_first_iterations_are_its_warm_up():
    iterations = (f"Iteration {n} of 5: {ms} ms" for n, ms in enumerate([30, 4, 3, 2.5, 2], 1))
    found = executor_runner.timings(et_log("Model loaded in 16.5 ms.", *iterations))
    assert (found.load_ns, found.first_ns) == (16_500_000, 30_000_000)
    assert (found.samples_ns, found.mean_only) == ((2_500_000, 2_000_000), False)


def test_an_older_executor_runner_gives_a_mean():
    found = executor_runner.timings(et_log("Model executed successfully 4 time(s) in 10.0 ms."))
    assert (found.samples_ns, found.mean_only) == ((2_500_000,), True)


def test_without_all_its_timings_a_launch_does_not_count():
    for log in ("", et_log("Iteration 1 of 5: 3.0 ms")):
        assert "EXECUTORCH_ENABLE_LOGGING" in executor_runner.timings(log).message
    cut_off = 'PyTorchObserver {"type": "NET", "unit": "us", "metric": "latency", "value": "7"}'
    assert speed_benchmark_torch.timings(cut_off).status == "not-run"


def test_an_older_speed_benchmark_torch_gives_a_mean():
    log = "Main run finished. Milliseconds per iter: 12.5. Iters per second: 80"
    found = speed_benchmark_torch.timings(log)
    assert (found.samples_ns, found.mean_only) == ((12_500_000,), True)


NO_BACKEND = et_log("Backend VulkanBackend is not registered.", level="E") + et_log(
    "In function main(), assert failed (method.ok()): Loading of method f failed with status 0x20",
    level="F",
)
NO_OPERATOR = "terminate called after throwing an instance of 'c10::Error'\n  what():  No aten::x\n"


@pytest.mark.parametrize(
    ("adapter", "exit_code", "log", "status", "words"),
    [
        (executor_runner, 134, NO_BACKEND, "unsupported", "VulkanBackend is not registered"),
        (executor_runner, 139, et_log("Model loaded in 1.0 ms."), "crashed", "SIGSEGV"),
        (
            executor_runner,
            1,
            "ERROR: unknown command line flag 'inputs'",
            "not-run",
            "1.0 or later",
        ),
        (speed_benchmark_torch, 134, NO_OPERATOR, "unsupported", "No aten::x"),
        (speed_benchmark_torch, 134, "Starting benchmark.", "crashed", "SIGABRT"),
    ],
)
def test_an_abort_that_reports_an_error_is_a_refusal(adapter, exit_code, log, status, words):
    found = adapter.failure(Completed(exit_code, False, log, {}))
    assert found.status == status
    assert words in found.message
