"""A suite and devices become cases. Whatever is wrong with the input is found here."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import TYPE_CHECKING

from cachetools import LRUCache, cached

from farm import runners
from farm.models import formats, workloads
from farm.models.description import describe
from farm.records.cases import Case, CaseKey
from farm.records.delegates import Delegate
from farm.records.devices import DeviceInfo
from farm.records.errors import ModelError, UsageError, nearest
from farm.records.files import File
from farm.records.models import InputSet, Model, Workload
from farm.records.patterns import matches
from farm.records.runtimes import Runner, Runtime, RuntimeChoice
from farm.records.selectors import narrowed
from farm.records.suites import Suite

if TYPE_CHECKING:
    from farm.models.datasets.binding import Binding
    from farm.models.datasets.samples import Fetch

_KEPT_WORKLOADS_BYTES = 100 << 20


def plan(suite: Suite, devices: Sequence[DeviceInfo], lenient: bool = False) -> list[Case]:
    """Every case, by device and then by model.

    An unusable model costs only its own cases, which get a `problem`, unless no model is usable.
    Any other bad input raises UsageError; with `lenient`, not a tolerance for an unknown output,
    nor a data set that does not fit.
    """
    planner = _Planner(suite, lenient)
    if not lenient:
        planner.check_rules()
    if suite.models and len(planner.problems) == len(suite.models):
        raise ModelError("\n".join(planner.problems.values()))
    return [
        case
        for device in devices
        for model in suite.models
        if device in (chosen := narrowed(devices, model.devices))
        for case in planner.cases(model, device, chosen)
    ]


def workload(case: Case) -> Workload:
    """What the desktop runs for the case. A device runs it on `case.model.path`."""
    model = replace(case.model, path=case.source) if case.source else case.model
    return _workload(model, case.key.signature if case.call is None else case.call, case.inputs)


def binding(case: Case, fetch: "Fetch | None" = None) -> "Binding":
    """The case's model with its data set. Raises UsageError if the two do not fit."""
    return _binding(case.model, workload(case), case.inputs, fetch)


def as_counterpart(case: Case) -> Case:
    """The case with the model that its data set is to agree with."""
    return replace(case, model=_counterpart(case.model), inputs=InputSet(), source=None, call="")


def _counterpart(model: Model) -> Model:
    assert model.dataset and model.dataset.agree_with
    return Model(model.dataset.agree_with.name, model.dataset.agree_with, dataset=model.dataset)


def _binding(
    model: Model, made: Workload, inputs: InputSet, fetch: "Fetch | None" = None
) -> "Binding":
    from farm.models.datasets.binding import bind

    assert model.dataset
    return bind(model.name, model.dataset, made, inputs.tensors, model.task, fetch)


def _kept_bytes(made: Workload) -> int:
    """A workload counts as the whole cache at most, so that the latest is always kept."""
    size = sum(tensor.data.nbytes for sample in made.call.samples for tensor in sample)
    return min(size, _KEPT_WORKLOADS_BYTES)


@cached(
    LRUCache(_KEPT_WORKLOADS_BYTES, getsizeof=_kept_bytes),
    key=lambda *arguments: repr(arguments),
    condition=threading.Condition(),
)
def _workload(model: Model, signature: str, inputs: InputSet) -> Workload:
    """All the phones and delegates share one copy of a model's inputs."""
    return workloads.workload(model, signature, inputs)


