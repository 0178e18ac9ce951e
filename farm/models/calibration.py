"""Measures on the desktop how far a workload's healthy outputs spread, and caches that."""

import hashlib
import pickle
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
from filelock import FileLock

from farm.accuracy import ssd
from farm.accuracy.envelope import Envelope, Nature, Survey
from farm.accuracy.values import by_name
from farm.accuracy.verdict import Calibration
from farm.models import calibration_graph, calibration_inputs, reference, workloads
from farm.models.description import describe
from farm.records.files import cache_dir, write_atomically
from farm.records.models import Workload
from farm.records.references import Kernels, Reference
from farm.records.tensors import Sample, Tensor

_VERSION = 1  # of the method; raise it when a change makes cached envelopes wrong

# The jitter of a float input, as a share of its value: about the rounding of each arithmetic.
_FP32_JITTER = 1e-5
_FP16_JITTER = 2e-3
_INT8_JITTER = 1e-2

# Small outputs need many runs. Large ones have many elements instead, and cost more.
_MOST_ROUNDS = 24
_FEWEST_ROUNDS = 2
_ROUNDS_BYTES = 24 << 20  # of one sample's inputs and outputs, over all rounds
_ROUNDS_MODEL_BYTES = 400 << 20  # of weights, over all rounds
_BATCH_BYTES = 32 << 20
_BATCH_SAMPLES = 72
_MOST_MISTAKES = 12

_LOOKUPS = frozenset({"GATHER", "GATHER_ND", "EMBEDDING_LOOKUP", "ONE_HOT"})

Envelopes = tuple[dict[str, Envelope], ...]


def calibrate(workload: Workload, fp16: bool) -> Calibration | str:
    """For fp16 or for full precision; or else why the desktop cannot run the workload."""
    failures = []
    for kernels in kernel_sets(workload)[:2]:
        centre = reference.run(workload, kernels)
        if not centre.failure:
            envelopes = _cached_envelopes(workload, kernels, centre.outputs, fp16)
            return Calibration(centre.outputs, envelopes, _contrasts(workload, kernels))
        failures.append(centre.failure)
    return failures[-1]


def kernel_sets(workload: Workload) -> tuple[Kernels, ...]:
    """The desktop's at full precision, fastest first. PyTorch's formats have only one."""
    is_tflite = describe(workload.model).format == "tflite"
    return ("xnnpack", "builtin", "reference") if is_tflite else ("builtin",)


def references(workload: Workload, kernels: Sequence[Kernels]) -> Iterator[Reference]:
    """One at a time, from each of these that the desktop has and that can run the workload."""
    runs = (reference.run(workload, one) for one in kernels if one in kernel_sets(workload))
    return (run for run in runs if not run.failure)


def mishandled(workload: Workload, kernels: Sequence[Kernels]) -> dict[str, tuple[Sample, ...]]:
    """The outputs after each usual mistake in feeding the inputs, by the words for it."""
    samples, found = workload.call.samples, {}
    if any([t.spec for t in sample] != [t.spec for t in samples[0]] for sample in samples):
        return {}
    for how, mistake in islice(calibration_inputs.mishandlings(samples[0]), _MOST_MISTAKES):
        fed = workloads.with_samples(workload, tuple(map(mistake, samples)))
        if run := next(references(fed, kernels), None):
            found[how] = run.outputs
    return found


def _cached_envelopes(
    workload: Workload, kernels: Kernels, centre: Sequence[Sample], fp16: bool
) -> Envelopes:
    call = workload.call
    subject = (workload.model.sha256, workload.inputs_sha256, call.signature, call.repeat)
    key = repr((_VERSION, reference.identity(workload), subject, kernels, fp16))
    path = cache_dir("calibrations") / hashlib.sha256(key.encode()).hexdigest()
    # Every phone of a run asks for the same one at the same time.
    with FileLock(path.with_suffix(".lock")):
        try:
            with path.open("rb") as stream:
                envelopes: Envelopes = pickle.load(stream)
        except (FileNotFoundError, EOFError, pickle.UnpicklingError):
            envelopes = _envelopes(workload, kernels, centre, fp16)
            write_atomically(path, [pickle.dumps(envelopes, protocol=5)])
    return envelopes


