"""Known faults, each of which predicts an output.

A cause is named only if its prediction fits far better than the reference does. A prediction that
fits to the last rounding step also proves a fault inside a wide tolerance, since noise does not
land on a prediction by chance.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, permutations

import numpy as np

from farm.accuracy.envelopes import Envelope
from farm.accuracy.noise import HEADROOM, SLIGHT, Noise
from farm.accuracy.views import Array, NumberView, as_table
from farm.records.accuracy import MismatchKind
from farm.records.tensors import Tensor

# Evidence is counted in coin tosses that it would take to predict the values as well.
CLEAR_BITS = 16.0
_CLOSE = 0.2  # a prediction fits if it leaves no more than this share of the error


@dataclass(frozen=True, eq=False)
class Cause:
    kind: MismatchKind
    words: str  # they follow the output's name
    predicted: Array  # as the output's view reads it
    fitted: int = 0  # the numbers in the prediction that were taken from the device's values
    # What the kernels that made the prediction give without the fault, if not the reference.
    faultless: Array | None = None


@dataclass(frozen=True)
class Diagnosis:
    """A cause that fits."""

    kind: MismatchKind
    words: str
    is_clear: bool  # whether it can be named as the cause of an error that is too large
    proof_bits: float = 0.0  # its evidence, if it leaves no error but rounding


def find(
    envelope: Envelope, wanted: Array, found: Array, actual: Tensor, others: Iterable[Cause]
) -> Diagnosis | None:
    """The first cause that fits: zeros, then `others`, then another order, then another scale."""
    view, noise = envelope.view, envelope.limits[0]
    if not (isinstance(view, NumberView) and isinstance(noise, Noise)):
        exact = (one for one in chain(others, _reordered(wanted)) if _is_exact(one, wanted, found))
        return next((Diagnosis(one.kind, one.words, True) for one in exact), None)
    # Memory that was never written is zero bytes; a failed kernel may write the zero point.
    zeros = {0.0, -actual.zero_point * actual.scale}
    zeroed = (one for zero in zeros for one in _zeroed(wanted, found, zero, view.stride))
    causes = chain(
        zeroed, others, _reordered(wanted), _shuffled(wanted, found), _scaled(wanted, found)
    )
    return next(filter(None, (_fit(one, noise, wanted, found) for one in causes)), None)


def _is_exact(cause: Cause, wanted: Array, found: Array) -> bool:
    """One label or flag equals another by chance, so it takes several different values."""
    is_equal = np.array_equal(cause.predicted, found) and not np.array_equal(wanted, found)
    return is_equal and len(np.unique(found)) > 1


def _fit(cause: Cause, noise: Noise, wanted: Array, found: Array) -> Diagnosis | None:
    if cause.predicted.shape != found.shape:
        return None
    if (np.isfinite(found) & np.isfinite(wanted) & ~np.isfinite(cause.predicted)).any():
        return None  # Differences from NaN count as 0 below, so it would fit any output.
    left, error = (np.nan_to_num(as_table(found - one)) for one in (cause.predicted, wanted))
    rivals = [error]
    if cause.faultless is not None:
        rivals.append(np.nan_to_num(found - cause.faultless))
    if _norm(left) >= _CLOSE * min(map(_norm, rivals)) or _norm(left) > HEADROOM * noise.norm:
        return None
    # Equal values are off in the same way, so each value counts once.
    _, distinct = np.unique(as_table(wanted), return_index=True)
    before, after = ((np.abs(one) / noise.rounding).flat[distinct] for one in (error, left))
    bits = np.sort(np.log2(1 + before) - np.log2(1 + 2 * after.round()))
    # One value is enough to fit a number, or to settle the rest of a softmax.
    evidence = float(bits[: -max(1, cause.fitted)].sum())
    is_clear = cause.kind == "zeros" or evidence >= CLEAR_BITS / 2
    is_exact = noise.is_rounding(left) and not noise.is_rounding(error)
    return Diagnosis(cause.kind, cause.words, is_clear, evidence if is_exact else 0.0)


def _norm(values: Array) -> float:
    return float(np.sqrt(np.square(values).sum()))


def _zeroed(wanted: Array, found: Array, zero: float, stride: int) -> Iterator[Cause]:
    written = found != zero
    if not written.any():
        yield Cause("zeros", "is all zeros", found)
        return
    flat, size = written.reshape(-1), found.size * stride
    start, end = int(flat.argmax()), flat.size - int(flat[::-1].argmax())
    places = np.arange(found.size).reshape(found.shape)
    if end < found.size:
        words = f"is zero after the first {end * stride:,} of its {size:,} values"
        yield Cause("zeros", words, np.where(places < end, wanted, zero))
    if start:
        words = f"is zero in the first {start * stride:,} of its {size:,} values"
        yield Cause("zeros", words, np.where(places >= start, wanted, zero))
    for axis, count in enumerate(found.shape):
        others = tuple(other for other in range(found.ndim) if other != axis)
        kept = written.any(others, keepdims=True)
        lost = np.flatnonzero((wanted != zero).any(others, keepdims=True) & ~kept)
        if lost.size and count < found.size:
            more = f" and {lost.size - 1:,} more" if lost.size > 1 else ""
            words = f"is zero at index {lost[0]}{more} of axis {axis}"
            yield Cause("zeros", words, np.where(kept, wanted, zero))


def _reordered(wanted: Array) -> Iterator[Cause]:
    axes = [axis for axis, count in enumerate(wanted.shape) if count > 1]
    for order in list(permutations(axes))[1:] if len(axes) <= 4 else ():
        moved = np.moveaxis(wanted, order, axes)
        words = f"has the right values in the layout {list(moved.shape)}, axes {list(order)}"
        yield Cause("permuted", words, moved.reshape(wanted.shape))
    yield Cause("permuted", "has the right values, shifted by one place", np.roll(wanted, 1))


def _shuffled(wanted: Array, found: Array) -> Iterator[Cause]:
    # Sorted, any two large samples of one distribution look alike, so this must be exact.
    if np.array_equal(np.sort(wanted, axis=None), np.sort(found, axis=None)):
        yield Cause(
            "permuted", "has the right values in another order", found, fitted=found.size // 2
        )


def _scaled(wanted: Array, found: Array) -> Iterator[Cause]:
    ours, theirs = np.nan_to_num(wanted), np.nan_to_num(found)
    if not ours.any():
        return
    gain = float((ours * theirs).sum() / np.square(ours).sum())
    if abs(gain - 1) > SLIGHT:
        yield Cause("drift", f"is the reference times {gain:.4g}", wanted * gain, fitted=1)
    if ours.squeeze().ndim > 1:
        others = tuple(range(ours.ndim - 1))
        overlaps, squares = (ours * theirs).sum(others), np.square(ours).sum(others)
        gains = np.divide(overlaps, squares, out=np.ones_like(squares), where=squares > 0)
        if (scaled := np.flatnonzero(np.abs(gains - 1) > SLIGHT)).size == 1:
            column = scaled[0]
            words = f"is the reference times {gains[column]:.3g} at index {column} of its last axis"
            factors = np.where(np.arange(gains.size) == column, gains, 1)
            yield Cause("drift", words, wanted * factors, fitted=1)
    if ours.std():
        gain = float(((ours - ours.mean()) * theirs).mean() / ours.var())
        offset = float(theirs.mean() - gain * ours.mean())
        if abs(offset) > SLIGHT * np.abs(ours).mean():
            times = f" times {gain:.3g}" if abs(gain - 1) > SLIGHT else ""
            words = f"is the reference{times} plus {offset:.3g}"
            yield Cause("drift", words, wanted * gain + offset, fitted=2)
