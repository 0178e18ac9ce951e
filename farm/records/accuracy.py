"""What a suite says about outputs, and the verdict on them."""

from dataclasses import dataclass
from typing import Literal

from farm.records.setting import NotNegative, Setting
from farm.records.texts import TextComparison

AccuracyVerdict = Literal["match", "mismatch", "inconclusive"]
MismatchKind = Literal["non-finite", "zeros", "stale", "permuted", "shape", "drift"]
Task = Literal[
    "tensor", "classifier", "ssd", "detector", "yolo", "keypoints", "mask", "label-map", "picture"
]


@dataclass(frozen=True)
class OutputRule(Setting):
    """Replaces the calibrated tolerance of one output."""

    atol: NotNegative | None = None
    rtol: NotNegative | None = None
    ignore: bool = False


@dataclass(frozen=True)
class OutputVerdict:
    """One output over all samples. The figures are those of the worst sample, dequantised."""

    name: str
    verdict: AccuracyVerdict
    kind: MismatchKind | None = None
    message: str = ""
    sample: int = 0
    where: tuple[int, ...] | None = None
    max_error: float | None = None
    tolerance: float | None = None
    snr_db: float | None = None
    cosine: float | None = None
    steps: float | None = None  # the largest error in quantisation steps
    # Of a match: the smallest error of its scale that was planted and would have been noticed.
    ruled_out_percent: float | None = None


@dataclass(frozen=True)
class Box:
    """A detection. Coordinates are fractions of the input's height and width."""

    top: float
    left: float
    bottom: float
    right: float
    label: int
    score: float


@dataclass(frozen=True)
class TaskVerdict:
    """The comparison in the task's own terms, on the worst sample."""

    task: Task
    agreement: float  # 0 to 1: top-k overlap, share of boxes, points or pixels matched, or IoU
    message: str
    output: str = ""
    sample: int = 0
    reference_boxes: tuple[Box, ...] = ()
    device_boxes: tuple[Box, ...] = ()


@dataclass(frozen=True)
class Accuracy:
    verdict: AccuracyVerdict
    message: str = ""
    outputs: tuple[OutputVerdict, ...] = ()
    task: TaskVerdict | None = None
    reference: str = ""  # the interpreter, its version and its kernels
    # The worst error as a share of its calibrated tolerance. Unlike the error itself, it can be
    # followed from night to night across retrained models.
    error_ratio: float | None = None
    # The verdict is inconclusive because the desktop's own outputs are the same for every input.
    constant: bool = False
    ruled_out: str = ""  # of a match: the errors that would have been noticed, in a sentence
    texts: tuple[TextComparison, ...] = ()  # of a language model: one for each prompt
