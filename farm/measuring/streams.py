"""What a trial does about streams: runners that cannot play one, and where an error appears."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from farm import runners
from farm.measuring import planning
from farm.models import workloads
from farm.records.accuracy import Accuracy
from farm.records.cases import Case
from farm.records.models import Stream, Workload
from farm.records.tensors import Sample

_GROWTH = 2  # An error builds up if it is this many times larger in the last quarter.


def workload(case: Case) -> Workload:
    """The case's workload, with only the first frames if its runner cannot play a stream."""
    whole = planning.workload(case)
    return whole if runners.abilities(case.runner.kind).streams else workloads.first_frames(whole)


def qualified(
    case: Case, accuracy: Accuracy, reference: Sequence[Sample], outputs: Sequence[Sample]
) -> Accuracy:
    """The verdict, with what there is to add about the case's streams."""
    whole = planning.workload(case)
    if workloads.is_streamed(whole) and not runners.abilities(case.runner.kind).streams:
        if accuracy.verdict != "match":
            return accuracy
        message = (
            f"The first frame agrees, but {case.runner.kind} cannot play a stream. Use the farm's "
            "runner, or set `frames = 1` to judge single frames."
        )
        return replace(accuracy, verdict="inconclusive", message=message)
    if whole.call.stream and accuracy.verdict == "mismatch":
        note = _build_up(whole.call.stream, accuracy, reference, outputs)
        return replace(accuracy, message=f"{accuracy.message} {note}".strip())
    return accuracy


def _build_up(
    stream: Stream, accuracy: Accuracy, reference: Sequence[Sample], outputs: Sequence[Sample]
) -> str:
    """A sentence about the first wrong output whose error grows along a stream, or nothing."""
    wrong = {one.name for one in accuracy.outputs if one.verdict == "mismatch"}
    for expected, found in zip(reference, outputs, strict=False):
        for ours, theirs in zip(expected, found, strict=False):
            if ours.name not in wrong - set(stream.last_only) or ours.spec != theirs.spec:
                continue
            if ours.dtype == "string" or ours.data.ndim < 2 or not ours.data.size:
                continue
            with np.errstate(all="ignore"):
                errors = np.abs(ours.data.astype(float) - theirs.data) * (ours.scale or 1)
            by_frame = errors.reshape(len(errors), -1).max(1)
            quarter = max(len(by_frame) // 4, 1)
            early, late = by_frame[:quarter].mean(), by_frame[-quarter:].mean()
            if late > _GROWTH * early:
                return (
                    f"The error of {ours.name!r} builds up over {len(by_frame)} frames, from "
                    f"{early:.2g} in the first quarter to {late:.2g} in the last."
                )
    return ""
