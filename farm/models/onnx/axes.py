"""Chooses a size for each dynamic axis of a model's inputs.

ONNX names such an axis and gives it no size, and many a model accepts only a few. So each axis gets
a meaning, from its name and its place, and the usual sizes for that are tried on the desktop.
"""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product

from farm.models.inputs import layouts
from farm.models.onnx import extra, graphs
from farm.models.onnx.graphs import GraphIndex
from farm.records import children
from farm.records.descriptions import Port, Signature
from farm.records.files import File

Ports = tuple[Port, ...]

# The sizes to try for each meaning, likeliest first. A picture's are its height and width.
# One comes last, since a model that needs another size may still accept it, by broadcasting.
_USUAL_SIZES: dict[str, tuple[tuple[int, int], ...]] = {
    "picture": ((256, 256), (224, 224), (48, 320), (32, 128), (640, 640), (1024, 1024)),
    **{
        meaning: tuple((size, size) for size in sizes)
        for meaning, sizes in {
            "batch": (1,),
            "channels": (3, 1),
            "tokens": (32, 77, 128, 1),
            "past": (32, 0),
            "sound": (16_000, 512, 32),
            "length": (32, 256, 3000, 1),
        }.items()
    },
}
_BY_NAME = {
    "total": re.compile(r"\+|total|mask_seq"),
    "past": re.compile(r"past"),
    "batch": re.compile(r"batch|^(n|b|bs)$"),
    "channels": re.compile(r"channel"),
}
_SEQUENCE_NAME = re.compile(r"seq|len|time|frame|sample")
_STATE_NAME = re.compile(r"state|hidden|cell|^[hc]_?\d?$")
_CONVOLUTIONS = ("Conv", "FusedConv", "ConvInteger", "QLinearConv")
_MOST_TRIALS = 32
_TIMEOUT_S = 120


def candidates(index: GraphIndex, ports: Ports) -> list[Ports]:
    """The inputs with each combination of usual sizes, likeliest first."""
    demanded = {
        _symbol(port, axis): size
        for port in ports
        for axis, size in _demanded_sizes(index, port).items()
    }
    ports = tuple(_sized(port, demanded) for port in ports)
    meanings: dict[str, tuple[str, int]] = {}
    # A mask has the axes of what it masks, and says nothing about them.
    for port in sorted(ports, key=lambda port: port.domain.role.endswith("mask")):
        for axis in port.dynamic_axes:
            if (symbol := _symbol(port, axis)) not in demanded:
                meanings.setdefault(symbol, _meaning(port, axis))
    kinds = sorted({meaning for meaning, _ in meanings.values()} - {"total"})
    choices = sorted(product(*(range(len(_USUAL_SIZES[kind])) for kind in kinds)), key=sum)
    found = []
    for choice in choices[:_MOST_TRIALS]:
        sizes = {kind: _USUAL_SIZES[kind][at] for kind, at in zip(kinds, choice, strict=True)}
        total = sizes.get("past", (0,))[0] + sizes.get("tokens", (1,))[0]
        sizes["total"] = (total, total)
        chosen = {symbol: sizes[kind][side] for symbol, (kind, side) in meanings.items()}
        found.append(tuple(_sized(port, chosen) for port in ports))
    return found


def with_working_sizes(file: File, signature: Signature, usual: Sequence[Ports]) -> Signature:
    """The signature with the first of these inputs that the desktop can run, or else the first."""
    signatures = [replace(signature, inputs=ports) for ports in usual]
    chosen = 0
    if len(signatures) > 1:
        with suppress(children.ChildFailed):
            chosen = children.call(extra.CHILD, "first_working", (file, signatures), _TIMEOUT_S)
    return signatures[chosen]


def _symbol(port: Port, axis: int) -> str:
    """The name under which an axis gets its size, so that axes with one name get the same."""
    return port.axis_names[axis] or f"{port.name}[{axis}]"


def _sized(port: Port, sizes: Mapping[str, int]) -> Port:
    shape = tuple(
        sizes.get(_symbol(port, axis), size) if axis in port.dynamic_axes else size
        for axis, size in enumerate(port.spec.shape)
    )
    return replace(port, spec=replace(port.spec, shape=shape))


def _demanded_sizes(index: GraphIndex, port: Port) -> dict[int, int]:
    """By axis, the sizes that the weights of the input's first readers leave no choice about."""
    found = {}
    for use in (use for use in index.uses(port.name) if use.is_direct and not use.slot):
        weights = index.shape(use.node, 3 if use.type == "QLinearConv" else 1)
        if use.type in _CONVOLUTIONS and len(weights) > 2:
            found[1] = weights[1] * graphs.attribute(use.node, "group", 1)
        elif use.type in ("MatMul", "MatMulInteger") and len(weights) == 2:
            found[len(port.spec.shape) - 1] = weights[0]
    return {axis: size for axis, size in found.items() if axis in port.dynamic_axes}


def _meaning(port: Port, axis: int) -> tuple[str, int]:
    """What a dynamic axis counts, and which of that meaning's pair of sizes it takes."""
    name, shape = port.axis_names[axis].lower(), port.spec.shape
    for meaning, pattern in _BY_NAME.items():
        if pattern.search(name):
            return meaning, 0
    is_sequence = _SEQUENCE_NAME.search(name)
    is_state = len(shape) == 3 and _STATE_NAME.search(port.name.lower())  # [layers, batch, units]
    if not is_sequence and (axis == 0 or (axis == 1 and is_state and port.dynamic_axes == (1,))):
        return "batch", 0
    large = tuple(
        256 if at in port.dynamic_axes[1:] and n == 1 else n for at, n in enumerate(shape)
    )
    layout = layouts.of(large) or layouts.of(shape, port.dynamic_axes)
    if layout and len(shape) > 3 and not is_sequence:
        sides = (layout.height, layout.width)
        if axis in (*sides, layout.channels):
            return ("picture", sides.index(axis)) if axis in sides else ("channels", 0)
    if "int" in port.spec.dtype and not port.spec.scale:
        return "tokens", 0
    is_waveform = axis == len(shape) - 1 and all(size == 1 for size in shape)
    return "sound" if is_waveform else "length", 0
