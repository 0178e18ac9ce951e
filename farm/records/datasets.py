"""A data set as a suite names it, and what scoring a model on one finds."""

from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Literal

from farm.records.comparisons import Comparison
from farm.records.files import File
from farm.records.setting import Count, Setting

# Whose decisions `agreement_percent` counts a model's against.
Counterpart = Literal["base", "desktop", "named model"]


@dataclass(frozen=True)
class Dataset(Setting):
    """Real samples, usually with labels, and how one model takes them."""

    # Its name is where the data set lies. Its content is the index that loading a suite makes,
    # which has the hash and the label of every sample.
    path: File
    images: str = ""
    subset: Count | None = None
    seed: int = 0
    scorer: str = ""
    agree_with: File | None = None

    labels: File | None = None  # the names of the model's classes
    label_offset: int | None = None
    output: str = ""
    mean: float | tuple[float, ...] | None = None
    std: float | tuple[float, ...] | None = None
    resize: Literal["stretch", "crop", "pad"] | None = None
    channels: Literal["rgb", "bgr"] = "rgb"

    @property
    def name(self) -> str:
        return PurePath(self.path.name).name

    def for_model_of(self, other: "Dataset | None") -> "Dataset":
        """These samples, taken the way in which another model takes its own data set."""
        return replace(other, path=self.path, agree_with=self.agree_with) if other else self


@dataclass(frozen=True)
class Diagnosis:
    """Why a score is near chance, as far as trying the usual mistakes on the desktop shows."""

    cause: Literal["normalisation", "channel order", "label offset", "device", "unknown", "untried"]
    setting: str = ""  # the data set's keys that mend it, as a suite spells them
    percent: float | None = None  # the desktop's score with them
    samples: int = 0


@dataclass(frozen=True)
class ClassLoss:
    name: str
    before: float  # in percent
    after: float
    samples: int


@dataclass(frozen=True)
class FlippedSample:
    """A sample on which the head does worse than the base or, without labels, decides otherwise."""

    index: int
    name: str
    label: str
    before: str
    after: str
    thumbnail: str = ""  # a JPEG in base64, if the sample is a picture


@dataclass(frozen=True)
class SampleChanges:
    """Where two models or delegates differ on one data set."""

    worse: int  # samples
    better: int
    classes: tuple[ClassLoss, ...] = ()  # those that lost most
    flipped: tuple[FlippedSample, ...] = ()


@dataclass(frozen=True)
class AgainstDelegate:
    """A case's scores against those of the same file on another delegate, in the same run."""

    delegate: str
    comparisons: dict[str, Comparison]  # by metric
    changes: SampleChanges | None = None

    @property
    def losses(self) -> dict[str, Comparison]:
        """The comparisons whose loss reaches its threshold, proven or not."""
        found = self.comparisons.items()
        return {name: one for name, one in found if one.verdict in ("worse", "inconclusive")}


@dataclass(frozen=True)
class Scoring:
    """How a result was scored. The scores themselves are among its metrics."""

    dataset: str
    samples: int
    key: str  # under which the decision on each sample is stored
    reused: int = 0  # the samples whose decisions an earlier run had stored
    counterpart: Counterpart | None = None
    near_chance: Diagnosis | None = None
    notes: tuple[str, ...] = ()
    against: AgainstDelegate | None = None


@dataclass(frozen=True)
class InputsCompared:
    """The inputs on which a changed model's outputs were held against the base's."""

    samples: int
    real: bool  # false if all of them were generated
    agreement_percent: float | None = None  # of the decisions, if the model makes any
