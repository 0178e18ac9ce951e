"""A suite, as read from its file and the command line."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Annotated

from annotated_types import Ge

from farm.records.delegates import BUILT_IN, Delegate
from farm.records.devices import Steady
from farm.records.gate import Gate
from farm.records.incidents import HistorySettings
from farm.records.launches import Sizing
from farm.records.metrics import Threshold
from farm.records.models import Model
from farm.records.runtimes import Runner, RuntimeChoice
from farm.records.selectors import Selector
from farm.records.setting import Count, Name, NotNegative, Setting


@dataclass(frozen=True)
class Expected(Setting):
    """A known failure: shown, but no finding up to and including the day `until`."""

    reason: Name
    until: date
    model: str = "*"
    delegate: str = "*"
    chip: str = "*"


@dataclass(frozen=True)
class Budget(Setting):
    """Limits by metric, for the cases that fit all of the patterns."""

    model: str = "*"
    delegate: str = "*"
    chip: str = "*"
    tag: str | None = None
    max: dict[str, float] = field(default_factory=dict)
    min: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Faults(Setting):
    """How patient the farm is with its own faults."""

    retries: Annotated[int, Ge(0)] = 3  # of one operation, before the phone is rebooted
    backoff_s: NotNegative = 0.25  # doubles with each retry
    reconnect_s: NotNegative = 90  # long enough for a phone to boot
    quarantine_s: NotNegative = 1800
    absent_s: NotNegative = 900  # a submitted run waits so long for a phone that no worker serves


@dataclass(frozen=True)
class Suite(Setting):
    name: Name
    models: tuple[Model, ...]
    delegates: tuple[str, ...] = ()  # none means the runner's defaults
    threads: tuple[Count, ...] = ()  # each delegate is measured with each of these counts
    variants: dict[str, Delegate] = field(default_factory=dict)
    runtimes: tuple[RuntimeChoice, ...] = (RuntimeChoice(),)
    runners: tuple[Runner, ...] = ()  # none means ours
    devices: tuple[str | Selector, ...] = ()  # none means every attached phone
    expect: tuple[Expected, ...] = ()
    budgets: tuple[Budget, ...] = ()
    thresholds: dict[str, Threshold | None] = field(default_factory=dict)  # None: never fails
    explain: bool = False  # on every new mismatch
    measure: Sizing = Sizing()
    steady: Steady = Steady()
    faults: Faults = Faults()
    gate: Gate = Gate()
    history: HistorySettings = HistorySettings()
    # By owner: Apprise URLs, or `$NAME` of a variable that holds some. Whoever has one can post.
    notify: dict[str, tuple[str, ...]] = field(default_factory=dict, repr=False)

    def delegate(self, name: str) -> Delegate:
        return self.variants.get(name) or BUILT_IN[name]

    def with_threads(self, names: Iterable[str]) -> dict[str, Delegate]:
        """Each of these delegates for each of `threads`, under a name such as `xnnpack-4t`."""
        found = {}
        for delegate in map(self.delegate, names):
            for count in self.threads or (delegate.threads,):
                name = delegate.name if count == delegate.threads else f"{delegate.name}-{count}t"
                found[name] = replace(delegate, name=name, threads=count)
        return found

    def sizing(self, model: Model) -> Sizing:
        """The table [measure] as it holds for one model."""
        return replace(self.measure, launches=model.launches or self.measure.launches)
