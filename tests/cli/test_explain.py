import json
import shlex
from pathlib import Path

import numpy as np
import pytest

from farm.models.tflite import flatbuffer
from farm.records.files import File
from farm.store import Store, results
from tests import builders, plugin

HOST = ("--device", "host", "--json")
QUICK = ("--launches", "1", "--iterations", "1")
FAULTY = 5  # the first convolution of the second block


def faulty_suite(folder, fault, name="net", extra=""):
    path = builders.save(folder / "net.tflite", builders.conv_net())
    graph = flatbuffer.load(File.at(path)).subgraphs[0]
    tensor = graph.tensors[graph.operators[FAULTY].outputs[0]].name.decode()
    (folder / "suite.toml").write_text(f"""{extra}
        models = [{{ name = {json.dumps(name)}, path = "net.tflite" }}]
        delegates = ["faulty"]
        [variants.faulty]
        plugin = "{plugin.library()}"
        options = {{ fault = "{fault}", tensor = "{tensor}" }}
    """)
    return "suite.toml"


def reproduce(farm, found):
    program, *arguments = shlex.split(found["command"])
    assert program == "farm"
    (result,) = farm(*arguments, "--json").json["results"]
    return result


def test_an_fp16_overflow_is_named_cured_and_reproduced(farm, tmp_path):
    builders.save(tmp_path / "it's $(big).tflite", builders.fp16_overflow(before=2))
    done = farm("explain", "it's $(big).tflite", "--delegate", "xnnpack-fp16", *HOST)
    found = done.json
    assert done.code == 1
    assert found["operator"] == {"index": 3, "type": "MUL"}
    assert (found["window"], found["fp32_cures"]) == ([3, 3], True)
    bundle = Path(found["bundle"])
    assert len(flatbuffer.load(File.at(bundle / "model.tflite")).subgraphs[0].operators) == 1
    (expected,), (actual,) = (
        np.load(bundle / f"{n}_0.npz").values() for n in ("expected", "actual")
    )
    assert np.isfinite(expected).all() and np.isinf(actual).all()
    assert "xnnpack-fp16" in (bundle / "README.md").read_text()
    assert reproduce(farm, found)["accuracy"] == "mismatch"


def test_a_healthy_model_has_nothing_to_explain(farm, tmp_path):
    builders.save(tmp_path / "net.tflite", builders.chain("ADD", "TANH"))
    done = farm("explain", "net.tflite", *HOST)
    assert done.code == 0
    assert "nothing to explain" in done.json["message"]
    assert (done.json["operator"], done.json["bundle"]) == (None, None)
    assert not (tmp_path / ".farm").exists()


@pytest.mark.slow
def test_a_model_that_cannot_run_gives_no_verdict(farm, tmp_path):
    builders.save(tmp_path / "odd.tflite", builders.custom_operator())
    done = farm("explain", "odd.tflite", "--device", "host", "--delegate", "cpu")
    assert done.code == 3
    assert "unsupported" in done.stdout and "NoSuchOperator" in done.stdout


@pytest.mark.slow
@pytest.mark.parametrize(("fault", "status"), [("abort", "crashed"), ("hang", "timeout")])
def test_a_crash_or_a_hang_is_found_and_its_bundle_stands_alone(farm, tmp_path, fault, status):
    suite = faulty_suite(tmp_path, fault, name='né "t"/1', extra="measure.timeout_s = 4")
    found = farm("explain", suite, *HOST).json
    assert (found["operator"]["index"], found["finding"]) == (FAULTY, status)
    (tmp_path / "net.tflite").unlink()
    assert reproduce(farm, found)["status"] == status


@pytest.mark.slow
def test_a_stored_result_is_explained_after_its_files_are_gone(farm, tmp_path):
    assert farm("run", faulty_suite(tmp_path, "wrong"), *HOST, *QUICK).code == 1
    (tmp_path / "net.tflite").unlink()
    done = farm("explain", "--result", 1, "--json", env={"FARM_CACHE": str(tmp_path / "new")})
    assert done.json["operator"] == {"index": FAULTY, "type": "CONV_2D"}
    with Store.open(str(tmp_path / ".farm" / "farm.db")) as store:
        assert results.get(store, 1).explanation.operator_index == FAULTY
    assert farm("explain", "--result", 99).code == 2


@pytest.mark.slow
def test_a_suite_explains_a_mismatch_on_its_first_night_only(farm, tmp_path):
    suite = faulty_suite(tmp_path, "wrong", extra="explain = true")
    first, second = (farm("run", suite, *HOST, *QUICK).json["results"][0] for _ in range(2))
    assert f"Operator {FAULTY}, CONV_2D" in first["message"]
    assert second["accuracy"] == "mismatch" and "Operator" not in second["message"]
