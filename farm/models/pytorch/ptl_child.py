"""Runs in a child process: all that loads a PyTorch Mobile model, and so runs its code."""

import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from torch.jit import mobile
from torch.utils import bundled_inputs

from farm.models.pytorch import java, structure
from farm.models.pytorch.structure import OutputTree
from farm.records.descriptions import Port, Signature
from farm.records.models import Workload
from farm.records.tensors import Sample, Tensor, TensorSpec

_SCALARS = {"int": torch.int64, "float": torch.float64, "bool": torch.bool}
_TENSORS = ("Tensor", "Optional[Tensor]", "List[Tensor]")
_IMAGES = [(1, channels, side, side) for side in (224, 256, 32, 28) for channels in (3, 1)]
_RANDOM = re.compile(r"aten::(rand|bernoulli|multinomial|normal|uniform)")

# A phone has no other engine for quantised operators, and weights are packed for it on loading.
if "qnnpack" in torch.backends.quantized.supported_engines:
    torch.backends.quantized.engine = "qnnpack"


def describe(path: Path) -> Signature:
    """The file declares no shapes, so they come from a call with its own inputs, or a guess."""
    scripted, module = torch.jit.load(path), mobile._load_for_lite_interpreter(path)
    schema = scripted.forward.schema
    parameters = _parameters(schema)
    example, returned, guessed = _trial(scripted, module, parameters)
    root = _declared(schema.returns[0].type) if example is None else _nesting(returned)
    specs = {tensor.name: tensor.spec for tensor in _flat(returned)}
    paths = [keys for keys, node in structure.leaves(root) if node.kind == "tensor"]
    inputs = {
        p.name: _tensor(p.name, x).spec for p, x in zip(parameters, example or (), strict=False)
    }
    operators = sorted(mobile._export_operator_list(module))
    accessors = java.mobile_accessors(root)
    return Signature(
        None,
        _ports([parameter.name for parameter in parameters], inputs),
        _ports([structure.name(keys) for keys in paths], specs),
        operators=tuple(operators),
        random=tuple(filter(_RANDOM.match, operators)),
        structure=structure.text(root, specs, accessors),
        accessors=tuple(accessors[keys] for keys in paths),
        guessed=guessed,
    )


def compute(workload: Workload) -> tuple[Sample, ...]:
    path = workload.model.path
    schema, outputs = torch.jit.load(path).forward.schema, []
    for sample in workload.call.samples:
        module = mobile._load_for_lite_interpreter(path)  # anew, since attributes can be state
        for _ in range(workload.call.repeat):
            returned = _call(module, schema, _values(sample))
        outputs.append(_flat(returned))
    return tuple(outputs)


def bundle(workload: Workload) -> bytes:
    path = workload.model.path
    scripted = torch.jit.load(path)
    inputs = [
        tuple(map(_storable, _arguments(scripted.forward.schema, _values(sample))))
        for sample in workload.call.samples
    ]
    copy = bundled_inputs.bundle_inputs(scripted, inputs)
    content: bytes = copy._save_to_buffer_for_lite_interpreter()
    # A runner that is as old as the model cannot read a newer bytecode.
    version = mobile._get_model_bytecode_version(path)
    if version < mobile._get_model_bytecode_version(io.BytesIO(content)):
        content = mobile._backport_for_mobile_to_buffer(io.BytesIO(content), version) or content
    return content


def _parameters(schema: Any) -> list[Any]:
    """The parameters that farm fills. The others keep their defaults."""
    parameters = [one for one in schema.arguments[1:] if not one.has_default_value()]
    for parameter in parameters:
        if str(parameter.type) not in (*_TENSORS, *_SCALARS):
            raise ValueError(
                f"its input {parameter.name!r} is a {parameter.type}, and farm feeds only tensors "
                "and numbers. Wrap it in a module that takes those"
            )
    return parameters


def _values(sample: Sample) -> list[Any]:
    return [torch.from_numpy(tensor.data.copy()) for tensor in sample]


def _arguments(schema: Any, values: Sequence[Any]) -> Iterator[Any]:
    """All the arguments of `forward`, given one tensor for each of `_parameters`."""
    remaining = iter(values)
    for parameter in schema.arguments[1:]:
        if parameter.has_default_value():
            yield parameter.default_value
        elif (kind := str(parameter.type)) in _SCALARS:
            yield next(remaining).to(_SCALARS[kind]).item()
        else:
            yield [next(remaining)] if kind == "List[Tensor]" else next(remaining)


