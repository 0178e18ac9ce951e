import json
import re

import numpy as np
import pytest
from click.testing import CliRunner

from farm.cli import main
from tests import builders


@pytest.fixture
def inspect(tmp_path):
    def run(content, *options, name="model.tflite"):
        path = builders.save(tmp_path / name, content)
        return CliRunner().invoke(main, ["inspect", str(path), *options])

    return run


def grows():
    """Its output is declared with 2,048 bytes, and has 131,072 after the first inference."""
    graph = builders.Graph(None)
    graph.output("features", graph.op("ABS", [graph.input("video", (64, 512))], (1, 512)))
    return builders.build(graph)


def test_an_output_that_grows_is_shown_with_both_sizes(inspect):
    (signature,) = json.loads(inspect(grows(), "--json").stdout)["signatures"]
    (output,) = signature["outputs"]
    assert (output["shape"], output["bytes"]) == ([1, 512], 2048)
    assert (output["actual_shape"], output["actual_bytes"]) == ([64, 512], 131072)
    assert re.search(r"Warning: .*'features' differ.*2,048.*131,072", inspect(grows()).stdout)
    code = inspect(grows(), "--code").stdout
    assert "allocateDirect(2048)" not in code and "getOutputTensor(0).asReadOnlyBuffer()" in code


def test_types_quantisation_and_operators_are_listed(inspect):
    text = inspect(builders.conv_net(int8=True), name="[bold]net.tflite").stdout
    assert "[bold]net.tflite" in text
    assert re.search(r"scores +int8 +scale 0.00390625, zero point -128 +\[1,10\] +10", text)
    assert "6 CONV_2D" in text and "Warning" not in text


def test_flex_is_reported_for_the_signature_that_needs_it(inspect):
    add, mul = json.loads(inspect(builders.two_signatures("FlexMul"), "--json").stdout)[
        "signatures"
    ]
    assert (add["flex"], add["outputs"][0]["actual_shape"]) == ([], [1, 4])
    assert mul["flex"] == ["FlexMul"] and "select-tf-ops" in mul["warnings"][0]


def test_a_model_that_crashes_is_still_described(inspect):
    done = inspect(builders.crashing())
    assert done.exit_code == 0 and "1 IF" in done.stdout and "crashed" in done.stdout


def test_the_code_binds_by_name_sizes_each_buffer_and_rewinds_it(inspect):
    code = inspect(builders.two_inputs((5, 4)), "--code").stdout
    assert code.count("allocateDirect(80)") == 4
    before, after = code.split('interpreter.runSignature(inputs, outputs, "serving_default")')
    buffers = dict(re.findall(r'"(\w+)" to (\w+)', before))
    assert list(buffers) == ["a", "b", "difference", "total"]
    assert all(
        f"{name}.rewind()" in before and f"{name}.rewind()" in after for name in buffers.values()
    )


def test_the_code_resizes_a_dynamic_input(inspect):
    code = inspect(builders.two_inputs((-1, 4)), "--code", "--shape", "a=5x4").stdout
    assert "resizeInput(1, intArrayOf(5, 4))" in code and "allocateDirect(80)" in code


def test_the_files_that_the_code_dumps_are_what_diff_reads(inspect, farm, tmp_path):
    graph = builders.Graph(None)
    graph.output("net/$out:0", graph.op("NEG", [graph.input('in "put"', (1, 8))], (1, 8)))
    code = inspect(builders.build(graph), "--code").stdout
    assert r'"net/\$out:0"' in code
    values = np.arange(8, dtype=np.float32)
    for name, data in zip(re.findall(r'save\(dump, "(.+?)"', code), (values, -values), strict=True):
        builders.save(tmp_path / name, data.tobytes())
    done = farm("diff", "model.tflite", "--inputs", "inputs", "--outputs", "outputs", "--json")
    assert done.json["results"][0]["accuracy"] == "match"


@pytest.mark.parametrize(
    ("content", "options", "said"),
    [
        (b"", (), "is empty"),
        (builders.accumulator(), ("--signature", "ad"), "Did you mean 'add'"),
        (builders.lookup(), ("--shape", "ids"), "needs a name and sizes"),
        (builders.lookup(), ("--shape", "id=1,6"), "Did you mean 'ids'"),
    ],
    ids=["model", "signature", "shape", "input"],
)
def test_bad_input_exits_2(inspect, content, options, said):
    done = inspect(content, *options)
    assert done.exit_code == 2 and said in done.stderr
