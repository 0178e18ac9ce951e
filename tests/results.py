"""Results made by hand, with the fields of all of their parts given side by side."""

from dataclasses import fields, replace

from farm.policy.assessing import Baseline, assess
from farm.policy.rules import Rules
from farm.records.comparisons import Comparison
from farm.records.findings import Excuse
from farm.records.metrics import DELEGATED, LATENCY, METRICS, Estimate
from farm.records.results import RAN, Provenance

_VERDICTS = {"slower": "worse", "faster": "better"}


def speed(verdict, *figures, **details):
    """A comparison of latency: a verdict as outputs spell it, then the change and its interval."""
    return Comparison(_VERDICTS.get(verdict, verdict), *figures, **details)


def changed(result, speed=None, excuse="", skipped=False, **given):
    """The result with these metrics, parts of its provenance and own fields.

    A metric is a number, an Estimate, or None to leave it out. With `speed`, the real policy
    assesses the result as the head of a check, and `excuse` then covers all of its findings.
    """
    metrics = {**result.metrics, **{name: given.pop(name) for name in METRICS if name in given}}
    used = {one.name: given.pop(one.name) for one in fields(Provenance) if one.name in given}
    result = replace(result, **given, provenance=replace(result.provenance, **used))
    if result.delegation and result.delegation.share is not None:
        metrics[DELEGATED] = 100 * result.delegation.share
    metrics = {
        name: value if isinstance(value := metrics[name], Estimate) else Estimate(value)
        for name in METRICS
        if metrics.get(name) is not None and result.status in RAN
    }
    result = replace(result, metrics=metrics)
    found = result.assessment
    if speed:
        found = assess(result, Rules(), Baseline("base", comparisons={LATENCY: speed}))
    if excuse:
        findings = replace(result, assessment=found).findings
        excused = (replace(one, excuse=Excuse("recorded", excuse)) for one in findings)
        found = replace(found, findings=tuple(excused))
    return replace(result, assessment=replace(found, skipped=skipped or found.skipped))
