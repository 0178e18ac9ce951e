"""The timed loop of a launch: its step in the plan, and its lines in the result file."""

import math
from array import array
from dataclasses import replace
from itertools import accumulate

from farm.records.launches import (
    DEFAULT_LAUNCH_S,
    DEFAULT_MAX_ITERATIONS,
    LaunchKind,
    Measurement,
    Sizing,
    Timeline,
)
from farm.records.usage import Usage
from farm.runners.native.engines import Line
from farm.runners.native.result import ResultFile

MAX_RECORDED = 5_000_000  # times of one launch; a longer one is sampled evenly, and says so
_PROFILED_ITERATIONS = 50  # at most, when the suite gives a number


def step(kind: LaunchKind, sizing: Sizing, usage: Usage) -> Line:
    warmup_ns = round(sizing.warmup_s * 1e9)
    if kind == "profiled":
        # A profile needs only the operators' means, so it stays short however long timing is.
        duration_ns = round(min(sizing.duration_s, DEFAULT_LAUNCH_S) * 1e9)
        counts = (min(sizing.iterations or 0, _PROFILED_ITERATIONS), DEFAULT_MAX_ITERATIONS)
        return ("profile", warmup_ns, duration_ns, *counts, MAX_RECORDED, 0)
    duration_ns = round(sizing.planned_s(usage) * 1e9)
    # Rounding up keeps a whole number of ticks from gaining one more just before the end.
    period_ns = math.ceil(1e9 / usage.rate) if usage.rate else 0
    if kind == "sustained":
        return ("sustain", 0, duration_ns, 0, 0, MAX_RECORDED, period_ns)
    most = 0 if sizing.launch_s or usage.rate else DEFAULT_MAX_ITERATIONS
    return ("time", warmup_ns, duration_ns, sizing.iterations or 0, most, MAX_RECORDED, period_ns)


def read(measured: Measurement, result: ResultFile, kind: LaunchKind, usage: Usage) -> Measurement:
    """The measurement with its times. Raises ValueError if the result lacks any of them."""
    if not (samples := array("q", result.each_number("samples"))):
        raise ValueError("it has no times")
    inferences = max(result.numbers("inferences"), default=len(samples))
    measured = replace(measured, warmup_ns=result.numbers("warmup"))
    if inferences > len(samples):
        note = (
            f"A launch records about {MAX_RECORDED:,} inferences at most. This one ran its full "
            "length, and its times are an even sample of all its inferences."
        )
        measured = replace(measured, notes=(*measured.notes, note))
    if usage.rate:
        ticks, on_time = result.numbers("ticks")
        measured = replace(measured, ticks=ticks, late_ticks=ticks - on_time)
    if kind != "sustained":
        return replace(measured, samples_ns=tuple(samples))
    starts = array("q", accumulate(result.each_number("starts")))
    if len(starts) != len(samples):
        raise ValueError(f"it has {len(starts)} starts for {len(samples)} times")
    began_ns, ended_ns, interrupted = result.numbers("span")
    timeline = Timeline(began_ns, ended_ns, inferences, bool(interrupted), starts)
    return replace(measured, samples_ns=samples, timeline=timeline)
