"""Small ONNX models for the tests."""

import os

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from farm.models.onnx.extra import NO_TELEMETRY

os.environ.update(NO_TELEMETRY)  # for the tests that import onnxruntime themselves

FLOAT, INT64 = TensorProto.FLOAT, TensorProto.INT64
node = helper.make_node


def value(name, shape, kind=FLOAT):
    return helper.make_tensor_value_info(name, kind, shape)


def build(
    nodes, inputs, outputs, weights=None, opset=17, ir_version=8, domains=(), domain_version=1
):
    constants = [numpy_helper.from_array(np.asarray(v), k) for k, v in (weights or {}).items()]
    graph = helper.make_graph(nodes, "test", inputs, outputs, constants)
    opsets = [
        helper.make_opsetid("", opset),
        *(helper.make_opsetid(one, domain_version) for one in domains),
    ]
    return helper.make_model(graph, opset_imports=opsets, ir_version=ir_version)


def save(path, model, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path, **options)
    return path


def normal(seed, *shape):
    scale = np.sqrt(2 / np.prod(shape[1:]))
    return (np.random.default_rng(seed).standard_normal(shape) * scale).astype(np.float32)


def conv_net(shape=("batch", 3, 32, 32), depth=2, width=8, seed=0, middle=None, **options):
    """A classifier of pictures. `middle` is the type of a node after the first convolution."""
    nodes, weights, last = [], {"dense": normal(seed, 10, width)}, "image"
    for layer in range(depth):
        weights[f"w{layer}"] = normal(seed + layer + 1, width, width if layer else 3, 3, 3)
        nodes += [
            node("Conv", [last, f"w{layer}"], [f"c{layer}"], f"conv{layer}", pads=[1] * 4),
            node("Relu", [f"c{layer}"], [last := f"r{layer}"], f"relu{layer}"),
        ]
        if middle and not layer:
            nodes.append(node(middle, [last], [last := "middle"], "the_middle"))
    nodes += [
        node("GlobalAveragePool", [last], ["pooled"]),
        node("Flatten", ["pooled"], ["flat"]),
        node("Gemm", ["flat", "dense"], ["logits"], transB=1),
    ]
    outputs = [value("logits", [shape[0], 10])]
    return build(nodes, [value("image", shape)], outputs, weights, **options)


def encoder():
    """Token ids and their mask, with named axes."""
    nodes = [
        node("Gather", ["table", "input_ids"], ["embedded"]),
        node("MatMul", ["embedded", "dense"], ["projected"]),
        node("Cast", ["attention_mask"], ["kept"], to=FLOAT),
        node("Unsqueeze", ["kept", "last"], ["column"]),
        node("Mul", ["projected", "column"], ["hidden"]),
    ]
    inputs = [value(name, ["batch", "sequence"], INT64) for name in ("input_ids", "attention_mask")]
    weights = {"table": normal(0, 50, 16), "dense": normal(1, 16, 16), "last": [-1]}
    return build(nodes, inputs, [value("hidden", ["batch", "sequence", 16])], weights)


def loop():
    """Doubles its input three times in a Loop, whose body reads a tensor from around it."""
    body = helper.make_graph(
        [node("Identity", ["go"], ["again"]), node("Mul", ["carried", "two"], ["doubled"])],
        "body",
        [value("i", [], INT64), value("go", [], TensorProto.BOOL), value("carried", [4])],
        [value("again", [], TensorProto.BOOL), value("doubled", [4])],
    )
    nodes = [node("Tanh", ["x"], ["t"]), node("Loop", ["count", "", "t"], ["y"], body=body)]
    return build(nodes, [value("x", [4])], [value("y", [4])], {"count": 3, "two": np.float32(2)})


def quantised():
    """A convolution in QDQ form, with uint8 at both ends."""
    weights = {
        "w": np.random.default_rng(0).integers(-60, 60, (4, 3, 3, 3)).astype(np.int8),
        **{name: np.float32(v) for name, v in (("si", 1 / 128), ("sw", 0.004), ("so", 0.02))},
        "zero": np.uint8(128),
    }
    nodes = [
        node("DequantizeLinear", ["image", "si", "zero"], ["real"]),
        node("DequantizeLinear", ["w", "sw"], ["filters"]),
        node("Conv", ["real", "filters"], ["sums"]),
        node("QuantizeLinear", ["sums", "so", "zero"], ["features"]),
    ]
    ends = [
        value(name, shape, TensorProto.UINT8)
        for name, shape in (("image", [1, 3, 16, 16]), ("features", [1, 4, 14, 14]))
    ]
    return build(nodes, ends[:1], ends[1:], weights)


def strings():
    inputs = [value("words", [2, 2], TensorProto.STRING)]
    outputs = [value("turned", [2, 2], TensorProto.STRING)]
    return build([node("Transpose", ["words"], ["turned"])], inputs, outputs)


def save_as_ort(path, model):
    """The .ort file that ONNX Runtime's own converter would make."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(path)
    onnxruntime.InferenceSession(model.SerializeToString(), options)
    return path
