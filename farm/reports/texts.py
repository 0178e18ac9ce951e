"""A language model's two texts as the report shows them: where they part, and by how much."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from farm.records.texts import ScoredToken, TextComparison

_MOST_SHOWN = 8


@dataclass(frozen=True)
class ShownText:
    number: int
    prompt: str
    desktop: list[tuple[ScoredToken, bool]]  # each with whether the texts have parted by then
    shared: str  # the device's text up to where they part
    rest: str
    remark: str


def shown(texts: Sequence[TextComparison]) -> list[ShownText]:
    """The prompts with the worst results, in their own order."""
    numbered = list(enumerate(texts, 1))
    worst = sorted(numbered, key=lambda one: (not one[1].firm, -(one[1].max_error or 0)))
    return [_shown(*one) for one in sorted(worst[:_MOST_SHOWN], key=lambda one: one[0])]


def probabilities(token: ScoredToken) -> str:
    device = "no score" if token.device is None else _percent(token.device)
    return f"{_percent(token.desktop)} on the desktop, and {device} on the device"


def _shown(number: int, one: TextComparison) -> ShownText:
    at = len(one.tokens) if one.parts_at is None else one.parts_at
    before = "".join(token.text for token in one.tokens[:at])
    shared = before if one.device_text.startswith(before) else ""
    desktop = [(token, place >= at) for place, token in enumerate(one.tokens)]
    rest = one.device_text[len(shared) :]
    return ShownText(number, one.prompt, desktop, shared, rest, f"{_parting(one)} {_errors(one)}")


def _parting(one: TextComparison) -> str:
    if one.parts_at is None:
        return "The texts are the same."
    if one.parts_at >= len(one.tokens):
        return "The device went on where the desktop stopped."
    token, call = one.tokens[one.parts_at], "was firm" if one.firm else "was a close call"
    return (
        f"They part at token {one.parts_at + 1}, where the desktop's choice {call}: "
        f"{token.text!r} has {probabilities(token)}."
    )


def _errors(one: TextComparison) -> str:
    if one.max_error is None:
        return ""
    return f"The largest error is {one.max_error:.2g}, and the tolerance {one.tolerance:.2g}."


def _percent(score: float) -> str:
    return f"{100 * math.exp(min(score, 0)):.3g}%"
