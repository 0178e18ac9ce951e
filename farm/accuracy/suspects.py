"""Known faults, each of which predicts an output.

A prediction that fits far better than the reference names the cause of a mismatch. It can also
prove one inside a wide tolerance, since rounding does not land on a prediction by chance.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, permutations

import numpy as np

from farm.accuracy import figures
from farm.accuracy.envelope import Envelope
from farm.accuracy.values import comparable, finite_pieces, identical, is_discrete, squared_error
from farm.records.accuracy import MismatchKind
from farm.records.tensors import Tensor

_CLOSE = 0.2  # a prediction fits if it leaves this share of the error
_MANY = 8  # elements
_NAMING_BITS = 10.0  # of evidence, before an inexact fit is given as the cause
_MAX_REQUANTISED = 1 << 12  # elements
_MAX_REORDERED = 1 << 22  # elements; trying other orders copies the output


@dataclass(frozen=True, eq=False)
class Suspect:
    kind: MismatchKind
    cause: str  # follows the output's name
    predicted: Tensor
    # What the kernels that made the prediction give without the fault, if not the reference.
    faultless: Tensor | None = None


def best(
    expected: Tensor, actual: Tensor, envelope: Envelope, others: Sequence[Suspect]
) -> Suspect | None:
    """The first that fits: zeros, then `others`, then another order, then another scale."""
    error, step = _distance(expected, actual), envelope.nature.step
    if not error:
        return None
    # A prediction must leave only a small part of the error, and no more than noise explains.
    allowed = min(_CLOSE**2 * error, max(4 * envelope.energy, 1e-6 * error))

    def fits(suspect: Suspect) -> bool:
        predicted = suspect.predicted
        if predicted.data.shape != actual.data.shape or is_discrete(predicted) != is_discrete(
            actual
        ):
            return False
        if (left := _distance(predicted, actual)) > allowed:
            return False
        faultless = suspect.faultless
        if (
            faultless
            and comparable(faultless, actual)
            and left >= _CLOSE**2 * _distance(faultless, actual)
        ):
            return False
        if not left or suspect.kind not in ("stale", "permuted"):
            return True
        # Among several other results, one may well be close to a few values by chance.
        if step:
            return evidence_bits(expected, actual, predicted, envelope) >= _NAMING_BITS
        return actual.data.size >= _MANY or left <= 1e-4 * error

    own = chain(_reordered(expected, actual), _scaled(expected, actual))
    return next(filter(fits, chain(_zeroed(expected, actual), others, own)), None)


def is_convincing(suspect: Suspect, actual: Tensor) -> bool:
    """Whether a fit means something: few values can come close to anything by chance."""
    return actual.data.size >= _MANY or (
        suspect.kind != "drift" and identical(suspect.predicted, actual)
    )


def evidence_bits(expected: Tensor, actual: Tensor, predicted: Tensor, envelope: Envelope) -> float:
    """About how many coin tosses it would take to predict an output this much better.

    What rounding explains of the prediction's own error is free; so is the largest error, as one
    number is enough to fit a scale, or to fix the rest of a softmax.
    """
    step = envelope.nature.step or math.sqrt(envelope.energy / actual.data.size) / 4
    total = largest = 0.0
    pieces = zip(finite_pieces(expected, actual), finite_pieces(predicted, actual), strict=True)
    for (_, _, error), (_, _, left) in pieces:
        bits = np.log2(1 + np.abs(error) / step) - np.log2(1 + 2 * np.round(np.abs(left) / step))
        total, largest = total + float(bits.sum()), max(largest, float(bits.max()))
    return total - largest


def _distance(predicted: Tensor, actual: Tensor) -> float:
    if is_discrete(actual):
        return float(np.count_nonzero(predicted.data != actual.data))
    return squared_error(predicted, actual)


def _zeroed(expected: Tensor, actual: Tensor) -> Iterator[Suspect]:
    """Memory that was never written is zero bytes; a failed kernel may write the zero point."""
    if actual.dtype == "string":
        return
    size = actual.data.size
    for zero in {0, actual.zero_point}:
        written = actual.data.reshape(-1) != zero
        if not written.any():
            yield Suspect("zeros", "is all zeros", actual)
            return
        start, end = int(written.argmax()), size - int(written[::-1].argmax())
        del written
        if end < size:
            cause = f"is zero after the first {end:,} of its {size:,} values"
            yield Suspect("zeros", cause, _cleared(expected, slice(end, None), zero))
        if start:
            cause = f"is zero in the first {start:,} of its {size:,} values"
            yield Suspect("zeros", cause, _cleared(expected, slice(start), zero))
        yield from _zeroed_channels(expected, actual, zero)


def _zeroed_channels(expected: Tensor, actual: Tensor, zero: int) -> Iterator[Suspect]:
    shape = actual.data.shape
    for axis, count in enumerate(shape):
        if not 1 < count <= actual.data.size // _MANY or actual.data.size > _MAX_REORDERED:
            continue
        others = tuple(other for other in range(len(shape)) if other != axis)
        ours, theirs = ((t.data != zero).any(others, keepdims=True) for t in (expected, actual))
        if (lost := np.flatnonzero(ours & ~theirs)).size:
            more = f" and {lost.size - 1:,} more" * (lost.size > 1)
            cause = f"is zero at index {lost[0]}{more} of axis {axis}"
            yield Suspect(
                "zeros", cause, replace(expected, data=np.where(theirs, expected.data, zero))
            )


def _cleared(tensor: Tensor, part: slice, zero: int) -> Tensor:
    data = tensor.data.copy()
    data.reshape(-1)[part] = zero
    return replace(tensor, data=data)


def _reordered(expected: Tensor, actual: Tensor) -> Iterator[Suspect]:
    if not comparable(expected, actual) or not 1 < expected.data.size <= _MAX_REORDERED:
        return
    shape = expected.data.shape
    axes = [axis for axis, count in enumerate(shape) if count > 1]
    for order in list(permutations(axes))[1:] if len(axes) <= 4 else ():
        moved = np.moveaxis(expected.data, order, axes)
        cause = f"has the right values in the layout {list(moved.shape)}, axes {list(order)}"
        yield Suspect("permuted", cause, replace(expected, data=moved.reshape(shape)))
    if actual.dtype == "string":
        return
    # Sorted, any two large samples of one distribution look alike, so this must be nearly exact.
    order_found = np.argsort(actual.data, axis=None, kind="stable")
    shuffled = np.empty_like(expected.data, order="C")
    shuffled.reshape(-1)[order_found] = np.sort(expected.data, axis=None)
    predicted = replace(expected, data=shuffled)
    if _distance(predicted, actual) <= 1e-7 * _distance(expected, actual):
        yield Suspect("permuted", "has the right values in another order", predicted)


def _scaled(expected: Tensor, actual: Tensor) -> Iterator[Suspect]:
    if is_discrete(actual) or actual.data.size < 2:
        return
    gain = figures.measure(expected, actual).gain
    if abs(gain - 1) < 1e-3 or not gain:
        return
    cause = f"is the reference times {gain:.4g}"
    yield Suspect("drift", cause, replace(expected, scale=(expected.scale or 1.0) * gain))
    if expected.scale and expected.data.size <= _MAX_REQUANTISED:
        # Small quantised values change by less than a step, so the rounding has to be fitted too.
        gains = gain + np.linspace(-0.03, 0.03, 61)
        steps = np.outer(gains, expected.data.reshape(-1) - float(expected.zero_point)).round()
        errors = steps + expected.zero_point - actual.data.reshape(-1)
        nearest = steps[(errors**2).sum(axis=1).argmin()].reshape(expected.data.shape)
        yield Suspect("drift", cause, replace(expected, data=nearest, zero_point=0))
