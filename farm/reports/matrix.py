"""The delegate matrix: a row for each model and device, a column for each delegate."""

from collections.abc import Mapping
from dataclasses import dataclass

from farm.records.results import Result
from farm.records.runs import Outcome
from farm.reports import labels
from farm.reports.labels import DeviceLabel
from farm.reports.ranking import Ranking, counts, rank


@dataclass(frozen=True)
class Cell:
    result: Result
    states: list[str]
    excused: set[str]  # those of its states that fail nothing
    place: str  # fastest, tied, or empty
    speedup: float | None
    # Of the row's slowest time. None for a time that is not this delegate's or comes with a wrong
    # output, which gets no bar and sorts last.
    length: float | None


@dataclass(frozen=True)
class DelegateRow:
    title: str
    device: DeviceLabel
    cells: dict[str, Cell]  # by delegate
    ranking: Ranking


def rows(outcome: Outcome, devices: Mapping[str, DeviceLabel]) -> list[DelegateRow]:
    """By model, then by device."""
    found = [_row(ranking, devices) for ranking in rank(outcome)]
    return sorted(found, key=lambda row: (row.title.casefold(), row.device.name))


def delegates(outcome: Outcome) -> list[str]:
    """In the suite's order."""
    return list(dict.fromkeys(head.key.delegate for head in outcome.heads))


def _row(ranking: Ranking, devices: Mapping[str, DeviceLabel]) -> DelegateRow:
    times_ms = {result.id: result.ranked_ms or 0 for result in ranking.results if counts(result)}
    slowest_ms = max(times_ms.values(), default=0)
    places = {tie.id: "tied" for tie in ranking.ties}
    if ranking.best:
        places[ranking.best.id] = "fastest"
    cells = {
        result.key.delegate: Cell(
            result,
            labels.states(result),
            labels.excused_states(result),
            places.get(result.id, ""),
            ranking.speedup(result),
            times_ms[result.id] / slowest_ms if result.id in times_ms else None,
        )
        for result in ranking.results
    }
    key = ranking.results[0].key
    return DelegateRow(key.title, devices[key.device], cells, ranking)
