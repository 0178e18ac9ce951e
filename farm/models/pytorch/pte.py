"""The methods of an ExecuTorch program, read from its flatbuffer without running anything."""

import json
import struct
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

from flatbuffers import number_types
from flatbuffers.table import Table

from farm.models.pytorch import structure
from farm.models.pytorch.structure import OutputTree
from farm.records.descriptions import Domain, Port, Signature
from farm.records.errors import ModelError
from farm.records.files import File
from farm.records.tensors import TensorSpec

# These numbers are from ExecuTorch's schema/program.fbs, which only ever appends.
_DTYPES = {
    0: "uint8",
    1: "int8",
    2: "int16",
    3: "int32",
    4: "int64",
    5: "float16",
    6: "float32",
    7: "float64",
    11: "bool",
    15: "bfloat16",
    27: "uint16",
    28: "uint32",
    29: "uint64",
}
_TENSOR = 5
_SCALARS = {
    2: ("int64", number_types.Int64Flags),
    3: ("bool", number_types.BoolFlags),
    4: ("float64", number_types.Float64Flags),
}
_KERNEL_CALL, _DELEGATE_CALL = 1, 2
_CONTAINERS: dict[str, Literal["list", "dict"]] = {
    "builtins.list": "list",
    "builtins.dict": "dict",
    "collections.OrderedDict": "dict",
}


@dataclass(frozen=True)
class Method:
    signature: Signature  # whose `subgraph` is the method's index, and `position`s count all values
    input_count: int
    scalar_inputs: frozenset[str]  # numbers, rather than tensors of rank 0
    axis_orders: dict[str, tuple[int, ...]]  # in memory, by port: channels may come last
    backends: tuple[str, ...]  # one for each call into a delegate
    kernels: tuple[str, ...]  # the operators that no delegate took


class _Fields:
    """A flatbuffer table, by the index of each field in the schema."""

    def __init__(self, content: bytes, position: int) -> None:
        self._table = Table(content, position)

    def _offset(self, field: int) -> int:
        return int(self._table.Offset(4 + 2 * field))

    def number(self, field: int, flags: Any = number_types.Uint8Flags) -> Any:
        return self._table.GetSlot(4 + 2 * field, 0, flags)

    def numbers(self, field: int, flags: Any = number_types.Int32Flags) -> tuple[int, ...]:
        offset = self._offset(field)
        return tuple(self._table.GetVectorAsNumpy(flags, offset).tolist()) if offset else ()

    def text(self, field: int) -> str:
        offset = self._offset(field)
        return str(self._table.String(self._table.Pos + offset).decode()) if offset else ""

    def table(self, field: int) -> "_Fields":
        return self._at(self._table.Pos + self._offset(field))

    def tables(self, field: int) -> list["_Fields"]:
        count = len(self.numbers(field))  # which also proves that the vector lies within the file
        start = self._table.Vector(self._offset(field)) if count else 0
        return [self._at(start + 4 * index) for index in range(count)]

    def _at(self, reference: int) -> "_Fields":
        return _Fields(self._table.Bytes, self._table.Indirect(reference))


@lru_cache(maxsize=64)
def methods(file: File) -> tuple[Method, ...]:
    """The methods that compute something, and not just return a constant. Raises ModelError."""
    content = file.path.read_bytes()
    try:
        program = _Fields(content, int.from_bytes(content[:4], "little"))
        _check_length(content, program)
        found = [_method(plan, index) for index, plan in enumerate(program.tables(1))]
    except (struct.error, ValueError, LookupError, TypeError, RecursionError) as error:
        raise ModelError(f"{file.name} is damaged or cut off. Copy or export it again.") from error
    if not (found := [one for one in found if one.backends or one.kernels or one.input_count]):
        raise ModelError(f"{file.name} has no method to run. Export it again.")
    return tuple(found)


def method(file: File, key: str | None) -> Method:
    return next(one for one in methods(file) if key in (None, one.signature.key))


def _check_length(content: bytes, program: _Fields) -> None:
    """Weights and delegates' blobs follow the flatbuffer, which is whole without them."""
    base = int.from_bytes(content[24:32], "little") if content[8:10] == b"eh" else 0
    for segment in program.tables(4):
        offset, size = (segment.number(field, number_types.Uint64Flags) for field in (0, 1))
        if size and base + offset + size > len(content):
            raise ValueError("a segment is missing")