class _Planner:
    def __init__(self, suite: Suite, lenient: bool) -> None:
        self.suite, self.lenient = suite, lenient
        self.unscored: set[tuple[str, str]] = (
            set()
        )  # models' calls that their data set does not fit
        self.problems: dict[str, str] = {}
        self.calls: dict[str, Sequence[str]] = {}
        self.formats: dict[str, str] = {}
        self.runtimes: dict[tuple[object, ...], Runtime] = {}
        for model in suite.models:
            try:
                self._read(model)
            except ModelError as error:
                self.problems[model.name] = str(error)

    def check_rules(self) -> None:
        """Refuses a tolerance for an output that no model has. Ignoring such an output is fine."""
        models = self.suite.models
        names = (name for one in models for name, rule in one.outputs.items() if not rule.ignore)
        for name in dict.fromkeys(names):
            self._check_rule(name, [model for model in models if name in model.outputs])

    def _check_rule(self, name: str, models: Sequence[Model]) -> None:
        for model in models:
            if model.name in self.problems or not formats.of(model.path).declares_outputs:
                return
        known = [one for model in models for one in describe(model.path).output_names]
        if name not in known:
            raise UsageError(f"{models[0].name} has no output {name!r}. {nearest(name, known)}")

    def _read(self, model: Model) -> None:
        self.formats[model.name] = describe(model.path).format
        self.calls[model.name] = workloads.calls(model)
        for call, inputs in product(self.calls[model.name], model.inputs):
            _workload(model, call, inputs)
        if model.dataset:
            self._check_dataset(model)

    def _check_dataset(self, model: Model) -> None:
        """A data set applies to those of a model's signatures that it fits, of which one must."""
        misfits = {}
        for call, inputs in product(self.calls[model.name], model.inputs):
            try:
                _binding(model, _workload(model, call, inputs), inputs)
            except UsageError as error:
                misfits[model.name, call] = error
        if len(misfits) == len(self.calls[model.name]) and not self.lenient:
            raise next(iter(misfits.values()))
        self.unscored |= misfits.keys()
        if model.dataset and model.dataset.agree_with and not self.lenient:
            other = _counterpart(model)
            _binding(other, _workload(other, "", InputSet()), InputSet())

    def cases(
        self, model: Model, device: DeviceInfo, chosen: Sequence[DeviceInfo]
    ) -> Iterator[Case]:
        """A model's cases on one of the devices that are `chosen` for it."""
        problem = self.problems.get(model.name, "")
        if device.platform is None:
            problem = f"{device.serial} is neither arm64 nor x86_64, so no runner fits it."
        for runner in self._runners(model):
            program = runners.adapter(runner.kind)
            offered, finder = program.ABILITIES.formats, program.ABILITIES.runtimes
            usual = offered.get(self.formats.get(model.name, ""), next(iter(offered.values())))
            names = model.delegates or self.suite.delegates or self.suite.with_threads(usual)
            choices = self._choices(finder, model, device)
            calls = self.calls.get(model.name, ("",))
            _require_usage(model, runner)
            ways = product(model.usages, calls, model.inputs, choices, names)
            for usage, call, inputs, choice, name in ways:
                conditions = f"{self.suite.steady.conditions} {usage.conditions}".strip()
                key = CaseKey(
                    model.name,
                    device.id,
                    name,
                    call,
                    inputs.name,
                    choice.label,
                    runner.kind,
                    conditions,
                )
                delegate = self.suite.delegate(name)
                if delegate.devices and device not in narrowed(chosen, delegate.devices):
                    continue
                case = Case(key, model, inputs, replace(delegate, models={}), runner, None)
                if problem:
                    yield replace(case, problem=problem)
                    continue
                if (model.name, call) in self.unscored:
                    case = replace(case, model=replace(model, dataset=None))
                if file := _chips_own(delegate, model, device):
                    case = replace(case, model=replace(case.model, path=file), source=model.path)
                if finder:
                    runtime = self._runtime(finder, choice, device, delegate, model)
                    case = replace(case, runtime=runtime)
                program.binary(case, device)
                yield case

    def _runners(self, model: Model) -> list[Runner]:
        usual = runners.usual_for(self.formats.get(model.name))
        kind = self.formats.get(model.name) or next(iter(runners.abilities(usual).formats))
        fitting = [one for one in self.suite.runners if kind in runners.abilities(one.kind).formats]
        if self.suite.runners and not fitting and model.name not in self.problems:
            self._refuse_idle_runner()
        return fitting or [Runner(usual)]

    def _refuse_idle_runner(self) -> None:
        """Refuses a named runner that fits no model, since using ours instead would mislead."""
        for runner in self.suite.runners:
            wanted = runners.abilities(runner.kind).formats
            if not wanted.keys() & set(self.formats.values()):
                raise UsageError(
                    f"{runner.kind} runs {' and '.join(f'.{name}' for name in wanted)} models, "
                    "and there is none here. Name the runner that fits, or none."
                )

    def _choices(
        self, finder: runners.RuntimeFinder | None, model: Model, device: DeviceInfo
    ) -> Sequence[RuntimeChoice]:
        """The suite's runtimes that are for the model's format or, without any, the default."""
        if finder is None:
            return (RuntimeChoice(),)
        platform, own = device.platform, self.formats.get(model.name)
        if model.runtimes or platform is None or own is None:
            return model.runtimes or self.suite.runtimes
        for choice in self.suite.runtimes:
            served = {f for f in set(self.formats.values()) if finder.serves(choice, f, platform)}
            if not served:
                raise UsageError(
                    f"The runtime {choice.source} runs none of these models, such as "
                    f"{model.path.name}. Name a runtime for their format, or none."
                )
        fitting = [one for one in self.suite.runtimes if finder.serves(one, own, platform)]
        return fitting or (RuntimeChoice(),)

    def _runtime(
        self,
        finder: runners.RuntimeFinder,
        choice: RuntimeChoice,
        device: DeviceInfo,
        delegate: Delegate,
        model: Model,
    ) -> Runtime:
        """The libraries that this case needs and no more, so that their hash is its own."""
        assert device.platform
        description = describe(model.path)
        needs = (description.format, any(one.flex for one in description.signatures))
        key = (choice, device.platform, device.chip, delegate.kind, delegate.libraries, needs)
        if key not in self.runtimes:
            self.runtimes[key] = finder.find(choice, device, delegate, description)
        return self.runtimes[key]


def _require_usage(model: Model, runner: Runner) -> None:
    if (model.sustain or model.rate) and "sustained" not in runners.abilities(runner.kind).launches:
        raise UsageError(
            f"{model.name} is run by {runner.kind}, which can neither sustain nor pace a launch. "
            "Leave out `sustain` and `rate` for it, or use farm's own runner."
        )


def _chips_own(delegate: Delegate, model: Model, device: DeviceInfo) -> File | None:
    by_chip = delegate.models.get(model.name, {})
    return next((file for chip, file in by_chip.items() if matches(chip, device.chip)), None)
