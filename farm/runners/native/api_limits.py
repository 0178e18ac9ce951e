"""What a result says when a model needs more than LiteRT's CompiledModel API supports."""

from dataclasses import replace

from farm.records.cases import Case
from farm.records.launches import Measurement
from farm.records.models import Workload
from farm.runners.native import masks
from farm.runners.native.result import ResultFile
from farm.runners.runtimes import DEFAULT_ON_PHONES

_GROWING = "outputs whose shape is computed during the inference"
_RUNNING_STAGES = ("allocate", "invoke", "outputs", "warm-up", "timing", "unload")


def notes(case: Case, workload: Workload, result: ResultFile) -> tuple[str, ...]:
    """A note on the limits that the runner worked around, if there were any."""
    if case.runtime is None or case.runtime.api != "auto" or result.text("api") != "litert":
        return ()
    limits = [mask.hides for mask in masks.applied(case.delegate, case.runtime, workload)]
    if result.all("beyond-api"):
        limits.append(_GROWING)
    if not limits:
        return ()
    return (
        f"{_unsupported(limits)}, so the runner worked around it. "
        "An app may need the Interpreter API for this model.",
    )


def explained(
    failure: Measurement, case: Case, workload: Workload, result: ResultFile
) -> Measurement:
    """The failure, naming the limit and another runtime if it met one with no workaround."""
    if case.runtime is None or result.text("api") != "litert":
        return failure
    limits = []
    if result.stage == "load" and failure.status == "unsupported":
        hidden = masks.applied(case.delegate, case.runtime, workload)
        limits = [mask.hides for mask in masks.needed(workload) if mask not in hidden]
    elif (
        result.stage in _RUNNING_STAGES and case.runtime.api != "auto" and result.all("beyond-api")
    ):
        # XNNPACK does not check the size of the API's buffer, and writes past its end.
        overflowed = failure.status == "crashed" and case.delegate.kind == "xnnpack"
        if overflowed or failure.status == "unsupported":
            limits = [_GROWING]
    if not limits:
        return failure
    advice = f"The Interpreter API does: on a phone, use the runtime {DEFAULT_ON_PHONES}"
    if case.delegate.kind == "npu":
        advice += ", with another delegate."
    else:
        advice += ". Without `api`, the runner works around this limit on any device."
    message = f"{_unsupported(limits)}. {advice} ({failure.message})"
    return replace(failure, status="unsupported", message=message)


def _unsupported(limits: list[str]) -> str:
    return f"LiteRT's CompiledModel API does not support {' or '.join(dict.fromkeys(limits))}"
