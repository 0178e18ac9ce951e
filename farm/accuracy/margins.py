"""Decisions, judged by their margins: close calls may differ on a device, and firm ones may not."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from farm.accuracy.noise import HEADROOM, SLIGHT, Excess
from farm.accuracy.values import Values

Labels = NDArray[Any]

# Stressed runs miss a few close calls. So firm decisions may differ by this share of the weight
# of the close calls, plus a tenth of one decision.
_MISSED_SHARE = 0.003
_LIGHT = 0.1


@dataclass(frozen=True, eq=False)
class Margins:
    """Which of one sample's decisions are firm, such as its labels, indices, flags or text."""

    firm: NDArray[np.bool_]
    weights: Values | None  # of each decision, at most 1; None if all count fully
    firm_limit: float
    total_limit: float

    def excess(self, wanted: Labels, found: Labels, resolution: float = 0.0) -> Excess:
        changed = np.asarray(wanted != found)
        if not changed.any():
            return Excess(0.0)
        wrong = changed & self.firm
        ratios = {
            "firm decisions differ": _weight(wrong, self.weights) / self.firm_limit,
            "too many decisions differ": _weight(changed, self.weights) / self.total_limit,
        }
        measure = max(ratios, key=ratios.__getitem__)
        return Excess(ratios[measure], measure, int((wrong if wrong.any() else changed).argmax()))

    def is_slight(self, wanted: Labels, found: Labels) -> bool:
        """Whether a change is too small to count as a fault."""
        whole = _weight(np.ones_like(self.firm), self.weights)
        return _weight(np.asarray(wanted != found), self.weights) <= SLIGHT * whole


def measured(
    centre: Labels,
    healthy: Sequence[Labels],
    stressed: Sequence[Labels],
    weights: Values | None = None,
) -> Margins:
    """A decision is firm if no run changed it, not even with the noise in front of it amplified."""
    firm = np.ones(centre.shape, bool)

    def changes(runs: Sequence[Labels]) -> list[float]:
        found = []
        for run in runs:
            changed = np.asarray(run != centre)
            firm[changed] = False
            found.append(_weight(changed, weights))
        return found or [0.0]

    usual, under_stress = changes(healthy), changes(stressed)
    firm_limit = _LIGHT + _MISSED_SHARE * _weight(~firm, weights)
    # Close calls may differ, but not many more of them than healthy noise turns.
    many = max(HEADROOM * max(usual), float(np.median(under_stress)))
    return Margins(firm, weights, firm_limit, firm_limit + many + min(HEADROOM, max(under_stress)))


def _weight(decisions: NDArray[np.bool_], weights: Values | None) -> float:
    return float(np.count_nonzero(decisions) if weights is None else weights[decisions].sum())
