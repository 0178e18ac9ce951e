"""An input's normalisation, from the TFLite metadata that some models carry.

No installed package has this schema's classes, so the one path needed is walked by field number.
"""

from typing import Any

import numpy as np
from flatbuffers.table import Table

from farm.models.tflite import flatbuffer

_MODEL_SUBGRAPHS, _SUBGRAPH_INPUTS, _TENSOR_PROCESS_UNITS = 3, 2, 4
_UNIT_TYPE, _UNIT_OPTIONS, _NORMALIZATION = 0, 1, 1
_MEAN, _STD = 0, 1


def normalisation(model: Any, position: int) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Mean and standard deviation of an input of the main subgraph; empty if it gives none."""
    content = flatbuffer.metadata(model, "TFLITE_METADATA")
    try:
        root = Table(content, int.from_bytes(content[:4], "little"))
        tensor = _tables(_tables(root, _MODEL_SUBGRAPHS)[0], _SUBGRAPH_INPUTS)[position]
        for unit in _tables(tensor, _TENSOR_PROCESS_UNITS):
            if (kind := _field(unit, _UNIT_TYPE)) and content[unit.Pos + kind] == _NORMALIZATION:
                options = Table(content, unit.Indirect(unit.Pos + _field(unit, _UNIT_OPTIONS)))
                mean, std = _floats(options, _MEAN), _floats(options, _STD)
                if mean and std and min(std) > 0 and np.isfinite([*mean, *std]).all():
                    return mean, std
    except flatbuffer.READ_ERRORS:
        pass  # The runtime never reads it, so a model with broken metadata still runs.
    return (), ()


def _field(table: Any, number: int) -> int:
    return int(table.Offset(4 + 2 * number))


def _tables(table: Any, number: int) -> list[Any]:
    if not (field := _field(table, number)):
        return []
    slots = (table.Vector(field) + 4 * i for i in range(table.VectorLen(field)))
    return [Table(table.Bytes, table.Indirect(slot)) for slot in slots]


def _floats(table: Any, number: int) -> tuple[float, ...]:
    if not (field := _field(table, number)):
        return ()
    values = np.frombuffer(table.Bytes, "<f4", table.VectorLen(field), table.Vector(field))
    return tuple(values.tolist())
