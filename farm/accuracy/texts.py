"""The verdict on a language model's text. docs/methods/language-models.md explains the method."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from farm.accuracy.sensitivity import CONSTANT
from farm.accuracy.verdict import SURELY_WRONG
from farm.records import texts
from farm.records.accuracy import Accuracy, AccuracyVerdict, MismatchKind, OutputVerdict
from farm.records.tensors import Sample
from farm.records.texts import ScoredToken, TextComparison

Floats = NDArray[np.float64]

# All of these are in log-odds, the logarithm of p / (1 - p).
LEAST_NOISE = 0.3  # allows for fp16, which the desktop cannot show
_TOKEN_NOISES = 5  # One token's error may be so many times the noise,
_OVERALL_NOISES = 1.5  # and the root mean square of all errors so many times.
_BLUNTEST = 2.0  # A wider overall tolerance would let nonsense pass.

_SUREST = -1e-3  # A log-probability nearer to 0 is mostly rounding error.
_UNLIKELY = float(np.log(1e-3))  # The likeliest token is almost never less likely than this.
_LEAST_TOKENS = 4


@dataclass(frozen=True, eq=False)
class Continuation:
    """What one side made of one prompt."""

    text: str
    tokens: list[int]
    own_scores: Floats
    scores: Floats  # of the desktop's text
    pieces: list[str]  # the text of each token, which only the desktop gives

    @classmethod
    def of(cls, sample: Sample) -> "Continuation":
        data = {tensor.name: tensor.data for tensor in sample}
        return cls(
            data[texts.TEXT].tobytes().decode(errors="replace"),
            data[texts.TOKENS].tolist(),
            data[texts.OWN_SCORES].astype(float),
            data[texts.SCORES].astype(float),
            [piece.decode() for piece in data.get(texts.PIECES, ())],
        )


def log_odds(scores: ArrayLike) -> Floats:
    """On this scale, noise in the logits moves a sure token as far as a doubtful one."""
    capped: Floats = np.minimum(np.asarray(scores, float), _SUREST)
    return capped - np.log(-np.expm1(capped))


def noise(pairs: Sequence[tuple[ArrayLike, ArrayLike]]) -> float:
    """The typical difference between two healthy computations of the same scores."""
    errors = np.concatenate([[], *(log_odds(a) - log_odds(b) for a, b in pairs)])
    return max(_root_mean_square(errors[np.isfinite(errors)]), LEAST_NOISE)


def judge(
    prompts: Sequence[str],
    desktop: Sequence[Continuation],
    device: Sequence[Continuation],
    desktop_noise: float,
    tolerance: float | None = None,
) -> Accuracy:
    """`tolerance` is the suite's own for each token, which replaces both calibrated ones."""
    if not all(np.isfinite(one.scores).all() for one in desktop):
        message = "The desktop's own scores are NaN or Inf, so the model itself is at fault."
        return Accuracy("inconclusive", message, (_scores("inconclusive", "non-finite", message),))
    for_token = _TOKEN_NOISES * desktop_noise if tolerance is None else tolerance
    overall = _OVERALL_NOISES * desktop_noise if tolerance is None else tolerance
    # As for tensors, an error just beyond a calibrated tolerance proves no fault.
    margin = SURELY_WRONG if tolerance is None else 1
    sides = list(zip(desktop, device, strict=True))
    compared = tuple(
        _compare(prompt, *pair, for_token, margin)
        for prompt, pair in zip(prompts, sides, strict=True)
    )
    errors = np.concatenate([_errors(*pair) for pair in sides])
    errors = errors[np.isfinite(errors)]
    spread, worst = _root_mean_square(errors), float(errors.max(initial=0))
    found = Accuracy("match", texts=compared)
    if errors.size and for_token:
        found = replace(found, error_ratio=max(worst / for_token, spread / overall))

    def concluded(kind: MismatchKind | None, message: str, sample: int = 0) -> Accuracy:
        output = _scores("mismatch" if kind else "match", kind, message)
        output = replace(output, sample=sample, max_error=worst, tolerance=for_token)
        return replace(found, verdict=output.verdict, message=message, outputs=(output,))

    for number, (one, pair) in enumerate(zip(compared, sides, strict=True)):
        if fault := _fault(one, *pair, margin * for_token):
            return concluded(fault[0], f"Prompt {number + 1}: {fault[1]}", number)
    if spread > margin * overall:
        return concluded(
            "drift",
            f"The device's scores differ from the desktop's by {spread:.2g} log-odds overall, and "
            f"the tolerance is {overall:.2g}.",
        )
    if worst > for_token or spread > overall:
        message = (
            f"The scores differ by up to {worst:.2g} log-odds and by {spread:.2g} overall, against "
            f"tolerances of {for_token:.2g} and {overall:.2g}. That is unusual for a healthy back "
            "end, but too little to call a fault. Give more prompts, or set a tolerance."
        )
        return replace(found, verdict="inconclusive", message=message)
    doubt = _doubt(sides, errors.size, overall if tolerance is None else 0)
    constant = _is_constant(desktop)
    if doubt or constant:
        return replace(found, verdict="inconclusive", message=doubt or CONSTANT, constant=constant)
    parted = sum(one.parts_at is not None for one in compared)
    message = f"The texts part at a close call for {parted} of {len(compared)} prompts."
    ruled_out = (
        f"Among {errors.size} tokens, an error of {for_token:.2g} log-odds in one or of "
        f"{overall:.2g} overall would have been noticed."
    )
    return replace(concluded(None, message if parted else ""), ruled_out=ruled_out)


