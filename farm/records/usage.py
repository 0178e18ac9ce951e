"""How a case uses its model: in bursts, for minutes on end, or at a fixed rate."""

import re
from dataclasses import dataclass
from functools import lru_cache

MAX_SUSTAIN_S = 24 * 3600
MIN_RATE, MAX_RATE = 0.001, 10_000

_SECONDS = {"h": 3600, "m": 60, "s": 1}
_PART = re.compile(
    r"(\d{1,9}(?:\.\d+)?)\s*(h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)\s*"
)


@dataclass(frozen=True)
class Usage:
    """With neither field set, a case is measured in short bursts of inferences back to back."""

    sustain_s: float | None = None  # the length of its one long launch
    rate: float | None = None  # inferences a second

    @property
    def conditions(self) -> str:
        """The words of a case's key that give this usage a series of its own."""
        words = [f"sustain={spell_span(self.sustain_s)}"] if self.sustain_s else []
        if self.rate:
            words.append(f"rate={self.rate:.10g}")
        return " ".join(words)

    @property
    def label(self) -> str:
        words = [f"sustained {spell_span(self.sustain_s)}"] if self.sustain_s else []
        if self.rate:
            words.append(f"{self.rate:g} a second")
        return " at ".join(words)

    @staticmethod
    @lru_cache(maxsize=64)
    def of(conditions: str) -> "Usage":
        """The usage that a key's conditions stand for."""
        words = dict(word.split("=", 1) for word in conditions.split() if "=" in word)
        rate = float(words["rate"]) if "rate" in words else None
        return Usage(parse_span(words.get("sustain", "")), rate)


def parse_span(text: str) -> float | None:
    """The seconds in a span such as `90s`, `10 min` or `1h30m`, or None if it is not one."""
    text = text.strip().lower()
    if not text or _PART.sub("", text):
        return None
    return sum(float(number) * _SECONDS[unit[0]] for number, unit in _PART.findall(text))


def spell_span(seconds: float) -> str:
    """A span in the largest unit that gives a whole number, so that one span has one spelling."""
    unit = next((unit for unit, size in _SECONDS.items() if seconds % size == 0), "s")
    return f"{seconds / _SECONDS[unit]:.10g}{unit}"
