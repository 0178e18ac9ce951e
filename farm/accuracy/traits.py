"""What is known about the arithmetic behind an output before any noise has been measured."""

from dataclasses import dataclass


@dataclass(frozen=True)
class OutputTraits:
    """A format reads these from its graph. Those that it cannot read keep their defaults."""

    quantised: bool = False  # some of it is computed in integers
    decided: bool = False  # it follows an argmax, a top-k, a threshold or NMS
    step: float = 0.0  # between two neighbouring values, if it is or was quantised
    squashed: bool = False  # it comes from a sigmoid, a tanh or a softmax
