import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from farm.measuring import judging
from farm.records.cases import Case, CaseKey
from farm.records.delegates import BUILT_IN, Delegate
from farm.records.descriptions import Port, Signature
from farm.records.devices import DeviceInfo
from farm.records.errors import UsageError
from farm.records.files import File
from farm.records.models import InputSet, Step
from farm.records.runtimes import Runner
from farm.records.tensors import Tensor
from farm.runners import adapter
from farm.runners.benchmark_model import tensors
from tests import builders, libraries
from tests.runners import programs
from tests.runners.benchmark_model import logs
from tests.runners.programs import replaying

STAND_IN = f'{sys.executable} {Path(__file__).with_name("stand_in.py")} "$@"'
COMPUTING = f"export REPLAY='{logs.classic()}'; {STAND_IN}"
RECORDING = 'for flag; do echo "flag $flag"; done\n' + replaying(logs.classic())
LAST_OUTPUT = "for flag; do case $flag in --output_filepath=*) out=${flag#*=};; esac; done\n"


def launch(script, content=None, **settings):
    model = builders.model(content or builders.conv_net())
    return programs.launch("benchmark_model", script, model, **settings)


def measure(script, **settings):
    return launch(script, **settings)[2]


def flags_given(**settings):
    lines = measure(RECORDING, **settings).log.splitlines()
    return [line.removeprefix("flag ") for line in lines if line.startswith("flag ")]


def verdict(script, content=None):
    return judging.judge(*launch(script, content, kind="accuracy")).accuracy


@pytest.mark.parametrize("build", [builders.multi_output, builders.two_inputs, builders.recurrent])
def test_outputs_are_split_and_judged(build):
    assert verdict(COMPUTING, build()).verdict == "match"


def test_the_same_output_for_every_sample_is_a_mismatch():
    stale = f"{LAST_OUTPUT}[ $out = output-0.bin ] || exec cp output-0.bin $out\n{COMPUTING}"
    assert verdict(stale).verdict == "mismatch"


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        (replaying(logs.classic()), "wrote no output file"),
        (f"{LAST_OUTPUT}printf 12345678 > $out", "it has 8 bytes, and the outputs take 40"),
        (f"{LAST_OUTPUT}printf %044d 0 > $out", "it has 44 bytes"),
        (replaying(logs.litert()), "LiteRT 2's benchmark_model takes no inputs"),
        (
            f"{LAST_OUTPUT}printf %040d 0 > $out\n"
            "echo 'Unconsumed cmdline flags: --input_layer_value_files=in0:a'",
            "has no --input_layer_value_files",
        ),
    ],
)
def test_outputs_that_cannot_be_had_are_inconclusive(script, reason):
    found = verdict(script)
    assert found.verdict == "inconclusive"
    assert reason in found.message


def test_tensors_bind_by_position_whatever_the_order_of_their_names():
    text = Tensor("a", np.array([b"one", b"three"], object))
    numbers = Tensor("b", np.arange(3, dtype=np.int8).reshape(1, 3))
    ports = (Port(text.spec, position=1), Port(numbers.spec, position=0))
    signature = Signature("call", ports, ports)
    flags, files = tensors.feed(signature, (text, numbers), 0)
    assert flags["input_layer_shape"] == "1,3:2"
    assert [file.path.read_bytes() for file in files.values()] == [b"\0\1\2", b"one\0three\0"]
    back = tensors.split(signature, [text.spec, numbers.spec], numbers.to_bytes() + text.to_bytes())
    assert [one.data.tolist() for one in back] == [[b"one", b"three"], [[0, 1, 2]]]


def test_the_mean_stands_in_for_the_median():
    found = measure(replaying(logs.classic()))
    assert (found.status, found.samples_ns, found.mean_only) == ("ok", (2_012_250,), True)


@pytest.mark.parametrize(
    ("delegate", "wanted"),
    [
        ("cpu", "--use_xnnpack=false --num_threads=1"),
        ("xnnpack-fp16", "--use_xnnpack=true --xnnpack_force_fp16=true"),
        ("gpu", "--use_gpu=true --gpu_precision_loss_allowed=false --gpu-precision=fp32"),
        (replace(BUILT_IN["gpu-fp16"], backend="opengl"), "--gpu-precision=fp16 --gpu_backend=gl"),
        (replace(BUILT_IN["nnapi"], accelerator="qti-dsp"), "--nnapi_accelerator_name=qti-dsp"),
        ("npu", "--use_npu=true --dispatch_library_path=."),
    ],
)
def test_delegates_become_flags(delegate, wanted):
    assert set(wanted.split()) <= set(flags_given(delegate=delegate))


