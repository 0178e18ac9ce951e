"""Any two runs side by side.

Their launches were not interleaved, so heat, age and a system update are part of every difference.
The policy therefore gets the cautious comparisons of `comparing.of_estimates`.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, get_args

from farm.policy import comparing
from farm.policy.assessing import Baseline, assess
from farm.policy.rules import Rules
from farm.records import fingerprints
from farm.records.cases import Case, CaseKey
from farm.records.metrics import LATENCY, METRICS, Threshold
from farm.records.results import RAN, Result
from farm.records.runs import Outcome
from farm.reports import summary, units
from farm.reports.ranking import counts
from farm.reports.summary import Verdict
from farm.store.series import inherited

Trend = Literal["new", "old", "mended"]
# Takes pairs of result ids, and gives the two cases of each pair whose cases differ.
CaseReader = Callable[[Sequence[tuple[int, int]]], Mapping[tuple[int, int], tuple[Case, Case]]]

_NAMED = 5  # cases that a note spells out
_PROVENANCE = {
    "model": "model_sha256",
    "runtime": "runtime_sha256",
    "runner": "runner_sha256",
    "inputs": "inputs_sha256",
    "system": "build",
}


@dataclass(frozen=True)
class ComparedRuns(Outcome):
    """One run, with another's results as its base side. Both tables go by a head's id."""

    trends: dict[int, Trend] = field(default_factory=dict)  # of the cases with trouble on a side
    differences: dict[int, str] = field(default_factory=dict)  # what changed, in a sentence


def compare(
    base: Outcome,
    head: Outcome,
    threshold_percent: float,
    heirs: Mapping[str, str] = {},
    read_cases: CaseReader = lambda pairs: {},
) -> ComparedRuns:
    """Judge each case of the head anew, against the base alone.

    `heirs` has the measured device that each imported one stands for.
    """
    before, after = (
        {_shared_key(result.key, heirs): result for result in side.heads if not result.skipped}
        for side in (base, head)
    )
    rules = Rules(thresholds={**Rules().thresholds, LATENCY: Threshold(threshold_percent)})
    cases = read_cases([(before[key].id, one.id) for key, one in after.items() if key in before])
    judged, bases, trends, differences = [], [], {}, {}
    for key, result in after.items():
        old = before.get(key)
        differences[result.id] = f"Run {base.run.id} does not have this case."
        if old:
            bases.append(replace(old, key=result.key, side="base"))
            differences[result.id] = _difference(old, result, cases.get((old.id, result.id)))
        judged.append(new := _judge(old, result, rules, differences[result.id]))
        if trend := _trend(old, new):
            trends[result.id] = trend
    notes = [
        *_alone([result for key, result in before.items() if key not in after], base),
        *_alone([result for key, result in after.items() if key not in before], head),
    ]
    run = replace(head.run, notes=tuple(notes), strict=False)
    return ComparedRuns(run, (*judged, *bases), head.devices, (), trends, differences)


def of_replay(
    baseline: Outcome, replay: Outcome, threshold_percent: float, read_cases: CaseReader
) -> tuple[ComparedRuns, Verdict]:
    """A replay against its baseline. What the replay found by itself stands."""
    compared = compare(baseline, replay, threshold_percent, read_cases=read_cases)
    own = {head.id: head for head in replay.heads}

    def merged(result: Result) -> Result:
        if result.side == "base":
            return result
        first, found = own[result.id], result.assessment
        added = [one for one in found.findings if one.kind not in first.failures]
        findings = (*first.findings, *added)
        return replace(
            result, assessment=replace(found, findings=findings, budgets=first.assessment.budgets)
        )

    compared = replace(compared, run=replay.run, results=tuple(map(merged, compared.results)))
    return compared, summary.verdict(replay) if replay.exit_code else verdict(compared)


def verdict(compared: ComparedRuns) -> Verdict:
    speeds = Counter(head.speed.verdict for head in compared.heads if head.speed)
    tally = ", ".join(f"{amount:,} {word}" for word, amount in sorted(speeds.items(), reverse=True))
    reason = f"Speed: {tally}." if tally else "No case has a time that counts in both runs."
    trends = Counter(compared.trends.values())
    if others := [f"{trends[word]:,} {word}" for word in get_args(Trend) if trends[word]]:
        reason += f" Failures: {', '.join(others)}."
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


def _judge(base: Result | None, head: Result, rules: Rules, difference: str) -> Result:
    """The head as the policy sees it against the other run, without its own run's assessment."""
    comparisons = {}
    if base and counts(base) and counts(head):
        for name in (name for name in METRICS if name in base.metrics and name in head.metrics):
            limit, ends = rules.thresholds.get(name), (base.metrics[name], head.metrics[name])
            comparisons[name] = comparing.of_estimates(METRICS[name], limit, *ends)
    found = assess(head, rules, Baseline("run", base, comparisons))
    unclear = LATENCY in comparisons and comparisons[LATENCY].low is None
    notes = ["One run has too few launches for an interval."] if unclear else []
    # A metric that is too noisy to tell does not hide what the latency says.
    doubts = tuple(doubt for doubt in found.doubts if doubt.metric == LATENCY)
    return replace(head, assessment=replace(found, doubts=doubts, notes=(*notes, difference)))


