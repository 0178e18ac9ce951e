"""More launches for a case whose budgets or thresholds the usual number does not settle."""

from farm.measuring import metrics
from farm.measuring.trial import Trial
from farm.policy import budgets
from farm.policy.rules import Rules
from farm.records.metrics import METRICS

_MOST_WHEN_CLOSE = 20  # more launches would hardly narrow the interval
_MOST_EXTRA_S = 120


def add(trial: Trial, rules: Rules) -> None:
    """Launch while a limited percentile has too few samples, or an interval holds a budget."""
    left_s: float = 0 if trial.case.key.usage.sustain_s else _MOST_EXTRA_S
    while trial.timed and _is_unsettled(trial, rules):
        left_s -= trial.timed[-1].duration_s
        if left_s < 0 or trial.time() is None:
            return


def _is_unsettled(trial: Trial, rules: Rules) -> bool:
    limited = {*(one.metric for one in rules.budgets), *rules.asked}
    if not limited or len(trial.timed) >= trial.held.suite.gate.max_launches:
        return False
    found = metrics.summarise(trial.timed, trial.exact_metrics)
    too_few = any(METRICS[name].percentile for name in limited - found.keys())
    if too_few and not trial.timed[0].measurement.mean_only:
        return True
    close = any(one.close for one in budgets.check(rules.budgets, found))
    return close and len(trial.timed) < _MOST_WHEN_CLOSE
