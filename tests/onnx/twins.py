"""One network as a TFLite model with its channels last, and as an ONNX model with them first."""

import numpy as np

from tests import builders as tflite
from tests.onnx import builders
from tests.onnx.builders import node, normal, value

SIDE, CLASSES = 32, 5


def save(folder, pooled):
    """A classifier if `pooled`, and otherwise a segmenter. Returns the two paths."""
    weights = normal(0, CLASSES, 3, 3, 3)
    graph = tflite.Graph("serving_default")
    operands = [
        graph.input("pixels", (1, SIDE, SIDE, 3)),
        graph.constant(weights.transpose(0, 2, 3, 1).copy()),
        graph.constant(np.zeros(CLASSES)),
    ]
    last = graph.op(
        "CONV_2D", operands, (1, SIDE, SIDE, CLASSES), options="Conv2D", strideH=1, strideW=1
    )
    nodes, shape = [node("Conv", ["image", "w"], ["map"], pads=[1] * 4)], [1, CLASSES, SIDE, SIDE]
    if pooled:
        shape, axes = [1, CLASSES], graph.constant([1, 2], "int32")
        last = graph.op("MEAN", [last, axes], shape, options="Reducer")
        last = graph.op("SOFTMAX", [last], shape, options="Softmax", beta=1.0)
        nodes += [
            node("ReduceMean", ["map"], ["mean"], axes=[2, 3], keepdims=0),
            node("Softmax", ["mean"], ["probabilities"]),
        ]
    graph.output("scores", last)
    ends = [value("image", ["batch", 3, SIDE, SIDE])], [value(nodes[-1].output[0], shape)]
    return (
        tflite.save(folder / "model.tflite", tflite.build(graph)),
        builders.save(folder / "model.onnx", builders.build(nodes, *ends, {"w": weights})),
    )
