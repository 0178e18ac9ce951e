"""`farm changes`."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import click

from farm.cli import options

if TYPE_CHECKING:
    from rich.table import Table

    from farm.records.incidents import Change
    from farm.workflows.history.listing import ChangeList, Selection

_MOST_ROWS = 200
_MOST_NAMES = 5


def _selection(**values: Any) -> "Selection":
    from farm.workflows.history.listing import Selection

    return Selection(**values)


def _only(noun: str) -> options.Decorator:
    text = f"Only this {noun}; * stands for any text. Repeats."
    return click.option(f"--{noun}", f"{noun}s", multiple=True, metavar="NAME", help=text)


# Gives `selection: Selection`.
selection = options.group(
    "selection",
    _selection,
    models=_only("model"),
    devices=_only("device"),
    delegates=_only("delegate"),
)
since = click.option(
    "--since",
    type=click.DateTime(["%Y-%m-%d"]),
    metavar="YYYY-MM-DD",
    callback=lambda context, option, day: day and day.replace(tzinfo=UTC),
    help="Only from this day on.",
)


@click.command("changes")
@selection
@since
@click.option(
    "--min-change",
    type=click.FloatRange(0, 1000, min_open=True),
    default=3.0,
    metavar="PERCENT",
    help="The smallest step to list. Default: 3.",
)
@options.db
@options.as_json
def command(
    selection: "Selection", since: datetime | None, min_change: float, db: str | None, as_json: bool
) -> None:
    """List the incidents, and the steps and new failures in the nightly history.

    A step is a suspicion until a run confirms it. This only lists: it exits 0 whatever it finds.
    """
    import json

    from farm.store import Store
    from farm.workflows.history.listing import list_changes

    with Store.open(db, create=False) as store:
        found = list_changes(store, selection, since, min_change)
    if as_json:
        print(json.dumps(_document(found), indent=2, default=datetime.isoformat))
    else:
        _show(found)


def _document(found: "ChangeList") -> dict[str, Any]:
    return {
        "series": found.series,
        "changes": [found.row(change) for change in found.changes],
        "too_early": [found.row(change) for change in found.early],
        "missing": [found.row(change) for change in found.missing],
        "too_short": [
            {**found.names(key), "results": count, "message": "Too short to tell."}
            for key, count in found.too_short.items()
        ],
        "incidents": [
            {**vars(one), "changes": [found.row(change) for change in one.changes]}
            for one in found.incidents
        ],
    }


def _show(found: "ChangeList") -> None:
    from farm.cli.summary import console

    out = console()
    for line in _incidents(found):
        out.print(line, soft_wrap=True)
    sections = {
        "Changes": found.changes,
        "Too early to tell, as only the last one or two results are slower": found.early,
        "Gone missing, with the date of the last result": found.missing,
    }
    for title, changes in sections.items():
        if changes:
            cut = f" (the newest {_MOST_ROWS} of {len(changes):,}; --json has all)"
            out.print(f"{title}{cut if len(changes) > _MOST_ROWS else ''}:")
            out.print(_table(found, changes[:_MOST_ROWS]), "")
    for line in _summary(found):
        out.print(line, soft_wrap=True)


def _incidents(found: "ChangeList") -> Iterator[str]:
    for incident in sorted(found.incidents, key=lambda one: (one.state != "open", -one.id)):
        if incident.state != "closed":
            yield f"Incident {incident.id} ({incident.state}): {incident.title}"
            yield f"  {incident.advice if incident.state == 'open' else incident.note}\n"


def _table(found: "ChangeList", changes: "Sequence[Change]") -> "Table":
    from farm.cli.summary import table
    from farm.reports import units

    made = table("Date", "Model", "Device", "Delegate", "Kind", "Change", "Remarks")
    for change in changes:
        key, serial = change.key, found.devices[change.key.device].serial
        title = f"{key.title} of {key.scope}" if key.scope else key.title
        cells = (units.day(change.date), title, serial, key.delegate, change.kind)
        made.add_row(*cells, _size(change), _remarks(change))
    return made


def _size(change: "Change") -> str:
    from farm.reports import units

    if change.before is None or change.after is None:
        return ""
    if (metric := change.metric) is None:
        ends = f"{units.share(change.before)} to {units.share(change.after)} of tolerance"
        return f"{units.change(change.change_percent)} ({ends})"
    ends = f"{units.figure(metric, change.before)} to {units.figure(metric, change.after)}"
    size = f"{units.metric_change(metric, metric.change(change.before, change.after))} ({ends})"
    if change.ab_change is None:
        return size
    return f"{size}; {units.metric_change(metric, change.ab_change)} in an A/B test"


def _remarks(change: "Change") -> str:
    remark = change.message
    if change.incident:
        remark = (
            f"{'Confirmed' if change.confirmed else 'Not confirmed'}: incident {change.incident}."
        )
    return f"{remark} Commit {change.commit}.".strip() if change.commit else remark


def _summary(found: "ChangeList") -> Iterator[str]:
    from farm.reports import units
    from farm.statistics.change_points import MIN_RESULTS

    if not found.series:
        yield "There is no history yet. `farm run` and `farm import` make it."
    if found.too_short:
        names = [
            f"{key.title} on {found.devices[key.device].serial}, {key.delegate}"
            for key in list(found.too_short)[:_MOST_NAMES]
        ]
        more = "; …" if len(found.too_short) > _MOST_NAMES else ""
        yield (
            f"{len(found.too_short):,} of {found.series:,} series: too short to tell, with fewer "
            f"than {MIN_RESULTS} timings ({'; '.join(names)}{more})."
        )
    if judged := found.series - len(found.too_short):
        changed = {change.key for change in found.changes} - found.too_short.keys()
        yield f"Changes in {len(changed):,} of {units.count(judged, 'series', 'series')}."
    if any(change.before and not change.confirmed for change in found.changes):
        yield "A step that is in no incident is a suspicion, and fails no run."
