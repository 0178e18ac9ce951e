"""Cuts a run of nodes out of an ONNX model, as a small model of its own."""

from collections.abc import Mapping, Sequence

import numpy as np
from onnx import helper

from farm.models.onnx import graphs, loading
from farm.records.files import File

_FIRST_IR_WITH_PLAIN_WEIGHTS = 4  # before it, every weight had to be listed as an input too


class OnnxCutter:
    """The main graph of a model. Nodes are known by their indices, and tensors by their names."""

    def __init__(self, file: File) -> None:
        self._model = loading.load(file, with_weights=True)
        graph = self._model.graph
        self._nodes = list(graph.node)
        self._reads = [graphs.reads(node) for node in self._nodes]
        self._weights = {one.name: one for one in graph.initializer}
        # A cut takes along the nodes that only prepare its weights, wherever they are, because a
        # convolution whose weights arrive as an input is another operator to a provider.
        self._prepared: dict[str, int] = {}
        self.operators: list[int] = []
        for index, node in enumerate(self._nodes):
            is_fixed = all(map(self._is_constant, self._reads[index]))
            if is_fixed and not node.op_type.startswith("Random"):
                self._prepared |= dict.fromkeys(node.output, index)
            else:
                self.operators.append(index)

    @property
    def graph_inputs(self) -> list[str]:
        return [one.name for one in graphs.fed_inputs(self._model.graph)]

    @property
    def graph_outputs(self) -> list[str]:
        return [one.name for one in self._model.graph.output]

    def type_of(self, operator: int) -> str:
        return str(self._nodes[operator].op_type)

    def name_of(self, operator: int) -> str:
        return str(self._nodes[operator].name)

    def inputs(self, window: Sequence[int]) -> list[str]:
        made = {name for index in window for name in self._nodes[index].output}
        read = dict.fromkeys(name for index in window for name in self._reads[index])
        return [name for name in read if name not in made and not self._is_constant(name)]

    def outputs(self, window: Sequence[int]) -> list[str]:
        """The tensors that these nodes make for later ones. Any more would undo fusions."""
        needed = {one.name for one in self._model.graph.output}
        needed.update(*self._reads[window[-1] + 1 :])
        return [name for index in window for name in self._nodes[index].output if name in needed]

    def cut(
        self,
        window: Sequence[int],
        shapes: Mapping[str, Sequence[int]],
        outputs: Sequence[str],
        dtypes: Mapping[str, str],
    ) -> bytes:
        kept = list(window)
        for index in kept:
            preparing = {self._prepared.get(name) for name in self._reads[index]}
            kept += [one for one in preparing if one is not None and one not in kept]
        read = {name for index in kept for name in self._reads[index]}
        graph = helper.make_graph(
            [self._nodes[index] for index in sorted(kept)],
            "Cut by farm explain",
            [
                helper.make_tensor_value_info(
                    name, _element_type(dtypes[name]), [n if n >= 0 else None for n in shape]
                )
                for name, shape in shapes.items()
            ],
            [helper.make_empty_tensor_value_info(name) for name in outputs],
            [weights for name, weights in self._weights.items() if name in read],
        )
        model = helper.make_model(
            graph,
            ir_version=max(self._model.ir_version, _FIRST_IR_WITH_PLAIN_WEIGHTS),
            opset_imports=self._model.opset_import,
            functions=self._model.functions,
        )
        return bytes(model.SerializeToString(deterministic=True))

    def _is_constant(self, name: str) -> bool:
        return name in self._weights or name in self._prepared


def _element_type(dtype: str) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(object if dtype == "string" else dtype))
