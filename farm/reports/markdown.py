"""A run as GitHub-flavoured Markdown, for a PR comment or a job's summary."""

import re
from collections import Counter
from collections.abc import Iterable

from farm.records.cases import CaseKey
from farm.records.metrics import LATENCY, METRICS
from farm.records.results import Result
from farm.records.runs import Outcome
from farm.reports import candidates, units, verdicts, wording

# By this first line a workflow finds its earlier comment.
MARKER = "<!-- farm -->"
# GitHub refuses a comment of more than 65,536 characters. This leaves room for a link or two.
LIMIT_BYTES = 64_000

_HEADLINES = {0: "✅ farm: passed", 1: "❌ farm: failed", 3: "⚠️ farm: no verdict"}
_LONGEST_TEXT = 400
# Whatever could start markup, a link, a formula or an emoji. Inside a word, `_` cannot.
_ACTIVE = re.compile(r"[\\`*\[\]<>&|~$]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.", re.IGNORECASE)
# GitHub finds mentions and references in the rendered text, so no escape would stop them.
_REFERENCE = re.compile(r"([@#])(?=\w)")


def render(outcome: Outcome, limit_bytes: int = LIMIT_BYTES) -> str:
    """Worst first. The cases that do not fit are the least interesting, and are counted."""
    page = _Page(limit_bytes)
    code, reason = outcome.verdict
    page.add(MARKER, f"## {_HEADLINES[code]}", "", f"{_text(reason)} {_tally(outcome)}", "")
    if any(device.simulated for device in outcome.devices.values()):
        page.add("Some devices are **simulated**: their timings say nothing of a phone.", "")
    remarks = [
        *(f"Incident {i.id} ({i.state}): {i.title}" for i in outcome.incidents),
        *outcome.run.notes,
    ]
    notes = [f"- Note: {_text(remark)}" for remark in remarks]
    page.add_some([], notes, "notes", limit_bytes // 4)

    if choices := candidates.choices(outcome):
        for choice in choices:
            _add_choice(page, choice)
        return "\n".join(page.lines)

    tried = [result for result in verdicts.worst_first(outcome) if not result.skipped]
    bases = {result.key: result for result in outcome.results if result.side == "base"}
    header = ["| Verdict | Model | Delegate | Device | Latency (ms) | Change | Details |"]
    rows = [_row(outcome, result, bases.get(result.key)) for result in tried]
    page.add_some([*header, "|---|---|---|---|--:|--:|---|"], rows, "cases")
    _add_metrics(page, outcome, tried, bases)

    skipped = [
        f"- {', '.join(_names(outcome, result.key))}: {_text(wording.SKIPPED)}"
        for result in outcome.heads
        if result.skipped
    ]
    page.add_some(["### Skipped", ""], skipped, "skipped cases", limit_bytes // 16)
    return "\n".join(page.lines)


def render_no_verdict(reason: str) -> str:
    """The page of a command that made no run."""
    return f"{MARKER}\n## {_HEADLINES[3]}\n\n{_text(reason)}\n"


class _Page:
    """Lines that stay within a size."""

    _RESERVE_BYTES = 400  # for saying what was left out

    def __init__(self, limit_bytes: int) -> None:
        self.lines: list[str] = []
        self._room = limit_bytes - self._RESERVE_BYTES

    def add(self, *lines: str) -> None:
        self.lines += lines
        self._room -= _size(lines)

    def add_some(
        self, header: list[str], items: list[str], noun: str, most_bytes: int | None = None
    ) -> None:
        """The header and as many of the first items as fit."""
        if not items:
            return
        room = min(self._room, most_bytes or self._room) - _size(header)
        shown = 0
        while shown < len(items) and (room := room - _size([items[shown]])) >= 0:
            shown += 1
        if shown:
            self.add(*header, *items[:shown], "")
        if shown < len(items):
            self.add(f"{len(items) - shown} more {noun} are in the HTML report.", "")


def _size(lines: Iterable[str]) -> int:
    return sum(len(line.encode()) + 1 for line in lines)


def _tally(outcome: Outcome) -> str:
    counts = Counter(map(verdicts.word, verdicts.worst_first(outcome)))
    tally = ", ".join(f"{count} {word}" for word, count in counts.items())
    return f"Cases: {tally or 'none'}."


def _row(outcome: Outcome, result: Result, base: Result | None) -> str:
    word = verdicts.word(result)
    latencies = [side.latency_ms for side in (base, result) if side]
    cells = (
        f"❌ **{word}**" if outcome.is_failed_by(result) else word,
        *_names(outcome, result.key),
        " → ".join(map(units.number, latencies)),
        verdicts.change(result.speed),
        _text(wording.summary(result)),
    )
    return f"| {' | '.join(cells)} |"


def _add_metrics(
    page: _Page, outcome: Outcome, tried: list[Result], bases: dict[CaseKey, Result]
) -> None:
    """A table of the other metrics, with a column for each that any case has."""
    shown = [
        m for m in METRICS.values() if m.name != LATENCY and any(m.name in r.metrics for r in tried)
    ]
    titles = [f"{metric.title} ({metric.unit})" for metric in shown]
    rows = []
    for result in (result for result in tried if result.metrics):
        before = bases[result.key].values if result.key in bases else result.assessment.baseline
        failing = {finding.metric for finding in result.findings}
        cells = _names(outcome, result.key)
        for metric in shown:
            ends = [before[metric.name]] if metric.name in before else []
            text = " → ".join(dict.fromkeys(map(units.number, (*ends, result.value(metric.name)))))
            cells.append(f"**{text}**" if metric.name in failing else text)
        rows.append(f"| {' | '.join(cells)} |")
    header = [
        *("### Metrics", ""),
        f"| Model | Delegate | Device | {' | '.join(titles)} |",
        f"|---|---|---|{'--:|' * len(shown)}",
    ]
    page.add_some(header, rows if shown else [], "cases' metrics")


def _add_choice(page: _Page, choice: candidates.Choice) -> None:
    columns = choice.columns
    header = [
        *(f"### {_text(choice.title)}", "", _text(choice.answer), ""),
        f"| Model | Delegate |{''.join(f' {m.title} ({m.unit}) |' for m in columns)} Verdict |",
        f"|---|---|{'--:|' * len(columns)}---|",
    ]
    rows = []
    for result in choice.results:
        cells = [f"<code>{_text(name)}</code>" for name in (result.key.title, result.key.delegate)]
        for metric in columns:
            value, change = (
                units.number(result.value(metric.name)),
                candidates.change(result, metric),
            )
            cells.append(f"{value} ({change})" if change else value)
        rows.append(f"| {' | '.join(cells)} | {_text(choice.standing(result))} |")
    page.add_some(header, rows, "candidates")
    reasons = [f"- {' '.join(map(_text, said))}" for said in choice.rejections]
    page.add_some([], reasons, "reasons")


def _names(outcome: Outcome, key: CaseKey) -> list[str]:
    device = outcome.devices[key.device]
    phone = device.serial if device.is_host else f"{device.model} {device.serial}"
    return [f"<code>{_text(name)}</code>" for name in (key.title, key.delegate, phone)]


def _text(text: str) -> str:
    """One line, of bounded length, that renders as itself and notifies nobody."""
    line = " ".join("".join(c if c.isprintable() else " " for c in text).split())
    if len(line) > _LONGEST_TEXT:
        line = line[:_LONGEST_TEXT] + "…"
    line = _REFERENCE.sub("\\1\N{WORD JOINER}", line)
    return _ACTIVE.sub(lambda found: f"&#{ord(found[0])};", line)
