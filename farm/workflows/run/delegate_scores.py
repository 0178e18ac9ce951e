"""Holds each delegate of a run against the CPU on the labelled samples that both were scored on."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from farm.policy import comparing
from farm.policy.assessing import Baseline, assess
from farm.policy.budgets import EarlierBudgets
from farm.policy.rules import Rules
from farm.records.datasets import AgainstDelegate
from farm.records.metrics import AGREEMENT, METRICS
from farm.records.results import Result
from farm.records.suites import Suite
from farm.store import Store, devices, files, results
from farm.workflows import case_rules


def compare(store: Store, run_id: int, suite: Suite) -> list[str]:
    """Store each comparison with the findings from it. Returns notes. Harmless to repeat."""
    if not any(model.dataset for model in suite.models):
        return []
    groups = defaultdict(list)
    for result in results.of_run(store, run_id, profiles=False):
        if result.scoring and _scores(result):
            groups[replace(result.key, delegate="")].append(result)
    # Any delegate of a group could be the best, so every ordered pair has a share of false alarms.
    tests = sum(len(group) * (len(group) - 1) * len(_scores(group[0])) for group in groups.values())
    infos, notes = devices.known(store), []
    for key, group in groups.items():
        reference = max(group, key=lambda one: (one.key.delegate == "cpu", _scores(one)))
        rules_for = case_rules.on_device(store, suite, infos[key.device])
        for result in group:
            if result is reference or not result.scoring or result.scoring.against:
                continue
            rules = rules_for(result.key)
            if against := _against(store, reference, result, rules, tests):
                _save(store, results.get(store, result.id), against, rules)
            else:
                notes.append(
                    f"{key.title}: the scores of {result.key.delegate} could not be compared with "
                    f"those of {reference.key.delegate}, since their samples are no longer stored."
                )
    return notes


def _scores(result: Result) -> Sequence[float]:
    """Those against labels. Healthy kernels can disagree with each other without being worse."""
    scored = (name for name in METRICS if METRICS[name].scored and name != AGREEMENT)
    return [result.metrics[name].value for name in scored if name in result.metrics]


def _against(
    store: Store, reference: Result, result: Result, rules: Rules, tests: int
) -> AgainstDelegate | None:
    from farm.measuring import scoring
    from farm.models.datasets.samples import Samples

    base, head = (scoring.stored(store, one.id) for one in (reference, result))
    case = results.case(store, result.id)
    if not (base and head and case and case.model.dataset):
        return None
    compared = {
        name: comparing.of_samples(
            METRICS[name], rules.thresholds.get(name), base.totals.scores[name], score, tests
        )
        for name, score in head.totals.scores.items()
    }
    samples = Samples(case.model.dataset, partial(files.restore, store))
    return AgainstDelegate(reference.key.delegate, compared, scoring.changes(base, head, samples))


def _save(store: Store, result: Result, against: AgainstDelegate, rules: Rules) -> None:
    assert result.scoring
    result = replace(result, scoring=replace(result.scoring, against=against))
    # The verdicts on its budgets were reached when it was measured, and they stand.
    budgets = result.assessment.budgets
    found = assess(result, rules, Baseline(budgets=EarlierBudgets(budgets, True)))
    results.save(store, replace(result, assessment=replace(found, budgets=budgets)))
