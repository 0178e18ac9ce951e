"""A signature's samples, from what the suite gives and what can be generated."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from farm.models import limits
from farm.models.inputs import generated, images, layouts, tensor_files
from farm.models.tflite import flatbuffer
from farm.records.descriptions import Port, Signature
from farm.records.errors import ModelError, UsageError, nearest
from farm.records.files import File
from farm.records.models import Input, InputSet
from farm.records.tensors import Sample, Tensor


def samples(
    subject: str, signature: Signature, input_set: InputSet, others: Sequence[str] = ()
) -> tuple[Sample, ...]:
    """`others` are the inputs of the model's other signatures, which an .npz may hold too."""
    given = {port.name: _setting(port, input_set.tensors) for port in signature.inputs}
    ports = [_shaped(subject, port, given[port.name]) for port in signature.inputs]
    count = _count(subject, ports, given, input_set)
    limits.check_inputs(subject, [_sized(port).spec for port in ports], count)
    found = []
    for sample in range(count):
        tensors = _from_files(ports, given, input_set.files, sample, others)
        tensors |= _from_settings(ports, given, tensors, input_set.seed, sample)
        found.append(tuple(tensors[port.name] for port in ports))
    return tuple(found)


def names_of(ports: Iterable[Port]) -> list[str]:
    """Each port's own, then its tensor's."""
    return [name for port in ports for name in (port.name, port.tensor_name)]


def check_names(subject: str, names: Iterable[str], ports: Iterable[Port]) -> None:
    known = names_of(ports)
    for name in names:
        if name not in known:
            raise UsageError(f"{subject} has no input {name!r}. {nearest(name, known[::2])}")


def with_shapes(
    subject: str, ports: Sequence[Port], shapes: Mapping[str, tuple[int, ...]]
) -> list[Port]:
    """The ports, those that `shapes` names with that shape."""
    check_names(subject, shapes, ports)
    given = {name: Input(shape=shape) for name, shape in shapes.items()}
    return [_shaped(subject, port, _setting(port, given)) for port in ports]


def _setting(port: Port, settings: Mapping[str, Input]) -> Input:
    return settings.get(port.name) or settings.get(port.tensor_name) or Input()


def _shaped(subject: str, port: Port, given: Input) -> Port:
    """The port with the suite's shape, if it gives one, and no axis left open."""
    if port.spec.dtype not in {*flatbuffer.NUMPY_DTYPES, "string"}:
        raise ModelError(
            f"{subject}: input {port.name!r} is {port.spec.dtype}, which farm cannot feed. "
            "Convert the model with inputs of a plain type."
        )
    if sum((bool(given.files), given.value is not None, given.range is not None)) > 1:
        raise UsageError(
            f"{subject}: input {port.name!r} has more than one of `files`, `value` and `range`. "
            "Keep one."
        )
    if given.range:
        _check_range(subject, port, given.range)
    if given.shape is None:
        return port
    # Old converters did not mark open axes, and a rank of 0 may mean an unknown one.
    if port.spec.shape and not port.any_shape:
        marked = port.dynamic_axes or tuple(range(len(port.spec.shape)))
        if not replace(port, dynamic_axes=marked).accepts(given.shape):
            raise UsageError(
                f"{subject}: input {port.name!r} is {port.shape_text}, so it cannot take the "
                f"shape {list(given.shape)}. Keep its rank, and the sizes that the model fixes."
            )
    return _with_shape(port, given.shape)


def _check_range(subject: str, port: Port, span: tuple[float, float]) -> None:
    low, high = layouts.representable(port.spec)
    whole = "int" in port.spec.dtype and not port.spec.scale
    if port.spec.dtype in ("string", "bool"):
        problem = f"it is {port.spec.dtype}. Give `value` or `files` instead"
    elif span[0] > span[1] or (whole and math.ceil(span[0]) > span[1]):
        problem = "that holds no value. Write it as [lowest, highest]"
    elif span[0] < low - port.spec.scale or span[1] > high + port.spec.scale:
        problem = f"it holds real values from {low:g} to {high:g}. Keep within those"
    else:
        return
    raise UsageError(f"{subject}: input {port.name!r} has the range {list(span)}, but {problem}.")


def _with_shape(port: Port, shape: tuple[int, ...]) -> Port:
    return replace(port, spec=replace(port.spec, shape=shape), dynamic_axes=(), any_shape=False)


def _sized(port: Port) -> Port:
    return _with_shape(port, generated.default_shape(port))


