"""A comparison's candidates side by side, for the terminal, Markdown, JSON and the report."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from farm.policy import choosing
from farm.records.candidates import Candidacy, Objection
from farm.records.devices import DeviceInfo
from farm.records.metrics import AGREEMENT, LATENCY, METRICS, SUSTAINED, Metric
from farm.records.results import Result
from farm.records.runs import Outcome
from farm.reports import quality_wording, units, wording


@dataclass(frozen=True)
class Choice:
    """The candidates for one job on one device, ordered by delegate."""

    device: DeviceInfo
    results: tuple[Result, ...]

    @property
    def title(self) -> str:
        key = self.results[0].key
        job = key.title.removeprefix(key.model)
        return self.device.serial + (job if all(job in r.key.title for r in self.results) else "")

    @property
    def columns(self) -> list[Metric]:
        """Quality comes first."""
        counts = list(choosing.counts_of(self.results))
        if METRICS[AGREEMENT] not in counts and any(AGREEMENT in r.metrics for r in self.results):
            counts.append(METRICS[AGREEMENT])
        return sorted(counts, key=lambda metric: not metric.scored)

    @property
    def time_metric(self) -> Metric:
        return METRICS[SUSTAINED if self.results[0].key.usage.sustain_s else LATENCY]

    @property
    def winner(self) -> Result | None:
        return next((one for one in self.results if candidacy(one).recommended), None)

    @property
    def answer(self) -> str:
        """The recommendation with its figures, or that there is none."""
        if (best := self.winner) is None:
            return "None can be recommended."
        shown = [self.time_metric, *[metric for metric in self.columns if metric.scored][:1]]
        figures = [f"{metric.label} {_figure(best, metric)}" for metric in shown]
        for base in (one for one in self.results if one.id == best.assessment.baseline_id):
            figures.append(f"against {name(base)}")
        ties = [name(one) for one in self.results if one.id in candidacy(best).tied_with]
        tied = f" It is tied within noise with {', '.join(ties)}." if ties else ""
        return f"Ship {name(best)}: {', '.join(figures)}.{tied}"

    @property
    def rejections(self) -> list[tuple[str, ...]]:
        """Each set of reasons once, after a sentence with the candidates that it rules out."""
        subjects = defaultdict(list)
        for result in self.results:
            if said := tuple(reasons(result)):
                subjects[said].append(name(result))
        return [(f"Not {' or '.join(names)}.", *said) for said, names in subjects.items()]

    def standing(self, result: Result) -> str:
        """The candidate's place in a few words."""
        own = candidacy(result)
        words = ["recommended"] if own.recommended else []
        if own.objections:
            words.append("rejected" if any(o.is_final for o in own.objections) else "undecided")
        elif own.best_of_delegate and not own.recommended:
            words.append(f"best on {result.key.delegate}")
        if any(one.assessment.baseline_id == result.id for one in self.results):
            words.append("baseline")
        if beaten := self.beaten_by(result):
            words.append(f"beaten by {', '.join(beaten)}")
        return ", ".join(words) or "good enough"

    def beaten_by(self, result: Result) -> list[str]:
        rivals = (one for one in self.results if one.id in candidacy(result).beaten_by)
        same = choosing.way(result)
        return [one.key.model if choosing.way(one) == same else name(one) for one in rivals]


def choices(outcome: Outcome) -> list[Choice]:
    """Empty for any other kind of run."""
    groups = defaultdict(list)
    for result in outcome.heads:
        if result.assessment.candidacy:
            groups[candidacy(result).choice].append(result)
    found = []
    for results in groups.values():
        ways = list(dict.fromkeys(map(choosing.way, results)))
        ordered = sorted(results, key=lambda one: ways.index(choosing.way(one)))
        found.append(Choice(outcome.devices[results[0].key.device], tuple(ordered)))
    return found


def candidacy(result: Result) -> Candidacy:
    assert result.assessment.candidacy
    return result.assessment.candidacy


def name(result: Result) -> str:
    return f"{result.key.title} on {result.key.delegate}"


def change(result: Result, metric: Metric) -> str:
    """The change from the baseline, for the time and the scores."""
    found = result.assessment.comparisons.get(metric.name)
    if found is None or not found.change or found.threshold is None or metric.name == AGREEMENT:
        return ""
    return units.metric_change(metric, found.change)


def reasons(result: Result) -> list[str]:
    """Why the candidate cannot be recommended. Empty if it can."""
    objections = candidacy(result).objections
    return list(dict.fromkeys(filter(None, (s for o in objections for s in _said(o, result)))))


def _said(objection: Objection, result: Result) -> Iterator[str]:
    match objection.kind:
        case "status":
            yield wording.message(result) or f"Its status is {result.status}."
        case "finding" | "doubt":
            yield from wording.decisive(result)
            if objection.metric and METRICS[objection.metric].scored:
                yield quality_wording.losses(result.assessment.sample_changes)
        case "unverified":
            yield "Its outputs could not be verified."
            yield result.accuracy.message if result.accuracy else ""
        case "near chance" if result.scoring and result.scoring.near_chance:
            yield quality_wording.near_chance(result.scoring.near_chance)
        case "no baseline":
            yield "The first model did not run here, so there is nothing to hold it against."
        case "first delegate" if objection.metric:
            metric = METRICS[objection.metric]
            moved = units.metric_change(metric, objection.change)
            yield f"Its {metric.label} is {moved} against the first model on the first delegate."


def in_json(outcome: Outcome) -> tuple[dict[int, dict[str, Any]], list[dict[str, Any]]]:
    """The key `candidate` of each result by its id, and the run's `recommendations`."""
    by_id, recommendations = {}, []
    for choice in choices(outcome):
        for result in choice.results:
            own = candidacy(result)
            by_id[result.id] = {
                "recommended": own.recommended,
                "best_of_delegate": own.best_of_delegate,
                "eligible": not own.objections,
                "reasons": reasons(result),
                "beaten_by": choice.beaten_by(result),
                "baseline_id": result.assessment.baseline_id,
            }
        best = choice.winner
        recommendations.append(
            {
                "device": choice.device.serial,
                "device_id": choice.device.id,
                "model": best and best.key.model,
                "delegate": best and best.key.delegate,
                "result": best and best.id,
                "message": choice.answer,
            }
        )
    return by_id, recommendations


def _figure(result: Result, metric: Metric) -> str:
    value, moved = units.figure(metric, result.value(metric.name)), change(result, metric)
    return f"{value} ({moved})" if moved else value
