"""Failures that the suite expects."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import date

from farm.measuring.planning import matches
from farm.records.devices import DeviceInfo
from farm.records.errors import nearest
from farm.records.results import Result
from farm.records.suites import Expected, Suite


def apply(result: Result, expected: Iterable[Expected], device: DeviceInfo, today: date) -> Result:
    """Excuse an expected failure, and point out an entry that has expired or is not needed."""
    entries = [
        entry
        for entry in expected
        if matches(entry.model, result.key.model)
        and matches(entry.delegate, result.key.delegate)
        and matches(entry.chip, device.chip)
    ]
    if not entries or result.status == "not-run":
        return result
    entry = max(entries, key=lambda entry: entry.until)
    failed = result.findings or result.status != "ok" or result.non_finite
    if today <= entry.until:
        result = replace(result, tolerated=f"Expected until {entry.until}: {entry.reason}")
    if failed and result.tolerated:
        return replace(result, excuse=result.tolerated)
    if failed:
        note = f"It was expected to fail only until {entry.until} ({entry.reason})."
    else:
        note = f"The suite expects it to fail ({entry.reason}), but it ran and was not wrong."
    return replace(result, notes=(*result.notes, note))


def idle(suite: Suite) -> Iterator[str]:
    """A note for each entry that fits no model."""
    names = [model.name for model in suite.models]
    for entry in suite.expect:
        if not any(matches(entry.model, name) for name in names):
            yield (
                f"The suite expects {entry.model!r} to fail, and has no such model. "
                f"{nearest(entry.model, names)}"
            )