def _method(plan: _Fields, index: int) -> Method:
    values = plan.tables(2)
    inputs, outputs = ([values[i] for i in plan.numbers(field)] for field in (3, 4))
    root = _nesting(plan.table(1).text(1), [value.number(0) == _TENSOR for value in outputs])
    input_names = [f"input_{position}" for position in range(len(inputs))]
    output_names = [structure.name(path) for path, _ in structure.leaves(root)]
    input_ports = _ports(input_names, inputs, (_TENSOR, *_SCALARS))
    output_ports = _ports(output_names, outputs, (_TENSOR,))
    named = dict(zip((*input_names, *output_names), (*inputs, *outputs), strict=True))
    orders = {
        name: value.table(1).numbers(3, number_types.Uint8Flags)
        for name, value in named.items()
        if value.number(0) == _TENSOR
    }
    backends, kernels = _calls(plan)
    return Method(
        Signature(
            plan.text(0),
            input_ports,
            output_ports,
            subgraph=index,
            operators=(*kernels, *backends),
            random=tuple(sorted({op for op in kernels if op.startswith("aten::rand")})),
            structure=_structure(root, output_ports),
            accessors=tuple(map(_accessor, output_ports)),
        ),
        len(inputs),
        frozenset(input_names) - orders.keys(),
        orders,
        backends,
        kernels,
    )


def _ports(names: list[str], values: list[_Fields], kinds: tuple[int, ...]) -> tuple[Port, ...]:
    return tuple(
        _port(name, position, value)
        for position, (name, value) in enumerate(zip(names, values, strict=True))
        if value.number(0) in kinds
    )


def _port(name: str, position: int, value: _Fields) -> Port:
    content = value.table(1)
    if value.number(0) in _SCALARS:
        # Export bakes a number in, and the runtime refuses any other.
        dtype, flags = _SCALARS[value.number(0)]
        domain = Domain("fixed", values=(content.number(0, flags),))
        return Port(TensorSpec(name, dtype, ()), name, position, domain=domain)
    spec = TensorSpec(name, _DTYPES.get(content.number(0), "unknown"), content.numbers(2))
    # A dynamic tensor's sizes are upper bounds, and the file does not say which can vary.
    is_dynamic = content.number(8) != 0
    axes = tuple(axis for axis, size in enumerate(spec.shape) if is_dynamic and size > 1)
    return Port(spec, name, position, axes)


def _calls(plan: _Fields) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The backend of each call into a delegate, and the operator of each other call."""
    names = {_KERNEL_CALL: plan.tables(6), _DELEGATE_CALL: plan.tables(7)}
    called: dict[int, list[str]] = {kind: [] for kind in names}
    for instruction in (one for chain in plan.tables(5) for one in chain.tables(2)):
        if (kind := instruction.number(0)) in names:
            index = instruction.table(1).number(0, number_types.Int32Flags)
            called[kind].append(names[kind][index].text(0))
    return tuple(called[_DELEGATE_CALL]), tuple(called[_KERNEL_CALL])


def _nesting(treespec: str, are_tensors: list[bool]) -> OutputTree:
    """The outputs as the module nested them. The runtime flattens them, mutated inputs first."""
    flat = [OutputTree("tensor" if is_tensor else "other") for is_tensor in are_tensors]
    remaining = iter(flat)

    def node(spec: dict[str, Any]) -> OutputTree:
        if spec["type"] is None:
            return next(remaining, OutputTree("other"))
        children = [node(child) for child in spec["children_spec"]]
        kind = _CONTAINERS.get(spec["type"])
        keys = json.loads(spec["context"]) if kind == "dict" else range(len(children))
        return OutputTree(kind or "tuple", tuple(zip(keys, children, strict=True)))

    if treespec.startswith("["):
        root = node(json.loads(treespec)[1])
        if len(structure.leaves(root)) == len(flat):
            return root
    return OutputTree("tuple", tuple(enumerate(flat)))


def _structure(root: OutputTree, ports: tuple[Port, ...]) -> str:
    leaves = structure.leaves(root)
    accessors = {leaves[port.position][0]: _accessor(port) for port in ports}
    if root.kind != "tensor":
        accessors[()] = f"no {root.accessor}(), since ExecuTorch flattens it to an EValue[]"
    return structure.text(root, {port.name: port.spec for port in ports}, accessors)


def _accessor(port: Port) -> str:
    return f"outputs[{port.position}].toTensor()"