def _envelopes(
    workload: Workload, kernels: Kernels, centre: Sequence[Sample], fp16: bool
) -> Envelopes:
    natures = _natures(workload, centre[0])
    surveys = [
        {t.name: Survey(t, natures[t.name], fp16) for t in ssd.aligned(sample, sample)}
        for sample in centre
    ]
    quantised = any(nature.quantised for nature in natures.values())
    jitter = _INT8_JITTER if quantised else _FP16_JITTER if fp16 else _FP32_JITTER
    for index, healthy in _healthy_runs(workload, kernels, centre, fp16, jitter):
        named = by_name(ssd.aligned(centre[index], healthy))
        for name, survey in surveys[index].items():
            survey.add(named.get(name))
    return tuple({name: survey.envelope() for name, survey in one.items()} for one in surveys)


def _natures(workload: Workload, outputs: Sample) -> dict[str, Nature]:
    natures = {t.name: Nature(quantised=bool(t.scale), step=t.scale) for t in outputs}
    natures |= calibration_graph.natures(workload)
    if names := ssd.layout(outputs):
        for name in (names.boxes, names.scores, names.classes):
            natures[name] = replace(natures[name], jumpy=True, labels=name == names.classes)
        # A detection at the threshold comes and goes; its row shows that, not the count.
        natures[names.count] = replace(natures[names.count], step=1.0)
    return natures


def _healthy_runs(
    workload: Workload, kernels: Kernels, centre: Sequence[Sample], fp16: bool, jitter: float
) -> Iterator[tuple[int, Sample]]:
    """Outputs, each with its sample's index: of the other kernels, and for jittered inputs."""
    for other in references(workload, [k for k in kernel_sets(workload)[:2] if k != kernels]):
        yield from enumerate(other.outputs)
        del other
    if fp16 and kernels == "xnnpack":
        halved = reference.run(workload, "xnnpack-fp16", keep=False)
        yield from enumerate(halved.outputs)
        kernels = kernels if halved.failure else "xnnpack-fp16"
        del halved
    samples = workload.call.samples
    if not (names := [tensor.name for tensor in samples[0] if _is_measured(tensor, workload)]):
        return
    size = max(1, _bytes(samples[0]) + _bytes(centre[0]))
    rounds = min(_MOST_ROUNDS, _ROUNDS_BYTES // size, _ROUNDS_MODEL_BYTES // workload.model.size)
    indices = list(range(len(samples))) * max(_FEWEST_ROUNDS, rounds)
    per_batch = max(1, min(_BATCH_SAMPLES, _BATCH_BYTES // size))
    for start in range(0, len(indices), per_batch):
        batch = indices[start : start + per_batch]
        moved = tuple(
            calibration_inputs.jittered(samples[index], names, jitter, seed)
            for seed, index in enumerate(batch, start)
        )
        run = reference.run(workloads.with_samples(workload, moved), kernels, keep=False)
        yield from zip(batch, run.outputs, strict=False)  # none, if it failed


def _is_measured(tensor: Tensor, workload: Workload) -> bool:
    """Whether an input holds measurements, which have noise, rather than indices or flags."""
    if tensor.name not in _free_inputs(workload):
        return False
    if tensor.data.dtype.kind == "f":
        looked_up = "CAST" in workload.operators and _LOOKUPS.intersection(workload.operators)
        return not (looked_up and np.array_equal(tensor.data, tensor.data.round()))
    is_image = tensor.dtype == "uint8" and tensor.data.ndim >= 3
    return bool(tensor.scale) or is_image


def _free_inputs(workload: Workload) -> list[str]:
    """All but those that have only one sensible value, such as a shape or a checkpoint's path."""
    ports = describe(workload.model).signature(workload.call.signature).inputs
    return [port.name for port in ports if port.domain.role not in ("fixed", "path")]


def _contrasts(workload: Workload, kernels: Kernels) -> tuple[Sample, ...] | None:
    """Several samples are each other's contrast. A lone one needs others made from it."""
    if not (names := _free_inputs(workload)):
        return None
    first, *others = workload.call.samples
    pairs = (pair for sample in others for pair in zip(first, sample, strict=True))
    if any(not np.array_equal(ours.data, theirs.data) for ours, theirs in pairs):
        return ()
    runs = (
        reference.run(workloads.with_samples(workload, (sample,)), kernels)
        for sample in calibration_inputs.contrasts(first, names)
    )
    return tuple(sample for run in runs for sample in run.outputs)


def _bytes(sample: Sample) -> int:
    return sum(tensor.data.nbytes for tensor in sample)
