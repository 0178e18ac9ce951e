"""What a replay is held against: the baseline of the result that it repeats."""

from dataclasses import replace

from farm.records.metrics import LATENCY
from farm.records.results import Result
from farm.reports import units
from farm.reports.ranking import counts
from farm.store import Store, incidents, results


def attach_baseline(store: Store, original: Result, run_id: int) -> list[str]:
    """Store the baseline with the replay on the original's device, and return notes for the run.

    The two were not measured in turn, so the comparison is shown and makes no finding.
    """
    baseline = _baseline(store, original)
    replays = results.of_run(store, run_id, original.key.device, profiles=False)
    if not (baseline and replays):
        return []
    replay = replays[0]
    found = replace(replay.assessment, baseline_id=baseline.id, baseline=baseline.values)
    results.save_assessments(store, [replace(replay, assessment=found)])
    if not (counts(baseline) and counts(replay)):
        return []
    now, before = replay.value(LATENCY), baseline.value(LATENCY)
    return [
        f"Its latency is {units.duration(now)}, and its baseline in run {baseline.run} had "
        f"{units.duration(before)}: {units.versus(now, before)}. `farm check` gives a verdict."
    ]


def _baseline(store: Store, original: Result) -> Result | None:
    """Results of the first release do not name their baseline, so it is looked up for them."""
    if original.assessment.baseline_id:
        return results.get(store, original.assessment.baseline_id)
    if original.side == "head":
        for other in results.of_run(store, original.run, original.key.device, profiles=False):
            if other.side == "base" and other.key == original.key:
                return other
    if not original.findings:
        return original
    for known in incidents.tracked(store, original.key.device):
        if known.change.key == original.key and known.good and known.good.result_id < original.id:
            return results.get(store, known.start_id or known.good.result_id)
    return None