def choices_alike(
    ours: Sequence[Sequence[int]], theirs: Sequence[Sequence[int]]
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """For each pair of texts: how many choices of a token were the same, and how many count.

    Choices count up to the first that differs, since after it the two no longer see the same text.
    """
    pairs = list(zip(ours, theirs, strict=True))
    same = np.array([_shared_start(a, b) for a, b in pairs])
    # Two texts that are both empty agree in one choice, which is to stop.
    same += [not (a or b) for a, b in pairs]
    return same, same + [a != b for a, b in pairs]


def _shared_start(ours: Sequence[int], theirs: Sequence[int]) -> int:
    pairs = list(zip(ours, theirs, strict=False))
    return next((at for at, (a, b) in enumerate(pairs) if a != b), len(pairs))


def _scores(verdict: AccuracyVerdict, kind: MismatchKind | None, message: str) -> OutputVerdict:
    return OutputVerdict(texts.SCORES, verdict, kind, message)


def _root_mean_square(values: Floats) -> float:
    return float(np.sqrt(np.mean(values**2))) if values.size else 0.0


def _errors(desktop: Continuation, device: Continuation) -> Floats:
    """One for each token of the desktop's text. It is not finite where a score is missing."""
    if device.scores.shape != desktop.scores.shape:
        return np.full(desktop.scores.shape, np.nan)
    errors: Floats = np.abs(log_odds(device.scores) - log_odds(desktop.scores))
    return np.where(np.isfinite(device.scores), errors, np.nan)


def _compare(
    prompt: str, desktop: Continuation, device: Continuation, tolerance: float, margin: float
) -> TextComparison:
    errors = _errors(desktop, device)
    tokens = tuple(
        ScoredToken(piece, float(desktop.scores[at]), None, wrong=bool(device.scores.size))
        if np.isnan(error)
        else ScoredToken(
            piece, float(desktop.scores[at]), float(device.scores[at]), bool(error > tolerance)
        )
        for at, (piece, error) in enumerate(zip(desktop.pieces, errors, strict=False))
    )
    known = errors[np.isfinite(errors)]
    worst = float(known.max()) if known.size else None
    found = TextComparison(prompt, desktop.text, device.text, tokens, None, False, worst, tolerance)
    if device.text == desktop.text:
        return found
    at = _shared_start(desktop.tokens, device.tokens)
    # All other tokens together have the rest of the probability, so the lead is at least this.
    lead = log_odds(desktop.scores[at : at + 1])
    limit = margin * tolerance
    is_firm = (lead > limit).any() or ((lead > 0).any() and _own_gap(device, at) > limit)
    return replace(found, parts_at=at, firm=bool(is_firm))


def _own_gap(device: Continuation, at: int) -> float:
    """By how much the device's own scoring prefers the desktop's token to the one that it wrote."""
    is_scored = at < min(device.scores.size, device.own_scores.size)
    return float(device.scores[at] - device.own_scores[at]) if is_scored else 0.0


def _fault(
    compared: TextComparison, desktop: Continuation, device: Continuation, limit: float
) -> tuple[MismatchKind, str] | None:
    """`limit` is the error of one token from which it is surely wrong."""
    if not np.isfinite(device.scores).all():
        return "non-finite", "the device's scores are NaN or Inf."
    if device.scores.size not in (0, desktop.scores.size):
        counts = f"{device.scores.size} tokens, and the desktop into {desktop.scores.size}"
        return "shape", f"the device splits the desktop's text into {counts}."
    if (at := compared.parts_at) is not None:
        wrote = (
            f"the device wrote {_excerpt(device.text)}, and the desktop {_excerpt(desktop.text)}"
        )
        if compared.firm:
            token = compared.tokens[at]
            message = (
                f"{wrote}. They part at token {at + 1}, where the desktop gave {token.text!r} a "
                f"probability of {_percent(token.desktop)}."
            )
            if _own_gap(device, at) > limit:
                message += (
                    f" The device itself scores its choice at {_percent(device.own_scores[at])}, "
                    "so the fault is in its decoding, such as state left from an earlier prompt."
                )
            return "drift", message
        own = device.own_scores[at:]
        usual = np.median(desktop.scores) if desktop.scores.size else 0
        if own.size >= _LEAST_TOKENS and np.median(own) < _UNLIKELY < 2 * usual:
            return "drift", (
                f"{wrote}. The device's own scores say that its text is very unlikely, so its "
                "sampler does not pick the likeliest token."
            )
    for at, (token, error) in enumerate(
        zip(compared.tokens, _errors(desktop, device), strict=False)
    ):
        if error > limit and token.device is not None:
            return "drift", (
                f"the device gives token {at + 1} of the desktop's text, {token.text!r}, a "
                f"probability of {_percent(token.device)}, and the desktop "
                f"{_percent(token.desktop)}. Scores differ by up to {compared.max_error:.2g} "
                f"log-odds, and the tolerance is {compared.tolerance:.2g}."
            )
    return None


def _doubt(sides: Sequence[tuple[Continuation, Continuation]], scored: int, overall: float) -> str:
    """Why finding no fault is not yet a match."""
    if any(ours.scores.size and not theirs.scores.size for ours, theirs in sides):
        return "The device's runtime could not score the desktop's text. See the log."
    if scored < _LEAST_TOKENS:
        return (
            f"The desktop wrote only {scored} tokens, which is too few to judge. Give prompts that "
            "ask for more, with the model's chat template written out if it has one."
        )
    if overall > _BLUNTEST:
        return (
            "The model's scores vary so much on the desktop itself that a fault could hide among "
            "them. Export it with a finer quantisation, or set a tolerance."
        )
    return ""


def _is_constant(desktop: Sequence[Continuation]) -> bool:
    """Whether several prompts or steps all gave one token with one score, or all gave nothing."""
    steps = [step for one in desktop for step in zip(one.tokens, one.scores, strict=False)]
    return len(set(steps)) <= 1 and max(len(steps), len(desktop)) > 1


def _excerpt(text: str) -> str:
    return repr(text if len(text) <= 60 else f"{text[:60]}…")


def _percent(score: float) -> str:
    return f"{100 * np.exp(score):.3g}%"
