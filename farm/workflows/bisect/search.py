"""The search for the first bad build, whatever a build is. No I/O."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

Verdict = Literal["good", "bad", "skipped"]


@dataclass(frozen=True)
class Bounds:
    """The first bad build comes after `good`, and no later than `bad`.

    Those between the two were skipped. Without a `bad`, so were all after `good`.
    """

    good: int
    bad: int | None


def search(count: int, probe: Callable[[int], Verdict]) -> Bounds:
    """Build 0 is good. Each other is probed at most once, the last first: it may be good too."""
    good, bad = 0, None
    untried = list(range(1, count))
    while untried:
        index = untried[-1]
        if bad is not None:
            middle = (good + bad) / 2
            index = min(untried, key=lambda candidate: abs(candidate - middle))
        untried.remove(index)
        match probe(index):
            case "good":
                good, untried = index, [later for later in untried if later > index]
            case "bad":
                bad, untried = index, [earlier for earlier in untried if earlier < index]
    return Bounds(good, bad)
