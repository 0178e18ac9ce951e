"""Plans, result files and the sizing of launches."""

import os
import random
from dataclasses import replace
from statistics import median

import pytest

from farm import devices
from farm.records.delegates import BUILT_IN
from farm.records.files import File
from farm.records.launches import Sizing
from farm.records.runtimes import Runtime
from farm.runners import native
from tests import builders, libraries, plugin
from tests.runners.launching import QUICK, case_of, execute, launch, workload_of


@pytest.fixture
def litert():
    return libraries.runtime(libraries.litert_host())


@pytest.fixture
def workload():
    return workload_of(builders.chain("ADD", "TANH"))


def test_a_timed_launch_has_its_figures(litert, workload):
    measurement = launch(workload, litert, kind="timed", sizing=replace(QUICK, iterations=2500))
    assert len(measurement.samples_ns) == 2500
    assert min(*measurement.samples_ns, measurement.load_ns, measurement.first_ns) > 0
    assert (measurement.api, measurement.profile, measurement.outputs) == ("litert", (), ())
    assert measurement.runtime_version.startswith("LiteRT 2")


def test_peak_memory_is_the_runners_own(litert, workload):
    ballast = b"x" * (200 << 20)
    small = launch(workload, litert, kind="timed").peak_memory_bytes
    assert 1 << 20 < small < len(ballast) / 2
    wide = workload_of(builders.chain("TANH", shape=(1, 1024, 1024, 4)))
    assert launch(wide, litert, kind="timed").peak_memory_bytes > small + (30 << 20)


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="only Linux pins")
def test_the_allowed_cpus_are_reported(litert, workload):
    case, cpus = case_of(workload, litert), (max(os.sched_getaffinity(0)),)
    completed = execute(case, workload, "timed", edit=lambda command: replace(command, cpus=cpus))
    assert native.read(case, workload, "timed", completed).cpus == cpus


def test_by_default_a_fast_model_is_bounded_in_samples(litert, workload):
    measurement = launch(workload, litert, kind="timed", sizing=Sizing(warmup_s=0.2))
    assert len(measurement.samples_ns) == 2000
    assert 1 <= len(measurement.warmup_ns) <= 40


def test_a_duration_that_is_given_is_used_in_full_and_is_no_timeout(litert, workload):
    sizing = Sizing(launch_s=0.1, warmup_s=0.01)
    measurement = launch(workload, litert, kind="timed", sizing=sizing)
    assert sum(measurement.samples_ns) >= 0.1e9
    assert measurement.notes == ()
    long = Sizing(launch_s=400)
    host = devices.find(["host"])[0].info
    assert native.command(case_of(workload, litert), workload, "timed", long, host).timeout_s > 700


def test_a_launch_too_long_to_record_is_sampled_and_says_so(litert, workload, monkeypatch):
    monkeypatch.setattr(native.timing, "MAX_RECORDED", 1000)
    measurement = launch(workload, litert, kind="timed", sizing=replace(QUICK, iterations=30_000))
    assert len(measurement.samples_ns) == pytest.approx(2048 + 1000, abs=2)
    assert "even sample" in measurement.notes[0]


def test_a_launch_ends_when_its_time_is_used(litert, workload):
    sizing = Sizing(launch_s=0.1, warmup_s=0.01)
    samples = launch(workload, litert, plugin.delegate(delay_us=2000), "timed", sizing).samples_ns
    assert sum(samples) >= 0.1e9
    assert len(samples) == 3 or sum(samples[:-1]) < 0.1e9
    assert median(samples) >= 2e6


def test_a_slow_model_runs_only_twice(litert, workload):
    sizing = Sizing(launch_s=0.01, warmup_s=0.05)
    measurement = launch(workload, litert, plugin.delegate(delay_us=60_000), "timed", sizing)
    assert (len(measurement.warmup_ns), len(measurement.samples_ns)) == (0, 1)


def test_warm_up_lasts_while_times_fall(litert, workload):
    # From 200 ms, halving: each of the first inferences is a window that beats the one before.
    cooling = plugin.delegate(delay_us=200_000, delay_factor=0.5)
    warmup = launch(workload, litert, cooling, "timed", replace(QUICK, warmup_s=1)).warmup_ns
    assert len(warmup) >= 4
    assert warmup[-1] < warmup[0] / 2


@pytest.mark.parametrize("kind", ["accuracy", "timed", "profiled"])
def test_a_plan_is_the_same_every_time_and_names_only_its_own_folder(litert, kind):
    info = devices.find(["host"])[0].info

    def command():
        workload = workload_of(builders.conv_net())
        gpu = replace(BUILT_IN["gpu"], kernel_cache=True)
        return native.command(case_of(workload, litert, gpu), workload, kind, Sizing(), info)

    assert command() == command()
    plan = command().files["farm-plan"].path.read_text()
    assert "/" not in plan
    assert ("\nprofile\t" in plan) == (kind == "profiled")


def test_the_api_is_the_first_that_the_library_has_unless_one_is_named(workload):
    both = libraries.classic_host()
    assert launch(workload, libraries.runtime(both)).api == "classic"
    assert launch(workload, libraries.runtime(both, "litert")).api == "litert"
    missing = launch(workload, libraries.runtime(libraries.litert_host(), "classic"))
    assert missing.status == "not-run"
    assert "does not have the classic API" in missing.message


def test_a_runtime_that_cannot_be_loaded_is_not_run(workload):
    cut = libraries.litert_host().read_bytes()[:100_000]
    for content in (b"", cut, plugin.library().read_bytes()):
        measurement = launch(workload, Runtime("bad", File.of("libbad.so", content)))
        assert (measurement.status, measurement.stage) == ("not-run", "runtime")


@pytest.mark.parametrize("kind", ["accuracy", "timed", "profiled"])
def test_a_cut_off_file_is_never_ok(litert, workload, kind):
    case = case_of(workload, litert)
    completed = execute(case, workload, kind)
    assert native.read(case, workload, kind, completed).status == "ok"
    for name, content in completed.files.items():
        for size in range(0, len(content), 1 if name == "farm-result" else 97):
            cut = replace(completed, files={**completed.files, name: content[:size]})
            assert native.read(case, workload, kind, cut).status == "not-run", (name, size)


@pytest.mark.parametrize("kind", ["accuracy", "timed", "profiled"])
def test_reading_a_damaged_result_never_raises(litert, workload, kind):
    case, chance = case_of(workload, litert), random.Random(0)
    completed = execute(case, workload, kind)
    statuses = set()
    for _ in range(300):
        content = bytearray(completed.files["farm-result"])
        for _ in range(3):
            content[chance.randrange(len(content))] = chance.choice(b"\t\n-09x\xff")
        damaged = replace(completed, files={**completed.files, "farm-result": bytes(content)})
        statuses.add(native.read(case, workload, kind, damaged).status)
    assert "not-run" in statuses


def test_a_result_of_another_version_is_not_read(litert, workload):
    case = case_of(workload, litert)
    completed = execute(case, workload, "timed")
    newer = completed.files["farm-result"].replace(b"farm-result\t1", b"farm-result\t2")
    completed = replace(completed, files={"farm-result": newer})
    assert native.read(case, workload, "timed", completed).status == "not-run"


def test_checkpoints_are_staged_and_collected(litert, workload):
    workload = replace(workload, checkpoints=(File.of("a b.ckpt", b"state"),), collect=("*.ckpt",))
    assert launch(workload, litert).collected == {"a b.ckpt": b"state"}
