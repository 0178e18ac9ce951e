"""What is particular to language models: their turns, and how two texts compare."""

import re
from dataclasses import dataclass

# A language model's one input, and its outputs for each prompt.
PROMPT = "prompt"
TEXT = "text"  # what it wrote greedily, in UTF-8
TOKENS = "tokens"  # that text, as the model's tokenizer splits it
OWN_SCORES = "own_scores"  # the log-probability that it gives each of those tokens
SCORES = "scores"  # the log-probability that it gives each token of the desktop's text
OUTPUTS = (TEXT, TOKENS, OWN_SCORES, SCORES)
PIECES = "pieces"  # only in a reference: the text of each token

JUDGED_TOKENS = 32  # the most that are written for each prompt when the text is judged


@dataclass(frozen=True)
class TurnSize:
    """The numbers of tokens in a timed turn, which prefills a prompt and decodes an answer."""

    prompt_tokens: int
    decode_tokens: int

    @property
    def name(self) -> str:
        """Stands in a case's key where other models have their signature."""
        return f"{self.prompt_tokens}+{self.decode_tokens}"

    @classmethod
    def named(cls, name: str) -> "TurnSize | None":
        found = re.fullmatch(r"(\d+)\+(\d+)", name)
        return cls(int(found[1]), int(found[2])) if found else None


@dataclass(frozen=True)
class TurnTimes:
    """The two parts of each timed turn of a launch."""

    size: TurnSize
    prefill_ns: tuple[int, ...]
    decode_ns: tuple[int, ...]


@dataclass(frozen=True)
class ScoredToken:
    """A token of the desktop's text, with the log-probability that each side gives it."""

    text: str
    desktop: float
    device: float | None  # None if the device's score is missing or not finite
    wrong: bool = False  # the two differ by more than the tolerance


@dataclass(frozen=True)
class TextComparison:
    """What the desktop and a device made of one prompt."""

    prompt: str
    desktop_text: str
    device_text: str
    tokens: tuple[ScoredToken, ...] = ()
    parts_at: int | None = None  # the index of the first token that differs
    firm: bool = False  # whether the desktop's choice there was beyond what noise can change
    max_error: float | None = None  # between the two scores of a token, in log-odds
    tolerance: float | None = None
