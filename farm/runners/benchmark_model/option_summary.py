"""The summary with which benchmark_model_performance_options ends: a line for each option."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from farm.runners.benchmark_model import lines, timings

_THREADS = re.compile(r"cpu w/ (\d+) threads(?: \((xnnpack(?:-fp16)?)\))?")
_NNAPI_ACCELERATOR = re.compile(r"nnapi\((?!w/o)(.+)\)")


@dataclass(frozen=True)
class OptionRun:
    name: str  # as a case's delegate, such as `gpu-fp16` or `xnnpack-4t`
    kind: str
    timed: timings.Phase | None  # None if the program says that it failed


def read(texts: Sequence[str]) -> tuple[OptionRun, ...]:
    found = []
    for text in texts:
        if match := lines.OPTION_RUN.fullmatch(text):
            timed = timings.phase(match["figures"])
            if timed or match["figures"] == "failed!":
                found.append(OptionRun(*_name_and_kind(match["option"]), timed))
    return tuple(found)


def _name_and_kind(option: str) -> tuple[str, str]:
    if match := _THREADS.fullmatch(option):
        name = match[2] or "cpu"
        return name if match[1] == "1" else f"{name}-{match[1]}t", name.partition("-")[0]
    if option.startswith("gpu"):
        return "gpu-fp16" if "fp16" in option else "gpu", "gpu"
    if match := _NNAPI_ACCELERATOR.fullmatch(option):
        return f"nnapi-{match[1]}", "nnapi"
    kind = "hexagon" if option.startswith("dsp") else option.partition("(")[0]
    return kind, kind
