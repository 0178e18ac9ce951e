"""What can be said of one output on one sample without knowing its noise."""

import math
from dataclasses import replace

import numpy as np

from farm.accuracy import figures, suppressed
from farm.accuracy.noise import Excess
from farm.accuracy.values import finite_pieces, is_discrete, parts, position, real
from farm.records.accuracy import AccuracyVerdict, OutputRule, OutputVerdict
from farm.records.tensors import Tensor

SEVERITY: dict[AccuracyVerdict, int] = {"match": 0, "inconclusive": 1, "mismatch": 2}


def malformed(expected: Tensor, actual: Tensor | None, steady_shape: bool) -> OutputVerdict | None:
    """The verdict on an output that is missing, or has another type or shape."""
    if actual is None:
        message = "is missing."
    elif actual.dtype != expected.dtype:
        message = f"is {actual.dtype}, not {expected.dtype}."
    elif actual.data.shape != expected.data.shape:
        message = f"has the shape {list(actual.data.shape)}, not {list(expected.data.shape)}."
        if not steady_shape:
            message += " On this input, rounding changes its shape on the desktop too."
            return OutputVerdict(expected.name, "inconclusive", None, message)
    else:
        return None
    return OutputVerdict(expected.name, "mismatch", "shape", message)


def non_finite(expected: Tensor, actual: Tensor) -> OutputVerdict | None:
    """NaN and Inf never pass, except a -Inf for a value that the reference suppresses."""
    if expected.data.dtype.kind not in "fc":
        return None
    if (revived := suppressed.revived(expected, actual)) is not None:
        where = position(expected, int(revived.argmax()))
        message = (
            f"does not suppress {revived.sum():,} of the values that the reference does; the "
            f"first is {actual.data[where]:.6g} at {list(where)}."
        )
        return OutputVerdict(expected.name, "mismatch", "drift", message, where=where)
    low = suppressed.places(expected)
    wrong = unusable = first = 0
    for part in parts(expected):
        wanted, found = real(expected, part), real(actual, part)
        broken, unknown = np.isfinite(wanted) & ~np.isfinite(found), ~np.isfinite(wanted)
        if low is not None:
            broken &= ~low.reshape(-1)[part]
            unknown &= ~(np.isneginf(wanted) & (found <= np.finfo(actual.data.dtype).min))
        if not wrong and broken.any():
            first = part.start + int(broken.argmax())
        wrong, unusable = wrong + int(broken.sum()), unusable + int(unknown.sum())
    size = expected.data.size
    if wrong:
        where = position(expected, first)
        message = (
            f"has NaN or Inf in {wrong:,} of {size:,} values, where the reference has none; the "
            f"first is {actual.data[where]} at {list(where)}. No tolerance would have passed."
        )
        return OutputVerdict(expected.name, "mismatch", "non-finite", message, where=where)
    if unusable:
        message = (
            f"has NaN or Inf in {unusable:,} of {size:,} values on the desktop itself, so there "
            "is nothing to compare them with. Check the model, and the range of its inputs."
        )
        return OutputVerdict(expected.name, "inconclusive", "non-finite", message)
    return None


def beyond_rule(expected: Tensor, actual: Tensor, rule: OutputRule) -> Excess:
    """The error as a share of the suite's rule: |error| <= atol + rtol * |expected|."""
    worst = Excess(0.0, tolerance=rule.atol)
    for part, wanted, error in finite_pieces(expected, actual):
        allowed = (rule.atol or 0.0) + (rule.rtol or 0.0) * np.abs(wanted)
        ratios = np.abs(error) / allowed.clip(1e-100)
        if ratios[index := int(ratios.argmax())] > worst.ratio:
            worst = Excess(float(ratios[index]), "", part.start + index, float(allowed[index]))
    return worst


def with_figures(
    output: OutputVerdict, expected: Tensor, actual: Tensor, step: float
) -> OutputVerdict:
    if expected.dtype == "string":
        return output
    measured = figures.measure(expected, actual)
    return replace(
        output,
        max_error=measured.max_error,
        snr_db=measured.snr_db,
        cosine=measured.cosine,
        steps=round(measured.max_error / step, 2) if step else None,
    )


def error_in_words(output: OutputVerdict, expected: Tensor, actual: Tensor) -> str:
    """Where the output is furthest off, and by how much."""
    where = output.where or (0,) * expected.data.ndim
    place = f"at {list(where)} it is {_value(actual, where)}, not {_value(expected, where)}"
    if is_discrete(expected):
        count = np.count_nonzero(expected.data != actual.data)
        return f"{count:,} of {expected.data.size:,} values differ; {place}"
    steps = f" ({output.steps:g} quantisation steps)" if output.steps else ""
    return f"{place}; the largest error anywhere is {output.max_error:.3g}{steps}"


def _value(tensor: Tensor, where: tuple[int, ...]) -> str:
    value = tensor.data[where]
    if tensor.dtype == "string":
        return repr(value[:60].decode(errors="replace"))
    if is_discrete(tensor):
        return str(value)
    return f"{(int(value) - tensor.zero_point) * tensor.scale if tensor.scale else value:.6g}"


def rounded_up(value: float) -> float:
    """Rounds up to two digits, so that the figure passes when it is pasted into a suite."""
    if not 1e-300 < value < math.inf:
        return value
    unit = 10.0 ** (math.floor(math.log10(value)) - 1)
    return float(f"{(math.floor(value / unit) + 1) * unit:.2g}")
