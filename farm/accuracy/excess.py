"""An error as a share of its tolerance: up to 1, healthy kernels could have made it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from farm.accuracy.envelope import Envelope, softmax_weights
from farm.accuracy.values import Values, dot, finite_pieces, is_discrete, length
from farm.records.accuracy import OutputRule
from farm.records.tensors import Tensor

# Limits, in standard deviations of healthy noise.
_PEAK = 3.5  # of any one element, and more for each tenfold of elements:
_PEAK_PER_DECADE = 1.5
_SPREAD = 2.5  # of the root mean square over many elements; few elements get more
_BIAS = 4.0  # of the whole output's scale, and of a softmax's sum

_LEAST_GAIN = 0.01  # a smaller change of scale is left to the other limits
_JUMPED = 0.2  # the share of a jumpy output that may land anywhere
# fp16 noise has a heavy tail: this share of the elements may go this many times beyond the limit.
_FP16_TAIL_SHARE = 0.002
_FP16_TAIL_REACH = 4.0
_NARROWEST = 0.4  # the share of its deviation that a probability keeps on its way to 0 or 1
_MOST_POOLED = 3  # samples
_UNSEEN_FLIP = 0.7  # of the tolerance, so that three samples together exceed it, and two do not
_FEW_STEPS = 3  # this many quantisation steps are never too many


@dataclass(frozen=True)
class Excess:
    ratio: float
    limit: str = ""  # the one that the error comes closest to, in words
    index: int = 0  # of the element that is furthest beyond its tolerance
    tolerance: float | None = None  # of that element
    # Signed shares of the limits on bias, by their words. These add up over samples.
    biases: dict[str, float] = field(default_factory=dict)


def calibrated(expected: Tensor, actual: Tensor, envelope: Envelope, margin: float) -> Excess:
    """The tensors have one shape and type. `margin` widens every limit."""
    if not expected.data.size:
        return Excess(0.0)
    if envelope.nature.labels or is_discrete(expected):
        return _labels(expected, actual, envelope, margin)
    peak = _PEAK + _PEAK_PER_DECADE * math.log10(length(expected))
    sums = _Sums.of(expected, actual, envelope, margin, peak)
    count = max(1, sums.noisy)
    spread = math.sqrt(sums.squares / count) / (_SPREAD + 2 / math.sqrt(count))
    ratios, biases = {"most values are further off": spread}, {}
    if envelope.nature.jumpy and envelope.coarse and sums.disturbed:
        ratios["more values are far off"] = sums.outliers / max(1, _JUMPED * length(expected))
    else:
        furthest = sums.peak / peak
        if sums.outliers and envelope.coarse and not envelope.nature.quantised:
            rarity = sums.outliers / (_FP16_TAIL_SHARE * length(expected))
            furthest = min(furthest, max(rarity, furthest / _FP16_TAIL_REACH))
        ratios["some values are further off"] = furthest
        if envelope.coarse and sums.max_error > _FEW_STEPS * envelope.nature.step * 1.01:
            biases = _biases(sums, envelope, margin)
    ratios |= {limit: abs(ratio) for limit, ratio in biases.items()}
    limit = max(ratios, key=ratios.__getitem__)
    return Excess(ratios[limit], limit, sums.index, sums.deviation * peak, biases)


def pooled(samples: Sequence[Excess]) -> list[Excess]:
    """Each of an output's samples, with any bias that all of them share counted in full."""
    limits = {limit for sample in samples for limit in sample.biases}
    # Healthy kernels can lean one way on every sample too, so many samples prove no more than few.
    weight = math.sqrt(min(len(samples), _MOST_POOLED)) / len(samples)
    result = list(samples)
    for limit in sorted(limits):
        ratios = [sample.biases.get(limit, 0.0) for sample in samples]
        shared, index = abs(sum(ratios)) * weight, int(np.argmax(np.abs(ratios)))
        if shared > result[index].ratio:
            result[index] = replace(result[index], ratio=shared, limit=limit)
    return result


def overridden(expected: Tensor, actual: Tensor, rule: OutputRule) -> Excess:
    """By the suite's own rule, which is numpy's: |error| <= atol + rtol * |expected|."""
    worst = Excess(0.0, tolerance=rule.atol)
    for part, wanted, error in finite_pieces(expected, actual):
        allowed = (rule.atol or 0.0) + (rule.rtol or 0.0) * np.abs(wanted)
        ratios = np.abs(error) / allowed.clip(1e-100)
        if ratios[index := int(ratios.argmax())] > worst.ratio:
            worst = Excess(float(ratios[index]), "", part.start + index, float(allowed[index]))
    return worst


