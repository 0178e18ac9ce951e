"""`farm changes`: what changed in every series, and which of it is an incident."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from fnmatch import fnmatchcase
from typing import Any

from farm.records.cases import CaseKey
from farm.records.devices import DeviceInfo
from farm.records.errors import UsageError, nearest
from farm.records.incidents import Change, Incident
from farm.records.metrics import METRICS_BY_KIND, in_released_unit
from farm.records.series import Point, Series
from farm.statistics import series_changes
from farm.statistics.change_points import MIN_CHANGE_PERCENT
from farm.statistics.series_changes import Turn
from farm.store import Store, devices, incidents, points, series

_SAME_PLACE = 2  # results; a step so near to an incident's change is that change


@dataclass(frozen=True)
class Selection:
    """Names, or patterns with `*`. None of a kind means all."""

    models: Sequence[str] = ()
    devices: Sequence[str] = ()
    delegates: Sequence[str] = ()

    def of(self, keys: Sequence[CaseKey], infos: Mapping[str, DeviceInfo]) -> list[CaseKey]:
        """The selected keys. A name that is in no series is refused, or a typo would look like good
        news.
        """
        models = _matching("model", self.models, {key.model for key in keys})
        delegates = _matching("delegate", self.delegates, {key.delegate for key in keys})
        names = _matching("device", self.devices, {*infos, *(i.serial for i in infos.values())})
        return [
            key
            for key in keys
            if key.model in models
            and key.delegate in delegates
            and (key.device in names or infos[key.device].serial in names)
        ]


def _matching(noun: str, patterns: Sequence[str], names: set[str]) -> set[str]:
    found: set[str] = set()
    for pattern in patterns:
        own = {name for name in names if name == pattern or fnmatchcase(name, pattern)}
        if not own:
            raise UsageError(f"No result has the {noun} {pattern!r}. {nearest(pattern, names)}")
        found |= own
    return found if patterns else names


@dataclass(frozen=True)
class ChangeList:
    series: int  # how many were looked at
    changes: Sequence[Change]  # newest first
    early: Sequence[Change]  # rises of the last one or two results
    missing: Sequence[Change]  # dated by their last result
    too_short: Mapping[CaseKey, int]  # with the number of their results
    incidents: Sequence[Incident]
    devices: Mapping[str, DeviceInfo]

    def names(self, key: CaseKey) -> dict[str, Any]:
        """A case's names, as `--json` spells them."""
        serial = self.devices[key.device].serial
        return {
            **vars(key),
            "signature": key.signature or None,
            "device": serial,
            "device_id": key.device,
        }

    def row(self, change: Change) -> dict[str, Any]:
        """A change, as `--json` spells it."""
        details = {name: value for name, value in vars(change).items() if name != "key"}
        metric = change.metric.name if change.metric else ""
        return {
            **self.names(change.key),
            **details,
            **{end: in_released_unit(metric, details[end]) for end in ("before", "after")},
            "metric": metric if change.before is not None and metric else None,
            "date": change.date.date().isoformat(),
            "time": change.date.isoformat(),
            "operators": [vars(move) for move in change.operators],
        }


def list_changes(
    store: Store,
    selection: Selection = Selection(),
    since: datetime | None = None,
    min_change_percent: float = MIN_CHANGE_PERCENT,
) -> ChangeList:
    """`since` limits what is listed; steps are still looked for in the whole of each series."""
    infos = devices.known(store)
    found = series.read(store, selection.of(series.keys(store), infos))
    turns = [
        (key, turn)
        for key, one in found.items()
        for turn in series_changes.turns(one, min_change_percent)
    ]
    early = [
        (key, turn)
        for key, one in found.items()
        if (turn := series_changes.early(one, min_change_percent))
    ]
    listed = [
        incident
        for incident in incidents.listed(store)
        if any(change.key in found for change in incident.changes)
    ]
    changes = _with_incidents(list(_changes(store, found, turns)), listed, found)
    explained = {(change.key, change.date) for change in changes}
    return ChangeList(
        series=len(found),
        changes=_newest_first(changes, since),
        early=[
            one for one in _changes(store, found, early) if (one.key, one.date) not in explained
        ],
        missing=_newest_first(list(_missing(store, found)), since),
        too_short={k: len(one.state) for k, one in found.items() if series_changes.too_short(one)},
        incidents=listed,
        devices=infos,
    )


