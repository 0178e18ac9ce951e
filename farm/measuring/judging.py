"""Compares a device's outputs with the desktop's, for the kernels and precision that really ran."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from farm.accuracy import verdict, written
from farm.accuracy.outputs import SEVERITY
from farm.accuracy.tasks import agreement
from farm.accuracy.verdict import Standard
from farm.measuring import language
from farm.models import calibration, formats, reference
from farm.models.description import describe
from farm.records.accuracy import Accuracy, OutputRule, Task
from farm.records.cases import Case
from farm.records.delegates import Delegate, Delegation
from farm.records.errors import UsageError, nearest
from farm.records.launches import Measurement
from farm.records.models import Workload
from farm.records.references import Reference
from farm.records.tensors import Sample

_BEYOND_DOUBT = 5.0  # an error ratio that no other set of healthy kernels would explain


@dataclass(frozen=True, eq=False)
class Judgement:
    accuracy: Accuracy
    reference: tuple[Sample, ...] = ()


@dataclass(frozen=True)
class Terms:
    """How outputs were computed, and what the suite says about them."""

    kind: str = "xnnpack"  # a DelegateKind
    fp16: bool = False
    task: Task | None = None
    rules: Mapping[str, OutputRule] = field(default_factory=dict)


def terms_of(delegate: Delegate, workload: Workload, ran: Delegation | None = None) -> Terms:
    """How the outputs were computed. After a fallback, that is by the kernels that stepped in."""
    fell_back = ran is not None and not ran.took_any
    kind = ran.delegate if ran and fell_back else delegate.kind
    # NPUs have no fp32, and a model's metadata can ask XNNPACK for fp16.
    fp16 = (delegate.fp16 and not fell_back) or kind == "npu"
    model = describe(workload.model)
    return Terms(kind, fp16 or model.computes_in_fp16 or (kind == "xnnpack" and model.asks_fp16))


def prepare(case: Case, workload: Workload) -> None:
    """Calibrates the workload in advance, so that `judge` finds the result in the cache."""
    if workload.turn:
        reference.run(workload)
        return
    with suppress(UsageError):  # `judge` reports it
        calibration.calibrate(workload, terms_of(case.delegate, workload).fp16)


def judge(case: Case, workload: Workload, measurement: Measurement) -> Judgement:
    """The verdict on an accuracy launch. Thread-safe; a bad model is `inconclusive`."""
    if not measurement.outputs:
        reason = measurement.no_outputs or "The runner gave no outputs."
        return Judgement(Accuracy("inconclusive", reason))
    if workload.turn:
        return Judgement(*language.judge(workload, measurement.outputs, case.model.outputs))
    terms = terms_of(case.delegate, workload, measurement.delegation)
    terms = replace(terms, task=case.model.task, rules=_rules(case.model.outputs, workload))
    try:
        return judge_outputs(workload, terms, measurement.outputs, measurement.collected)
    except UsageError as error:
        return Judgement(Accuracy("inconclusive", f"There is no reference. {error}"))


def _rules(rules: Mapping[str, OutputRule], workload: Workload) -> dict[str, OutputRule]:
    """The suite's rules by the name of each output, also where the suite names its tensor."""
    ports = describe(workload.model).signature(workload.call.signature).outputs
    return {**{p.name: rules[p.tensor_name] for p in ports if p.tensor_name in rules}, **rules}


