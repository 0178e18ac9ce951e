"""Any two runs side by side.

Their launches were not interleaved, so heat, age and a system update are part of every difference.
The policy therefore gets the cautious comparisons of `comparing.of_estimates`.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from farm.policy import comparing
from farm.policy.assessing import Baseline, assess
from farm.policy.rules import Rules
from farm.records.cases import CaseKey
from farm.records.metrics import LATENCY, METRICS, Threshold
from farm.records.results import Provenance, Result
from farm.records.runs import Outcome
from farm.reports import units
from farm.reports.ranking import counts
from farm.reports.summary import Verdict
from farm.store.series import inherited

_NAMED = 5  # cases that a note spells out


def compare(
    base: Outcome, head: Outcome, threshold_percent: float, heirs: Mapping[str, str] = {}
) -> Outcome:
    """The head's run, with the other's results as its base side and each case judged anew.

    `heirs` has the measured device that each imported one stands for.
    """
    before, after = (
        {_shared_key(result.key, heirs): result for result in side.heads if not result.skipped}
        for side in (base, head)
    )
    rules = Rules(thresholds={**Rules().thresholds, LATENCY: Threshold(threshold_percent)})
    judged = [_judge(before.get(key), result, rules) for key, result in after.items()]
    notes = [
        *_alone([result for key, result in before.items() if key not in after], base),
        *_alone([result for key, result in after.items() if key not in before], head),
    ]
    bases = [
        replace(result, key=after[key].key, side="base")
        for key, result in before.items()
        if key in after
    ]
    return Outcome(replace(head.run, notes=tuple(notes)), (*judged, *bases), head.devices)


def verdict(compared: Outcome) -> Verdict:
    speeds = Counter(head.speed.verdict for head in compared.heads if head.speed)
    tally = ", ".join(f"{amount:,} {word}" for word, amount in sorted(speeds.items(), reverse=True))
    reason = f"Speed: {tally}." if tally else "No case has a time that counts in both runs."
    if not any(result.side == "base" for result in compared.results):
        reason = "The runs share no case: a case is one model, delegate and runtime on one device."
        return Verdict("warn", "Nothing to compare", reason)
    if worse := sum(head.fails for head in compared.heads):
        return Verdict("bad", f"{units.count(worse, 'case looks', 'cases look')} worse", reason)
    if missing := sum(head.status == "not-run" for head in compared.heads):
        return Verdict("warn", f"{units.count(missing, 'case')} did not run", reason)
    if not speeds:
        return Verdict("warn", "No times to compare", reason)
    if speeds["inconclusive"]:
        noisy = any(head.speed and head.speed.low_percent is not None for head in compared.heads)
        return Verdict("warn", f"Too {'noisy' if noisy else 'few launches'} to tell", reason)
    return Verdict("good", "Nothing looks worse", reason)


def _shared_key(key: CaseKey, heirs: Mapping[str, str]) -> CaseKey:
    """Two runs can be compared whichever suites or paths they were of."""
    return replace(inherited(key, heirs), scope="")


def _judge(base: Result | None, head: Result, rules: Rules) -> Result:
    """The head as the policy sees it against the other run, without its own run's assessment."""
    comparisons = {}
    if base and counts(base) and counts(head):
        for name in (name for name in METRICS if name in base.metrics and name in head.metrics):
            limit, ends = rules.thresholds.get(name), (base.metrics[name], head.metrics[name])
            comparisons[name] = comparing.of_estimates(METRICS[name], limit, *ends)
    found = assess(head, rules, Baseline("run", base, comparisons))
    unclear = LATENCY in comparisons and comparisons[LATENCY].low is None
    notes = ["One run has too few launches for an interval."] if unclear else []
    if base and (differences := _differences(base.provenance, head.provenance)):
        notes.append(differences)
    # A metric that is too noisy to tell does not hide what the latency says.
    doubts = tuple(doubt for doubt in found.doubts if doubt.metric == LATENCY)
    return replace(head, assessment=replace(found, doubts=doubts, notes=tuple(notes)))


def _differences(base: Provenance, head: Provenance) -> str:
    if not (base.model_sha256 and head.model_sha256):
        return ""
    pairs = {
        "model": (base.model_sha256, head.model_sha256),
        "runtime": (base.runtime_sha256, head.runtime_sha256),
        "runner": (base.runner_sha256, head.runner_sha256),
        "inputs": (base.inputs_sha256, head.inputs_sha256),
        "system": (base.build, head.build),
    }
    changed = [name for name, (before, after) in pairs.items() if before != after]
    same = "The model, runtime, runner, inputs and system are the same."
    return f"Changed: {', '.join(changed)}." if changed else same


def _alone(results: list[Result], outcome: Outcome) -> list[str]:
    names = [
        f"{key.title} with {key.delegate} on {outcome.devices[key.device].serial}"
        for key in (result.key for result in results[:_NAMED])
    ]
    more = f" and {len(results) - _NAMED:,} more" if results[_NAMED:] else ""
    amount = units.count(len(results), "case is", "cases are")
    return [f"{amount} only in run {outcome.run.id}: {', '.join(names)}{more}."] if results else []