def _labels(expected: Tensor, actual: Tensor, envelope: Envelope, margin: float) -> Excess:
    wrong = np.asarray(expected.data != actual.data).reshape(-1)
    count = int(np.count_nonzero(wrong))
    allowed = 2.0 * envelope.flips * margin
    if envelope.nature.jumpy:
        # Among many decisions, some are close calls that no healthy run happened to turn.
        allowed += min(2.0, wrong.size / 5) + wrong.size / 1e3 if envelope.coarse else 0.0
        allowed += wrong.size / 1e5
    # Such a close call is rare, so one at the same place in every sample is none.
    unseen = np.flatnonzero(wrong & envelope.steady_labels) if envelope.steady_labels.size else ()
    biases = {f"value {at} differs in more samples": _UNSEEN_FLIP for at in unseen}
    ratio = count / max(allowed, 0.5)
    return Excess(ratio, "more values differ", int(wrong.argmax()), None, biases)


def _biases(sums: "_Sums", envelope: Envelope, margin: float) -> dict[str, float]:
    """Rounding is unbiased and keeps a softmax's sum, which most faults do not."""
    scores = {}
    if sums.signal:
        deviation = math.hypot(envelope.gain, _LEAST_GAIN, sums.gain_floor) * margin
        scores["its scale is further off"] = sums.overlap / sums.signal / deviation
    if envelope.total is not None:
        # No margin: however noisy its logits are, a softmax loses only the rounding of its results.
        rounding = envelope.nature.step * math.sqrt(sums.changed) / 2
        deviation = math.hypot(max(envelope.total, rounding), _LEAST_GAIN / 2)
        scores["its sum is further off"] = sums.total / deviation
    return {limit: score / _BIAS for limit, score in scores.items()}


def _along_softmax(deviation: Values, wanted: Values, error: Values, step: float) -> Values:
    """The way to 0 or 1 is short in probability but long in logits, where the noise is."""
    start, end = (softmax_weights(chance, step) for chance in (wanted, wanted + error))
    narrowed: Values = np.maximum(deviation * np.sqrt(end / start).clip(_NARROWEST, 1), step)
    return narrowed


@dataclass
class _Sums:
    """One pass over an output. A score is an error in standard deviations."""

    peak: float = 0.0  # the largest score,
    index: int = 0  # its place,
    deviation: float = 0.0  # and the deviation there
    outliers: int = 0  # scores beyond the limit for one element
    squares: float = 0.0  # of the other scores
    noisy: int = 0  # elements that are not zero on both sides
    changed: int = 0
    max_error: float = 0.0
    signal: float = 0.0
    overlap: float = 0.0
    total: float = 0.0
    gain_variance: float = 0.0

    @classmethod
    def of(
        cls, expected: Tensor, actual: Tensor, envelope: Envelope, margin: float, peak: float
    ) -> "_Sums":
        sums = cls()
        for part, wanted, error in finite_pieces(expected, actual):
            deviation = envelope.deviations(part).astype(np.float64) * margin
            if envelope.total is not None:
                deviation = _along_softmax(deviation, wanted, error, envelope.nature.step)
            deviation += actual.resolution / 2
            scores = np.abs(error) / deviation
            index = int(scores.argmax())
            if scores[index] > sums.peak or not part.start:
                sums.peak, sums.index = float(scores[index]), part.start + index
                sums.deviation = float(deviation[index])
            inliers = scores[scores <= peak]
            sums.outliers += scores.size - inliers.size
            sums.squares += dot(inliers, inliers)
            sums.noisy += int(np.count_nonzero((wanted != 0) | (error != 0)))
            sums.changed += int(np.count_nonzero(error))
            sums.max_error = max(sums.max_error, float(np.abs(error).max()))
            sums.signal += dot(wanted, wanted)
            sums.overlap += dot(wanted, error)
            sums.total += float(error.sum())
            sums.gain_variance += dot(wanted * deviation, wanted * deviation)
        return sums

    @property
    def gain_floor(self) -> float:
        """How far independent errors alone would move the scale."""
        return math.sqrt(self.gain_variance) / self.signal / 2

    @property
    def disturbed(self) -> bool:
        """Whether there is noise at all. A lone jump among exact values is not rounding's work."""
        return self.changed > self.outliers
