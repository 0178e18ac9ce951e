"""Measures on the desktop how far a workload's healthy outputs spread, and caches that."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from farm.accuracy.values import identical
from farm.accuracy.verdict import Calibration, Mistake
from farm.models import formats, reference, workloads
from farm.models.cache import remembered
from farm.models.calibration import variations
from farm.models.calibration.surveying import Surveyor, is_huge, ports
from farm.records.models import Workload
from farm.records.references import Kernels, Reference
from farm.records.tensors import Sample

_VERSION = 13  # of the method; raise it when a change makes cached envelopes wrong
_MOST_MISTAKES = 12


@dataclass(frozen=True, eq=False)
class Desktop:
    """A calibrated workload, and the further runs of it that a doubtful verdict calls for."""

    workload: Workload
    kernels: Kernels
    centre: Reference
    calibration: Calibration

    def references(self, kernels: Sequence[Kernels]) -> Iterator[Reference]:
        """One at a time, from each of these that can run it. Huge outputs get only the centre."""
        for one in (self.kernels,) if is_huge(self.centre.outputs) else kernels:
            yield from (self.centre,) if one == self.kernels else references(self.workload, (one,))

    def mistakes(self) -> Iterator[Mistake]:
        """The outputs after each usual mistake in feeding the inputs."""
        samples = self.workload.call.samples
        if is_huge(self.centre.outputs) or len({tuple(t.spec for t in s) for s in samples}) > 1:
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
        envelopes = self.calibration.envelopes[0]
        return any(traits.quantised for one in envelopes for traits in one.traits.values())


def calibrate(workload: Workload, fp16: bool) -> Desktop | str:
    """The calibration for fp16 or for full precision, or else why the desktop cannot run it."""
    failure = ""
    for kernels in kernel_sets(workload)[:2]:
        centre = reference.run(workload, kernels)
        if not (failure := centre.failure):
            return Desktop(workload, kernels, centre, _calibration(workload, kernels, centre, fp16))
    return failure


def kernel_sets(workload: Workload) -> tuple[Kernels, ...]:
    """The desktop's kernel sets at full precision, fastest first."""
    return formats.of(workload.model).kernel_sets


def references(workload: Workload, kernels: Sequence[Kernels]) -> Iterator[Reference]:
    """One at a time, from each of these that the desktop has and that can run the workload."""
    runs = (reference.run(workload, one) for one in kernels if one in kernel_sets(workload))
    return (run for run in runs if not run.failure)


def _calibration(
    workload: Workload, kernels: Kernels, centre: Reference, fp16: bool
) -> Calibration:
    call = workload.call
    subject = (workload.model.sha256, workload.inputs_sha256, call.signature, call.repeat)
    key = ("calibration", _VERSION, reference.identity(workload), subject, kernels, fp16)
    envelopes = remembered(
        key, lambda: Surveyor(workload, kernels, centre.outputs, fp16).envelopes()
    )
    return Calibration(centre.outputs, envelopes, _contrasts(workload, kernels, centre))


def _contrasts(
    workload: Workload, kernels: Kernels, centre: Reference
) -> Callable[[], Iterator[Sample]] | None:
    """Several samples are each other's contrast. A lone one needs others made from it."""
    # A shape or a checkpoint's path has only one sensible value.
    names = [port.name for port in ports(workload) if port.domain.role not in ("fixed", "path")]
    first, *others = workload.call.samples

    def outputs() -> Iterator[Sample]:
        pairs = (pair for sample in others for pair in zip(first, sample, strict=True))
        if all(identical(*pair) for pair in pairs):
            for sample in variations.contrasts(first, names):
                other = workloads.with_samples(workload, (sample,))
                yield from reference.run(other, kernels, keep=not is_huge(centre.outputs)).outputs

    return outputs if names else None
