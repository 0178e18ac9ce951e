"""Works out which values an input can take, from what the graph does with it and from its name."""

import math
import re
from dataclasses import replace

from farm.models.inputs import conventions, layouts
from farm.models.onnx import graphs
from farm.models.onnx.graphs import GraphIndex, NodeUse
from farm.records.descriptions import Domain, Port

# For the input of an operator that takes indices: which other input is the table.
_TABLES = {
    ("Gather", 1): 0,
    ("GatherElements", 1): 0,
    ("GatherND", 1): 0,
    ("GatherBlockQuantized", 1): 0,
    **{(kind, 0): 2 for kind in ("EmbedLayerNormalization", "QEmbedLayerNormalization")},
    **{(kind, 1): 4 for kind in ("EmbedLayerNormalization", "QEmbedLayerNormalization")},
}
_NEED_POSITIVE = {("Div", 1), ("Mod", 1), ("Log", 0), ("Sqrt", 0), ("Reciprocal", 0)}
_CONVOLUTIONS = ("Conv", "FusedConv")
_SAMPLE_RATE_NAME = re.compile(r"sr|sampl(e|ing)_?rate")
_FACTOR_NAME = re.compile(r"scales?|speed|temperature|.*_scale")
_BOUND_NAME = re.compile(r"^(min|max)|(min|max)$")
_WIDE_BOUNDS = {"min": 0.01, "max": 10_000.0}
_USUAL_SAMPLE_RATE = 16_000


def infer(index: GraphIndex, port: Port) -> Domain:
    dtype, name = port.spec.dtype, port.name.lower()
    if port.spec.scale or not dtype.startswith(("int", "uint", "float", "bool")):
        return Domain()
    uses = index.uses(port.name)
    if _SAMPLE_RATE_NAME.fullmatch(name):
        return Domain("fixed", values=(_USUAL_SAMPLE_RATE,))
    is_added = any(use.type == "Add" and (use.scale, use.offset) == (1, 0) for use in uses)
    role = conventions.role_by_name(port, is_added)
    if bounds := [bound for use in uses if (bound := _index_range(index, use))]:
        low = max(low for low, _ in bounds)
        high = max(low, min(high for _, high in bounds))
        return Domain("position" if role == "position" else "index", (low, high))
    if role != "data":
        return Domain(role)
    return _real(index, uses, port) if dtype.startswith("float") else Domain()


def _index_range(index: GraphIndex, use: NodeUse) -> tuple[int, int] | None:
    """The input's values that stay inside whatever this node indexes with them."""
    size = 0
    if (table := _TABLES.get((use.type, use.slot))) is not None:
        axis = graphs.attribute(use.node, "axis", graphs.attribute(use.node, "gather_axis", 0))
        size = next(iter(index.shape(use.node, table)[axis:]), 0)
    elif (use.type, use.slot) == ("OneHot", 0) and (depth := index.values(use.node, 1)) is not None:
        size = int(depth.max())
    if not size or use.scale <= 0 or use.offset >= size:
        return None
    return max(0, math.ceil(-use.offset / use.scale)), int((size - 1 - use.offset) / use.scale)


def _real(index: GraphIndex, uses: list[NodeUse], port: Port) -> Domain:
    if _FACTOR_NAME.fullmatch(port.name.lower()):
        return Domain(range=(0.5, 1.0))
    if math.prod(port.spec.shape) == 1 and not port.dynamic_axes:  # a parameter, and not data
        if bound := _BOUND_NAME.search(port.name.lower()):
            return Domain("fixed", values=(_WIDE_BOUNDS[bound[1] or bound[2]],))
        return Domain(range=(0.25, 0.75))
    if any((u.type, u.slot) in _NEED_POSITIVE and u.scale > 0 and u.offset >= 0 for u in uses):
        return Domain(range=(0.25, 2.0))
    for use in (use for use in uses if (use.type, use.slot) == ("QuantizeLinear", 0)):
        scale, zero_point = index.quantisation(use.node, 1)
        if scale and (dtype := index.dtype(use.node, 2) or "uint8").startswith(("int", "uint")):
            inner = replace(port.spec, dtype=dtype, scale=scale, zero_point=zero_point)
            low, high = sorted((v - use.offset) / use.scale for v in layouts.representable(inner))
            return Domain(range=(low, high))
    if not layouts.of(port.spec.shape, port.dynamic_axes):
        return Domain()
    if first := next((use for use in uses if use.type in _CONVOLUTIONS and not use.slot), None):
        weights, bias = index.values(first.node, 1), index.values(first.node, 2)
        return Domain(range=conventions.pixel_range(first.scale, first.offset, weights, bias))
    return Domain(range=(-1, 1))