def judge_outputs(
    workload: Workload,
    terms: Terms,
    outputs: Sequence[Sample],
    collected: Mapping[str, bytes] | None = None,
) -> Judgement:
    """The verdict on `outputs`, which has one sample for each of the workload's samples."""
    if len(outputs) != len(workload.call.samples):
        reason = f"There are outputs for {len(outputs)} of {len(workload.call.samples)} samples."
        return Judgement(Accuracy("inconclusive", reason))
    desktop = calibration.calibrate(workload, terms.fp16)
    if isinstance(desktop, str):
        return Judgement(Accuracy("inconclusive", f"There is no reference. {desktop}"))
    accuracy, chosen = _against_nearest(desktop, terms, outputs)
    accuracy = _with_files(_with_chance(accuracy, workload), chosen.collected, collected or {})
    # The message is about this sample, so the task's sentence is too, or else names its own.
    told = next((one.sample for one in accuracy.outputs if one.verdict == accuracy.verdict), None)
    preferred = None if accuracy.verdict == "match" else told
    task = agreement.compare(
        terms.task, workload.call.samples[0], chosen.outputs, outputs, preferred
    )
    if task and accuracy.verdict != "match" and (task.agreement < 1 or task.task == "classifier"):
        place = "" if task.sample == told else f"Sample {task.sample + 1} of {len(outputs)}: "
        accuracy = replace(accuracy, message=f"{accuracy.message} {place}{task.message}")
    accuracy = _with_unused_rules(accuracy, workload, terms)
    return Judgement(replace(accuracy, task=task, reference=chosen.interpreter), chosen.outputs)


def _against_nearest(
    desktop: calibration.Desktop, terms: Terms, outputs: Sequence[Sample]
) -> tuple[Accuracy, Reference]:
    """Judges against the desktop's kernels that are nearest to the device's.

    The slowest kernels, and runs with mishandled inputs, are tried only if they can matter.
    """
    kernels = formats.of(desktop.workload.model).kernels_like(terms.kind)
    twin = next(desktop.references(kernels))
    standard = Standard(twin.outputs, desktop.calibration, terms.rules)
    accuracy = verdict.judge(standard, outputs)
    ratio, is_match = accuracy.error_ratio, accuracy.verdict == "match"
    if not ratio or (is_match and not desktop.quantised):
        return accuracy, twin
    if ratio > _BEYOND_DOUBT and not terms.rules:
        if all(output.kind != "drift" for output in accuracy.outputs):
            return accuracy, twin
        closest = twin
    else:
        closest = min(
            desktop.references(kernels[:2] if is_match else kernels),
            key=lambda run: verdict.distance(replace(standard, reference=run.outputs), outputs),
        )
    mistakes = tuple(desktop.mistakes())
    if closest is twin and not mistakes:
        return accuracy, twin
    standard = replace(standard, reference=closest.outputs, mistakes=mistakes)
    return verdict.judge(standard, outputs), closest


def _with_chance(accuracy: Accuracy, workload: Workload) -> Accuracy:
    """Unseeded random operators make other values inconclusive, but not NaN or another shape."""
    random = describe(workload.model).signature(workload.call.signature).random
    if not random or any(output.kind in ("non-finite", "shape") for output in accuracy.outputs):
        return accuracy
    if accuracy.verdict == "match" and not accuracy.error_ratio:
        return accuracy
    message = f"No two runs agree, because {', '.join(random)} has no seed. Export it with one."
    return Accuracy("inconclusive", message)


def _with_files(
    accuracy: Accuracy, expected: Mapping[str, bytes], actual: Mapping[str, bytes]
) -> Accuracy:
    for file in written.judge(expected, actual):
        accuracy = replace(accuracy, outputs=(*accuracy.outputs, file))
        if SEVERITY[file.verdict] > SEVERITY[accuracy.verdict]:
            accuracy = replace(accuracy, verdict=file.verdict, message=file.message)
    return accuracy


def _with_unused_rules(accuracy: Accuracy, workload: Workload, terms: Terms) -> Accuracy:
    """Adds a note for each rule that names no output, so that it does not seem to be in force."""
    known = describe(workload.model).output_names
    for name in terms.rules:
        if name not in (*known, *workload.call.output_names):
            note = f"The suite has a rule for {name!r}, which is no output. {nearest(name, known)}"
            accuracy = replace(accuracy, message=f"{accuracy.message} {note}".strip())
    return accuracy
