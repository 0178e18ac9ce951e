import hashlib
import json
import os
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from farm.models import reference, workloads
from farm.records.errors import UsageError
from farm.records.files import cache_dir
from farm.records.models import Input, InputSet, Step
from farm.records.tensors import Tensor
from farm.store import Store
from farm.store import results as stored
from tests import builders
from tests.support import ROOT, eventually, provisioned, unavailable


def workload(content, signature="", **settings):
    return workloads.workload(builders.model(content, **settings), signature, InputSet())


def arrays(sample):
    return {tensor.name: tensor.data for tensor in sample}


@pytest.mark.parametrize("signature", [True, False])
@pytest.mark.parametrize("kernels", ["reference", "builtin", "xnnpack", "xnnpack-fp16"])
def test_tensors_are_bound_by_name_and_resized(kernels, signature):
    model = builders.model(builders.two_inputs((-1, 4), signature))
    made = workloads.workload(model, "", InputSet(tensors={"a": Input(shape=(3, 4))}))
    found = reference.run(made, kernels)
    assert found.interpreter.endswith(kernels)
    for given, got in zip(map(arrays, made.call.samples), map(arrays, found.outputs), strict=True):
        np.testing.assert_allclose(got["difference"], given["a"] - given["b"], atol=5e-3)
        np.testing.assert_allclose(got["total"], given["a"] + given["b"], atol=5e-3)


def test_each_kernel_set_is_really_another():
    made = workload(builders.conv_net())
    kernels = ("reference", "builtin", "xnnpack", "xnnpack-fp16")
    runs = [np.array([s[0].data for s in reference.run(made, k).outputs]) for k in kernels]
    assert len({run.tobytes() for run in runs}) == 4
    assert np.abs(runs[2] - runs[0]).max() < 1e-5 < np.abs(runs[3] - runs[0]).max() < 0.05


def test_every_sample_starts_from_fresh_state():
    made = workload(builders.recurrent())
    first, second = reference.run(
        workloads.with_samples(made, made.call.samples[:1] * 2), "builtin"
    ).outputs
    assert np.array_equal(first[0].data, second[0].data)


@pytest.mark.parametrize("key", ["find", None])
def test_an_output_may_shrink_to_nothing(key):
    graph = builders.Graph(key)
    positive = graph.op("GREATER", [graph.input("x", (4,)), graph.constant(0)], (4,), "bool")
    graph.output("where", graph.op("WHERE", [positive], (-1, 1), "int64"))
    graph.output("cast", graph.op("CAST", [graph.outputs["where"]], (-1, 1)))
    samples = [(Tensor("x", np.full(4, value, np.float32)),) for value in (-1, 1, -1)]
    made = workloads.with_samples(workload(builders.build(graph)), samples)
    found = reference.run(made, "builtin", keep=False)
    assert not found.failure
    assert [[len(t.data) for t in sample] for sample in found.outputs] == [[0, 0], [4, 4], [0, 0]]


def test_steps_share_one_interpreter():
    steps = (Step("add", repeat=5, tensors={"x": Input(value=2)}), Step("read"))
    made = workload(builders.accumulator(), "read", steps=steps)
    for given, got in zip(made.call.samples, reference.run(made, "xnnpack").outputs, strict=True):
        np.testing.assert_allclose(got[0].data, given[0].data + 10)


@pytest.mark.parametrize("make", [builders.strings, builders.data_dependent])
def test_the_cache_answers_without_the_model_and_mends_itself(make, tmp_path, monkeypatch):
    monkeypatch.setenv("FARM_CACHE", str(tmp_path))
    made = workload(make())

    def content():
        return [(t.spec, t.to_bytes()) for s in reference.run(made, "builtin").outputs for t in s]

    computed = content()
    (entry,) = cache_dir("computed").rglob("*.val")
    entry.write_bytes(entry.read_bytes()[:-3])
    assert content() == computed != []
    made.model.path.write_bytes(b"")
    assert content() == computed


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (builders.crashing, "crashed with SIG"),
        (builders.hanging, "did not finish in 1 s"),
        (builders.custom_operator, "NoSuchOperator"),
        (lambda: builders.custom_operator("FlexErf"), "FlexErf"),
    ],
)
def test_a_bad_model_is_a_reason_and_costs_the_next_nothing(make, said):
    timeout_s = 1 if make is builders.hanging else 60
    assert said in reference.run(workload(make()), "builtin", timeout_s=timeout_s).failure
    assert reference.run(workload(builders.lookup()), "builtin", keep=False).outputs


