"""References: the desktop's outputs."""

from dataclasses import dataclass, field

from farm.records.tensors import Sample

Kernels = str  # the name of one of a format's ways to compute a model, such as TFLite's `xnnpack`


@dataclass(frozen=True, eq=False)
class Reference:
    """One sample of outputs for each sample of inputs, or else the reason that there are none."""

    interpreter: str  # with its version and kernels, such as "ai-edge-litert 2.4.1, xnnpack"
    outputs: tuple[Sample, ...] = ()
    failure: str = ""
    collected: dict[str, bytes] = field(default_factory=dict)
    timed_out: bool = False
