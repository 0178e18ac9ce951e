"""Measures on the desktop how far a workload's healthy outputs spread, and caches that."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from farm.accuracy import ssd
from farm.accuracy.envelope import Envelope, Nature, Survey
from farm.accuracy.values import by_name, identical
from farm.accuracy.verdict import Calibration, Mistake
from farm.models import formats, reference, workloads
from farm.models.cache import remembered
from farm.models.calibration import variations
from farm.models.description import describe
from farm.records.descriptions import Port
from farm.records.models import Workload
from farm.records.references import Kernels, Reference
from farm.records.tensors import Sample, Tensor

_VERSION = 9  # of the method; raise it when a change makes cached envelopes wrong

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

Envelopes = tuple[dict[str, Envelope], ...]


@dataclass(frozen=True, eq=False)
class Desktop:
    """A calibrated workload, and the further runs of it that a doubtful verdict calls for."""

    workload: Workload
    kernels: Kernels
    centre: Reference
    calibration: Calibration

    def references(self, kernels: Sequence[Kernels]) -> Iterator[Reference]:
        """One at a time, from each of these that can run it. Huge outputs get only the centre."""
        for one in (self.kernels,) if _is_huge(self.centre.outputs) else kernels:
            yield from (self.centre,) if one == self.kernels else references(self.workload, (one,))

    def mistakes(self) -> Iterator[Mistake]:
        """The outputs after each usual mistake in feeding the inputs."""
        samples = self.workload.call.samples
        if (
            _is_huge(self.centre.outputs)
            or len({tuple(t.spec for t in sample) for sample in samples}) > 1
        ):
            return
        # Integer kernels differ too much for one set to predict another's outputs.
        for kernels in kernel_sets(self.workload)[:2] if self.quantised else (self.kernels,):
            if not (faultless := next(self.references((kernels,)), None)):
                continue
            for how, mishandle in islice(variations.mishandlings(samples[0]), _MOST_MISTAKES):
                fed = workloads.with_samples(self.workload, tuple(map(mishandle, samples)))
                for run in references(fed, (kernels,)):
                    yield Mistake(how, run.outputs, faultless.outputs)

    @property
    def quantised(self) -> bool:
        return any(one.nature.quantised for one in self.calibration.envelopes[0].values())


def calibrate(workload: Workload, fp16: bool) -> Desktop | str:
    """For fp16 or for full precision; or else why the desktop cannot run the workload."""
    failure = ""
    for kernels in kernel_sets(workload)[:2]:
        centre = reference.run(workload, kernels)
        if not (failure := centre.failure):
            envelopes = _cached_envelopes(workload, kernels, centre.outputs, fp16)
            found = Calibration(centre.outputs, envelopes, _contrasts(workload, kernels, centre))
            return Desktop(workload, kernels, centre, found)
    return failure


def kernel_sets(workload: Workload) -> tuple[Kernels, ...]:
    """The desktop's kernel sets at full precision, fastest first."""
    return formats.of(workload.model).kernel_sets


def references(workload: Workload, kernels: Sequence[Kernels]) -> Iterator[Reference]:
    """One at a time, from each of these that the desktop has and that can run the workload."""
    runs = (reference.run(workload, one) for one in kernels if one in kernel_sets(workload))
    return (run for run in runs if not run.failure)


def _cached_envelopes(
    workload: Workload, kernels: Kernels, centre: Sequence[Sample], fp16: bool
) -> Envelopes:
    call = workload.call
    subject = (workload.model.sha256, workload.inputs_sha256, call.signature, call.repeat)
    key = ("calibration", _VERSION, reference.identity(workload), subject, kernels, fp16)
    return remembered(key, lambda: _envelopes(workload, kernels, centre, fp16))


def _envelopes(
    workload: Workload, kernels: Kernels, centre: Sequence[Sample], fp16: bool
) -> Envelopes:
    natures = _natures(workload, centre[0])
    surveys = [
        {t.name: Survey(t, natures[t.name], fp16) for t in ssd.aligned(sample, sample)}
        for sample in centre
    ]
    quantised = any(nature.quantised for nature in natures.values())
    for index, healthy in _healthy_runs(workload, kernels, centre, fp16, quantised):
        named = by_name(ssd.aligned(centre[index], healthy))
        for name, survey in surveys[index].items():
            survey.add(named.get(name))
        del healthy, named  # before the next run arrives, which may be huge
    fastest, *slower = kernel_sets(workload)
    if kernels == fastest and slower and any(survey.is_small for survey in surveys[0].values()):
        for expected, found in _redrawn_runs(workload, _bytes(centre[0]), fp16):
            for name, survey in (pair for one in surveys for pair in one.items()):
                survey.add_like(expected.get(name), found.get(name))
    return tuple({name: survey.envelope() for name, survey in one.items()} for one in surveys)


def _natures(workload: Workload, outputs: Sample) -> dict[str, Nature]:
    natures = {t.name: Nature(quantised=bool(t.scale), step=t.scale) for t in outputs}
    natures |= formats.of(workload.model).output_noise(workload)
    if names := ssd.layout(outputs):
        for name in (names.boxes, names.scores, names.classes):
            natures[name] = replace(natures[name], jumpy=True, labels=name == names.classes)
        # A detection at the threshold comes and goes; its row shows that, not the count.
        natures[names.count] = replace(natures[names.count], step=1.0)
    return natures


