"""Any two runs side by side.

Their launches were not interleaved, so heat, age and a system update are part of every difference.
The interval is therefore the widest that the two runs' own intervals allow, and a case is called
slower or faster only when all of that lies beyond the threshold.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from farm.records.gate import Speed, SpeedVerdict
from farm.records.results import Result
from farm.records.runs import Outcome
from farm.reports import labels, units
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
        {inherited(result.key, heirs): result for result in side.heads if not result.skipped}
        for side in (base, head)
    )
    judged = [_judge(before.get(key), result, threshold_percent) for key, result in after.items()]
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
    if worse := sum(bool(head.regressions) or "slower" in head.findings for head in compared.heads):
        return Verdict("bad", f"{units.count(worse, 'case looks', 'cases look')} worse", reason)
    if missing := sum(head.status == "not-run" for head in compared.heads):
        return Verdict("warn", f"{units.count(missing, 'case')} did not run", reason)
    if not speeds:
        return Verdict("warn", "No times to compare", reason)
    if speeds["inconclusive"]:
        noisy = any(head.speed and head.speed.low_percent is not None for head in compared.heads)
        return Verdict("warn", f"Too {'noisy' if noisy else 'few launches'} to tell", reason)
    return Verdict("good", "Nothing looks worse", reason)


def _judge(base: Result | None, head: Result, threshold_percent: float) -> Result:
    """Drops the verdicts that the head had against its own baseline."""
    head = replace(head, speed=None, regressions=(), excuse="")
    if base is None:
        return replace(head, regressions=("It is new, and fails.",) if head.findings else ())
    if head.non_finite and base.non_finite is False:
        return replace(head, regressions=(f"It has NaN or Inf, and had none in run {base.run}.",))
    old, new = base.delegation, head.delegation
    if old and new and new.is_loss_from(old):
        shares = f"{units.share(old.share)} in run {base.run} to {units.share(new.share)}"
        head = replace(head, regressions=(f"Its delegated share fell from {shares}.",))
    if counts(base) and counts(head):
        return replace(head, speed=_speed(base, head, threshold_percent))
    was = replace(base, speed=None, regressions=())
    lost = base.status == "ok" and head.status in ("fallback", "unsupported")
    if lost or set(head.findings) - set(was.findings):
        before, now = (labels.states(side)[0] for side in (was, head))
        return replace(
            head, regressions=(f"Its state went from {before} in run {base.run} to {now}.",)
        )
    return head


def _speed(base: Result, head: Result, threshold_percent: float) -> Speed:
    change = _percent(base.latency_ms, head.latency_ms)
    low = _percent(base.latency_high_ms, head.latency_low_ms)
    high = _percent(base.latency_low_ms, head.latency_high_ms)
    word: SpeedVerdict = "inconclusive"
    message = _differences(base, head)
    if low is None or high is None:
        message = f"One run has too few launches for an interval. {message}"
    elif low > threshold_percent:
        word = "slower"
    elif high < -threshold_percent:
        word = "faster"
    elif -threshold_percent <= low and high <= threshold_percent:
        word = "same"
    return Speed(word, change, low, high, threshold_percent, message=message.strip())


def _percent(before: float | None, after: float | None) -> float | None:
    return 100 * (after / before - 1) if before and after else None


def _differences(base: Result, head: Result) -> str:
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
