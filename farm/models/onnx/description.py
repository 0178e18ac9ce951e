"""What an ONNX model says about itself."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import onnx

from farm.models.onnx import axes, domains, extra, graphs, loading
from farm.models.onnx.graphs import GraphIndex
from farm.records.descriptions import Description, Port, Signature
from farm.records.errors import ModelError
from farm.records.files import File
from farm.records.tensors import TensorSpec

_RANDOM_OPERATORS = ("RandomNormal", "RandomUniform", "Multinomial", "Bernoulli")
_BUILT_IN_DOMAIN = re.compile(r"|ai\.onnx(\.ml)?|com\.microsoft(\.nchwc)?|com\.ms\.internal\.nhwc")
_PLAIN_TYPES = range(onnx.TensorProto.FLOAT, onnx.TensorProto.COMPLEX128 + 1)


def read(file: File) -> Description:
    model = loading.load(file)
    _check_versions(model, file.name)
    try:
        with np.errstate(all="ignore"):  # weights may hold anything
            index = GraphIndex(model)
            signature = _signature(model, index)
            usual = axes.candidates(index, signature.inputs)
    except (LookupError, ValueError, TypeError) as error:
        raise ModelError(
            f"{file.name} is damaged: a node or a weight is incomplete ({error}). Export it again."
        ) from error
    if not signature.outputs:
        raise ModelError(
            f"{file.name} has no output that farm can compare. {' '.join(signature.remarks)} "
            "Export it with tensors of a plain type as outputs."
        )
    signature = axes.with_working_sizes(file, signature, usual)
    return Description("onnx", (signature,), computes_in_fp16=_computes_in_fp16(model, index))


def _check_versions(model: Any, name: str) -> None:
    """A model that is only newer than a device's runtime is refused there, as `unsupported`."""
    opset = max(
        (one.version for one in model.opset_import if one.domain in ("", "ai.onnx")), default=0
    )
    for what, found, newest in (
        ("opset", opset, onnx.defs.onnx_opset_version()),
        ("IR version", model.ir_version, onnx.IR_VERSION),
    ):
        if found > newest:
            raise ModelError(
                f"{name} needs {what} {found}, which is newer than the runtime: "
                f"{extra.installed()} with onnx {onnx.__version__} goes up to {newest} at most. "
                f"Export it with an older {what}, or upgrade those packages."
            )


def _signature(model: Any, index: GraphIndex) -> Signature:
    graph = model.graph
    inputs = [_port(one, at) for at, one in enumerate(graphs.fed_inputs(graph))]
    outputs = list({one.name: _port(one, at) for at, one in enumerate(graph.output)}.values())
    left_out = [port for port in outputs if not _is_plain(graph.output[port.position])]
    generators = [node for node in index.nodes if node.op_type.startswith(_RANDOM_OPERATORS)]
    unseeded = {node.op_type for node in generators if graphs.attribute(node, "seed") is None}
    is_seeded = any(graphs.attribute(node, "seed") is not None for node in generators)
    return Signature(
        None,
        tuple(_input(index, port) for port in inputs),
        tuple(
            _quantised(port, *index.output_quantisation(port.name))
            for port in outputs
            if port not in left_out
        ),
        operators=tuple(node.op_type for node in graph.node),
        custom=tuple(sorted(set(_custom_operators(model, index)))),
        state=("random generator",) if is_seeded else (),
        random=tuple(sorted(unseeded)),
        remarks=tuple(
            f"Output {port.name!r} is not compared, because its type is {port.spec.dtype}."
            for port in left_out
        ),
    )


def _is_plain(value: Any) -> bool:
    """An output may leave its type to the runtime, as those of a cut do."""
    return (
        value.type.WhichOneof("value") is None or value.type.tensor_type.elem_type in _PLAIN_TYPES
    )


def _port(value: Any, position: int) -> Port:
    kind, tensor = value.type.WhichOneof("value"), value.type.tensor_type
    if kind != "tensor_type":
        spec = TensorSpec(value.name, (kind or "unknown").removesuffix("_type"), ())
        return Port(spec, value.name, position, any_shape=True, any_type=kind is None)
    dimensions = tensor.shape.dim
    is_fixed = [one.HasField("dim_value") and one.dim_value >= 0 for one in dimensions]
    shape = tuple(one.dim_value if is_fixed[axis] else 1 for axis, one in enumerate(dimensions))
    return Port(
        TensorSpec(value.name, _dtype(tensor.elem_type), shape),
        value.name,
        position,
        dynamic_axes=tuple(axis for axis, fixed in enumerate(is_fixed) if not fixed),
        any_shape=not tensor.HasField("shape"),
        axis_names=tuple(one.dim_param.strip("?") for one in dimensions),
    )


def _dtype(element_type: int) -> str:
    if element_type in _PLAIN_TYPES and element_type != onnx.TensorProto.STRING:
        return onnx.helper.tensor_dtype_to_np_dtype(element_type).name
    return str(onnx.TensorProto.DataType.Name(element_type)).lower()


def _input(index: GraphIndex, port: Port) -> Port:
    port = _quantised(port, *index.input_quantisation(port.name))
    return replace(port, domain=domains.infer(index, port))


def _quantised(port: Port, scale: float, zero_point: int) -> Port:
    if port.spec.dtype not in ("int8", "uint8", "int16", "uint16", "unknown"):
        return port
    return replace(port, spec=replace(port.spec, scale=scale, zero_point=zero_point))


def _custom_operators(model: Any, index: GraphIndex) -> Iterator[str]:
    functions = {function.domain for function in model.functions}
    for node in index.nodes:
        if node.domain not in functions and not _BUILT_IN_DOMAIN.fullmatch(node.domain):
            yield f"{node.domain}.{node.op_type}"


def _computes_in_fp16(model: Any, index: GraphIndex) -> bool:
    """Weights that are only stored in fp16, and cast up before use, do not count."""
    half = onnx.TensorProto.FLOAT16
    halves = {one.name for one in model.graph.initializer if one.data_type == half}
    halves |= {one.name for one in model.graph.input if one.type.tensor_type.elem_type == half}
    return any(
        graphs.attribute(node, "to") == half
        if node.op_type == "Cast"
        else not halves.isdisjoint(node.input)
        for node in index.nodes
    )
