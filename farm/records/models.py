"""A model as a suite lists it, and the workload made from that."""

from dataclasses import dataclass, field
from typing import Literal

from farm.records.accuracy import OutputRule, Task
from farm.records.files import File
from farm.records.setting import Count, Name, Setting
from farm.records.tensors import Sample

Scalar = bool | int | float | str


@dataclass(frozen=True)
class Input(Setting):
    """How to fill one input tensor. Whatever is left out comes from the model."""

    files: tuple[File, ...] = ()  # .npy, raw bytes or images; one per sample
    value: Scalar | tuple[Scalar, ...] | None = None  # for every element, or each in turn
    shape: tuple[Count, ...] | None = None
    range: tuple[float, float] | None = None  # of generated values, inclusive
    mean: float | tuple[float, ...] | None = None  # an image becomes (pixel - mean) / std
    std: float | tuple[float, ...] | None = None
    resize: Literal["stretch", "crop", "pad"] = "stretch"


@dataclass(frozen=True)
class InputSet(Setting):
    """Several samples of a model's inputs. Those that are not given are generated."""

    name: Name = "default"
    files: tuple[File, ...] = ()  # one per sample: an .npz, or any file for a lone input
    tensors: dict[str, Input] = field(default_factory=dict)
    samples: Count = 3  # when all are generated
    seed: int = 0


@dataclass(frozen=True)
class Step(Setting):
    """One signature call of a sequence. It runs after the steps before it, in one interpreter."""

    signature: Name
    name: str = ""
    repeat: Count = 1
    tensors: dict[str, Input] = field(default_factory=dict)
    collect: tuple[str, ...] = ()  # files that the call writes into its working folder


@dataclass(frozen=True)
class Model(Setting):
    name: Name
    path: File
    signatures: tuple[str, ...] = ()  # none means all
    inputs: tuple[InputSet, ...] = (InputSet(),)
    steps: tuple[Step, ...] = ()
    checkpoints: tuple[File, ...] = ()  # put into the working folder under their names
    task: Task | None = None
    outputs: dict[str, OutputRule] = field(default_factory=dict)
    delegates: tuple[str, ...] = ()  # none means the suite's
    max_latency_ms: float | None = None  # these three replace the gate's for this model
    max_load_ms: float | None = None
    max_memory_mb: float | None = None


@dataclass(frozen=True, eq=False)
class Call:
    """A signature (None: the main subgraph) with its inputs, in the order that it lists them."""

    signature: str | None
    samples: tuple[Sample, ...]
    output_names: tuple[str, ...]  # without a signature, in the main subgraph's order
    repeat: int = 1


@dataclass(frozen=True, eq=False)
class Workload:
    """All that a device or the desktop needs to run a case, whatever the delegate.

    For accuracy, each sample of `call` in turn: start from fresh state if `stateful`, make the
    `prelude` calls (with their first sample), make the call `repeat` times, keep the last outputs.
    For timing: the prelude once, then `call` with its first sample, over and over.
    """

    model: File
    call: Call
    inputs_sha256: str  # of every sample, the prelude and the checkpoints
    prelude: tuple[Call, ...] = ()
    checkpoints: tuple[File, ...] = ()
    collect: tuple[str, ...] = ()
    stateful: bool = False
    needs_flex: bool = False
    operators: tuple[str, ...] = ()  # the type of each operator of the call's subgraph, by index
