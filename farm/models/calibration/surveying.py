"""Makes the healthy runs, and the stressed ones, from which envelopes are measured."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from farm.accuracy import envelopes, noise
from farm.accuracy.envelopes import Envelope, Survey
from farm.accuracy.traits import OutputTraits
from farm.models import formats, reference, workloads
from farm.models.calibration import decisions, variations
from farm.models.description import describe
from farm.records.descriptions import Port
from farm.records.models import Workload
from farm.records.references import Kernels
from farm.records.tensors import Sample, Tensor

_STRESS = 3  # a decision is firm if it survives this many times the healthy noise

# Small outputs need many runs. Large ones have many elements instead, and cost more.
_MOST_ROUNDS = 24
_FEWEST_ROUNDS = 3
_BATCH_BYTES = 32 << 20  # of one sample's inputs and outputs, over all rounds
_ROUNDS_MODEL_BYTES = 400 << 20  # of weights, over all rounds


class Surveyor:
    def __init__(
        self, workload: Workload, kernels: Kernels, centre: Sequence[Sample], fp16: bool
    ) -> None:
        self._workload, self._kernels, self._centre, self._fp16 = workload, kernels, centre, fp16
        self._format = formats.of(workload.model)
        traits = {t.name: OutputTraits(quantised=bool(t.scale), step=t.scale) for t in centre[0]}
        traits |= self._format.output_traits(workload)
        self._quantised = any(one.quantised for one in traits.values())
        self._jitter = None if self._quantised else noise.rounding_share(fp16)
        self._surveys = envelopes.surveys(centre, traits, fp16)
        decided = [name for one in self._surveys[0] if one.is_decided for name in one.view.outputs]
        self._split = decisions.split(workload, kernels, decided) if decided else None

    def envelopes(self) -> tuple[tuple[Envelope, ...], ...]:
        """For each sample, one for each view of its outputs."""
        kernels = self._other_kernels()
        self._other_indices()
        found = []
        for index in range(len(self._centre)):
            surveys = self._surveys[index]
            for run in self._jittered(index, kernels, 1):
                self._add(index, run)
                del run  # before the next arrives, which may be huge
            if decided := [survey for survey in surveys if survey.is_decided]:
                self._stress(index, kernels, decided)
            found.append(tuple(survey.envelope(len(self._centre)) for survey in surveys))
            surveys.clear()  # so that the runs of only one sample are held at a time
        return tuple(found)

    @property
    def _subject(self) -> Workload:
        return self._split.exposed if self._split else self._workload

    def _add(self, index: int, run: Sample) -> None:
        outputs = self._split.observed(index, run) if self._split else run
        for survey in self._surveys[index]:
            survey.add(outputs)

    def _other_kernels(self) -> Kernels:
        """Adds the runs of the desktop's other kernels. Returns those that are to be jittered."""
        subject, kernels = self._subject, self._kernels
        fastest, *slower = self._format.kernel_sets

        def added(workload: Workload, kernels: Kernels, keep: bool = False) -> bool:
            runs = reference.run(workload, kernels, keep).outputs
            for index, run in enumerate(runs):
                self._add(index, run)
            return bool(runs)

        if kernels == fastest and slower:
            added(subject, slower[0], keep=not (self._split or is_huge(self._centre)))
        if self._quantised and (twin := self._format.float_twin(subject.model)):
            added(replace(subject, model=twin), kernels)
        # Where the desktop cannot compute in fp16, the jitter and the least noise stand in for it.
        halved = self._format.fp16_kernels
        if self._fp16 and kernels == fastest and halved and added(subject, halved):
            return halved
        return kernels

    def _other_indices(self) -> None:
        """Indices cannot be jittered, so a model that takes them is run with other indices."""
        first = self._workload.call.samples[0]
        ranges = {
            port.name: port.domain.range
            for port in ports(self._workload)
            if port.domain.role == "index" and port.domain.range
        }
        fastest, *slower = self._format.kernel_sets
        noisier = (self._fp16 and self._format.fp16_kernels) or next(iter(slower), None)
        if not (ranges and noisier) or self._kernels != fastest or self._rounds(0) < _MOST_ROUNDS:
            return
        redrawn = [variations.redrawn(first, ranges, seed) for seed in range(_MOST_ROUNDS)]
        others = workloads.with_samples(self._workload, redrawn)
        runs = (reference.run(others, one, keep=False).outputs for one in (fastest, noisier))
        for expected, found in zip(*runs, strict=False):
            for survey in (survey for sample in self._surveys for survey in sample):
                survey.add_like(expected, found)

    def _stress(self, index: int, kernels: Kernels, surveys: Sequence[Survey]) -> None:
        """Amplifies the noise in front of the decisions or, failing that, of the inputs."""
        widening = envelopes.widening(self._fp16, self._quantised)
        stressed: Iterable[Sample] = ()
        if self._split:
            for run in self._split.decided(
                index, 1, self._fp16, _MOST_ROUNDS - self._rounds(index)
            ):
                for survey in surveys:
                    survey.add(run)
            stressed = self._split.decided(index, _STRESS * widening, self._fp16, 2 * _MOST_ROUNDS)
            self._split.forget(index)
        if not stressed:
            stressed = self._jittered(index, kernels, round(_STRESS**2 * widening))
            stressed = map(self._split.outputs, stressed) if self._split else stressed
        for run in stressed:
            for survey in surveys:
                survey.add_stressed(run)

    def _jittered(self, index: int, kernels: Kernels, strength: int) -> Iterator[Sample]:
        sample = self._subject.call.samples[index]
        inputs = zip(sample, ports(self._workload), strict=True)
        if not (names := [tensor.name for tensor, port in inputs if _is_measured(tensor, port)]):
            return
        seeds = range(index * _MOST_ROUNDS, index * _MOST_ROUNDS + self._rounds(index))
        per_batch = max(1, _BATCH_BYTES // self._size(index))
        for start in range(0, len(seeds), per_batch):
            moved = [
                variations.jittered(sample, names, self._jitter, strength, seed)
                for seed in seeds[start : start + per_batch]
            ]
            jittered = workloads.with_samples(self._subject, moved)
            yield from reference.run(jittered, kernels, keep=False).outputs

    def _size(self, index: int) -> int:
        outputs = self._split.centre[index] if self._split else self._centre[index]
        return max(1, _bytes(self._workload.call.samples[index]) + _bytes(outputs))

    def _rounds(self, index: int) -> int:
        affordable = (
            _BATCH_BYTES // self._size(index),
            _ROUNDS_MODEL_BYTES // self._workload.model.size,
        )
        return max(_FEWEST_ROUNDS, min(_MOST_ROUNDS, *affordable))


def ports(workload: Workload) -> tuple[Port, ...]:
    return describe(workload.model).signature(workload.call.signature).inputs


def is_huge(samples: Sequence[Sample]) -> bool:
    """Whether these are too large to hold several of at once."""
    return sum(map(_bytes, samples)) > _BATCH_BYTES


def _is_measured(tensor: Tensor, port: Port) -> bool:
    """Whether an input holds measurements, which have noise, rather than indices or flags."""
    is_image = tensor.dtype == "uint8" and tensor.data.ndim >= 3
    has_noise = tensor.data.dtype.kind == "f" or bool(tensor.scale) or is_image
    return has_noise and port.domain.role == "data"


def _bytes(sample: Sample) -> int:
    return sum(tensor.data.nbytes for tensor in sample)
