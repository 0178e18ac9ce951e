"""A model as a suite lists it, and the workload made from that."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal

import numpy as np
from annotated_types import Ge, Le
from numpy.typing import NDArray

from farm.records.accuracy import OutputRule, Task
from farm.records.datasets import Dataset
from farm.records.files import File
from farm.records.metrics import Threshold
from farm.records.runtimes import RuntimeChoice
from farm.records.selectors import Selector
from farm.records.setting import Count, Name, Setting
from farm.records.tensors import Sample
from farm.records.texts import TurnSize
from farm.records.usage import MAX_RATE, MAX_SUSTAIN_S, MIN_RATE, Usage

Scalar = bool | int | float | str


@dataclass(frozen=True)
class Input(Setting):
    """How to fill one input tensor. Whatever is left out comes from the model."""

    files: tuple[File, ...] = ()  # arrays, pictures, sounds or raw bytes
    value: Scalar | tuple[Scalar, ...] | None = None  # for every element, or each in turn
    shape: tuple[Count, ...] | None = None
    range: tuple[float, float] | None = None  # of generated values, inclusive
    mean: float | tuple[float, ...] | None = None  # an image becomes (pixel - mean) / std
    std: float | tuple[float, ...] | None = None
    resize: Literal["stretch", "crop", "pad"] = "stretch"
    sample_rate: Count | None = None  # in Hz; a sound file is resampled to it
    features: Literal["waveform", "spectrum"] | None = None  # what is computed from a sound
    hop: Count | None = None  # the samples of a sound from the start of one frame to the next
    from_output: str | None = None  # in a stream, this output of each frame feeds the next one


@dataclass(frozen=True)
class InputSet(Setting):
    """Several samples of a model's inputs. Those that are not given are generated."""

    name: Name = "default"
    files: tuple[File, ...] = ()  # each is an .npz, or any file if the model has one input
    tensors: dict[str, Input] = field(default_factory=dict)
    samples: Count = 3  # when all are generated
    seed: int = 0
    frames: Count | None = None  # of each stream; 1 means that samples are not streams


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
    keep: Literal["file", "hash"] = "file"  # what the database holds of the model
    prompts: tuple[str, ...] = ()  # of a language model, besides those in its input files
    prompt_tokens: tuple[Count, ...] = ()  # each length that is timed is a case
    decode_tokens: Count | None = None
    checkpoints: tuple[File, ...] = ()  # put into the working folder under their names
    task: Task | None = None
    outputs: dict[str, OutputRule] = field(default_factory=dict)
    delegates: tuple[str, ...] = ()  # none means the suite's
    owner: str | None = None  # who is told of its troubles
    devices: tuple[str | Selector, ...] = ()  # narrows the suite's
    dataset: Dataset | None = None
    runtimes: tuple[RuntimeChoice, ...] = ()  # none means the suite's
    launches: Count | None = None  # replaces the suite's
    max_latency_ms: float | None = None  # these three replace the gate's for this model
    max_load_ms: float | None = None
    max_memory_mb: float | None = None
    thresholds: dict[str, Threshold | None] = field(default_factory=dict)  # replace the suite's
    sustain: Annotated[float, Ge(1), Le(MAX_SUSTAIN_S)] | None = None  # seconds
    rate: Annotated[float, Ge(MIN_RATE), Le(MAX_RATE)] | None = None  # inferences a second
    burst: bool = True  # whether it keeps its ordinary cases beside sustained or paced ones

    @property
    def usages(self) -> tuple[Usage, ...]:
        """The ways in which the model is measured, each of which makes cases of its own."""
        own = Usage(self.sustain, self.rate)
        return (Usage(), own) if self.burst and own != Usage() else (own,)


@dataclass(frozen=True)
class Stream:
    """Says that each sample of a call is a sequence of frames, with the state kept between them.

    An input that an output feeds holds only its value for the first frame. Every other input has
    an extra first axis that counts the frames, and so has every output that is not in `last_only`.
    """

    feeds: tuple[tuple[str, str], ...] = ()  # an input, and the output that it gets next
    last_only: tuple[
        str, ...
    ] = ()  # outputs that are only state, and are kept after the last frame

    def length(self, sample: Sample) -> int:
        return next(len(tensor.data) for tensor in sample if tensor.name not in dict(self.feeds))

    def frame(self, sample: Sample, index: int) -> Sample:
        """The inputs of one frame, with the first frame's values for those that are fed."""
        fed = dict(self.feeds)
        return tuple(t if t.name in fed else replace(t, data=t.data[index, ...]) for t in sample)

    def joined(self, name: str, frames: Sequence[NDArray[Any]]) -> NDArray[Any]:
        """An output over the whole stream. One whose shape changes between frames is flattened."""
        if name in self.last_only:
            return frames[-1]
        if len({frame.shape for frame in frames}) > 1:
            return np.concatenate([frame.ravel() for frame in frames])
        return np.stack(frames)


@dataclass(frozen=True, eq=False)
class Call:
    """A signature (None: the main subgraph) with its inputs, in the order that it lists them."""

    signature: str | None
    samples: tuple[Sample, ...]
    output_names: tuple[str, ...]  # without a signature, in the main subgraph's order
    repeat: int = 1
    stream: Stream | None = None
    guessed_shapes: tuple[str, ...] = ()  # generated inputs whose open axes got a usual size
    packed: File | None = None  # the bytes of all samples in turn, if a file already has them

    def first_frames(self) -> "Call":
        """The call with each stream cut down to its first frame, as an ordinary sample."""
        if self.stream is None:
            return self
        samples = tuple(self.stream.frame(sample, 0) for sample in self.samples)
        return replace(self, samples=samples, stream=None)


@dataclass(frozen=True, eq=False)
class Workload:
    """All that a device or the desktop needs to run a case, whatever the delegate.

    For accuracy, each sample of `call` in turn: start from fresh state if `stateful`, make the
    `prelude` calls (with their first sample), make the call `repeat` times, keep the last outputs.
    For timing: the prelude once, then `call` with its first sample, over and over.
    A sample that is a stream is called once for each frame; timing repeats its first frame.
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
    turn: TurnSize | None = None  # of a language model: what one timed inference is