def _trend(base: Result | None, head: Result) -> Trend | None:
    if head.fails:
        return "new"
    if base is None or not _troubles(base):
        return None
    if _troubles(base) & _troubles(head) or head.findings:
        return "old"
    # Only outputs that were compared can show that a mismatch is gone.
    verified = head.accuracy is not None and head.accuracy.verdict == "match"
    return "mended" if head.status in RAN and (verified or not base.wrong_outputs) else None


def _troubles(result: Result) -> set[str]:
    """What is wrong with a result by itself, whatever its own run compared it with."""
    flags = {
        result.status: result.status in ("fallback", "unsupported"),
        "NaN or Inf": result.non_finite,
        "constant outputs": result.constant,
    }
    return {*result.failures, *(name for name, flag in flags.items() if flag)}


def _difference(base: Result, head: Result, cases: tuple[Case, Case] | None) -> str:
    """How the base went, if the head went otherwise, and in what their setups differ."""
    pairs = {
        name: (getattr(base.provenance, one), getattr(head.provenance, one))
        for name, one in _PROVENANCE.items()
    }
    changed = [name for name, (old, new) in pairs.items() if old and new and old != new]
    parts = fingerprints.differences(*cases) if cases else set()
    # To a fingerprint, another runner is another runtime.
    untold = parts - {"options", *changed} - ({"runtime"} if "runner" in changed else set())
    changed += sorted(untold)
    if cases and "options" in parts:
        options = ", ".join(_options(*cases))
        changed.append(f"options ({options})" if options else "options")
    known = all(pairs["model"])
    if known and base.provenance.device_state != head.provenance.device_state:
        changed.append("the device's state")
    sentence = "What else changed is not known, since one side has no record of its files."
    if changed:
        sentence = f"Changed: {', '.join(changed)}."
    elif known:
        sentence = "The model, runtime, runner, inputs, options and system are the same."
    if base.status == "not-run":
        return f"It did not run in run {base.run}. {sentence if changed else ''}".strip()
    if gone := sorted(_troubles(base) - _troubles(head)):
        return f"In run {base.run}: {', '.join(gone)}. {sentence}"
    return sentence


def _options(old: Case, new: Case) -> Iterator[str]:
    """Each option that differs. Tables are only named, since an environment may hold secrets."""
    for part in ("delegate", "runner", "runtime"):
        before, after = getattr(old, part), getattr(new, part)
        for name, kind in fingerprints.PARTS[type(before)].items() if before and after else ():
            values = getattr(before, name, None), getattr(after, name, None)
            if kind == "options" and values[0] != values[1]:
                plain = not isinstance(values[0], dict | tuple)
                yield f"{name} {values[0]} → {values[1]}".lower() if plain else name


def _alone(results: list[Result], outcome: Outcome) -> list[str]:
    names = [
        f"{key.title} with {key.delegate} on {outcome.devices[key.device].serial}"
        for key in (result.key for result in results[:_NAMED])
    ]
    more = f" and {len(results) - _NAMED:,} more" if results[_NAMED:] else ""
    amount = units.count(len(results), "case is", "cases are")
    return [f"{amount} only in run {outcome.run.id}: {', '.join(names)}{more}."] if results else []
