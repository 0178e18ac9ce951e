"""The policy: one function from a result, its baseline and the suite's rules to findings."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from farm.policy import budgets
from farm.policy.budgets import EarlierBudgets
from farm.policy.rules import Rules
from farm.records.comparisons import Comparison
from farm.records.datasets import InputsCompared, SampleChanges
from farm.records.findings import Assessment, BudgetCheck, Doubt, Excuse, Finding, FindingKind
from farm.records.incidents import ChangeKind
from farm.records.metrics import DELEGATED, LATE, LATENCY, METRICS, SUSTAINED, THROTTLE
from farm.records.results import RAN, Result

_STATUS_RANKS = ("unsupported", "fallback", "undisclosed", "ok")
_BROKEN = ("crashed", "timeout")
_LOSSES: tuple[ChangeKind, ...] = ("non-finite", "constant", "delegation")
# The findings that an expected failure covers. It excuses no regression and no broken budget.
_EXPECTABLE = (*_BROKEN, "mismatch", "non-finite", "constant", "lost delegation", "lost quality")
_CHANGE_KINDS: dict[FindingKind, ChangeKind] = {
    "crashed": "crash",
    "timeout": "crash",
    "lost delegation": "delegation",
}


@dataclass(frozen=True)
class Baseline:
    """What a result is held against."""

    # `base`: the other side of a check. `history`: the last good night. `run`: any other run.
    source: Literal["base", "history", "run"] = "history"
    result: Result | None = None
    comparisons: Mapping[str, Comparison] = field(default_factory=dict)  # by metric
    budgets: EarlierBudgets = EarlierBudgets()
    # In history each failure has a last good result of its own, and only those listed are new.
    before_failures: Mapping[ChangeKind, Result] = field(default_factory=dict)
    accepted: Mapping[ChangeKind, int] = field(default_factory=dict)  # the incident of each
    # For a changed model in a check: how far its outputs moved, or why that is not known.
    output_change: float | str | None = None
    inputs_compared: InputsCompared | None = None
    sample_changes: SampleChanges | None = None

    def before(self, kind: ChangeKind) -> Result | None:
        return self.before_failures.get(kind) if self.source == "history" else self.result


def assess(head: Result, rules: Rules, baseline: Baseline = Baseline()) -> Assessment:
    in_check = baseline.source == "base"
    if head.status == "not-run":
        return Assessment(advisory=in_check and bool(rules.advisory))
    comparisons = _comparisons(head, baseline)
    checked = budgets.check(rules.budgets, head.metrics, baseline.budgets)
    checked = tuple(_kept_by_not_throttling(one, head) for one in checked)
    found = Assessment(
        budgets=checked if head.status in RAN else (),
        baseline_id=baseline.result.id if baseline.result else None,
        baseline=baseline.result.values if baseline.result else {},
        comparisons=comparisons,
        inputs_compared=baseline.inputs_compared,
        sample_changes=baseline.sample_changes,
        advisory=in_check and bool(rules.advisory),
    )
    if isinstance(baseline.output_change, float):
        found = replace(found, output_change_percent=baseline.output_change)
    findings = [
        *map(Finding, head.failures),
        *_losses(head, rules, baseline, comparisons),
        *_lost_quality(head),
        *_over_budget(head, found),
        *_regressions(head, found, baseline),
        *_moved_outputs(found, rules),
    ]
    findings = [replace(one, excuse=_excuse(one, head, rules, baseline)) for one in findings]
    amiss = head.status != "ok" or head.non_finite or any(f.kind in _EXPECTABLE for f in findings)
    accepted = (one.excuse for one in findings if one.excuse and one.excuse.kind == "accepted")
    return replace(
        found,
        findings=tuple(findings),
        doubts=tuple(_doubts(head, found, rules, baseline)),
        tolerated=(_expected(rules) if amiss else None) or next(accepted, None),
        notes=tuple(_notes(head, rules, baseline, bool(amiss))),
    )


def lost_delegation(
    head: Result, before: Result, rules: Rules, latency: Comparison | None
) -> Finding | None:
    """Whether the head runs less of the model where it was asked to than its baseline did."""
    if head.status not in _STATUS_RANKS or before.status not in _STATUS_RANKS:
        return None
    if _STATUS_RANKS.index(head.status) < _STATUS_RANKS.index(before.status):
        return Finding("lost delegation", detail=before.status)
    old, new = before.value(DELEGATED), head.value(DELEGATED)
    threshold = rules.thresholds.get(DELEGATED)
    if old is None or new is None or not (threshold and before.delegation and head.delegation):
        return None
    # A model that lost delegated operators has a smaller share, and no more work for the CPU.
    more_on_cpu = (head.delegation.left or 0) > (before.delegation.left or 0)
    other_model = head.provenance.model_sha256 != before.provenance.model_sha256
    worthwhile = other_model and latency and latency.verdict == "better" and not _is_wrong(head)
    if more_on_cpu and not worthwhile and METRICS[DELEGATED].is_regression(threshold, old, new):
        return Finding("lost delegation", DELEGATED, new, old)
    return None


def _kept_by_not_throttling(budget: BudgetCheck, head: Result) -> BudgetCheck:
    """A whole launch that never throttled has no `throttle_s`, but lasted for its full length."""
    never = SUSTAINED in head.metrics and THROTTLE not in head.metrics
    lasted_s = head.key.usage.sustain_s if never else None
    if lasted_s and (budget.metric, budget.bound) == (THROTTLE, "min") and budget.limit <= lasted_s:
        return replace(budget, kept=True)
    return budget


def _comparisons(head: Result, baseline: Baseline) -> dict[str, Comparison]:
    """A wrong output is never faster."""
    found = dict(baseline.comparisons)
    latency, before = found.get(LATENCY), baseline.result
    if latency and latency.verdict == "better" and _is_wrong(head):
        # It is surely not slower, which is all that a PR with a known mismatch has to show.
        known = before and head.wrong_outputs <= before.wrong_outputs
        message = "It took less time, but a wrong output is never faster."
        found[LATENCY] = replace(
            latency, verdict="same" if known else "inconclusive", message=message
        )
    return found


def _losses(
    head: Result, rules: Rules, baseline: Baseline, comparisons: Mapping[str, Comparison]
) -> Iterator[Finding]:
    """What the head no longer does."""
    for kind in _LOSSES:
        if (before := baseline.before(kind)) is None:
            continue
        lost = None
        if kind == "delegation":
            lost = lost_delegation(head, before, rules, comparisons.get(LATENCY))
        elif kind == "constant" and head.constant and before.constant is False:
            lost = Finding("constant")
        elif kind == "non-finite" and (before.non_finite is not None or before.constant is False):
            newly = head.non_finite_outputs - before.non_finite_outputs
            lost = Finding("non-finite") if newly else None
        if lost:
            yield replace(lost, baseline_run=None if baseline.source == "base" else before.run)


def _lost_quality(head: Result) -> Iterator[Finding]:
    if against := head.scoring and head.scoring.against:
        for name, compared in against.comparisons.items():
            if compared.verdict == "worse":
                yield Finding("lost quality", name, head.value(name), detail=against.delegate)


def _over_budget(head: Result, found: Assessment) -> Iterator[Finding]:
    """A budget is absolute: it does not matter whether the baseline kept to it."""
    for one in found.budgets:
        if one.kept is False:
            value = head.value(one.metric)
            yield Finding("over budget", one.metric, value, limit=one.limit, detail=one.bound)


def _regressions(head: Result, found: Assessment, baseline: Baseline) -> Iterator[Finding]:
    run = baseline.result.run if baseline.result and baseline.source != "base" else None
    for name, comparison in found.comparisons.items():
        if comparison.verdict == "worse" and name != DELEGATED:
            kind: FindingKind = "slower" if name == LATENCY else "regressed"
            yield Finding(kind, name, head.value(name), found.baseline.get(name), baseline_run=run)


def _moved_outputs(found: Assessment, rules: Rules) -> Iterator[Finding]:
    percent, limit = found.output_change_percent, rules.max_output_change_percent
    if percent is not None and limit is not None and percent > limit:
        yield Finding("outputs moved", value=percent, limit=limit)


def _doubts(head: Result, found: Assessment, rules: Rules, baseline: Baseline) -> Iterator[Doubt]:
    """Missing data is never a pass."""
    limited = {one.metric for one in found.budgets if one.kept is None} | (rules.asked - {THROTTLE})
    if head.key.usage.sustain_s:
        limited.add(SUSTAINED)
    if head.status in RAN:
        unmeasured = limited - head.metrics.keys() - (rules.asked & {DELEGATED})
        yield from (Doubt("unmeasured", name) for name in METRICS if name in unmeasured)
    in_check = baseline.source == "base"
    for name, comparison in found.comparisons.items():
        allowed = in_check and rules.may_be_slower and _is_time(name)
        # Without the base, nothing at all was compared, so no allowance covers that.
        if comparison.verdict == "inconclusive" and (
            not allowed or comparison.obstacle == "no base"
        ):
            yield Doubt("unconfirmed" if baseline.source == "history" else "unclear", name)
    if isinstance(baseline.output_change, str) and rules.max_output_change_percent is not None:
        yield Doubt("outputs")


def _excuse(finding: Finding, head: Result, rules: Rules, baseline: Baseline) -> Excuse | None:
    base = baseline.result if baseline.source != "history" else None
    if baseline.source == "base" and rules.advisory:
        return Excuse("advisory", rules.advisory)
    if finding.kind in _EXPECTABLE and (expected := _expected(rules)):
        return expected
    if incident := baseline.accepted.get(_change_kind(finding)):
        return Excuse("accepted", str(incident))
    if base is None:
        return None
    known_mismatch = finding.kind == "mismatch" and head.wrong_outputs <= base.wrong_outputs
    if known_mismatch or (finding.kind in _BROKEN and base.status in _BROKEN):
        return Excuse("not new", "mismatch" if known_mismatch else base.status)
    if finding.kind in ("slower", "regressed") and finding.metric:
        if _is_wrong(base) and not _is_wrong(head):
            return Excuse("wrong base")
        if baseline.source == "base" and rules.may_be_slower and _is_time(finding.metric):
            return Excuse("allowed")
    return None


def _change_kind(finding: Finding) -> ChangeKind:
    """The kind of change in history that a finding comes from."""
    if finding.kind in ("slower", "regressed") and finding.metric:
        return METRICS[finding.metric].kind
    return _CHANGE_KINDS.get(finding.kind, finding.kind)


def _expected(rules: Rules) -> Excuse | None:
    entry = rules.expected
    return Excuse("expected", entry.reason, entry.until) if entry and not rules.expired else None


def _notes(head: Result, rules: Rules, baseline: Baseline, amiss: bool) -> Iterator[str]:
    if (entry := rules.expected) and not amiss:
        yield f"The suite expects it to fail ({entry.reason}), but it ran and was not wrong."
    elif entry and rules.expired:
        yield f"It was expected to fail only until {entry.until} ({entry.reason})."
    if head.status == "unsupported" and rules.budgets:
        limited = " and ".join(dict.fromkeys(one.metric for one in rules.budgets))
        yield f"Its budget for {limited} checked nothing, since it could not run."
    base = baseline.result if baseline.source == "base" else None
    if base and head.status in RAN and base.status not in (head.status, "ok", "not-run"):
        yield f"The base's status was {base.status}, so there is no time to compare with."
    if base and base.status in RAN and head.scoring and not base.scoring:
        yield f"{head.scoring.dataset} does not fit the base's model, so only the head was scored."
    if isinstance(baseline.output_change, str):
        yield f"The outputs cannot be compared with the base's: {baseline.output_change}."
    timed = (one for name, one in baseline.comparisons.items() if not METRICS[name].scored)
    unclear = (one.verdict == "inconclusive" for one in timed)
    if base and base.status != "not-run" and rules.may_be_slower and any(unclear):
        yield "Its speed is not known, which holds nothing up, since it may be slower."


def _is_time(metric: str) -> bool:
    """Whether `allow_slower` covers the metric."""
    unit = METRICS[metric].unit
    return unit in ("ms", "s") or unit.endswith("/s") or metric == LATE


def _is_wrong(result: Result) -> bool:
    return bool(result.wrong_outputs or result.non_finite)
