"""The verdict on one output, over all samples."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from farm.accuracy import excess, figures, suppressed, suspects
from farm.accuracy.envelope import Envelope
from farm.accuracy.suspects import Suspect
from farm.accuracy.values import comparable, is_discrete, parts, position, real
from farm.records.accuracy import AccuracyVerdict, MismatchKind, OutputRule, OutputVerdict
from farm.records.tensors import Tensor

# Between the tolerance and this multiple of it, an error is unusual but proves no fault.
SURELY_WRONG = 1.5
# A known fault is proved when it predicts this much of an error that is otherwise tolerable.
_PROOF_BITS = 16.0

SEVERITY: dict[AccuracyVerdict, int] = {"match": 0, "inconclusive": 1, "mismatch": 2}


@dataclass(frozen=True, eq=False)
class Pair:
    """One output on one sample."""

    expected: Tensor
    actual: Tensor | None
    envelope: Envelope
    suspects: tuple[Suspect, ...] = ()  # those that take more than this output to know


@dataclass(frozen=True)
class _Suspicion:
    """A known fault that fits an error which is otherwise tolerable."""

    kind: MismatchKind
    cause: str
    evidence_bits: float


@dataclass(frozen=True)
class Judged:
    output: OutputVerdict
    ratio: float | None = None  # the error as a share of its tolerance
    suspicion: _Suspicion | None = None


def judge(pairs: Sequence[Pair], rule: OutputRule, margin: float) -> Judged:
    """That of the worst sample."""
    own_rule = (rule.atol, rule.rtol) != (None, None) and pairs[0].expected.dtype != "string"
    excesses = excess.pooled([_excess(pair, rule if own_rule else None, margin) for pair in pairs])
    samples = []
    for index, (pair, found) in enumerate(zip(pairs, excesses, strict=True)):
        judged = _malformed(pair) or _measured(pair, found, own_rule)
        samples.append(replace(judged, output=replace(judged.output, sample=index)))
    worst = max(samples, key=lambda one: (SEVERITY[one.output.verdict], one.ratio or 0.0))
    return worst if worst.output.verdict == "mismatch" else _proved(samples) or worst


def _excess(pair: Pair, rule: OutputRule | None, margin: float) -> excess.Excess:
    if pair.actual is None or not comparable(pair.expected, pair.actual):
        return excess.Excess(0.0)
    if rule:
        return excess.overridden(pair.expected, pair.actual, rule)
    return excess.calibrated(pair.expected, pair.actual, pair.envelope, margin)


def _proved(samples: Sequence[Judged]) -> Judged | None:
    """A mismatch, if one kind of fault predicts enough of the errors of all samples together."""
    suspected = [(one.suspicion, one) for one in samples if one.suspicion]
    for suspicion, judged in sorted(suspected, key=lambda pair: -pair[0].evidence_bits):
        bits = sum(other.evidence_bits for other, _ in suspected if other.kind == suspicion.kind)
        if bits >= _PROOF_BITS:
            message = f"{suspicion.cause}. The model is noisy, but rounding would not do that."
            output = replace(
                judged.output, verdict="mismatch", kind=suspicion.kind, message=message
            )
            return replace(judged, output=output)
    return None


def _malformed(pair: Pair) -> Judged | None:
    expected, actual = pair.expected, pair.actual
    verdict: AccuracyVerdict = "mismatch"
    if actual is None:
        message = "is missing."
    elif actual.dtype != expected.dtype:
        message = f"is {actual.dtype}, not {expected.dtype}."
    elif actual.data.shape != expected.data.shape:
        message = f"has the shape {list(actual.data.shape)}, not {list(expected.data.shape)}."
        if not pair.envelope.steady_shape:
            verdict = "inconclusive"
            message += " On this input, rounding changes its shape on the desktop too."
    else:
        return None
    kind: MismatchKind | None = "shape" if verdict == "mismatch" else None
    return Judged(OutputVerdict(expected.name, verdict, kind, message))


def _measured(pair: Pair, found: excess.Excess, own_rule: bool) -> Judged:
    expected, actual, nature = pair.expected, pair.actual, pair.envelope.nature
    assert actual is not None
    output = _with_figures(expected, actual, nature.step, found)
    broken = _non_finite(expected, actual, output)
    if broken and broken.verdict == "mismatch":
        return Judged(broken)
    provable = nature.quantised and not (own_rule or nature.labels or is_discrete(expected))
    suspect = None
    if found.ratio > 1 or provable:
        suspect = suspects.best(expected, actual, pair.envelope, pair.suspects)
    # An unusual error that a known fault explains needs no benefit of the doubt.
    certain = own_rule or (suspect and suspects.is_convincing(suspect, actual))
    if found.ratio > (1.0 if certain else SURELY_WRONG):
        if suspect and suspect.kind == "drift" and not _mends(suspect, pair, found.index):
            suspect = None
        return Judged(_wrong(output, expected, actual, suspect), found.ratio)
    if (revived := suppressed.revived(expected, actual)) is not None:
        where = position(expected, int(revived.argmax()))
        message = (
            f"does not suppress {revived.sum():,} of the values that are -Inf in the reference; "
            f"the first is {actual.data[where]:.6g} at {list(where)}."
        )
        return Judged(OutputVerdict(expected.name, "mismatch", "drift", message, where=where))
    if found.ratio > 1:
        message = (
            f"is borderline: {found.limit} than on the desktop's healthy kernels, but too little "
            f"to call a fault ({_error(output, expected, actual)}). Judge it on more inputs, or "
            "set its tolerance in the suite."
        )
        output = replace(output, verdict="inconclusive", message=message)
    if broken or suspect is None or not provable:
        return Judged(broken or output, found.ratio)
    bits = suspects.evidence_bits(expected, actual, suspect.predicted, pair.envelope)
    return Judged(output, found.ratio, _Suspicion(suspect.kind, suspect.cause, bits))


def _mends(suspect: Suspect, pair: Pair, index: int) -> bool:
    """A factor that fits the large values may be beside the point, where a small one is wrong."""
    assert pair.actual
    tensors = (suspect.predicted, pair.expected, pair.actual)
    predicted, wanted, found = (real(one, slice(index, index + 1))[0] for one in tensors)
    return bool(abs(predicted - found) <= abs(wanted - found) / 2)


def _wrong(
    output: OutputVerdict, expected: Tensor, actual: Tensor, suspect: Suspect | None
) -> OutputVerdict:
    kind = suspect.kind if suspect else _plain_kind(expected, actual)
    message = f"{suspect.cause if suspect else 'is wrong'}: {_error(output, expected, actual)}."
    if output.max_error is not None and not is_discrete(expected):
        message += f" atol = {_rounded_up(output.max_error):g} would have passed."
    return replace(output, verdict="mismatch", kind=kind, message=message)


def _with_figures(
    expected: Tensor, actual: Tensor, step: float, found: excess.Excess
) -> OutputVerdict:
    where = position(expected, found.index) if found.ratio else None
    output = OutputVerdict(expected.name, "match", where=where, tolerance=found.tolerance)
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


def _non_finite(expected: Tensor, actual: Tensor, output: OutputVerdict) -> OutputVerdict | None:
    """NaN and Inf never pass, except a -Inf that both sides use to mask some values."""
    if expected.data.dtype.kind not in "fc":
        return None
    wrong = unusable = finite = first = 0
    for part in parts(expected):
        wanted, found = real(expected, part), real(actual, part)
        usable = np.isfinite(wanted) | (np.isneginf(wanted) & np.isneginf(found))
        broken = np.isfinite(wanted) & ~np.isfinite(found)
        if not wrong and broken.any():
            first = part.start + int(broken.argmax())
        wrong += int(broken.sum())
        unusable += int((~usable).sum())
        finite += int(np.isfinite(wanted).sum())
    size = expected.data.size
    if wrong:
        where = position(expected, first)
        message = (
            f"has NaN or Inf in {wrong:,} of {size:,} values, where the reference has none; the "
            f"first is {actual.data[where]} at {list(where)}. No tolerance would have passed."
        )
        return OutputVerdict(expected.name, "mismatch", "non-finite", message, where=where)
    if unusable or (size and not finite):
        message = (
            f"has NaN or Inf in {unusable or size:,} of {size:,} values on the desktop itself, so "
            "there is nothing to compare them with. Check the model, and the range of its inputs."
        )
        return replace(output, verdict="inconclusive", kind="non-finite", message=message)
    return None


def _plain_kind(expected: Tensor, actual: Tensor) -> MismatchKind:
    """Zeros, if that is what most of the wrong values are."""
    if is_discrete(expected):
        return "drift"
    lost = total = 0.0
    for part in parts(expected):
        found = np.nan_to_num(real(actual, part), posinf=0, neginf=0)
        squares = (np.nan_to_num(real(expected, part), posinf=0, neginf=0) - found) ** 2
        lost, total = lost + squares[found == 0].sum(), total + squares.sum()
    return "zeros" if lost > 0.9 * total else "drift"


def _error(output: OutputVerdict, expected: Tensor, actual: Tensor) -> str:
    where = output.where or ()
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


def _rounded_up(value: float) -> float:
    """To two digits, so that the figure can be pasted into a suite and passes there."""
    if not 1e-300 < value < math.inf:
        return value
    unit = 10.0 ** (math.floor(math.log10(value)) - 1)
    return float(f"{(math.floor(value / unit) + 1) * unit:.2g}")
