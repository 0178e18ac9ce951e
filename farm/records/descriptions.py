"""What a model file says about itself, whatever its format."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from farm.records.errors import UsageError, nearest
from farm.records.tensors import TensorSpec

Role = Literal["data", "index", "position", "length", "mask", "additive-mask", "fixed", "path"]


@dataclass(frozen=True)
class Domain:
    """The values that an input can sensibly take, as far as the model gives them away."""

    role: Role = "data"
    range: tuple[float, float] | None = None  # inclusive and dequantised
    values: tuple[float, ...] = ()  # of a `fixed` input, such as a shape or an axis
    mean: tuple[float, ...] = ()  # from the metadata: an image becomes (pixel - mean) / std
    std: tuple[float, ...] = ()
    sample_rate: int = 0  # from the metadata, in Hz; 0 if it gives none
    filtered: bool = False  # the graph convolves or Fourier-transforms it, so it cannot be short
    state_output: int | None = None  # the position of the output that is this input's next value


@dataclass(frozen=True)
class Port:
    """An input or an output, as declared. Its spec has the name by which `farm` binds it."""

    spec: TensorSpec
    tensor_name: str = ""  # in the graph, which is not the signature's name for it
    position: int = 0  # among the subgraph's inputs or outputs
    dynamic_axes: tuple[int, ...] = ()
    any_shape: bool = False  # not even the rank is declared
    domain: Domain = Domain()
    any_type: bool = False  # nor is the type, as in a .ptl
    # Where a format names its axes: one name for each axis, or "". Inputs' axes with the same name
    # have the same size, and `spec` already has a usual size for each dynamic one.
    axis_names: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def has_chosen_sizes(self) -> bool:
        """Whether its named axes have sizes of farm's choosing, other than a batch of one."""
        return bool(self.axis_names) and any(self.spec.shape[a] != 1 for a in self.dynamic_axes)

    def accepts(self, shape: tuple[int, ...]) -> bool:
        declared = self.spec.shape
        return self.any_shape or (
            len(shape) == len(declared)
            and all(n == declared[i] or i in self.dynamic_axes for i, n in enumerate(shape))
        )

    @property
    def shape_text(self) -> str:
        """The declared shape, such as `[?,224,224,3]` or `[batch,3,224,224]`."""
        names = dict(enumerate(self.axis_names))
        sizes = (
            names.get(axis) or "?" if axis in self.dynamic_axes else size
            for axis, size in enumerate(self.spec.shape)
        )
        return "[...]" if self.any_shape else f"[{','.join(map(str, sizes))}]"


@dataclass(frozen=True)
class Signature:
    """One way to call a model. A model without signatures has one whose key is None."""

    key: str | None
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    subgraph: int = 0
    operators: tuple[str, ...] = ()  # the type of each operator of its subgraph, by index
    # These four cover the subgraphs that it calls, too.
    flex: tuple[str, ...] = ()
    custom: tuple[str, ...] = ()
    state: tuple[str, ...] = ()  # what outlives a call, in words
    random: tuple[str, ...] = ()  # unseeded operators, so that no two runs agree
    structure: str = ""  # how a PyTorch model nests its outputs
    accessors: tuple[str, ...] = ()  # the Java expression for each of a PyTorch model's outputs
    guessed: bool = False  # its inputs' shapes are only the first usual ones that it took
    remarks: tuple[str, ...] = ()  # sentences for every result, such as that an output is left out


@dataclass(frozen=True)
class Description:
    format: str  # its name in the table of formats
    signatures: tuple[Signature, ...]
    asks_fp16: bool = False  # its metadata lets XNNPACK compute in fp16 where the CPU has it
    computes_in_fp16: bool = False  # its own tensors are fp16, whatever the delegate
    context_tokens: int | None = None  # of a language model, if its file fixes that

    @property
    def output_names(self) -> list[str]:
        """The names of every signature's outputs, and those that they have in the graph."""
        ports = [port for signature in self.signatures for port in signature.outputs]
        return [name for port in ports for name in (port.name, port.tensor_name) if name]

    def signature(self, key: str | None) -> Signature:
        """The signature of that name; with no name, the first."""
        for signature in self.signatures:
            if not key or signature.key == key:
                return signature
        known = [signature.key for signature in self.signatures if signature.key]
        advice = nearest(key or "", known) if known else "It has none: name no signature."
        raise UsageError(f"The model has no signature {key!r}. {advice}")


def size_bytes(spec: TensorSpec) -> int | None:
    """The tensor's size, or None for a type whose size does not follow from the shape."""
    try:
        return math.prod(spec.shape) * np.dtype(spec.dtype).itemsize
    except TypeError:
        return None
