"""Whether a result keeps to its budgets.

A verdict needs the metric's whole interval on one side of the limit. While the limit lies inside
the interval, the case keeps its last verdict, so that it does not flap from night to night.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from farm.records.findings import BudgetCheck
from farm.records.metrics import METRICS, Estimate

# The same files on the same device differ by about this share from one night to the next, which
# the launches of one night cannot show.
_BETWEEN_NIGHTS = 0.02


@dataclass(frozen=True)
class EarlierBudgets:
    """How a case stood with its budgets the last time."""

    checks: Sequence[BudgetCheck] = ()
    same_files: bool = False


def check(
    budgets: Sequence[BudgetCheck],
    metrics: Mapping[str, Estimate],
    earlier: EarlierBudgets = EarlierBudgets(),
) -> tuple[BudgetCheck, ...]:
    """The budgets, each with its verdict."""
    verdicts = {one.budget: one.kept for one in earlier.checks}
    return tuple(
        _checked(one, metrics[one.metric], verdicts.get(one.budget), earlier.same_files)
        if one.metric in metrics
        else one
        for one in budgets
    )


def _checked(
    budget: BudgetCheck, found: Estimate, was_kept: bool | None, same_files: bool
) -> BudgetCheck:
    metric = METRICS[budget.metric]
    if metric.scored:
        was_kept = None  # The same files get the same score, so it cannot flap.
    repeated = same_files and was_kept is not None and not metric.exact
    slack = _BETWEEN_NIGHTS * abs(found.value) if repeated else 0
    low = found.value if found.low is None else found.low
    high = found.value if found.high is None else found.high
    ends = {_keeps(budget, low - slack), _keeps(budget, high + slack)}
    if len(ends) == 1:
        return replace(budget, kept=ends.pop())
    kept = _keeps(budget, found.value) if was_kept is None else was_kept
    return replace(budget, kept=kept, close=True)


def _keeps(budget: BudgetCheck, value: float) -> bool:
    return value <= budget.limit if budget.bound == "max" else value >= budget.limit
