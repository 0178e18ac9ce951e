"""Judges tensors that an app dumped, and stores them as a run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

from farm.measuring import judging
from farm.models import bundles, calibration, formats, workloads
from farm.models.description import describe
from farm.models.inputs import tensor_files, with_shapes
from farm.records.accuracy import OutputRule, Task
from farm.records.cases import Case, CaseKey
from farm.records.delegates import BUILT_IN, Delegate
from farm.records.descriptions import Port, Signature
from farm.records.devices import DeviceInfo
from farm.records.errors import UsageError, nearest
from farm.records.files import File
from farm.records.models import InputSet, Model, Workload
from farm.records.results import Provenance
from farm.records.runs import Run
from farm.records.runtimes import Runner
from farm.records.tensors import Sample
from farm.store import Store, devices, results, runs, tensors
from farm.workflows.diff import advice

# The size of these operators' results is part of the answer, so another size is a wrong answer.
_SIZED_BY_DATA = frozenset({"WHERE", "UNIQUE"})
# An app that names no delegate gets XNNPACK or the plain kernels, depending on its runtime.
_UNNAMED = Delegate("default", "xnnpack")


@dataclass(frozen=True)
class Dump:
    """What the user says about the app's tensors."""

    model: Path
    inputs: tuple[Path, ...]
    outputs: tuple[Path, ...]
    signature: str | None = None
    delegate: str | None = None
    device: str = "app"
    task: Task | None = None
    atol: float | None = None
    rtol: float | None = None
    shapes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Diff:
    case: Case
    workload: Workload
    outputs: tuple[Sample, ...]
    judgement: judging.Judgement


def judge(dump: Dump) -> Diff:
    """Judges the dump without storing it. Raises UsageError for files that misfit the model."""
    delegate = _delegate(dump.delegate)
    file = bundles.one_model(dump.model)
    if formats.of_language_model(file):
        raise UsageError(
            f"{file.name} is a language model, which has no tensors to dump. Use `farm run`."
        )
    signature, inputs = _read_inputs(file, dump)
    workload = workloads.of_samples(file, signature.key, inputs)
    outputs = _read_outputs(dump, signature, workload)
    names = [] if (dump.atol, dump.rtol) == (None, None) else [t.name for t in outputs[0]]
    rules = dict.fromkeys(names, OutputRule(dump.atol, dump.rtol))
    terms = replace(judging.terms_of(delegate, workload), task=dump.task, rules=rules)
    judgement = judging.judge_outputs(workload, terms, outputs)
    hints = advice.advise(workload, terms, outputs, judgement.accuracy, bool(dump.signature))
    message = " ".join(filter(None, (judgement.accuracy.message, *hints)))
    judgement = replace(judgement, accuracy=replace(judgement.accuracy, message=message))
    called = signature.key if len(describe(file).signatures) > 1 else ""
    key = CaseKey(dump.model.stem, f"app:{dump.device}", delegate.name, called or "", runner="app")
    model = Model(key.model, file, task=dump.task)
    return Diff(
        Case(key, model, InputSet(), delegate, Runner(), None), workload, outputs, judgement
    )


def save(store: Store, diff: Diff, run: Run) -> int:
    """Stores the verdict and its tensors as a run, and returns the run's id."""
    device = diff.case.key.device
    devices.add(store, [DeviceInfo(device, device.removeprefix("app:"), platform=None)])
    run, (planned,) = runs.start(store, run, [(diff.case, "head")])
    inputs, reference = diff.workload.call.samples, diff.judgement.reference
    tensors.save(
        store, planned.id, {"input": inputs, "device": diff.outputs, "reference": reference}
    )
    result = replace(
        planned,
        status="ok",
        measured_at=datetime.now(UTC),
        accuracy=diff.judgement.accuracy,
        outputs=tuple(tensor.spec for tensor in diff.outputs[0]),
        provenance=Provenance(
            diff.workload.model.sha256, inputs_sha256=diff.workload.inputs_sha256
        ),
    )
    results.save(store, result)
    runs.finish(store, run.id)
    return run.id


def _delegate(name: str | None) -> Delegate:
    if name is None:
        return _UNNAMED
    if name.lower() not in BUILT_IN:
        raise UsageError(f"There is no delegate {name!r}. {nearest(name, BUILT_IN)}")
    return BUILT_IN[name.lower()]


def _read_inputs(file: File, dump: Dump) -> tuple[Signature, tuple[Sample, ...]]:
    """Reads the inputs for the signature that was named, or else for the first that they fit."""
    description = describe(file)
    candidates = sorted(description.signatures, key=lambda signature: signature.subgraph)
    errors = []
    for signature in [description.signature(dump.signature)] if dump.signature else candidates:
        try:
            ports = with_shapes(file.name, signature.inputs, dump.shapes)
            groups = _groups(dump.inputs, ports)
            samples = [s for g in groups for s in tensor_files.read_samples(g, ports, "input")]
        except UsageError as error:
            errors.append(error)
            continue
        if signature.inputs and not samples:
            errors.append(UsageError(f"{file.name} has inputs. Give those of the app by --inputs."))
            continue
        return signature, tuple(samples) or ((),)
    if len(errors) > 1:
        keys = ", ".join(str(signature.key) for signature in candidates)
        raise UsageError(f"{errors[0]} Name the signature with --signature: {keys}.")
    raise errors[0]


def _read_outputs(dump: Dump, signature: Signature, workload: Workload) -> tuple[Sample, ...]:
    count = len(workload.call.samples)
    reference = next(calibration.references(workload, calibration.kernel_sets(workload)), None)
    expected = reference.outputs if reference else (None,) * count
    ports = [_as_invoked(signature, sample) for sample in expected]
    samples: list[Sample] = []
    for group in _groups(dump.outputs, ports[0]):
        samples += tensor_files.read_samples(group, ports[min(len(samples), count - 1)], "output")
    if len(samples) != count:
        raise UsageError(
            f"There are inputs for {count} and outputs for {len(samples)} inferences. "
            "Give one --outputs for each --inputs, in the same order."
        )
    return tuple(samples)


def _groups(paths: Sequence[Path], ports: Sequence[Port]) -> list[Sequence[Path]]:
    """The files of each inference: one .npz or folder, or else one file for each tensor."""
    whole = any(path.is_dir() or tensor_files.is_archive(path) for path in paths)
    size = 1 if whole else max(1, len(ports))
    return [paths[start : start + size] for start in range(0, len(paths), size)]


def _as_invoked(signature: Signature, expected: Sample | None) -> Sequence[Port]:
    """The outputs with the shapes that the reference has, which can differ from the declared."""
    if expected is None:
        return signature.outputs
    open_ended = _SIZED_BY_DATA.intersection(signature.operators)
    declared, ports = {port.name: port for port in signature.outputs}, []
    for index, tensor in enumerate(expected):
        # A PyTorch model can return leaves that its file does not declare.
        port = declared.get(tensor.name) or Port(tensor.spec, position=index)
        axes = (0,) if open_ended else ()
        ports.append(Port(tensor.spec, port.tensor_name, port.position, axes))
    return ports