def _count(subject: str, ports: list[Port], given: dict[str, Input], input_set: InputSet) -> int:
    counts = {name: len(setting.files) for name, setting in given.items() if setting.files}
    if input_set.files and ports:
        counts["files"] = len(input_set.files)
    if len(set(counts.values()) - {1}) > 1:
        listed = ", ".join(f"{n} for {name!r}" for name, n in counts.items())
        raise UsageError(
            f"{subject}: its inputs have different numbers of files ({listed}). "
            "Give each one file for every sample, or a single one for all."
        )
    varies = any(
        given[port.name].value is None and port.domain.role not in ("fixed", "path")
        for port in ports
    )
    return max(counts.values(), default=input_set.samples if varies else 1)


def _from_files(
    ports: list[Port],
    given: dict[str, Input],
    files: tuple[File, ...],
    sample: int,
    others: Sequence[str],
) -> dict[str, Tensor]:
    found: dict[str, Tensor] = {}
    if files and ports:
        file = files[sample % len(files)]
        free = [p for p in ports if not given[p.name].files and given[p.name].value is None]
        if tensor_files.is_archive(file.path):
            found = tensor_files.read_archive(file.path, ports, "input", file.name, others)
        elif len(free) == 1:
            found[free[0].name] = _read(file, free[0], given[free[0].name])
        elif free:
            raise UsageError(
                f"{file.name} holds one tensor, and the model takes {len(free)}: "
                f"{', '.join(repr(port.name) for port in free)}. Give an .npz with those keys, "
                "or list the file under its tensor's name in `tensors`."
            )
    for port in ports:
        if own := given[port.name].files:
            found[port.name] = _read(own[sample % len(own)], port, given[port.name])
    return found


def _read(file: File, port: Port, given: Input) -> Tensor:
    if images.is_image(file):
        return _tensor(port, images.read(file, _sized(port), given))
    return tensor_files.read_tensor(file.path, port, "input", file.name)


def _from_settings(
    ports: list[Port], given: dict[str, Input], read: dict[str, Tensor], seed: int, sample: int
) -> dict[str, Tensor]:
    known = [(port, read[port.name].data.shape) for port in ports if port.name in read]
    known += [(p, p.spec.shape) for p in ports if given[p.name].shape]
    length = max((shape[1] for p in ports if len(shape := _sized(p).spec.shape) > 1), default=1)
    found = {}
    # Seeded by rank among the names, so that a model keeps its inputs when it is converted again.
    for number, port in enumerate(sorted(ports, key=lambda port: port.name)):
        setting = given[port.name]
        if setting.value is not None:
            found[port.name] = _tensor(port, _filled(port, setting.value))
        elif port.name not in read:
            if port.any_shape and not port.spec.shape:
                raise UsageError(
                    f"The model does not declare the shape of input {port.name!r}. In a suite, "
                    "give it a `shape`, or a file."
                )
            seeds = (seed % 2**32, number)
            values = generated.values(_matched(port, known), setting, seeds, sample, length)
            found[port.name] = _tensor(port, values)
    return found


def _matched(port: Port, known: list[tuple[Port, tuple[int, ...]]]) -> Port:
    """Open axes follow a given input of the same declared shape, as a mask follows its tokens."""
    for other, shape in known if port.dynamic_axes else ():
        if port.accepts(shape) and other is not port:
            return _with_shape(port, shape)
    return _sized(port)


def _filled(port: Port, value: Any) -> NDArray[Any]:
    spec = _sized(port).spec
    items = list(value) if isinstance(value, tuple) else [value]
    shape = spec.shape
    if len(items) not in (1, math.prod(shape)):
        shape = (*[1] * (len(shape) - 1), len(items))
        if not port.accepts(shape):
            raise UsageError(
                f"Input {port.name!r} is {port.shape_text}, so `value` needs 1 or "
                f"{math.prod(spec.shape):,} items. Found {len(items):,}."
            )
    if not all(_holds(port, item) for item in items):
        raise UsageError(f"Input {port.name!r} is {spec.dtype}, which cannot hold {value!r}.")
    if spec.dtype == "string":
        return np.resize(np.array([item.encode() for item in items], object), shape)
    return np.resize(layouts.encode(np.array(items), spec), shape)


def _holds(port: Port, item: Any) -> bool:
    spec = port.spec
    if isinstance(item, str) or spec.dtype == "string":
        return isinstance(item, str) and spec.dtype == "string"
    if spec.dtype == "bool":
        return item in (0, 1)
    low, high = layouts.representable(spec)
    whole = "int" in spec.dtype and not spec.scale
    return low - spec.scale <= item <= high + spec.scale and not (whole and item % 1)


def _tensor(port: Port, data: NDArray[Any]) -> Tensor:
    return Tensor(port.name, data, port.spec.scale, port.spec.zero_point)
