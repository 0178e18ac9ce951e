"""Bytes of a model to hide from the LiteRT API's loader, which refuses models that it can run.

The host's default runtime has only that API, so without this no LSTM would run there.
"""

from dataclasses import dataclass
from functools import lru_cache

from farm.records.files import File
from farm.records.models import Workload
from farm.records.runtimes import Runtime

# Where a flatbuffer table lists these fields.
_IS_VARIABLE, _SIGNATURE_DEFS = 14, 18


@dataclass(frozen=True)
class Mask:
    offset: int
    restore: bool  # once the loader has seen it
    hides: str


def masks(runtime: Runtime, workload: Workload) -> tuple[Mask, ...]:
    """None for whoever asks for an API by name: they get its limits too, as an app would."""
    if runtime.api != "auto":
        return ()
    return _masks(workload.model, workload.call.signature is None)


@lru_cache(maxsize=512)
def _masks(file: File, without_signature: bool) -> tuple[Mask, ...]:
    from ai_edge_litert.schema_py_generated import Model

    model = Model.GetRootAs(file.path.read_bytes())
    graphs = map(model.Subgraphs, range(model.SubgraphsLength()))
    tensors = (graph.Tensors(i) for graph in graphs for i in range(graph.TensorsLength()))
    found = [
        Mask(tensor._tab.Pos + tensor._tab.Offset(_IS_VARIABLE), True, "variable tensors")
        for tensor in tensors
        if tensor.IsVariable()
    ]
    if without_signature and model.SignatureDefsLength():
        length = model._tab.Vector(model._tab.Offset(_SIGNATURE_DEFS)) - 4
        found.append(Mask(length, False, "a signature that is incomplete"))
    return tuple(found)
