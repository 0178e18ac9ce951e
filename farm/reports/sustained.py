"""The chart of sustained launches: latency, heat and clocks on one time axis."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from farm.records.launches import Launch
from farm.records.results import Result
from farm.records.runs import Outcome
from farm.records.usage import spell_span
from farm.reports.ranking import Ranking, rank
from farm.statistics.sustained import LatencyCurve
from farm.store import Store, launches

MOST_CHARTS = 40
_MOST_POINTS = 300
_MOST_TICKS = 6
_TICK_STEPS_S = (0.5, 1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1200, 1800, 3600, 7200, 14400)
# The panels below latency: a title, a unit, and the field of a reading that each one draws.
_SENSORS = (
    ("Hottest core", "°C", "temperature_c"),
    ("Skin", "°C", "skin_temperature_c"),
    ("Battery", "°C", "battery_temperature_c"),
    ("Thermal status", "", "thermal_status"),
    ("Clock", "MHz", "clock_mhz"),
    ("Clock limit", "MHz", "clock_limit_mhz"),
)

Points = list[tuple[float, float]]  # seconds since the loop began, and a value


@dataclass(frozen=True)
class SustainedPanel:
    title: str
    unit: str
    low: float
    high: float
    lines: dict[int, str]  # SVG points in a box of 1000 by 100, by the index of their result


@dataclass(frozen=True)
class SustainedChart:
    """The launches of the delegates that one model had on one device."""

    ranking: Ranking
    results: list[Result]
    length_s: float
    panels: list[SustainedPanel]

    @property
    def ticks(self) -> list[tuple[float, str]]:
        """The labels of the time axis, each with its place in percent."""
        step_s = next(step for step in _TICK_STEPS_S if self.length_s / step < _MOST_TICKS + 1)
        times_s = (step_s * count for count in range(int(self.length_s / step_s) + 1))
        return [(self.place(one), spell_span(one) if one else "0") for one in times_s]

    @property
    def missing(self) -> str:
        """What the device did not tell."""
        units = {panel.unit for panel in self.panels}
        kinds = {"temperatures": "°C", "clocks": "MHz"}
        return " or ".join(name for name, unit in kinds.items() if unit not in units)

    def place(self, time_s: float) -> float:
        return round(100 * time_s / self.length_s, 2)


def charts(store: Store, outcome: Outcome) -> list[SustainedChart]:
    """A chart for each model and device that has sustained launches, up to `MOST_CHARTS`."""
    if not any(result.key.usage.sustain_s for result in outcome.heads):
        return []
    rankings = [one for one in rank(outcome) if one.key.usage.sustain_s][:MOST_CHARTS]
    return [chart for ranking in rankings if (chart := _chart(store, ranking))]


def _chart(store: Store, ranking: Ranking) -> SustainedChart | None:
    results, courses = [], []
    for result in ranking.results:
        if launch := launches.last_sustained(store, result.id):
            results.append(result)
            courses.append(dict(_course(launch)))
    if not results:
        return None
    length_s = ranking.key.usage.sustain_s
    assert length_s
    panels = [
        _panel(title, unit, [course.get(title, []) for course in courses], length_s)
        for title, unit, *_ in (("Latency", "ms"), *_SENSORS)
        if any(course.get(title) for course in courses)
    ]
    return SustainedChart(ranking, results, length_s, panels)


def _course(launch: Launch) -> Iterator[tuple[str, Points]]:
    """The points of one launch, by the title of their panel."""
    timeline = launch.measurement.timeline
    assert timeline
    starts_ns, medians_ns = LatencyCurve.of_launch(launch.measurement).windows
    latency = list(zip((starts_ns / 1e9).tolist(), (medians_ns / 1e6).tolist(), strict=True))
    yield "Latency", [*latency, (timeline.length_ns / 1e9, latency[-1][1])]
    readings = launch.trace.readings if launch.trace else ()
    during = [one for one in readings if timeline.began_ns <= one.time_ns <= timeline.ended_ns]
    # Counting from the end keeps the last reading, which tells why a launch was stopped.
    during = during[:: -max(1, math.ceil(len(during) / _MOST_POINTS))][::-1]
    for title, _, field in _SENSORS:
        values = (((one.time_ns - timeline.began_ns) / 1e9, getattr(one, field)) for one in during)
        yield title, [(time_s, value) for time_s, value in values if value is not None]


def _panel(title: str, unit: str, lines: Sequence[Points], length_s: float) -> SustainedPanel:
    """Latency and clocks are drawn from zero, so that a small wobble looks small."""
    values = [value for line in lines for _, value in line]
    low, high = 0.0, max(values) or 1.0
    if unit == "°C":
        low, high = math.floor(min(values)) - 1, math.ceil(max(values)) + 1

    def drawn(line: Points) -> str:
        return " ".join(
            f"{1000 * min(time_s / length_s, 1):.0f},{100 * (high - value) / (high - low):.0f}"
            for time_s, value in line
        )

    by_result = {index: drawn(line) for index, line in enumerate(lines) if line}
    return SustainedPanel(title, unit, low, high, by_result)