def _newest_first(changes: Sequence[Change], since: datetime | None) -> list[Change]:
    recent = [change for change in changes if since is None or change.date >= since]
    return sorted(recent, key=lambda one: (one.date.date(), one.change_percent or 0), reverse=True)


def _changes(
    store: Store, found: Mapping[CaseKey, Series], turns: Sequence[tuple[CaseKey, Turn]]
) -> Iterator[Change]:
    ends = [
        (int(found[key].result_id[turn.last]), int(found[key].result_id[turn.index]))
        for key, turn in turns
    ]
    by_id = points.by_id(store, (result_id for pair in ends for result_id in pair))
    for (key, turn), (last_id, first_id) in zip(turns, ends, strict=True):
        last, first = by_id[last_id], by_id[first_id]
        # Another model, or other inputs, have another error; that is no growth.
        if turn.kind == "error" and _workload(last) != _workload(first):
            continue
        # Nor is it a change that the same files take another time in another state of the device.
        same_files = (last.fingerprint, last.build) == (first.fingerprint, first.build)
        metric = METRICS_BY_KIND.get(turn.kind)
        if metric and not metric.exact and same_files and not first.is_in_state(last.device_state):
            continue
        percent = 100 * (turn.after / turn.before - 1) if turn.before and turn.after else None
        yield Change(
            key,
            turn.kind,
            first.measured_at,
            turn.before,
            turn.after,
            percent,
            message=_circumstances(last, first),
            commit=first.commit,
        )


def _workload(point: Point) -> tuple[str, str]:
    return point.model_sha256, point.inputs_sha256


def _circumstances(last: Point, first: Point) -> str:
    """What else is different at a change: a hint, where an incident has a cause."""
    if bool(last.fingerprint) != bool(first.fingerprint):
        return "Imported and measured history meet here, so the way of timing changed."
    differences = {
        f"The status became {first.status}.": first.status not in (last.status, "ok"),
        "The model changed.": last.model_sha256 != first.model_sha256,
        f"The runtime changed ({first.runtime_name}).": last.runtime_sha256 != first.runtime_sha256,
        f"The system was updated to {first.build}.": last.build != first.build,
        f"The device's state became: {first.device_state}.": not first.is_in_state(
            last.device_state
        ),
    }
    return " ".join(text for text, holds in differences.items() if holds)


def _with_incidents(
    seen: Sequence[Change], listed: Sequence[Incident], found: Mapping[CaseKey, Series]
) -> list[Change]:
    """An incident's change replaces the step that history shows at the same place."""
    tracked = [change for one in listed for change in one.changes if change.key in found]
    places = defaultdict(list)
    for change in tracked:
        places[change.key, change.kind].append(_place(change, found))
    return tracked + [
        change
        for change in seen
        if all(
            abs(place - _place(change, found)) > _SAME_PLACE
            for place in places.get((change.key, change.kind), ())
        )
    ]


def _place(change: Change, found: Mapping[CaseKey, Series]) -> int:
    return int(found[change.key].time_s.searchsorted(int(change.date.timestamp())))


def _missing(store: Store, found: Mapping[CaseKey, Series]) -> Iterator[Change]:
    """Cases that their suite's latest run lacks, and imported ones that stop before the rest."""
    starts = series.last_starts(store)
    by_id = points.by_id(store, (int(one.result_id[-1]) for one in found.values()))
    for key, one in found.items():
        last = by_id[int(one.result_id[-1])]
        latest = starts.get(last.suite, last.measured_at)
        if last.fingerprint and latest > last.measured_at:
            message = f"The latest run of {last.suite} did not measure it."
        elif not last.fingerprint and series_changes.overdue(one, latest.timestamp()):
            message = f"Other imported series go on until {latest:%Y-%m-%d}."
        else:
            continue
        yield Change(key, "missing", last.measured_at, message=message, commit=last.commit)
