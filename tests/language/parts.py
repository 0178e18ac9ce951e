"""LiteRT-LM's libraries for the tests, and changed copies of a language model."""

import hashlib
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from tests.support import provisioned

_SMALLEST_MATRIX = 1024  # Smaller constants are shapes, scales and the like.


def library():
    return next(Path(find_spec("litert_lm").origin).parent.glob("liblitert-lm.*"))


def stand_in():
    """See stand_in.c."""
    source, real = Path(__file__).with_name("stand_in.c"), library()

    def make(folder):
        flags = ("-O1", "-s", "-shared", "-fPIC", "-rtlib=none", "-fno-sanitize=all")
        linked = ("-Wl,--no-as-needed", real, f"-Wl,-rpath,{real.parent}", "-ldl")
        command = (sys.executable, "-m", "ziglang", "cc", *flags, source, *linked)
        subprocess.run([*command, "-o", folder / "libstand-in.so"], check=True)

    digest = hashlib.sha256(source.read_bytes() + bytes(real)).hexdigest()[:12]
    return provisioned(f"litert-lm-stand-in-{digest}", make) / "libstand-in.so"


def changed(model, path, change):
    """Saves a copy of the model, after `change` has edited the list of its int8 matrices."""
    content = bytearray(model.read_bytes())
    whole, start = np.frombuffer(content, np.int8), content.index(b"TFL3") - 4
    graphs, places = schema.Model.GetRootAs(content, start), {}
    parts = map(graphs.Subgraphs, range(graphs.SubgraphsLength()))
    for tensor in (one.Tensors(at) for one in parts for at in range(one.TensorsLength())):
        if tensor.Type() == schema.TensorType.INT8:
            buffer = graphs.Buffers(tensor.Buffer())
            outside = whole[start + buffer.Offset() :][: buffer.Size()]
            values = buffer.DataAsNumpy().view(np.int8) if buffer.DataLength() else outside
            if values.size >= _SMALLEST_MATRIX:
                places[tensor.Buffer()] = values.reshape(tensor.ShapeAsNumpy())
    change(list(places.values()))
    path.write_bytes(content)
    return path


def coarser(model, path, bits):
    """A copy whose weights have only so many bits."""

    def change(matrices):
        step = 1 << (8 - bits)
        for matrix in matrices:
            matrix[:] = np.clip(np.round(matrix / step) * step, -127, 127)

    return changed(model, path, change)


def with_rows_swapped(model, path, which):
    """A copy in which one matrix has its neighbouring rows swapped, as by a wrong layout."""

    def change(matrices):
        matrix = matrices[which % len(matrices)]
        matrix[:] = matrix.reshape(-1, 2, matrix.shape[-1])[:, ::-1].reshape(matrix.shape).copy()

    return changed(model, path, change)
