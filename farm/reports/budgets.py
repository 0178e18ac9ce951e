"""How much room a case has left in a budget."""

import math
from dataclasses import dataclass

from farm.records.findings import BudgetCheck
from farm.records.metrics import METRICS
from farm.reports import units

_TIGHT = 0.1  # of the limit


@dataclass(frozen=True)
class Room:
    check: BudgetCheck
    value: float | None  # None if the case did not measure the metric

    @property
    def left(self) -> float:
        """The distance to the limit, in the metric's unit. It is negative beyond the limit."""
        if self.value is None:
            return math.nan
        excess = self.value - self.check.limit
        return -excess if self.check.bound == "max" else excess

    @property
    def share(self) -> float:
        """What is left as a share of the limit."""
        return self.left / (abs(self.check.limit) or 1)

    @property
    def used(self) -> float:
        """The length of its bar, from 0 to 1."""
        return 0 if self.value is None else max(0, min(1, 1 - self.share))

    @property
    def state(self) -> str:
        if self.check.kept is None or self.value is None:
            return "unmeasured"
        if not self.check.kept:
            return "over-budget"
        return "tight" if self.check.close or self.share < _TIGHT else "kept"

    @property
    def tone(self) -> str:
        return {"over-budget": "bad", "kept": "good"}.get(self.state, "warn")

    @property
    def urgency(self) -> tuple[bool, float]:
        """A key that sorts broken budgets first, then unmeasured ones, then by the room left."""
        return self.check.kept is not False, -math.inf if self.value is None else self.share

    @property
    def terms(self) -> str:
        metric, side = METRICS[self.check.metric], "most" if self.check.bound == "max" else "least"
        space = "" if metric.in_points else " "
        return f"{metric.title} at {side} {self.check.limit:,g}{space}{metric.unit}"

    @property
    def words(self) -> str:
        if self.value is None:
            return "not measured"
        metric, size = METRICS[self.check.metric], abs(self.left)
        amount = f"{size:.3g} points" if metric.in_points else units.figure(metric, size)
        beyond = "over" if self.check.bound == "max" else "short"
        share = "" if metric.in_points else f" ({abs(self.share):.0%})"
        return f"{amount} {beyond if self.left < 0 else 'left'}{share}"
