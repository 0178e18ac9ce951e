from pathlib import Path

import numpy as np
import pytest

from farm.models import reference, workloads
from farm.records.errors import UsageError
from farm.records.models import InputSet
from farm.store import Store, runs, tensors
from farm.workflows import diff
from tests import builders

A, B = np.float32([[1, 2, 3, 4]]), np.float32([[0.5, -1, 7, 2]])


@pytest.fixture
def here(tmp_path, monkeypatch):
    """With `model.tflite`, whose inputs are b and a, and one right pair of files for it."""
    monkeypatch.chdir(tmp_path)
    builders.save(tmp_path / "model.tflite", builders.two_inputs())
    np.savez("in.npz", a=A, b=B)
    np.savez("out.npz", total=A + B, difference=A - B)
    return tmp_path


def judged(inputs=("in.npz",), outputs=("out.npz",), **options):
    paths = (tuple(map(Path, names)) for names in (inputs, outputs))
    return diff.judge(diff.Dump(Path("model.tflite"), *paths, **options)).judgement.accuracy


def test_a_match_is_stored_reported_and_points_outside_the_model(here, farm):
    done = farm("diff", "model.tflite", "--inputs", "in.npz", "--outputs", "out.npz", "--json")
    (result,) = done.json["results"]
    assert (done.code, result["status"], result["accuracy"]) == (0, "ok", "match")
    assert "outside the model" in result["message"]
    assert {output["name"] for output in result["outputs"]} == {"total", "difference"}
    assert Path(done.json["report"]).is_file()
    store = Store.open(None)
    assert runs.get(store, done.json["run"]).kind == "diff"
    (stored,) = tensors.get(store, result["id"], "device")
    assert np.array_equal({t.name: t.data for t in stored}["total"], A + B)


def test_a_reused_buffer_is_stale_and_a_finding(here, farm):
    np.savez("next.npz", a=A * 3, b=B + 1)
    pairs = ("--inputs", "in.npz", "--outputs", "out.npz", "--inputs", "next.npz")
    done = farm("diff", "model.tflite", *pairs, "--outputs", "out.npz")
    assert done.code == 1
    assert "is stale" in done.stdout


def test_bad_input_stores_nothing(here, farm):
    np.savez("short.npz", total=A[:, :3], difference=A)
    done = farm("diff", "model.tflite", "--inputs", "in.npz", "--outputs", "short.npz")
    assert (done.code, "'total'" in done.stderr) == (2, True)
    assert not (here / ".farm").exists()


def test_positions_and_raw_files_follow_the_subgraphs_order(here):
    np.savez("in.npz", B, A)
    np.savez("out.npz", A + B, A - B)
    assert judged().verdict == "match"
    for name, data in {"b": B, "a": A, "total": A + B, "difference": A - B}.items():
        data.tofile(name)
    assert judged(("b", "a"), ("total", "difference")).verdict == "match"
    assert "holds the values of" in judged(("b", "a"), ("difference", "total")).message
    assert "are swapped" in judged(("a", "b"), ("total", "difference")).message


def test_stacked_arrays_are_as_many_inferences(here):
    builders.save(Path("neg.tflite"), builders.chain("NEG", shape=(1, 4)))
    inputs = np.random.RandomState(0).standard_normal((5, 1, 4)).astype(np.float32)
    np.save("in.npy", inputs)
    np.save("out.npy", -inputs[:, 0])
    found = diff.judge(diff.Dump(Path("neg.tflite"), (Path("in.npy"),), (Path("out.npy"),)))
    assert (len(found.outputs), found.judgement.accuracy.verdict) == (5, "match")


def test_fp16_needs_its_delegate_and_says_so(here):
    a = A + np.float32(0.123)
    np.savez("in.npz", a=a, b=B)
    np.savez("out.npz", *(data.astype(np.float16).astype("f") for data in (a + B, a - B)))
    found = judged()
    assert (found.verdict, "--delegate gpu-fp16" in found.message) == ("mismatch", True)
    assert judged(delegate="GPU-fp16").verdict == "match"
    assert judged(atol=0.01).verdict == "match"


def test_raw_files_of_a_dynamic_model_take_a_shape(here):
    builders.save(here / "model.tflite", builders.chain("ABS", shape=(1, -1, -1, 4)))
    data = np.float32(np.random.RandomState(0).randn(1, 2, 3, 4))
    data.tofile("in.bin")
    np.abs(data).tofile("out.bin")
    with pytest.raises(UsageError, match="Give the shape"):
        judged(["in.bin"], ["out.bin"])
    with pytest.raises(UsageError, match="no input 'image'"):
        judged(["in.bin"], ["out.bin"], shapes={"image": data.shape})
    assert judged(["in.bin"], ["out.bin"], shapes={"x": data.shape}).verdict == "match"


def test_big_endian_files_are_named_as_the_cause(here):
    builders.save(here / "model.tflite", builders.chain("ABS"))
    data = np.float32(np.random.RandomState(0).randn(1, 8, 8, 4))
    data.tofile("in.bin")
    for order, verdict in (("<", "match"), (">", "mismatch")):
        np.abs(data).astype(f"{order}f4").tofile("out.bin")
        found = judged(["in.bin"], ["out.bin"])
        assert (found.verdict, "big-endian" in found.message) == (verdict, order == ">")


def test_a_conversion_between_int8_and_uint8_is_named_as_the_cause(here):
    file = builders.model(builders.conv_net(int8=True))
    builders.save(here / "model.tflite", builders.conv_net(int8=True))
    workload = workloads.workload(file, "", InputSet(samples=1))
    workload.call.samples[0][0].data.tofile("in.bin")
    (reference.run(workload, "xnnpack").outputs[0][0].data.view("u1") ^ 128).tofile("out.bin")
    assert "off by 128" in judged(["in.bin"], ["out.bin"]).message


def test_a_size_that_depends_on_the_data_is_part_of_the_answer(here):
    builders.save(here / "model.tflite", builders.data_dependent())
    x = np.random.default_rng(0).standard_normal((4, 8), np.float32)
    np.savez("in.npz", x)
    np.argwhere(x > 0).tofile("right.bin")
    np.argwhere(x > 0)[:-1].tofile("short.bin")
    assert judged(outputs=["right.bin"]).verdict == "match"
    assert judged(outputs=["short.bin"]).outputs[0].kind == "shape"


def test_the_signature_is_the_first_unless_named(here):
    builders.save(here / "model.tflite", builders.two_signatures())
    np.savez("in.npz", x=A)
    np.savez("out.npz", y=A * 2)
    assert "--signature names another" in judged().message
    assert judged(signature="mul").verdict == "match"


def test_without_a_reference_it_is_inconclusive(here):
    builders.save(here / "model.tflite", builders.custom_operator())
    np.savez("in.npz", np.ones((1, 8, 8, 4), np.float32))
    assert judged(outputs=["in.npz"]).verdict == "inconclusive"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"outputs": ["out.npz"] * 2}, "one --outputs for each --inputs"),
        ({"inputs": []}, "--inputs"),
        ({"inputs": ["none.npz"]}, "Check the path"),
        ({"delegate": "gpu16"}, "Did you mean"),
        ({"signature": "serve"}, "no signature"),
    ],
)
def test_bad_usage(here, arguments, words):
    with pytest.raises(UsageError, match=words):
        judged(**arguments)
