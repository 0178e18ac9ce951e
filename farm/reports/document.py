"""A run as the JSON document of `--json`. Scripts depend on its keys: add, but never rename."""

import math
from dataclasses import asdict
from pathlib import Path
from typing import Any

from farm.records.devices import DeviceInfo
from farm.records.gate import Speed
from farm.records.results import Result
from farm.records.runs import Outcome
from farm.reports.ranking import rank


def of_outcome(outcome: Outcome, report: Path | None) -> Any:
    bases = {result.key: result for result in outcome.results if result.side == "base"}
    exit_code, verdict = outcome.verdict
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
                for result in outcome.heads
            ],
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
    }


def _result(result: Result, device: DeviceInfo, base: Result | None) -> dict[str, Any]:
    speed, accuracy = result.speed or Speed("inconclusive"), result.accuracy
    verdicts = {output.name: asdict(output) for output in accuracy.outputs} if accuracy else {}
    return {
        "id": result.id,
        **_names(result, device),
        "status": result.status,
        "accuracy": accuracy and accuracy.verdict,
        "ruled_out": (accuracy and accuracy.ruled_out) or None,
        "speed": result.speed and result.speed.verdict,
        "message": result.summary,
        "findings": result.findings,
        "fails": result.fails,
        "skipped": bool(result.skipped),
        **{name: getattr(result, name) for name in _OF_RESULT},
        **{name: getattr(speed, name) for name in _OF_SPEED},
        "base_latency_ms": base and base.latency_ms,
        "delegation": result.delegation and asdict(result.delegation),
        "task": accuracy and accuracy.task and asdict(accuracy.task),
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


_OF_RESULT = (
    *("latency_ms", "latency_low_ms", "latency_high_ms", "mean_only", "launches", "load_ms"),
    *("first_ms", "peak_memory_bytes", "runtime_version", "api", "stage", "signal"),
    *("model_sha256", "runtime_sha256", "runner_sha256", "inputs_sha256"),
)
_OF_SPEED = (
    *("change_percent", "low_percent", "high_percent"),
    *("detectable_percent", "output_change_percent"),
)


def _finite(value: Any) -> Any:
    """JSON has no infinity and no NaN, so they become null."""
    if isinstance(value, dict):
        return {name: _finite(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
