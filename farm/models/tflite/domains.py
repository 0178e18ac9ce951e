"""Works out which values an input can take, from what the graph does with it and from its name."""

import math
from dataclasses import replace
from itertools import permutations

from farm.models.inputs import conventions, layouts
from farm.models.tflite import flatbuffer, recurrence
from farm.models.tflite.dataflow import Dataflow, Use
from farm.records.descriptions import Domain, Port, Role

_OUTPUT_SHAPES = {
    *(("RESHAPE", 1), ("BROADCAST_TO", 1), ("FILL", 0), ("TRANSPOSE_CONV", 0), ("SLICE", 2)),
    *(("SCATTER_ND", 2), ("SPARSE_TO_DENSE", 1), ("STRIDED_SLICE", 2)),
    *(("RANDOM_UNIFORM", 0), ("RANDOM_STANDARD_NORMAL", 0)),
}
_AXES = {
    *("SUM", "MEAN", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD", "REDUCE_ANY", "REDUCE_ALL"),
    *("ARG_MAX", "ARG_MIN", "CUMSUM", "EXPAND_DIMS", "REVERSE_V2"),
}
_NEED_POSITIVE = {
    *(("DIV", 1), ("FLOOR_DIV", 1), ("FLOOR_MOD", 1)),
    *(("LOG", 0), ("SQRT", 0), ("RSQRT", 0)),
}
_FILTERS = {"CONV_2D", "DEPTHWISE_CONV_2D", "RFFT2D", "FlexRFFT", "FlexConv2D"}
_USUAL_SIZE = 16
_FILE_OPERATORS = ("FlexSave", "FlexRestore", "FlexReadFile", "FlexWriteFile", "FlexMergeV2")


def infer(flow: Dataflow, subgraph: int, tensor: int, port: Port) -> Domain:
    domain = _values(flow, subgraph, tensor, port)
    return replace(domain, state_output=recurrence.state_output(flow, subgraph, tensor))


def _values(flow: Dataflow, subgraph: int, tensor: int, port: Port) -> Domain:
    uses = flow.uses(subgraph, tensor)
    if port.spec.dtype == "string":
        names_file = any(use.type.startswith(_FILE_OPERATORS) for use in uses)
        return Domain("path" if names_file else "data")
    if port.spec.scale:
        return _real(flow, uses, port)
    if port.spec.dtype in ("int32", "int64") and (values := _structure(uses, port)):
        return Domain("fixed", values=tuple(values))
    if indexing := _indexing(flow, uses, port):
        return indexing
    if sizes := [size for use in uses if (size := _largest_size(use))]:
        return Domain("index", (min(2, *sizes), min(sizes)))
    if (role := conventions.role_by_name(port, _is_added(uses))) != "data":
        return Domain(role)
    return _real(flow, uses, port)


def _indexing(flow: Dataflow, uses: list[Use], port: Port) -> Domain | None:
    bounds = {use: bound for use in uses if (bound := _index_range(flow, use))}
    if not bounds:
        return None
    low = max(low for low, _ in bounds.values())
    high = max(low, min(high for _, high in bounds.values()))
    if port.spec.dtype.startswith("float") and any(use.scale != 1 for use in bounds):
        return Domain(range=(low, high))  # coordinates or levels, which the graph makes indices of
    role: Role = "position" if conventions.is_position(port) else "index"
    return Domain(role, (math.ceil(low), math.floor(high)))


def _is_added(uses: list[Use]) -> bool:
    adders = ("ADD", "STABLEHLO_COMPOSITE", "odml.scaled_dot_product_attention")
    return any(use.type in adders and (use.scale, use.offset) == (1, 0) for use in uses)


def _structure(uses: list[Use], port: Port) -> list[int] | None:
    """The value of an input that is a shape, an axis or the like, to fit the declared shapes."""
    count = math.prod(port.spec.shape)
    for use in uses:
        unchanged = (use.scale, use.offset) == (1, 0)
        if unchanged and (values := _structural_operand(use)) and len(values) == count:
            return values
    return None


def _structural_operand(use: Use) -> list[int] | None:
    if not use.operator.outputs:
        return None
    before: list[int] = use.operand(0).shape
    after: list[int] = use.result.shape
    count = math.prod(use.operand(use.slot).shape)
    grown = list(zip(before, after, strict=False))
    match use.type, use.slot:
        case "RESHAPE", 1 if len(after) != count or math.prod(before) != math.prod(after):
            return [*[1] * (count - 1), math.prod(before)]
        case pair if pair in _OUTPUT_SHAPES:
            return after if len(after) == count else [2] * count
        case (("RESIZE_BILINEAR" | "RESIZE_NEAREST_NEIGHBOR"), 1):
            return after[1:3] if math.prod(after[1:3]) > 1 else [2 * n for n in before[1:3]]
        case "TILE", 1:
            return [max(new // max(old, 1), 1) for old, new in grown]
        case (("PAD" | "PADV2" | "MIRROR_PAD"), 1):
            extra = [max(new - old, 0) for old, new in grown] or [0] * len(before)
            return [side for n in extra for side in (n // 2, n - n // 2)]
        case "TRANSPOSE", 1 if len(before) <= 6:
            orders = list(permutations(range(len(before))))
            return list(next((o for o in orders if [before[i] for i in o] == after), orders[-1]))
        case "TOPK_V2", 1:
            return after[-1:] or [1]
        case ("STRIDED_SLICE", 3) | ("RANGE", 2):
            return [1] * count
        case ("SLICE" | "STRIDED_SLICE", 1) | ("SPLIT" | "RANGE", 0) | ("SPLIT_V", 2):
            return [0] * count
        case kind, 1 if kind in _AXES:
            return list(range(count))
    return None


def _largest_size(use: Use) -> int | None:
    """A safe bound for an input that goes into a size, such as where a slice ends."""
    if use.type in ("SLICE", "STRIDED_SLICE") and use.slot == 2:
        return min((n for n in use.operand(0).shape if n > 1), default=1)
    if (use.type, use.slot) in (*_OUTPUT_SHAPES, ("RANGE", 1), ("TILE", 1)):
        return _USUAL_SIZE
    return None


def _index_range(flow: Dataflow, use: Use) -> tuple[float, float] | None:
    """The input's values that stay inside whatever this operator indexes with them."""
    size = _indexed_size(flow, use)
    if size is None or use.scale <= 0:
        return None
    high = (size - 1 - use.offset) / use.scale
    # An offset past the end belongs to a branch for negative indices, which is never taken.
    return (max(0, -use.offset / use.scale), high) if 0 <= high < math.inf else None


def _indexed_size(flow: Dataflow, use: Use) -> int | None:
    sizes: list[int] = []
    match use.type, use.slot:
        case "GATHER", 1:
            sizes = use.operand(0).shape[getattr(use.operator.builtinOptions, "axis", 0) :][:1]
        case "EMBEDDING_LOOKUP", 0:
            sizes = use.operand(1).shape[:1]
        case ("GATHER_ND", 1) | ("SCATTER_ND" | "SPARSE_TO_DENSE", 0):
            indexed = use.operand(0) if use.slot else use.result
            sizes = indexed.shape[: (use.operand(use.slot).shape or [1])[-1]]
        case "ONE_HOT", 0:
            depth = flow.weights(use, 1)
            sizes = use.result.shape[-1:] if depth is None else [int(depth.max())]
        case "DYNAMIC_UPDATE_SLICE", 2:
            pairs = zip(use.operand(0).shape, use.operand(1).shape, strict=False)
            sizes = [whole - part + 1 for whole, part in pairs if whole > part]
        case "REVERSE_SEQUENCE", 1:
            sizes = use.operand(0).shape[getattr(use.operator.builtinOptions, "seqDim", 0) :][:1]
        case "SEGMENT_SUM", 1:
            sizes = [1]  # its ids must be sorted, and one segment always is
        case kind, 1 if kind.startswith("UNSORTED_SEGMENT_"):
            sizes = use.result.shape[:1]
    return min(sizes, default=None)


def _real(flow: Dataflow, uses: list[Use], port: Port) -> Domain:
    if any((u.type, u.slot) in _NEED_POSITIVE and u.scale > 0 and u.offset >= 0 for u in uses):
        _, high = layouts.representable(port.spec)
        if port.spec.scale:
            return Domain(range=(high / 8, high))
        return Domain(range=(0.25, 2.0) if port.spec.dtype.startswith("float") else (1, 9))
    if port.spec.dtype.startswith("float"):
        for use in uses:
            scale, zero_point = (
                flatbuffer.quantisation(use.result) if use.operator.outputs else (0, 0)
            )
            if use.type == "QUANTIZE" and scale:
                dtype = flatbuffer.dtype(use.result)
                inner = replace(port.spec, dtype=dtype, scale=scale, zero_point=zero_point)
                low, high = sorted(
                    (v - use.offset) / use.scale for v in layouts.representable(inner)
                )
                return Domain(range=(low, high))
        if layouts.of(port.spec.shape, port.dynamic_axes):
            return Domain(range=_pixel_range(flow, uses))
    operators = (op for graph in flow.model.subgraphs for op in graph.operators)
    kinds = (flatbuffer.operator_type(flow.model, operator) for operator in operators)
    return Domain(filtered=bool(port.dynamic_axes) and not _FILTERS.isdisjoint(kinds))


def _pixel_range(flow: Dataflow, uses: list[Use]) -> tuple[float, float]:
    first = next((u for u in uses if u.type in ("CONV_2D", "DEPTHWISE_CONV_2D")), None)
    if first is None:
        return -1, 1
    weights = flow.weights(first, 1) if first.type == "CONV_2D" else None
    return conventions.pixel_range(first.scale, first.offset, weights, flow.weights(first, 2))