def test_xnnpack_gets_what_the_gpu_leaves_unless_turned_off():
    assert not [flag for flag in flags_given(delegate="gpu") if "use_xnnpack" in flag]
    assert "--use_xnnpack=false" in flags_given(
        delegate=replace(BUILT_IN["gpu"], use_xnnpack=False)
    )


def test_a_plug_ins_options_stay_text():
    plugin, options = File.of("lib x.so", b""), {"a": "$(exit)", "b": "'2'"}
    delegate = Delegate("mine", "external", plugin=plugin, options=options)
    assert "--external_delegate_options=a:$(exit);b:'2'" in flags_given(
        delegate=delegate, kind="accuracy"
    )


def test_a_suites_flags_replace_ours_except_where_outputs_depend_on_them():
    timed = flags_given(flags=("--warmup_runs=7",), iterations=4)
    assert {"--warmup_runs=7", "--num_runs=4", "--min_secs=0"} <= set(timed)
    assert "--warmup_runs=1" not in timed
    assert "--warmup_runs=7" not in flags_given(flags=("--warmup_runs=7",), kind="accuracy")


def test_an_ignored_flag_is_reported_unless_it_was_for_the_other_program():
    warning = "WARN: Unconsumed cmdline flags: --use_profiler=true --use_xnnpack=false --use-gpu"
    notes = [measure(replaying(make(warning))).notes for make in (logs.classic, logs.litert)]
    assert notes == [
        ("benchmark_model ignored --use_xnnpack=false --use-gpu.",),
        ("benchmark_model ignored --use_profiler=true --use-gpu.",),
    ]


def test_fp32_timings_do_not_count_as_fp16s():
    log = logs.classic(
        "Unconsumed cmdline flags: --xnnpack_force_fp16=true", logs.applied("XNNPACK")
    )
    assert not measure(replaying(log), delegate="xnnpack-fp16").delegation.took_any


@pytest.mark.parametrize(
    ("ending", "status", "words"),
    [
        ("exit 1", "unsupported", "exited with 1"),
        ("echo 'ERROR: Node number 3 (ADD) failed to invoke.'", "unsupported", "Node number 3"),
        ("kill -SEGV $$", "crashed", "SIGSEGV"),
        ("echo 'Segmentation fault'", "crashed", "SIGSEGV"),
    ],
)
@pytest.mark.parametrize("kind", ["timed", "accuracy"])
def test_the_timings_of_a_failed_run_are_not_results(ending, status, words, kind):
    found = measure(f"{replaying(logs.classic())}\n{ending}", kind=kind)
    assert (found.status, found.samples_ns) == (status, ())
    assert words in found.message


def test_a_hang_and_a_silent_program():
    assert measure("sleep 60", kind="accuracy", timeout_s=0.2).status == "timeout"
    assert measure("echo hello").status == "not-run"


def test_a_step_after_others_is_refused():
    model = builders.model(builders.accumulator(), steps=(Step("add"), Step("read")))
    assert programs.launch("benchmark_model", RECORDING, model)[2].status == "unsupported"


@pytest.mark.slow
def test_a_phone_runs_a_wrapper_script(farm, lab, tmp_path):
    lab.add()
    log = logs.classic(logs.unused("NNAPI"))
    (tmp_path / "my wrapper").write_text(f"#!/system/bin/sh\necho '{log}'\n")
    model = builders.save(tmp_path / "net.tflite", builders.conv_net())
    options = ("--runner=benchmark_model=my wrapper", "--delegate=cpu", "--delegate=nnapi")
    done = farm("run", model, *options, "--launches=1", "--json", prefix=lab.prefix)
    fields = ("runner", "status", "accuracy", "latency_ms")
    assert [tuple(result[field] for field in fields) for result in done.json["results"]] == [
        ("benchmark_model", "ok", "inconclusive", 2.01225),
        ("benchmark_model", "fallback", "inconclusive", 2.01225),
    ]


@pytest.mark.parametrize("kind", ["benchmark_model", "executor_runner", "speed_benchmark_torch"])
def test_a_missing_or_foreign_binary_says_where_one_comes_from(kind):
    model, phone = builders.model(builders.conv_net()), DeviceInfo("id", "P1", "android-arm64")
    for x86 in (None, File.at(libraries.old_host())):
        case = Case(
            CaseKey("m", "id", "cpu"), model, InputSet(), BUILT_IN["cpu"], Runner(kind, x86), None
        )
        with pytest.raises(UsageError, match=r"Build .*github\.com"):
            adapter(kind).binary(case, phone)
