"""Small vision models, with the layers of real mobile ones.

Their weights are random, but scaled on sample pictures as batch normalisation would, so that their
outputs depend on the input as a trained model's do.
"""

from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.lib.stride_tricks import sliding_window_view

from farm.models.inputs import scenes
from farm.models.tflite.building import Graph, build

RELU6 = schema.ActivationFunctionType.RELU6
# The first version of each operator that takes int8.
INT8_VERSIONS = {"CONV_2D": 3, "DEPTHWISE_CONV_2D": 3, "FULLY_CONNECTED": 4, "RESHAPE": 1}


class Net(Graph):
    """A graph of layers. It runs sample pictures through each one as it is added."""

    def __init__(self, seed: int = 0, int8: bool = False, key: str | None = "serving_default"):
        super().__init__(key)
        self.random = np.random.RandomState(seed)
        self.int8 = int8
        self.dtype = "int8" if int8 else "float32"
        self.seen: dict[int, Any] = {}

    def image(self, size: int, name: str = "image") -> int:
        pictures = [scenes.picture(self.random, size, size) for _ in range(6)]
        index = self.input(name, (1, size, size, 3), self.dtype)
        return self._observe(index, np.stack(pictures) * 2 - 1, (-1, 1))

    def conv(
        self, x: int, filters: int, kernel: int = 1, stride: int = 1, relu: bool = True
    ) -> int:
        weights = self._draw(filters, kernel, kernel, self.seen[x].shape[-1])
        raw = np.tensordot(self._patches(x, kernel, stride), weights, ((4, 5, 3), (1, 2, 3)))
        fields = {"options": "Conv2D", "strideH": stride, "strideW": stride}
        return self._weighted("CONV_2D", x, weights, 0, raw, relu, **fields)

    def depthwise(self, x: int, stride: int = 1) -> int:
        weights = self._draw(1, 3, 3, self.seen[x].shape[-1])
        raw = np.einsum("nhwcij,ijc->nhwc", self._patches(x, 3, stride), weights[0])
        fields = {"options": "DepthwiseConv2D", "strideH": stride, "strideW": stride}
        return self._weighted(
            "DEPTHWISE_CONV_2D", x, weights, 3, raw, True, depthMultiplier=1, **fields
        )

    def dense(self, x: int, units: int) -> int:
        weights = self._draw(units, self.seen[x].shape[-1])
        raw = self.seen[x] @ weights.T
        return self._weighted(
            "FULLY_CONNECTED", x, weights, None, raw, False, options="FullyConnected"
        )

    def add(self, a: int, b: int) -> int:
        return self._layer("ADD", [a, b], self.seen[a] + self.seen[b], options="Add")

    def scale(self, x: int, factor: float) -> int:
        return self._layer(
            "MUL", [x, self.constant([factor])], self.seen[x] * factor, options="Mul"
        )

    def square(self, x: int) -> int:
        return self._layer("SQUARE", [x], self.seen[x] ** 2)

    def pool(self, x: int) -> int:
        axes = self.constant([1, 2], "int32")
        return self._layer("MEAN", [x, axes], self.seen[x].mean((1, 2)), options="Reducer")

    def reshape(self, x: int, *shape: int) -> int:
        values = self.seen[x].reshape(len(self.seen[x]), *shape)
        return self._layer("RESHAPE", [x, self.constant([1, *values.shape[1:]], "int32")], values)

    def softmax(self, x: int) -> int:
        powers = np.exp(self.seen[x])
        values = powers / powers.sum(-1, keepdims=True)
        return self._layer("SOFTMAX", [x], values, (0, 255 / 256), options="Softmax", beta=1.0)

    def sigmoid(self, x: int) -> int:
        return self._layer("LOGISTIC", [x], 1 / (1 + np.exp(-self.seen[x])), (0, 255 / 256))

    def backbone(self, size: int, width: int, depth: int) -> int:
        """A strided convolution, then `depth` of MobileNetV2's inverted residual blocks."""
        x = self.conv(self.image(size), width, kernel=3, stride=2)
        for block in range(depth):
            stride = 2 if block == 1 else 1
            y = self.conv(self.depthwise(self.conv(x, 3 * width), stride), width, relu=False)
            x = self.add(x, y) if stride == 1 else y
        return x

    def _draw(self, *shape: int) -> Any:
        return self.random.standard_normal(shape).astype(np.float32)

    def _patches(self, x: int, kernel: int, stride: int) -> Any:
        size = self.seen[x].shape[1]
        missing = max((size - 1) // stride * stride + kernel - size, 0)
        edge = (missing // 2, missing - missing // 2)
        padded = np.pad(self.seen[x], ((0, 0), edge, edge, (0, 0)))
        return sliding_window_view(padded, (kernel, kernel), (1, 2))[:, ::stride, ::stride]

    def _weighted(
        self, kind: str, x: int, weights: Any, axis: int | None, raw: Any, relu: bool, **fields: Any
    ) -> int:
        """Folds a batch normalisation into the weights. `axis` has a scale per channel in int8."""
        rows = raw.reshape(-1, raw.shape[-1])
        gain = 1 / (rows.std(0) + 0.1 * rows.std(0).mean() + 1e-6)
        bias = 0.3 * self._draw(len(gain)) - rows.mean(0) * gain
        others = tuple(i for i in range(weights.ndim) if i != (axis or 0))
        weights = weights * np.expand_dims(gain, others)
        if self.int8:
            step = np.abs(weights).max(None if axis is None else others, keepdims=True) / 127
            bias_step = step.ravel() * self.tensors[x].quantization.scale[0]
            constants = [
                self.quantise(self.constant(np.rint(weights / step), "int8"), step, 0, axis or 0),
                self.quantise(self.constant(np.rint(bias / bias_step), "int32"), bias_step),
            ]
        else:
            constants = [self.constant(weights), self.constant(bias)]
        values = (raw * gain + bias).clip(*((0, 6) if relu else (-np.inf, np.inf)))
        if relu:
            fields["fusedActivationFunction"] = RELU6
        return self._layer(kind, [x, *constants], values, **fields)

    def _layer(self, kind: str, inputs: Any, values: Any, span: Any = None, **fields: Any) -> int:
        version = INT8_VERSIONS.get(kind, 2) if self.int8 else 1
        index = self.op(kind, inputs, (1, *values.shape[1:]), self.dtype, version=version, **fields)
        return self._observe(index, values, span)

    def _observe(self, index: int, values: Any, span: Any) -> int:
        self.seen[index] = values.astype(np.float32)
        if self.int8:
            low, high = span or (min(float(values.min()), 0), max(float(values.max()), 1e-3))
            scale = (high - low) / 255
            self.quantise(index, scale, round(-128 - low / scale))
        return index


def classifier(
    net: Net, size: int = 96, width: int = 16, depth: int = 6, classes: int = 20
) -> bytes:
    features = net.pool(net.conv(net.backbone(size, width, depth), 4 * width))
    net.output("scores", net.softmax(net.dense(features, classes)))
    return build(net)


def segmenter(gain: float, size: int = 64) -> bytes:
    """A mask's logits from squared features. The gain cancels out, unless the squares overflow."""
    net = Net(seed=3)
    features = net.scale(net.conv(net.image(size), 8, kernel=3), gain)
    energy = net.scale(net.square(features), gain**-2)
    net.output("mask", net.conv(energy, 1, kernel=3, relu=False))
    return build(net)