def _call(module: Any, schema: Any, values: Sequence[Any]) -> Any:
    with torch.no_grad():
        return module(*_arguments(schema, values))


def _storable(argument: Any) -> Any:
    """Marks a tensor as large, since torch otherwise refuses to bundle more than 16 values."""
    is_large = isinstance(argument, torch.Tensor | list)
    return bundled_inputs.bundle_large_tensor(argument) if is_large else argument


def _trial(scripted: Any, module: Any, parameters: list[Any]) -> tuple[list[Any] | None, Any, bool]:
    """The first inputs that the model takes, what it returns, and whether they are a guess."""
    schema = scripted.forward.schema
    for examples, guessed in ((_own(scripted), False), (_guesses(scripted, parameters), True)):
        for example in examples:
            with suppress(RuntimeError, IndexError, torch.jit.Error):
                return example, _call(module, schema, example), guessed and bool(example)
    return None, None, False


def _own(scripted: Any) -> Iterator[list[Any]]:
    """The inputs that were bundled into it, or that it was traced with."""
    stored = (
        scripted.get_all_bundled_inputs() if hasattr(scripted, "get_all_bundled_inputs") else []
    )
    traced = dict(scripted._c._retrieve_traced_inputs().items()).get("forward")
    for arguments in (*stored[:1], *([traced] if traced else [])):
        pairs = zip(scripted.forward.schema.arguments[1:], arguments, strict=False)
        needed = [value for parameter, value in pairs if not parameter.has_default_value()]
        yield [torch.as_tensor(value[0] if isinstance(value, list) else value) for value in needed]


def _guesses(scripted: Any, parameters: list[Any]) -> Iterator[list[Any]]:
    """Inputs to try: usual images, whatever fits the first weights, and a sequence of tokens."""
    weights = next((w.shape for w in scripted.parameters() if w.dim() > 1), (1, 1))
    sides = [(224,) * (len(weights) - 2)] if len(weights) < 5 else []
    shapes = [*_IMAGES, *((1, weights[1], *side) for side in sides), (1, 16, weights[1])]
    for shape, dtype in (*((shape, torch.float32) for shape in shapes), ((1, 16), torch.int64)):
        yield [
            torch.ones((), dtype=_SCALARS[kind])
            if kind in _SCALARS
            else torch.ones(shape[1:] if kind == "List[Tensor]" else shape, dtype=dtype)
            for kind in (str(parameter.type) for parameter in parameters)
        ]


def _nesting(value: Any) -> OutputTree:
    if isinstance(value, dict):
        return OutputTree("dict", tuple((key, _nesting(item)) for key, item in value.items()))
    if isinstance(value, tuple | list):
        children = tuple(enumerate(map(_nesting, value)))
        return OutputTree("tuple" if isinstance(value, tuple) else "list", children)
    return OutputTree("tensor" if isinstance(value, torch.Tensor) else "other")


def _declared(annotation: Any) -> OutputTree:
    """Without a call, the length of a list and the keys of a dictionary are unknown."""
    if isinstance(annotation, torch.TupleType):
        return OutputTree("tuple", tuple(enumerate(map(_declared, annotation.elements()))))
    if isinstance(annotation, torch.ListType | torch.DictType):
        return OutputTree("list" if isinstance(annotation, torch.ListType) else "dict")
    return OutputTree("tensor" if isinstance(annotation, torch.TensorType) else "other")


def _flat(returned: Any) -> Sample:
    tensors = []
    for path, node in structure.leaves(_nesting(returned)):
        if node.kind == "tensor":
            value = returned
            for key in path:
                value = value[key]
            tensors.append(_tensor(structure.name(path), value))
    return tuple(tensors)


def _tensor(name: str, value: Any) -> Tensor:
    """The value as our tensor, dequantised because speed_benchmark_torch prints it so."""
    value = value.dequantize() if value.is_quantized else value.detach()
    return Tensor(name, (value.float() if value.dtype == torch.bfloat16 else value).numpy().copy())


def _ports(names: Sequence[str], seen: dict[str, TensorSpec]) -> tuple[Port, ...]:
    """Ports that take any shape, since those seen are only examples. A scalar stays a scalar."""
    ports = []
    for position, name in enumerate(names):
        spec = seen.get(name, TensorSpec(name, "float32", ()))
        is_open = bool(spec.shape) or name not in seen
        ports.append(Port(spec, name, position, any_shape=is_open, any_type=True))
    return tuple(ports)
