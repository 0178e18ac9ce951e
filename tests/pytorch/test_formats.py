"""Both PyTorch formats through the real command, with real references.

The programs are stand-ins. What they return comes from torch, never from farm's own reference.
"""

import json
import os
import random
import subprocess
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from farm.models.pytorch import pte
from farm.records.errors import ModelError
from farm.records.files import File
from farm.runners.speed_benchmark_torch import printed
from tests.pytorch import environment

pytestmark = pytest.mark.slow

MASKS = [[1, 1, 16, 24], [1, 1, 16, 24], [1, 2, 8, 12]]


@pytest.fixture(scope="module")
def models():
    return environment.models()


@pytest.fixture
def torch_farm(tmp_path):
    """Like `farm`, with the extras installed. Gives the exit code and the standard output."""

    def run(*arguments):
        done = subprocess.run(
            [environment.python(), "-m", "farm", *map(str, arguments)],
            cwd=tmp_path,
            env=os.environ | {"COLUMNS": "200", "PYTHONDONTWRITEBYTECODE": ""},
            capture_output=True,
            text=True,
        )
        assert done.stdout and "Traceback" not in done.stderr, done.stderr
        return done.returncode, done.stdout

    return run


def run_suite(torch_farm, tmp_path, model, runner, script, delegates):
    (tmp_path / "runner.sh").write_text(f"#!/bin/sh\n{script}")
    (tmp_path / "suite.toml").write_text(
        f"delegates = {json.dumps(delegates)}\n"
        f'runners = {{{runner} = "runner.sh"}}\n'
        f'[[models]]\npath = "{model}"\ninputs = ["{model.with_name("image.npy")}"]\n'
    )
    _, output = torch_farm("run", "suite.toml", "--device=host", "--launches=1", "--json")
    results = json.loads(output)["results"]
    assert [one["shape"] for one in results[0]["outputs"]] == MASKS
    return [(one["status"], one["accuracy"], one["latency_ms"]) for one in results]


def test_a_unet_through_executor_runner(models, torch_farm, tmp_path):
    script = f"""
        for flag; do case $flag in
            --inputs=*) cmp ${{flag#*=}} {models}/image.bin || exit;;
            --output_file=*) for i in 0 1 2; do cp {models}/eager-$i.bin ${{flag#*=}}-$i.bin; done;;
        esac; done
        for pair in 1:9 2:9 3:9 4:2.5; do echo "Iteration ${{pair%:*}} of 4: ${{pair#*:}} ms"; done
    """
    delegates = ["cpu", "xnnpack", "gpu"]
    found = run_suite(
        torch_farm, tmp_path, models / "unet.pte", "executor_runner", script, delegates
    )
    assert found == [("ok", "match", 2.5), ("ok", "match", 2.5), ("fallback", "match", 2.5)]


def test_a_unet_through_speed_benchmark_torch(models, torch_farm, tmp_path):
    script = f"""
        case "$*" in *--print_output=true*)
            exec {environment.python()} {Path(__file__).with_name("stand_in.py")} "$@";;
        esac
        echo 'PyTorchObserver {{"type": "NET", "unit": "us", "metric": "latency", "value": "750"}}'
        echo 'Main run finished. Microseconds per iter: 760.5. Iters per second: 1314.9'
    """
    runner = "speed_benchmark_torch"
    found = run_suite(torch_farm, tmp_path, models / "unet.ptl", runner, script, ["cpu", "nnapi"])
    assert found == [("ok", "match", 0.75), ("unsupported", None, None)]


@pytest.mark.parametrize("name", ["unet.pte", "unet.ptl"])
def test_diff_goes_leaf_by_leaf(models, torch_farm, tmp_path, name):
    masks = list(np.load(models / "eager.npz").values())
    np.savez(tmp_path / "broken.npz", masks[0], masks[1], np.zeros_like(masks[2]))
    diff = ("diff", models / name, "--inputs", models / "image.npy", "--json", "--outputs")
    assert torch_farm(*diff, models / "eager.npz")[0] == 0
    code, output = torch_farm(*diff, "broken.npz")
    (result,) = json.loads(output)["results"]
    assert (code, result["accuracy"]) == (1, "mismatch")
    assert "output_2" in result["message"] and "output_1" not in result["message"]


def test_inspect_shows_a_tuple_with_shapes_that_the_file_does_not_declare(models, torch_farm):
    _, output = torch_farm("inspect", models / "unet.ptl")
    assert "output_2 float32 [1,2,112,112]  (Java: output.toTuple()[2].toTensor())" in output


@pytest.mark.parametrize(
    ("name", "accessor"),
    [
        ("nested.ptl", 'output.toTuple()[0].toDictStringKey().get("best").toTensor();'),
        ("nested.pte", "outputs[1].toTensor();"),
    ],
)
def test_inspect_opens_nested_outputs(models, torch_farm, name, accessor):
    document = json.loads(torch_farm("inspect", models / name, "--code", "--json")[1])
    outputs = document["signatures"][0]["outputs"]
    assert {one["name"]: one["actual_shape"] for one in outputs} == {
        "output_0.sum": [2, 30],
        "output_0.best": [2],
        "output_1.0": [2, 30],
        "output_1.1": [],
    }
    assert accessor in document["code"]


def test_all_that_libtorch_prints_is_read_back_to_within_its_resolution(models):
    arrays = list(np.load(models / "awkward.npz").values())
    for array, tensor in zip(
        arrays, printed.tensors((models / "awkward.txt").read_text()), strict=True
    ):
        assert (tensor.data.dtype, tensor.data.shape) == (array.dtype, array.shape)
        np.testing.assert_allclose(tensor.data, array, rtol=2e-7, atol=tensor.resolution / 2)
        assert tensor.resolution <= 1e-3 * np.abs(array[np.isfinite(array)]).max(initial=0)


def test_a_damaged_pte_is_refused_or_read(models):
    content, rng = (models / "unet.pte").read_bytes(), random.Random(0)
    for end in range(8, len(content), 211):
        with pytest.raises(ModelError, match="damaged or cut off"):
            pte.methods(File.of("cut.pte", content[:end]))
    content = (models / "nested.pte").read_bytes()
    for _ in range(300):
        damaged = bytearray(content)
        for _ in range(4):
            damaged[rng.randrange(len(damaged))] = rng.randrange(256)
        with suppress(ModelError):
            assert pte.methods(File.of("damaged.pte", bytes(damaged)))
