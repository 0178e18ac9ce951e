"""A run in the terminal: its table, what needs saying, and the verdict last."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from farm.cli.consoles import PlainConsole
from farm.records.metrics import DELEGATED, LATENCY, METRICS, Metric
from farm.records.results import Result
from farm.records.runs import Outcome
from farm.reports import candidates, units, verdicts, wording
from farm.reports.ranking import rank

# Beyond this, the terminal shows only what needs attention; the report has everything.
_MOST_ROWS = 200
_MOST_NAMES = 3
_STYLES = {
    **dict.fromkeys(("ok", "match", "faster"), "green"),
    **dict.fromkeys(
        ("fallback", "undisclosed", "unsupported", "inconclusive", "not-run"), "yellow"
    ),
    **dict.fromkeys(("crashed", "timeout", "mismatch", "slower"), "bold red"),
}


def console() -> Console:
    """The console for standard output. A log has no width to wrap at."""
    made = PlainConsole()
    if not made.is_terminal:
        made.width = max(made.width, 200)
    return made


def table(*headers: str, numeric: int = 0) -> Table:
    """The last `numeric` columns are numbers. Long names fold, so that none is cut."""
    made = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for index, header in enumerate(headers):
        is_number = index >= len(headers) - numeric
        made.add_column(
            header, justify="right" if is_number else "left", overflow="fold", no_wrap=is_number
        )
    return made


def show(outcome: Outcome, report: Path | None) -> None:
    out, shown = console(), list(outcome.heads)
    if len(shown) > _MOST_ROWS:
        notable = [result for result in shown if result.findings or result.status != "ok"]
        shown = sorted(notable, key=lambda result: not result.fails)[:_MOST_ROWS]
        out.print(f"Showing {len(shown)} of {len(outcome.heads)} cases; the report has all.")
    for choice in candidates.choices(outcome):
        _show_choice(out, choice)
        shown = [result for result in shown if not result.assessment.candidacy]
    if shown:
        out.print(_results(outcome, shown))
    if timed := [result for result in shown if len(result.metrics) > 1]:
        out.print("", _metrics(outcome, timed))
    sections = [_remarks(outcome, shown), _answers(outcome), _incidents(outcome), _notes(outcome)]
    for section in sections:
        if lines := list(section):
            out.print("\n" + "\n".join(lines), soft_wrap=True)
    exit_code, verdict = outcome.verdict
    style = {0: "bold green", 1: "bold red"}.get(exit_code, "bold yellow")
    out.print(f"\nRun {outcome.run.id}: {verdict}", style=style, soft_wrap=True)
    if report:
        out.print(f"Report: {report}", soft_wrap=True)


def _show_choice(out: Console, choice: candidates.Choice) -> None:
    columns = choice.columns
    titles = (f"{metric.title}\n({metric.unit})".replace(" ", "\n") for metric in columns)
    made = table("Model", "Delegate", *titles, numeric=len(columns))
    made.add_column("Verdict")
    for result in choice.results:
        figures = (_figure(result, metric) for metric in columns)
        made.add_row(result.key.title, result.key.delegate, *figures, choice.standing(result))
    out.print(made)
    cautions = (note for result in choice.results for note in wording.cautions(result))
    for remark in dict.fromkeys([*map(" ".join, choice.rejections), *cautions]):
        out.print(f"\n{remark}", soft_wrap=True)
    out.print(f"\n{choice.title}: {choice.answer}", style="bold", soft_wrap=True)


def _results(outcome: Outcome, shown: list[Result]) -> Table:
    columns = {
        "Model": [result.key.title for result in shown],
        "Device": [outcome.devices[result.key.device].serial for result in shown],
        "Delegate": [result.key.delegate for result in shown],
        "Status": ["skipped" if result.skipped else result.status for result in shown],
        "Accuracy": [result.accuracy.verdict if result.accuracy else "" for result in shown],
        "Speed": [result.speed.verdict if result.speed else "" for result in shown],
        "Change": [verdicts.change(result.speed) for result in shown],
        "Latency": [_latency(result) for result in shown],
        "Delegated": [_delegated(result) for result in shown],
    }
    columns = {header: cells for header, cells in columns.items() if any(cells)}
    made = table(*columns, numeric=len(columns.keys() & {"Change", "Latency", "Delegated"}))
    is_verdict = [header in ("Status", "Accuracy", "Speed") for header in columns]
    for row in zip(*columns.values(), strict=True):
        cells = zip(row, is_verdict, strict=True)
        made.add_row(
            *(Text(cell, _STYLES.get(cell, "")) if styled else cell for cell, styled in cells)
        )
    return made


def _metrics(outcome: Outcome, shown: list[Result]) -> Table:
    """The metrics that the first table lacks. One that has a finding is marked."""
    others = [m for m in METRICS.values() if m.name not in (LATENCY, DELEGATED)]
    others = [metric for metric in others if any(metric.name in one.metrics for one in shown)]
    several = len({result.key.device for result in shown}) > 1
    names = ("Model", "Device", "Delegate") if several else ("Model", "Delegate")
    made = table(
        *names, *(f"{metric.title}\n({metric.unit})" for metric in others), numeric=len(others)
    )
    for result in shown:
        device = [outcome.devices[result.key.device].serial] if several else []
        made.add_row(
            result.key.title, *device, result.key.delegate, *(_figure(result, m) for m in others)
        )
    return made


def _figure(result: Result, metric: Metric) -> Text:
    marked = any(finding.metric == metric.name for finding in result.findings)
    return Text(units.number(result.value(metric.name)), "bold red" if marked else "")


def _latency(result: Result) -> str:
    if result.latency_ms is None:
        return ""
    if result.key.usage.sustain_s and result.ranked_ms:
        return f"{units.number(result.latency_ms)} → {units.duration(result.ranked_ms)}"
    return units.duration(result.latency_ms) + (" (mean)" if result.mean_only else "")


def _delegated(result: Result) -> str:
    found = result.delegation
    if result.key.delegate == "cpu" or found is None or found.share is None:
        return ""
    return f"{found.delegated}/{found.total}"


def _remarks(outcome: Outcome, shown: list[Result]) -> Iterator[str]:
    """Each message once, after the cases that it is about."""
    subjects = defaultdict(list)
    for result in sorted(shown, key=lambda result: not result.fails):
        # Outputs that equal the desktop's need no remark on what their match rules out.
        is_inexact = result.accuracy and result.accuracy.error_ratio
        ruled_out = result.accuracy.ruled_out if result.accuracy and is_inexact else ""
        if summary := wording.summary(result) or ruled_out:
            serial = outcome.devices[result.key.device].serial
            subjects[summary].append(f"{result.key.title} on {serial}, {result.key.delegate}")
    for message, names in subjects.items():
        more = f"; and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
        yield f"{'; '.join(names[:_MOST_NAMES])}{more}:\n  {message}"


def _answers(outcome: Outcome) -> Iterator[str]:
    rankings = [ranking for ranking in rank(outcome) if len(ranking.results) > 1]
    if outcome.run.kind not in ("nightly", "experiment") or not 0 < len(rankings) <= _MOST_ROWS:
        return
    yield "Fastest correct delegate:"
    for ranking in rankings:
        serial = outcome.devices[ranking.key.device].serial
        yield f"  {ranking.key.title} on {serial}: {ranking.answer}"
        for loss in ranking.losses:
            yield f"    not {loss.result.key.delegate} ({_latency(loss.result)}): {loss.reason}"


def _incidents(outcome: Outcome) -> Iterator[str]:
    for incident in outcome.incidents:
        state: str = incident.state
        if state == "open":
            state = "new" if incident.opened_run == outcome.run.id else "known"
        yield f"Incident {incident.id} ({state}): {incident.title}"
        if incident.state == "open":
            yield f"  {incident.advice}"


def _notes(outcome: Outcome) -> Iterator[str]:
    yield from outcome.run.notes
    if simulated := [info.serial for info in outcome.devices.values() if info.simulated]:
        yield f"Simulated, so their timings say nothing of a phone: {', '.join(simulated)}."
