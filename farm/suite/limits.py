"""The suite's budgets and thresholds: their short spellings, and what must hold for them."""

from dataclasses import replace
from typing import Any, TypeVar

from farm.records.errors import UsageError, nearest
from farm.records.metrics import LATENCY, METRICS, Threshold
from farm.records.suites import Suite
from farm.suite import spelling

T = TypeVar("T")


def expand(document: dict[str, Any]) -> dict[str, Any]:
    """The document with each threshold as a table, or as None where it is switched off."""
    models = [_with_thresholds(model) for model in document["models"]]
    gate, expanded = document.get("gate"), _with_thresholds({**document, "models": models})
    in_gate = spelling.keys(gate).get("threshold_percent") if isinstance(gate, dict) else None
    tables = expanded.get("thresholds")
    in_table = tables.get(LATENCY, {"percent": in_gate}) if isinstance(tables, dict) else None
    if in_gate is not None and tables and in_table != {"percent": in_gate}:
        raise UsageError(
            "gate.threshold_percent and thresholds.latency_ms are one setting, with two values. "
            "Keep one."
        )
    return expanded


def checked(suite: Suite) -> Suite:
    """The suite with its metrics in their own spelling. Raises UsageError for an unknown one."""
    budgets = []
    for at, budget in enumerate(suite.budgets):
        place = f"budgets[{at}]"
        most, least = _by_metric(budget.max, f"{place}.max"), _by_metric(budget.min, f"{place}.min")
        if not (most or least):
            raise UsageError(f"{place} limits nothing. Add a line such as max = {{ p90_ms = 30 }}.")
        for name, limit in most.items():
            if limit < least.get(name, 0):
                raise UsageError(
                    f"{place}: {name} cannot be at most {limit:g} and at least "
                    f"{least.get(name, 0):g}. Mend the limits."
                )
        budgets.append(replace(budget, max=most, min=least))
    models = (
        replace(model, thresholds=_thresholds(model.thresholds, f"the thresholds of {model.name}"))
        for model in suite.models
    )
    thresholds = _thresholds(suite.thresholds, "thresholds")
    return replace(suite, budgets=tuple(budgets), thresholds=thresholds, models=tuple(models))


def _with_thresholds(table: dict[str, Any]) -> dict[str, Any]:
    given = table.get("thresholds")
    if not isinstance(given, dict):
        return table
    full = {name: _threshold(name, value) for name, value in spelling.keys(given).items()}
    return {**table, "thresholds": full}


def _threshold(name: str, value: Any) -> Any:
    """A bare number is in percent, or in points for a metric that is a percentage itself."""
    if value is None or value is False or (isinstance(value, str) and spelling.key(value) == "off"):
        return None
    if isinstance(value, dict):
        return value
    if isinstance(value, str) and value.strip().endswith("%"):
        value = value.strip().removesuffix("%").strip()
    return {"amount" if name in METRICS and METRICS[name].in_points else "percent": value}


def _thresholds(given: dict[str, Threshold | None], place: str) -> dict[str, Threshold | None]:
    found = _by_metric(given, place)
    for name, threshold in found.items():
        if threshold == Threshold() and not METRICS[name].exact:
            raise UsageError(
                f"{place}: no number of launches can show that {name} changed by less than 0. "
                'Give a threshold above 0, or "off".'
            )
    return found


def _by_metric(table: dict[str, T], place: str) -> dict[str, T]:
    plain = spelling.keys(table)
    for name in plain:
        if name not in METRICS:
            raise UsageError(f"unknown metric {name!r} in {place}. {nearest(name, METRICS)}")
    return plain
