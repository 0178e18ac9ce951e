"""Reads ONNX Runtime's own .ort format into a `ModelProto`, with the schema that its wheel has."""

import struct
import sys
from collections.abc import Iterator
from graphlib import TopologicalSorter
from importlib import import_module
from typing import Any

import onnx
from onnx import AttributeProto, helper

from farm.models.onnx import extra
from farm.records.errors import ModelError
from farm.records.files import File

_TENSOR_TYPE, _FIXED_DIMENSION, _NAMED_DIMENSION = 1, 1, 2
_READ_ERRORS = (struct.error, LookupError, ValueError, TypeError, AttributeError, RecursionError)


def read(file: File) -> Any:
    content = file.path.read_bytes()
    try:
        source = _schema("InferenceSession").GetRootAs(content).Model()
        opsets = [
            helper.make_opsetid(_text(one.Domain()), one.Version())
            for one in _each(source, "OpsetImport")
        ]
        graph = _graph(source.Graph())
        return helper.make_model(graph, ir_version=source.IrVersion(), opset_imports=opsets)
    except _READ_ERRORS as error:
        raise ModelError(
            f"{file.name} is truncated or corrupt: it starts like an .ort model, but refers to "
            f"data outside its {file.size:,} bytes. Copy or download it again, in binary mode."
        ) from error


def _schema(table: str) -> Any:
    """Importing it through `onnxruntime` would load the runtime into this process."""
    folder = f"{extra.folder_of('onnxruntime')}/tools/ort_format_model"
    if folder not in sys.path:
        sys.path.append(folder)
    return getattr(import_module(f"ort_flatbuffers_py.fbs.{table}"), table)


def _each(table: Any, field: str) -> Iterator[Any]:
    return map(getattr(table, field), range(getattr(table, f"{field}Length")()))


def _text(value: bytes | None) -> str:
    return (value or b"").decode()


def _graph(source: Any) -> Any:
    declared = {_text(one.Name()): one.Type() for one in _each(source, "NodeArgs")}
    inputs, outputs = (
        [_value_info(name, declared[name]) for name in map(_text, _each(source, field))]
        for field in ("Inputs", "Outputs")
    )
    nodes = _in_order([_node(one) for one in _each(source, "Nodes")])
    weights = [_tensor(one) for one in _each(source, "Initializers")]
    return helper.make_graph([node for node, _ in nodes], "graph", inputs, outputs, weights)


def _in_order(nodes: list[tuple[Any, list[str]]]) -> list[tuple[Any, list[str]]]:
    """The file lists nodes as they were made, so fused ones come after their readers."""
    makers = {name: at for at, (node, _) in enumerate(nodes) for name in node.output if name}
    needs = {at: [makers[n] for n in read if n in makers] for at, (_, read) in enumerate(nodes)}
    return [nodes[at] for at in TopologicalSorter(needs).static_order()]


def _node(source: Any) -> tuple[Any, list[str]]:
    """The node, and all the tensors that it or its subgraphs read."""
    inputs, outputs, captured = (
        [_text(name) for name in _each(source, field)]
        for field in ("Inputs", "Outputs", "ImplicitInputs")
    )
    node = helper.make_node(
        _text(source.OpType()), inputs, outputs, _text(source.Name()), domain=_text(source.Domain())
    )
    node.attribute.extend(map(_attribute, _each(source, "Attributes")))
    return node, inputs + captured


def _attribute(source: Any) -> Any:
    readers = {
        AttributeProto.FLOAT: source.F,
        AttributeProto.INT: source.I,
        AttributeProto.STRING: lambda: source.S() or b"",
        AttributeProto.TENSOR: lambda: _tensor(source.T()),
        AttributeProto.GRAPH: lambda: _graph(source.G()),
        AttributeProto.FLOATS: lambda: list(_each(source, "Floats")),
        AttributeProto.INTS: lambda: list(_each(source, "Ints")),
        AttributeProto.STRINGS: lambda: list(_each(source, "Strings")),
        AttributeProto.TENSORS: lambda: [_tensor(one) for one in _each(source, "Tensors")],
    }
    kind = source.Type()
    return helper.make_attribute(_text(source.Name()), readers[kind](), attr_type=kind)


def _tensor(source: Any) -> Any:
    tensor = onnx.TensorProto(
        name=_text(source.Name()),
        dims=_each(source, "Dims"),
        data_type=source.DataType(),
        string_data=_each(source, "StringData"),
    )
    if source.RawDataLength():
        tensor.raw_data = source.RawDataAsNumpy().tobytes()
    return tensor


def _value_info(name: str, declared: Any) -> Any:
    if declared is None:
        return helper.make_empty_tensor_value_info(name)
    if declared.ValueType() != _TENSOR_TYPE:
        return helper.make_tensor_sequence_value_info(name, onnx.TensorProto.UNDEFINED, None)
    tensor = _schema("TensorTypeAndShape")()
    tensor.Init(declared.Value().Bytes, declared.Value().Pos)
    shape = tensor.Shape() and [_dimension(one.Value()) for one in _each(tensor.Shape(), "Dim")]
    return helper.make_tensor_value_info(name, tensor.ElemType(), shape)


def _dimension(value: Any) -> int | str | None:
    if value and value.DimType() == _FIXED_DIMENSION:
        return int(value.DimValue())
    return _text(value.DimParam()) if value and value.DimType() == _NAMED_DIMENSION else None
