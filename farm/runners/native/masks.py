"""Bytes of a model to hide from the LiteRT API's loader, which refuses models that it can run.

The host's default runtime has only that API, so without this no LSTM would run there.
"""

import mmap
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from farm.records.delegates import Delegate
from farm.records.files import File
from farm.records.models import Workload
from farm.records.runtimes import Runtime

# The places at which the flatbuffer's tables list these fields.
_IS_VARIABLE, _VARIANT_TENSORS = 14, 22  # of a tensor
_MUTATING_INPUTS, _INTERMEDIATES = 18, 20  # of an operator
_SIGNATURE_DEFS = 18  # of the model


@dataclass(frozen=True)
class Mask:
    offset: int
    restore: bool  # whether the byte is put back once the loader has read the model
    hides: str


def needed(workload: Workload) -> tuple[Mask, ...]:
    """Everything in the model that the loader would refuse."""
    return _masks(workload.model, workload.call.signature is None)


def applied(delegate: Delegate, runtime: Runtime, workload: Workload) -> tuple[Mask, ...]:
    """The masks for a launch. Whoever asks for an API by name gets its limits, as an app would."""
    if runtime.api != "auto":
        return ()
    # An NPU's compiler works from what the loader saw, and would drop what was hidden from it.
    return tuple(mask for mask in needed(workload) if not (mask.restore and delegate.kind == "npu"))


@lru_cache(maxsize=512)
def _masks(file: File, without_signature: bool) -> tuple[Mask, ...]:
    from ai_edge_litert.schema_py_generated import Model

    with file.path.open("rb") as stream:
        model = Model.GetRootAs(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ))
    found: list[Mask] = []
    for graph in map(model.Subgraphs, range(model.SubgraphsLength())):
        for tensor in map(graph.Tensors, range(graph.TensorsLength())):
            if tensor.IsVariable():
                offset = tensor._tab.Pos + tensor._tab.Offset(_IS_VARIABLE)
                found.append(Mask(offset, True, "variable tensors"))
            found += _emptied(tensor._tab, _VARIANT_TENSORS, "variant tensors")
        for operator in map(graph.Operators, range(graph.OperatorsLength())):
            found += _emptied(operator._tab, _INTERMEDIATES, "intermediate tensors")
            found += _emptied(operator._tab, _MUTATING_INPUTS, "variable tensors")
    if without_signature:
        found += _emptied(model._tab, _SIGNATURE_DEFS, "incomplete signatures", restore=False)
    return tuple(found)


def _emptied(table: Any, field: int, hides: str, restore: bool = True) -> list[Mask]:
    """The masks that make a list look empty. Its length is in the four bytes before it."""
    if not (place := table.Offset(field)):
        return []
    start = table.Vector(place)
    return [Mask(at, restore, hides) for at in range(start - 4, start) if table.Bytes[at]]
