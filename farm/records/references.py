"""References: the desktop's outputs."""

from dataclasses import dataclass, field
from typing import Literal

from farm.records.tensors import Sample

Kernels = Literal["reference", "builtin", "xnnpack", "xnnpack-fp16"]


@dataclass(frozen=True, eq=False)
class Reference:
    """One sample of outputs for each sample of inputs, or else the reason that there are none."""

    interpreter: str  # with its version and kernels, such as "ai-edge-litert 2.4.1, xnnpack"
    outputs: tuple[Sample, ...] = ()
    failure: str = ""
    collected: dict[str, bytes] = field(default_factory=dict)
