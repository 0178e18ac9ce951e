"""A copy of a language model that computes the same, and rounds otherwise."""

import mmap
import shutil
from pathlib import Path

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from farm.models.litertlm import header

_ROUNDING = 2**-11  # of a value in half precision


def write(source: Path, target: Path) -> None:
    """Copies the model with the scales of its quantised weights moved by about one fp16 rounding.

    The CPU quantises activations as it goes. After so small a change, those are rounded anew.
    """
    shutil.copyfile(source, target)
    with target.open("r+b") as stream:
        content = mmap.mmap(stream.fileno(), 0)
    for start, _ in header.sections(target):
        if content[start + 4 : start + 8] == b"TFL3":
            _move_scales(schema.Model.GetRootAs(content, start))
    content.flush()


def _move_scales(model: schema.Model) -> None:
    moved = set()  # Subgraphs may share one list of scales.
    for graph in map(model.Subgraphs, range(model.SubgraphsLength())):
        for tensor in map(graph.Tensors, range(graph.TensorsLength())):
            weights, quantisation = model.Buffers(tensor.Buffer()), tensor.Quantization()
            is_constant = weights.DataLength() or weights.Size()
            if not (is_constant and quantisation and quantisation.ScaleLength()):
                continue
            scales = quantisation.ScaleAsNumpy()
            if scales.ctypes.data not in moved:
                moved.add(scales.ctypes.data)
                # With this seed, prefill and decode get the same scales for the same weights.
                random = np.random.RandomState(tensor.Buffer())
                scales *= 1 + _ROUNDING * random.standard_normal(scales.size).astype(np.float32)