def test_threads_get_their_own_answers():
    def last(until):
        made = workload(builders.loop(until))
        found = reference.run(made, "builtin", keep=False)
        return round(float((found.outputs[0][0].data - made.call.samples[0][0].data).mean()))

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(last, range(1, 13))) == list(range(1, 13))


def test_an_unknown_interpreter_is_refused(monkeypatch):
    monkeypatch.setenv("FARM_REFERENCE", "lite-rt")
    with pytest.raises(UsageError, match="Did you mean 'litert'"):
        reference.run(workload(builders.lookup()), "builtin")


def descendants(pid):
    listed = (path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children"))
    children = [int(child) for text in listed for child in text.split()]
    return [found for child in children for found in (child, *descendants(child))]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(") ", 1)[1][0] != "Z"
    except OSError:
        return False


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_children_die_with_a_killed_parent(tmp_path):
    script = "from farm.records import children; children.call('time', 'sleep', 500, 600)"
    parent = subprocess.Popen(
        [sys.executable, "-c", script], env={**os.environ, "TMPDIR": str(tmp_path)}
    )
    try:
        eventually(lambda: len(descendants(parent.pid)) == 3)
        children = descendants(parent.pid)
    finally:
        parent.kill()
        parent.wait()
    eventually(lambda: not any(map(is_running, children)))


def with_extra():
    """An interpreter with the project's dependencies as they are now, and the extra."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    needed = project["dependencies"] + project["optional-dependencies"]["tflite-runtime"]
    digest = hashlib.sha256(" ".join(needed).encode()).hexdigest()[:12]
    return provisioned(f"tflite-runtime-{digest}", install_extra) / "bin" / "python"


def install_extra(folder):
    uv = Path(sys.executable).with_name("uv")
    requirements = ("-r", ROOT / "pyproject.toml", "--extra", "tflite-runtime")
    for command in (
        ["venv", "--python", "3.11", folder],
        ["pip", "install", "--python", folder, *requirements],
    ):
        if (done := subprocess.run([uv, *command], capture_output=True, text=True)).returncode:
            unavailable(f"No Python 3.11 environment with tflite-runtime: {done.stderr[-500:]}")


@pytest.mark.slow
def test_tflite_runtime_is_the_reference_where_its_extra_is_installed(tmp_path):
    python = with_extra()

    def run(*arguments):
        environment = {**os.environ, "PYTHONPATH": str(ROOT)}
        done = subprocess.run(
            [python, *arguments], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    assert run("-c", "import numpy; print(numpy.__version__)").startswith("1.")
    models = {
        "float": builders.conv_net(),
        "int8": builders.conv_net(int8=True),
        "heads": builders.multi_output(signature=False),
    }
    for name, content in models.items():
        builders.save(tmp_path / "models" / f"{name}.tflite", content)
    options = ("--device", "host", "--launches", "1", "--iterations", "1", "--json")
    results = json.loads(run("-m", "farm", "run", "models", *options))["results"]
    assert [result["accuracy"] for result in results] == ["match"] * 6
    with Store.open(str(tmp_path / ".farm" / "farm.db")) as store:
        used = {result.accuracy.reference.split(",")[0] for result in stored.of_run(store, 1)}
        notes = {note for result in stored.of_run(store, 1) for note in result.notes}
    assert used == {"tflite-runtime 2.14.0"}
    assert any("because that package is installed" in note for note in notes)
