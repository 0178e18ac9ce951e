"""A suite and devices become cases. Whatever is wrong with the input is found here."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import product

from farm.models import workloads
from farm.models.description import describe
from farm.records.cases import Case, CaseKey
from farm.records.delegates import Delegate
from farm.records.descriptions import Format
from farm.records.devices import DeviceInfo
from farm.records.errors import ModelError, UsageError, nearest
from farm.records.files import File
from farm.records.models import InputSet, Model, Workload
from farm.records.runtimes import Runner, RunnerKind, Runtime, RuntimeChoice
from farm.records.suites import Suite
from farm.runners import adapter, runtimes

_USUAL_RUNNER: dict[Format, RunnerKind] = {
    "tflite": "farm",
    "pte": "executor_runner",
    "ptl": "speed_benchmark_torch",
}
_KEPT_WORKLOADS_BYTES = 100 << 20
_workloads: dict[str, tuple[Workload, int]] = {}
_workloads_lock = threading.Lock()


def plan(suite: Suite, devices: Sequence[DeviceInfo], lenient: bool = False) -> list[Case]:
    """Every case, by device and then by model.

    An unusable model costs only its own cases, which get a `problem`, unless no model is usable.
    Any other bad input raises UsageError; with `lenient`, not a tolerance for an unknown output.
    """
    planner = _Planner(suite)
    if not lenient:
        planner.check_rules()
    if suite.models and len(planner.problems) == len(suite.models):
        raise ModelError("\n".join(planner.problems.values()))
    return [
        case
        for device in devices
        for model in suite.models
        for case in planner.cases(model, device)
    ]


def workload(case: Case) -> Workload:
    """What the desktop runs for the case. A device runs it on `case.model.path`."""
    model = replace(case.model, path=case.source) if case.source else case.model
    return _workload(model, case.key.signature if case.call is None else case.call, case.inputs)


def matches(pattern: str, text: str) -> bool:
    """A suite's patterns: `*` and `?`, in any letter case. Brackets are only brackets."""
    return fnmatchcase(text.casefold(), pattern.casefold().replace("[", "[[]"))


def _workload(model: Model, signature: str, inputs: InputSet) -> Workload:
    """All the phones and delegates share one copy of a model's inputs."""
    key = repr((model, signature, inputs))
    with _workloads_lock:
        if key not in _workloads:
            made = workloads.workload(model, signature, inputs)
            while sum(size for _, size in _workloads.values()) > _KEPT_WORKLOADS_BYTES:
                del _workloads[next(iter(_workloads))]
            tensors = (tensor for sample in made.call.samples for tensor in sample)
            _workloads[key] = made, sum(tensor.data.nbytes for tensor in tensors)
        return _workloads[key][0]


class _Planner:
    def __init__(self, suite: Suite) -> None:
        self.suite = suite
        self.problems: dict[str, str] = {}
        self.calls: dict[str, Sequence[str]] = {}
        self.formats: dict[str, Format] = {}
        self.runtimes: dict[tuple[object, ...], Runtime] = {}
        for model in suite.models:
            try:
                self._read(model)
            except ModelError as error:
                self.problems[model.name] = str(error)

    def check_rules(self) -> None:
        """Ignoring an output that is not there does no harm."""
        models = self.suite.models
        names = (name for one in models for name, rule in one.outputs.items() if not rule.ignore)
        for name in dict.fromkeys(names):
            self._check_rule(name, [model for model in models if name in model.outputs])

    def _check_rule(self, name: str, models: Sequence[Model]) -> None:
        """A PyTorch model can return leaves that its file does not declare."""
        if any(self.formats.get(model.name) != "tflite" for model in models):
            return
        known = [one for model in models for one in describe(model.path).output_names]
        if name not in known:
            raise UsageError(f"{models[0].name} has no output {name!r}. {nearest(name, known)}")

    def _read(self, model: Model) -> None:
        self.formats[model.name] = describe(model.path).format
        self.calls[model.name] = workloads.calls(model)
        for call, inputs in product(self.calls[model.name], model.inputs):
            _workload(model, call, inputs)

    def cases(self, model: Model, device: DeviceInfo) -> Iterator[Case]:
        problem = self.problems.get(model.name, "")
        if device.platform is None:
            problem = f"{device.serial} is neither arm64 nor x86_64, so no runner fits it."
        for runner in self._runners(model):
            program = adapter(runner.kind)
            names = model.delegates or self.suite.delegates or program.DELEGATES
            choices = self.suite.runtimes if program.NEEDS_RUNTIME else (RuntimeChoice(),)
            calls = self.calls.get(model.name, ("",))
            for call, inputs, choice, name in product(calls, model.inputs, choices, names):
                conditions = self.suite.steady.conditions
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
                case = Case(key, model, inputs, replace(delegate, models={}), runner, None)
                if problem:
                    yield replace(case, problem=problem)
                    continue
                if file := _chips_own(delegate, model, device):
                    case = replace(case, model=replace(model, path=file), source=model.path)
                if program.NEEDS_RUNTIME:
                    case = replace(case, runtime=self._runtime(choice, device, delegate, model))
                program.binary(case, device)
                yield case

    def _runners(self, model: Model) -> list[Runner]:
        kind = self.formats.get(model.name, "tflite")
        fitting = [runner for runner in self.suite.runners if kind == adapter(runner.kind).FORMAT]
        if self.suite.runners and not fitting and model.name not in self.problems:
            self._refuse_idle_runner()
        return fitting or [Runner(_USUAL_RUNNER[kind])]

    def _refuse_idle_runner(self) -> None:
        """Measuring with ours, where the user named a runner that fits nothing, would mislead."""
        for runner in self.suite.runners:
            if (wanted := adapter(runner.kind).FORMAT) not in self.formats.values():
                raise UsageError(
                    f"{runner.kind} runs .{wanted} models, and there is none here. "
                    "Name the runner that fits, or none."
                )

    def _runtime(
        self, choice: RuntimeChoice, device: DeviceInfo, delegate: Delegate, model: Model
    ) -> Runtime:
        """With the libraries that this case needs and no more, so that its hash is its own."""
        assert device.platform
        flex = any(one.flex for one in describe(model.path).signatures)
        key = (choice, device.platform, delegate.kind, flex)
        if key not in self.runtimes:
            self.runtimes[key] = runtimes.resolve(choice, device.platform, [delegate], flex)
        return self.runtimes[key]


def _chips_own(delegate: Delegate, model: Model, device: DeviceInfo) -> File | None:
    by_chip = delegate.models.get(model.name, {})
    return next((file for chip, file in by_chip.items() if matches(chip, device.chip)), None)
