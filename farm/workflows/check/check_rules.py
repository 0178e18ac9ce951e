"""What fails a PR, given what was found on its two sides. No I/O."""

from collections.abc import Iterator
from dataclasses import replace

from farm.measuring.planning import matches
from farm.records.devices import DeviceInfo
from farm.records.gate import Gate, Speed
from farm.records.models import Model
from farm.records.results import Result

_BROKEN = ("crashed", "timeout")
_LOST = "Lost"  # how the finding begins of a head that does less than its base did
RAN = ("ok", "fallback")


def against_base(head: Result, base: Result, gate: Gate) -> Result:
    """The head with what is new since the base. Its `speed` is set if the two were timed."""
    if head.status == "not-run":
        return head
    if base.status == "not-run":
        return unsure(head, f"The base did not run: {base.message}", gate)
    lost = (*_lost_delegation(head, base), *_lost_numbers(head, base))
    head = replace(head, regressions=(*head.regressions, *lost))
    if head.status in RAN and base.status != head.status and not head.regressions:
        note = f"The base's status was {base.status}, so there is no time to compare with."
        head = replace(head, notes=(*head.notes, note))
    if _is_wrong(head) and head.speed and head.speed.verdict == "faster":
        reason = "It took less time, but a wrong output is never faster."
        # It is surely not slower, which is all that a PR with a known mismatch has to show.
        known = head.excuse or head.wrong_outputs <= base.wrong_outputs
        speed = replace(head.speed, verdict="same" if known else "inconclusive", message=reason)
        head = replace(head, speed=speed)
    return head


def with_output_change(head: Result, percent: float | None, obstacle: str, gate: Gate) -> Result:
    """For a changed model: how far its outputs moved, or the `obstacle` to knowing that."""
    limit = gate.max_output_change_percent
    if percent is None:
        reason = f"The outputs cannot be compared with the base's: {obstacle}."
        if limit is not None:
            return unsure(head, reason, gate)
        return replace(head, notes=(*head.notes, reason))
    if head.speed:
        head = replace(head, speed=replace(head.speed, output_change_percent=percent))
    moved = f"The outputs moved {percent:.3g}% from the base's"
    if limit is not None and percent > limit:
        finding = f"{moved}; the limit is {limit:g}%."
        return replace(head, regressions=(*head.regressions, finding))
    note = f"{moved}." if percent else "The outputs are the same as the base's."
    return replace(head, notes=(*head.notes, note))


def budgets(model: Model, gate: Gate) -> tuple[float | None, ...]:
    """Of latency, load time and memory."""
    return (
        model.max_latency_ms or gate.max_latency_ms,
        model.max_load_ms or gate.max_load_ms,
        model.max_memory_mb or gate.max_memory_mb,
    )


def within_budgets(head: Result, model: Model, gate: Gate) -> Result:
    """Budgets are absolute: it does not matter whether the base kept to them."""
    if head.status not in RAN:
        return head
    memory_mb = None if head.peak_memory_bytes is None else head.peak_memory_bytes / 1e6
    figures = (
        ("Latency", head.latency_ms, "ms"),
        ("Load time", head.load_ms, "ms"),
        ("Peak memory", memory_mb, "MB"),
    )
    for (name, value, unit), limit in zip(figures, budgets(model, gate), strict=True):
        if limit is None:
            continue
        if value is None:
            head = unsure(head, f"{name} has a budget, but the runner did not report it.", gate)
        elif value > limit:
            finding = f"{name} is {value:.4g} {unit}, over its budget of {limit:g} {unit}."
            head = replace(head, regressions=(*head.regressions, finding))
    return head


def unsure(head: Result, reason: str, gate: Gate) -> Result:
    """The head without a verdict of the gate, unless that is already `slower`."""
    speed = head.speed or Speed("inconclusive", threshold_percent=gate.threshold_percent)
    verdict = speed.verdict if speed.verdict == "slower" else "inconclusive"
    message = f"{speed.message} {reason}".strip()
    return replace(head, speed=replace(speed, verdict=verdict, message=message, allowed=False))


def with_speed(head: Result, speed: Speed, gate: Gate) -> Result:
    if speed.verdict == "inconclusive" and _may_be_slower(head, gate):
        message = "Its speed is not known, which holds nothing up, since it may be slower."
        speed = replace(speed, allowed=True, message=message)
    return replace(head, speed=speed)


def _may_be_slower(head: Result, gate: Gate) -> bool:
    return any(matches(pattern, head.key.model) for pattern in gate.allow_slower)


def is_advisory(device: DeviceInfo, gate: Gate) -> bool:
    return device.serial in gate.advisory or device.id in gate.advisory


def excused(head: Result, base: Result | None, device: DeviceInfo, gate: Gate) -> Result:
    """The head with an excuse, if each of its findings has one."""
    if is_advisory(device, gate):
        excuse = f"{device.serial} is advisory, and cannot fail the check."
        return replace(head, excuse=excuse, advisory=True)
    if not head.findings:
        return head
    reasons = [_excuse(finding, head, base, gate) for finding in head.findings]
    return replace(head, excuse=" ".join(dict.fromkeys(reasons)) if all(reasons) else "")


def _excuse(finding: str, head: Result, base: Result | None, gate: Gate) -> str:
    # A failure that the suite expects does not excuse a slowdown or a broken budget.
    if head.tolerated and finding.startswith((*_BROKEN, "mismatch", _LOST)):
        return head.tolerated
    if base is None:
        return ""
    if finding in _BROKEN and base.status in _BROKEN:
        return f"Not new: the base's status is {base.status}."
    if finding == "mismatch" and head.wrong_outputs <= base.wrong_outputs:
        return "Not new: the base has this mismatch too."
    if finding == "slower" and _is_wrong(base) and not _is_wrong(head):
        return "The base's outputs were wrong, so its time is no baseline."
    if finding == "slower" and _may_be_slower(head, gate):
        return "This slowdown is allowed."
    return ""


def _is_wrong(result: Result) -> bool:
    return bool(result.wrong_outputs or result.non_finite)


def _lost_numbers(head: Result, base: Result) -> Iterator[str]:
    if base.non_finite is not None and head.non_finite_outputs - base.non_finite_outputs:
        yield f"{_LOST} numbers: it has NaN or Inf on the desktop too, where the base has none."


def _lost_delegation(head: Result, base: Result) -> Iterator[str]:
    ranks = ("unsupported", "fallback", "ok")
    if head.status not in ranks or base.status not in ranks:
        return
    if ranks.index(head.status) < ranks.index(base.status):
        yield f"{_LOST}: the status was {base.status} in the base, and is {head.status}."
        return
    old, new = base.delegation, head.delegation
    if old and new and new.is_loss_from(old):
        yield (
            f"{_LOST} delegation: {head.key.delegate} takes {new.delegated} of {new.total} "
            f"operators, and took {old.delegated} of {old.total} in the base."
        )