def _healthy_runs(
    workload: Workload, kernels: Kernels, centre: Sequence[Sample], fp16: bool, quantised: bool
) -> Iterator[tuple[int, Sample]]:
    """Outputs, each with its sample's index: of the other kernels, and for jittered inputs."""
    model_format = formats.of(workload.model)
    fastest, *slower = model_format.kernel_sets
    if kernels == fastest and slower:
        yield from enumerate(reference.run(workload, slower[0], keep=not _is_huge(centre)).outputs)
    if quantised and (twin := model_format.float_twin(workload.model)):
        yield from enumerate(
            reference.run(replace(workload, model=twin), kernels, keep=False).outputs
        )
    if fp16 and kernels == fastest and (halved := model_format.fp16_kernels):
        # Where the desktop cannot compute in fp16, the jitter and the least noise stand in for it.
        for healthy in enumerate(reference.run(workload, halved, keep=False).outputs):
            kernels = halved
            yield healthy
    jitter = _INT8_JITTER if quantised else _FP16_JITTER if fp16 else _FP32_JITTER
    yield from _jittered_runs(workload, kernels, _bytes(centre[0]), jitter)


def _jittered_runs(
    workload: Workload, kernels: Kernels, output_bytes: int, jitter: float
) -> Iterator[tuple[int, Sample]]:
    samples = workload.call.samples
    inputs = zip(samples[0], _ports(workload), strict=True)
    if not (names := [tensor.name for tensor, port in inputs if _is_measured(tensor, port)]):
        return
    size = max(1, _bytes(samples[0]) + output_bytes)
    indices = list(range(len(samples))) * _rounds(workload, size)
    per_batch = max(1, min(_BATCH_SAMPLES, _BATCH_BYTES // size))
    for start in range(0, len(indices), per_batch):
        batch = indices[start : start + per_batch]
        moved = tuple(
            variations.jittered(samples[index], names, jitter, seed)
            for seed, index in enumerate(batch, start)
        )
        jittered = workloads.with_samples(workload, moved)
        # A run that failed has no outputs.
        yield from zip(batch, reference.run(jittered, kernels, keep=False).outputs, strict=False)


def _redrawn_runs(
    workload: Workload, output_bytes: int, fp16: bool
) -> Iterator[tuple[dict[str, Tensor], dict[str, Tensor]]]:
    """Indices cannot be jittered. The outputs for others, by the fastest and noisier kernels."""
    first = workload.call.samples[0]
    ranges = {
        port.name: port.domain.range
        for port in _ports(workload)
        if port.domain.role == "index" and port.domain.range
    }
    size = max(1, _bytes(first) + output_bytes)
    if not ranges or size > _BATCH_BYTES:
        return
    seeds = range(_rounds(workload, size))
    others = workloads.with_samples(workload, [variations.redrawn(first, ranges, s) for s in seeds])
    model_format = formats.of(workload.model)
    fastest, plain, *_ = model_format.kernel_sets
    sets = (fastest, (fp16 and model_format.fp16_kernels) or plain)
    expected, found = (reference.run(others, one, keep=False).outputs for one in sets)
    yield from zip(map(by_name, expected), map(by_name, found), strict=False)


def _rounds(workload: Workload, size: int) -> int:
    """`size` is that of one sample's inputs and outputs."""
    most = min(_MOST_ROUNDS, _ROUNDS_BYTES // size, _ROUNDS_MODEL_BYTES // workload.model.size)
    return max(_FEWEST_ROUNDS, most)


def _is_measured(tensor: Tensor, port: Port) -> bool:
    """Whether an input holds measurements, which have noise, rather than indices or flags."""
    is_image = tensor.dtype == "uint8" and tensor.data.ndim >= 3
    has_noise = tensor.data.dtype.kind == "f" or bool(tensor.scale) or is_image
    return has_noise and port.domain.role == "data"


def _ports(workload: Workload) -> tuple[Port, ...]:
    return describe(workload.model).signature(workload.call.signature).inputs


def _contrasts(
    workload: Workload, kernels: Kernels, centre: Reference
) -> Callable[[], Iterator[Sample]] | None:
    """Several samples are each other's contrast. A lone one needs others made from it."""
    # A shape or a checkpoint's path has only one sensible value.
    names = [port.name for port in _ports(workload) if port.domain.role not in ("fixed", "path")]
    first, *others = workload.call.samples

    def outputs() -> Iterator[Sample]:
        pairs = (pair for sample in others for pair in zip(first, sample, strict=True))
        if all(identical(*pair) for pair in pairs):
            for sample in variations.contrasts(first, names):
                other = workloads.with_samples(workload, (sample,))
                yield from reference.run(other, kernels, keep=not _is_huge(centre.outputs)).outputs

    return outputs if names else None


def _bytes(sample: Sample) -> int:
    return sum(tensor.data.nbytes for tensor in sample)


def _is_huge(samples: Sequence[Sample]) -> bool:
    """Too large to hold several of at once."""
    return sum(map(_bytes, samples)) > _BATCH_BYTES
