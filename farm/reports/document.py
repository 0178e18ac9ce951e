"""A run as the JSON document of `--json`. Scripts depend on its keys: add, but never rename."""

import math
from dataclasses import asdict
from pathlib import Path
from typing import Any

from farm.records.comparisons import Speed
from farm.records.datasets import SampleChanges, Scoring
from farm.records.devices import DeviceInfo
from farm.records.findings import Finding
from farm.records.metrics import METRICS, in_released_unit
from farm.records.results import Result
from farm.records.runs import Outcome
from farm.reports import candidates, wording
from farm.reports.ranking import rank


def of_outcome(outcome: Outcome, report: Path | None) -> Any:
    bases = {result.key: result for result in outcome.results if result.side == "base"}
    exit_code, verdict = outcome.verdict
    candidate_keys, recommendations = candidates.in_json(outcome)
    return _finite(
        {
            "run": outcome.run.id,
            "report": report and str(report),
            "kind": outcome.run.kind,
            "commit": outcome.run.commit,
            "labels": outcome.run.labels,
            "exit_code": exit_code,
            "verdict": verdict,
            "notes": outcome.run.notes,
            "results": [
                _result(result, outcome.devices[result.key.device], bases.get(result.key))
                | {"candidate": candidate_keys.get(result.id)}
                for result in outcome.heads
            ],
            "recommendations": recommendations,
            "fastest": [
                {**_names(best, outcome.devices[best.key.device]), "answer": ranking.answer}
                for ranking in rank(outcome)
                if (best := ranking.best)
            ],
            "incidents": [
                {
                    **{name: getattr(one, name) for name in ("id", "state", "cause", "title")},
                    "new": one.opened_run == outcome.run.id,
                    "advice": one.advice,
                }
                for one in outcome.incidents
            ],
            "devices": [asdict(info) for info in outcome.devices.values()],
        }
    )


def _names(result: Result, device: DeviceInfo) -> dict[str, Any]:
    key = result.key
    return {
        "model": key.model,
        "signature": key.signature or None,
        "inputs": key.inputs,
        "device": device.serial,
        "device_id": device.id,
        "delegate": key.delegate,
        "runtime": key.runtime,
        "runner": key.runner,
        "sustain_s": key.usage.sustain_s,
        "rate": key.usage.rate,
    }


def _result(result: Result, device: DeviceInfo, base: Result | None) -> dict[str, Any]:
    found = result.assessment
    speed, accuracy = result.speed or Speed("inconclusive"), result.accuracy
    verdicts = {output.name: asdict(output) for output in accuracy.outputs} if accuracy else {}
    return {
        "id": result.id,
        **_names(result, device),
        "status": result.status,
        "accuracy": accuracy and accuracy.verdict,
        "ruled_out": (accuracy and accuracy.ruled_out) or None,
        "speed": result.speed and result.speed.verdict,
        "message": wording.summary(result),
        "findings": [_name(finding, result) for finding in result.findings],
        "finding_details": [_finding(finding, result) for finding in result.findings],
        "fails": result.fails,
        "undecided": result.undecided,
        "not_run": result.not_run and result.not_run.kind,
        "skipped": result.skipped,
        **figures(result, base),
        "budgets": [asdict(budget) for budget in found.budgets],
        **{name: getattr(result, name) for name in ("mean_only", "launches", "stage", "signal")},
        **{name: getattr(result.provenance, name) for name in _OF_PROVENANCE},
        **{
            name: getattr(speed, name) for name in ("change_percent", "low_percent", "high_percent")
        },
        "detectable_percent": found.detectable_percent,
        "output_change_percent": found.output_change_percent,
        "inputs_compared": found.inputs_compared and asdict(found.inputs_compared),
        "scoring": result.scoring and _scoring(result.scoring),
        "sample_changes": found.sample_changes and _sample_changes(found.sample_changes),
        "base_latency_ms": base and base.latency_ms,
        "delegation": result.delegation and asdict(result.delegation),
        "task": accuracy and accuracy.task and asdict(accuracy.task),
        "texts": [asdict(one) for one in accuracy.texts] if accuracy else [],
        "explanation": result.explanation and asdict(result.explanation),
        "outputs": [
            {
                "name": spec.name,
                "dtype": spec.dtype,
                "shape": spec.shape,
                "comparison": verdicts.get(spec.name),
            }
            for spec in result.outputs
        ],
    }


_OF_PROVENANCE = (
    *("runtime_version", "api", "device_state"),
    *("model_sha256", "runtime_sha256", "runner_sha256", "inputs_sha256"),
)
_NAMED_BY_KIND = ("crashed", "timeout", "mismatch", "slower", "over budget")


def figures(result: Result, base: Result | None = None) -> dict[str, Any]:
    """The key `metrics`, and the keys under which the first release gave some of them."""
    latency = result.metrics.get("latency_ms")
    return {
        "metrics": metrics(result, base),
        **{name: result.value(name) for name in ("latency_ms", "load_ms", "first_ms")},
        "latency_low_ms": latency and latency.low,
        "latency_high_ms": latency and latency.high,
        "peak_memory_bytes": in_released_unit("peak_memory_mb", result.value("peak_memory_mb")),
    }


def metrics(result: Result, base: Result | None = None) -> dict[str, dict[str, Any]]:
    """Each metric's value and interval, with its baseline and the change from that."""
    baseline, found = base.values if base else result.assessment.baseline, {}
    for name, estimate in result.metrics.items():
        metric, before = METRICS[name], baseline.get(name)
        compared = result.assessment.comparisons.get(name)
        change = compared.change if compared else None
        if change is None and before is not None:
            change = metric.change(before, estimate.value)
        found[name] = {
            **asdict(estimate),
            "base": before,
            "change_percent": change,
            "verdict": compared and compared.verdict,
            "pairs": compared.pairs if compared else 0,
        }
        if metric.in_points:
            relative = 100 * change / before if before and change is not None else None
            found[name] |= {"change_percent": relative, "change_points": change}
        if compared and compared.samples and metric.in_points:
            found[name] |= {"low_points": compared.low, "high_points": compared.high}
    return found


def _scoring(scoring: Scoring) -> dict[str, Any]:
    found = asdict(scoring)
    if scoring.against and scoring.against.changes:
        found["against"]["changes"] = _sample_changes(scoring.against.changes)
    return found


def _sample_changes(changes: SampleChanges) -> dict[str, Any]:
    found = asdict(changes)
    for flipped in found["flipped"]:
        del flipped["thumbnail"]
    return found


def _name(finding: Finding, result: Result) -> str:
    return finding.kind if finding.kind in _NAMED_BY_KIND else wording.finding(finding, result)


def _finding(finding: Finding, result: Result) -> dict[str, Any]:
    return {
        **{name: getattr(finding, name) for name in ("kind", "metric", "value", "before", "limit")},
        "excuse": finding.excuse and finding.excuse.kind,
        "message": wording.finding(finding, result),
    }


def _finite(value: Any) -> Any:
    """JSON has no infinity and no NaN, so they become null."""
    if isinstance(value, dict):
        return {name: _finite(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
