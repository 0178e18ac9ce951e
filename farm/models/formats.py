"""The table of model formats, and what each of them provides."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import lru_cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, Protocol

from farm.models import foreign
from farm.records.descriptions import Description, Signature
from farm.records.errors import ModelError
from farm.records.files import File
from farm.records.models import Workload
from farm.records.references import Kernels, Reference
from farm.records.tensors import Sample

if TYPE_CHECKING:
    from farm.accuracy.traits import OutputTraits
    from farm.models.inspection import Inspection

# Each format's name, and the package under farm.models whose `FORMATS` has it.
_PACKAGES = {
    "tflite": "tflite",
    "pte": "pytorch",
    "ptl": "pytorch",
    "onnx": "onnx",
    "litertlm": "litertlm",
}
_HEAD_BYTES = 64


class Cutter(Protocol):
    """Cuts runs of operators out of a graph. Operators are indices, and tensors any hashable."""

    operators: list[int]  # those that compute something, in the order in which they run

    @property
    def graph_inputs(self) -> list[Any]:
        """The graph's input tensors, indexed by `Port.position`."""

    @property
    def graph_outputs(self) -> list[Any]:
        """The graph's output tensors, indexed by `Port.position`."""

    def type_of(self, operator: int) -> str: ...

    def name_of(self, operator: int) -> str:
        """The name by which a viewer shows the operator, or "" if operators have none."""

    def inputs(self, window: Sequence[int]) -> list[Any]:
        """The tensors that these operators read, and that something else must supply."""

    def outputs(self, window: Sequence[int]) -> list[Any]:
        """The tensors that these operators make, and that are used after them."""

    def cut(
        self,
        window: Sequence[int],
        shapes: Mapping[Any, Sequence[int]],
        outputs: Sequence[Any],
        dtypes: Mapping[Any, str],
    ) -> bytes:
        """A model whose inputs are the keys of `shapes`, in which -1 is a dynamic axis."""


def cut_for(
    cutter: Cutter,
    window: Sequence[int],
    inputs: Sequence[Any],
    samples: Sequence[Sample],
    outputs: Sequence[Any],
) -> bytes:
    """A cut that takes these samples of `inputs`. An axis on which they differ is left dynamic."""
    shapes, dtypes = {}, {}
    for at, tensor in enumerate(inputs):
        axes = zip(*(sample[at].data.shape for sample in samples), strict=False)
        shapes[tensor] = [sizes[0] if len(set(sizes)) == 1 else -1 for sizes in axes]
        dtypes[tensor] = samples[0][at].dtype
    return cutter.cut(window, shapes, outputs, dtypes)


class ModelFormat(ABC):
    """One kind of model file. Heavy libraries are imported inside the methods that need them."""

    name: str
    suffixes: tuple[str, ...]  # by which a folder's models are found; the first is the usual one
    kernel_sets: tuple[Kernels, ...]  # the desktop's ways to compute it exactly, fastest first
    fp16_kernels: Kernels | None = None
    declares_outputs = True  # false if a call can return outputs that the file does not list

    @abstractmethod
    def recognises(self, file: File, head: bytes) -> bool:
        """Whether the file is meant to be of this format. `head` holds its first bytes."""

    @abstractmethod
    def describe(self, file: File) -> Description:
        """Raises ModelError if the file is damaged, or needs a package that is not installed."""

    @abstractmethod
    def interpreter(self, workload: Workload) -> str:
        """The packages and versions on which the workload's references depend."""

    @abstractmethod
    def reference(self, workload: Workload, kernels: Kernels, timeout_s: float) -> Reference:
        """Computes the desktop's outputs in a child process. A bad model gives a `failure`."""

    def gather(self, file: File) -> File:
        """The user's file, together with any beside it that are part of the model, as one file."""
        return file

    def label_text(self, file: File) -> str:
        """The names of the model's classes from its metadata, as lines or JSON, if it has any."""
        return ""

    def reference_notes(self, workload: Workload) -> tuple[str, ...]:
        """What a result must say about how its reference was computed."""
        return ()

    def kernels_like(self, delegate_kind: str) -> tuple[Kernels, ...]:
        """The kernel sets, starting with the one that computes most like this delegate."""
        return self.kernel_sets

    def output_traits(self, workload: Workload) -> "dict[str, OutputTraits]":
        """What the graph says about the noise of each output, by the output's name."""
        return {}

    def float_twin(self, file: File) -> File | None:
        """The model with its quantised weights in float, if an accelerator may run it so."""
        return None

    def cutter(self, file: File, signature: Signature) -> Cutter | None:
        """None if the model cannot be cut, so that `farm explain` cannot search it."""
        return None

    def snippet(self, file: File, inspections: "Sequence[Inspection]") -> str | None:
        """Code that calls the model from an app, for `farm inspect --code`."""
        return None


class LanguageFormat(ModelFormat):
    """A format whose models write text. `farm.models.prompts` makes their workloads."""

    @abstractmethod
    def count_tokens(self, file: File, texts: Sequence[str]) -> list[int]:
        """The number of tokens in each text. Raises ModelError."""

    @abstractmethod
    def score_again(self, file: File, pairs: Sequence[tuple[str, str]]) -> list[list[float]]:
        """The log-probability of each token of a text after its prompt. Raises ModelError.

        It is computed with other rounding than the reference's, as another healthy back end would.
        """


def of_language_model(file: File) -> LanguageFormat | None:
    """None for any other file, even one of no known format."""
    try:
        found = of(file)
    except ModelError:
        return None
    return found if isinstance(found, LanguageFormat) else None


def named(name: str) -> ModelFormat:
    offered: Sequence[ModelFormat] = import_module(f"farm.models.{_PACKAGES[name]}").FORMATS
    return next(one for one in offered if one.name == name)


def suffixes() -> tuple[str, ...]:
    return tuple(suffix for name in _PACKAGES for suffix in named(name).suffixes)


def whole(file: File) -> File:
    """A user's model with all its parts. A file of no known format is left for `of` to refuse."""
    try:
        return of(file).gather(file)
    except ModelError:
        return file


@lru_cache(maxsize=512)
def of(file: File) -> ModelFormat:
    """The file's format, by its content. Raises ModelError, saying what the file is instead."""
    with file.path.open("rb") as stream:
        head = stream.read(_HEAD_BYTES)
    is_foreign = foreign.is_mediapipe_language_model(file.path, file.name)
    for model_format in map(named, _PACKAGES):
        if not is_foreign and model_format.recognises(file, head):
            return model_format
    raise foreign.refusal(file, head, [named(name).suffixes[0] for name in _PACKAGES])
