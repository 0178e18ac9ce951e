"""What a suite asks of one case."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date

from farm.records.cases import CaseKey
from farm.records.delegates import Delegate
from farm.records.devices import DeviceInfo
from farm.records.errors import nearest
from farm.records.findings import Bound, BudgetCheck
from farm.records.gate import Gate
from farm.records.metrics import AGREEMENT, DELEGATED, LATENCY, METRICS, Threshold
from farm.records.models import Model
from farm.records.patterns import matches
from farm.records.suites import Budget, Expected, Suite
from farm.records.usage import Usage

# The keys of [gate] and of a model that are each a budget for one metric.
_MAX_KEYS = {"max_latency_ms": LATENCY, "max_load_ms": "load_ms", "max_memory_mb": "peak_memory_mb"}


def _default_thresholds(usage: Usage = Usage()) -> dict[str, Threshold]:
    return {
        name: metric.threshold
        for name, metric in METRICS.items()
        if metric.threshold and metric.applies_to(usage)
    }


@dataclass(frozen=True)
class Rules:
    budgets: tuple[BudgetCheck, ...] = ()  # not yet checked
    # A metric that has none is compared and shown, and fails nothing.
    thresholds: Mapping[str, Threshold] = field(default_factory=_default_thresholds)
    asked: frozenset[str] = frozenset()  # the metrics whose threshold the suite itself sets
    expected: Expected | None = None
    expired: bool = False  # the day until which that was expected has passed
    # The rest holds only in a check.
    advisory: str = ""  # the device's serial, if it is advisory
    may_be_slower: bool = False
    max_output_change_percent: float | None = None


def for_case(suite: Suite, key: CaseKey, device: DeviceInfo, today: date) -> Rules:
    model = next((model for model in suite.models if model.name == key.model), None)
    own = {name: one for name, one in suite.thresholds.items() if _can_score(model, name)}
    own |= model.thresholds if model else {}
    thresholds = {
        **_default_thresholds(key.usage),
        LATENCY: Threshold(suite.gate.threshold_percent),
        **own,
    }
    thresholds = {name: one for name, one in thresholds.items() if _has(key, name)}
    entries = [entry for entry in suite.expect if _fits(entry, key, device)]
    expected = max(entries, key=lambda entry: entry.until, default=None)
    return Rules(
        budgets=tuple(dict.fromkeys(_budgets(suite, model, key, device))),
        thresholds={name: threshold for name, threshold in thresholds.items() if threshold},
        asked=frozenset(name for name in own if thresholds.get(name)),
        expected=expected,
        expired=expected is not None and today > expected.until,
        advisory=device.serial if is_advisory(device, suite.gate) else "",
        may_be_slower=any(matches(pattern, key.model) for pattern in suite.gate.allow_slower),
        max_output_change_percent=suite.gate.max_output_change_percent,
    )


def is_advisory(device: DeviceInfo, gate: Gate) -> bool:
    return device.serial in gate.advisory or device.id in gate.advisory


def unused(
    suite: Suite, keys: Collection[CaseKey], devices: Mapping[str, DeviceInfo]
) -> Iterator[str]:
    """A note for each selection, limit and expected failure that fits nothing in a run."""
    names = [model.name for model in suite.models]
    selecting: list[Model | Delegate] = [*suite.models, *suite.variants.values()]
    used = {*(key.model for key in keys), *(key.delegate for key in keys)}
    listed = {*names, *suite.delegates, *(name for one in suite.models for name in one.delegates)}
    for name in (one.name for one in selecting if one.devices and one.name in listed - used):
        yield f"{name} selects none of this run's devices, so it was not measured."
    for entry in suite.expect:
        if not any(matches(entry.model, name) for name in names):
            advice = nearest(entry.model, names)
            yield f"The suite expects {entry.model!r} to fail, and has no such model. {advice}"
    models = {model.name: model for model in suite.models}
    for name in (name for name, threshold in suite.thresholds.items() if threshold and keys):
        if not any(_has(key, name) and _can_score(models.get(key.model), name) for key in keys):
            yield _checked_nothing("threshold", name)
    for budget in suite.budgets:
        fitting = [key for key in keys if _budget_fits(budget, key, devices[key.device])]
        for name in {**budget.max, **budget.min} if fitting else ():
            if not any(_has(key, name) for key in fitting):
                yield _checked_nothing("budget", name)
        if not fitting:
            patterns = {
                name: getattr(budget, name) for name in ("model", "delegate", "chip", "tag")
            }
            where = ", ".join(f"{k} {v!r}" for k, v in patterns.items() if v not in ("*", None))
            limited = " and ".join(dict.fromkeys([*budget.max, *budget.min]))
            yield (
                f"The budget for {limited} with {where or 'any case'} matches no case of this run, "
                "so it checked nothing. `farm devices` shows the chips and tags."
            )


def _checked_nothing(limit: str, name: str) -> str:
    metric = METRICS[name]
    kind = "of a language model" if metric.of_language else "scored on a data set"
    needed = {"sustain_s": "sustained", "rate": "paced", None: kind}[metric.needs]
    cause = f"none of its cases in this run is {needed}"
    return f"The {limit} for {name} checked nothing, since {cause}."


def _can_score(model: Model | None, name: str) -> bool:
    """A score against labels needs a data set, and every other metric needs none."""
    return not METRICS[name].scored or name == AGREEMENT or bool(model and model.dataset)


def _has(key: CaseKey, name: str) -> bool:
    """Whether such a case can have the metric."""
    metric = METRICS[name]
    return metric.applies_to(key.usage) and bool(key.turn or not metric.of_language)


def _fits(entry: Expected | Budget, key: CaseKey, device: DeviceInfo) -> bool:
    return (
        matches(entry.model, key.model)
        and matches(entry.delegate, key.delegate)
        and matches(entry.chip, device.chip)
    )


def _budget_fits(budget: Budget, key: CaseKey, device: DeviceInfo) -> bool:
    return device.has_tag(budget.tag) and _fits(budget, key, device)


def _budgets(
    suite: Suite, model: Model | None, key: CaseKey, device: DeviceInfo
) -> Iterator[BudgetCheck]:
    for name, metric in _MAX_KEYS.items():
        own = getattr(model, name, None)
        if (limit := getattr(suite.gate, name) if own is None else own) is not None:
            yield BudgetCheck(metric, "max", limit)
    variant = suite.variants.get(key.delegate)
    plain_cpu = (variant.kind if variant else key.delegate) == "cpu"
    for budget in suite.budgets:
        if not _budget_fits(budget, key, device):
            continue
        limits: dict[Bound, dict[str, float]] = {"max": budget.max, "min": budget.min}
        for bound, by_metric in limits.items():
            for metric, limit in by_metric.items():
                no_delegate = plain_cpu and metric == DELEGATED
                if _has(key, metric) and not no_delegate:
                    yield BudgetCheck(metric, bound, limit)
