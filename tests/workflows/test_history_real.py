"""The three causes, from `farm run` with the real runner and runtimes."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests import builders, libraries, plugin

BRIEF = ("--delegate", "cpu", "--launches", "3", "--iterations", "5", "--json")
BRIEF += ("--set", "measure.warmup_s=0.01")
# A runtime that is the real one, except that it makes each inference so many times.
REPEATING = """
#define _GNU_SOURCE
#include <dlfcn.h>
#define REPEAT(name) int name(void *subject) { \\
  int (*real)(void *) = dlsym(dlopen(REAL, RTLD_NOW), #name); \\
  for (int i = 1; i < TIMES; i++) real(subject); \\
  return real(subject); }
REPEAT(TfLiteInterpreterInvoke)
REPEAT(TfLiteSignatureRunnerInvoke)
void *TfLiteInterpreterCreate(void *model, void *options) {
  void *(*real)(void *, void *) = dlsym(dlopen(REAL, RTLD_NOW), "TfLiteInterpreterCreate");
  return real(model, options); }
"""


def repeating_runtime(folder, times):
    real = libraries.classic_host()
    folder.mkdir(exist_ok=True)
    (folder / "repeat.c").write_text(REPEATING)
    command = [sys.executable, "-m", "ziglang", "cc", "-shared", "-fPIC", "-O1", "-rtlib=none"]
    command += [
        f"-DTIMES={times}",
        f'-DREAL="{real.name}"',
        "-Wl,--no-as-needed",
        "-Wl,-rpath,$ORIGIN",
    ]
    command += [
        f"-L{real.parent}",
        f"-l{real.stem[3:]}",
        "repeat.c",
        "-o",
        "libtensorflowlite_c.so",
    ]
    subprocess.run(command, cwd=folder, check=True)
    (folder / real.name).symlink_to(real)
    return folder / "libtensorflowlite_c.so"


def story(done):
    return done.code, [(one["state"], one["cause"], one["new"]) for one in done.json["incidents"]]


@pytest.mark.slow
def test_a_slower_model(farm, tmp_path):
    def night(width):
        builders.save(tmp_path / "net.tflite", builders.conv_net(width=width))
        return farm("run", "net.tflite", "--device", "host", *BRIEF)

    assert story(night(8)) == (0, [])
    slower = night(64)
    assert story(slower) == (1, [("open", "model", True)])
    assert "CONV_2D" in slower.json["results"][0]["message"]
    evidence = farm("report", slower.json["run"] + 1, "--json").json["report"]
    assert 'class="forest slower"' in Path(evidence).read_text()
    assert farm("accept", 1, "--note", "Wider on purpose.").code == 0
    assert night(64).code == 0
    assert farm("accept", 1, "--undo").code == 0
    assert farm("prune", "--keep-days", 0).code == 0
    assert story(night(64)) == (1, [("open", "model", False)])
    assert story(night(8)) == (0, [("closed", "model", False)])


@pytest.mark.slow
def test_a_model_that_diverged_in_training(farm, tmp_path):
    def night(*operators):
        builders.save(tmp_path / "net.tflite", builders.chain(*operators))
        return farm("run", "net.tflite", "--device", "host", *BRIEF)

    assert story(night("ABS", "LOG")) == (0, [])
    diverged = night("ABS", "NEG", "LOG")
    assert story(diverged) == (1, [("open", "model", True)])
    assert "NaN or Inf outputs" in diverged.json["incidents"][0]["title"]
    assert story(night("ABS", "LOG")) == (0, [("closed", "model", False)])


@pytest.mark.slow
def test_a_slower_runtime_on_three_phones_beside_a_retrained_model(farm, lab, tmp_path):
    def night(seed, runtime):
        builders.save(tmp_path / "net.tflite", builders.conv_net(seed=seed))
        options = ("--runtime", runtime, "--api", "classic", "--set", "gate.threshold_percent=50")
        return farm("run", "net.tflite", *options, *BRIEF, prefix=lab.prefix)

    for _ in range(3):
        lab.add()
    assert story(night(0, libraries.classic_host())) == (0, [])
    slower = night(1, repeating_runtime(tmp_path / "runtime", 8))
    assert story(slower) == (1, [("open", "runtime", True)])
    assert [result["speed"] for result in slower.json["results"]] == ["slower"] * 3


@pytest.mark.slow
def test_a_slower_phone(farm, lab, tmp_path):
    def night():
        return farm("run", "a.tflite", "b.tflite", "--runtime", runtime, *BRIEF, prefix=lab.prefix)

    runtime, phone, _ = libraries.litert_host(), lab.add(), lab.add()
    for seed, name in enumerate("ab"):
        builders.save(tmp_path / f"{name}.tflite", builders.conv_net(seed=seed))
    for _ in range(3):
        assert story(night()) == (0, [])
    phone.slow(100)
    slower = night()
    assert story(slower) == (1, [("open", "device", True)])
    assert phone.serial in slower.json["incidents"][0]["title"]


@pytest.mark.slow
def test_a_delegate_that_starts_to_crash_is_blamed_on_its_options(farm, tmp_path):
    def night(options):
        (tmp_path / "suite.toml").write_text(
            f'models = ["net.tflite"]\ndelegates = ["mine"]\n[variants.mine]\nkind = "external"\n'
            f'plugin = "{plugin.library()}"\noptions = {options}\n'
        )
        return farm("run", "suite.toml", "--device", "host", *BRIEF[2:])

    builders.save(tmp_path / "net.tflite", builders.chain("ADD", "TANH"))
    assert story(night("{}")) == (0, [])
    assert story(night('{fault = "abort"}')) == (1, [("open", "suite", True)])
