"""Splits a model after its last weights, to find out which of its decisions are close calls.

What follows those weights, such as an argmax or NMS, is cheap. So it is run many times, with the
noise that healthy runs show in front of it amplified. This needs only the format's `Cutter`.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from farm.accuracy import noise
from farm.accuracy.values import Values, comparable, is_discrete, real
from farm.accuracy.views import as_table
from farm.models import formats, reference, workloads
from farm.models.description import describe
from farm.models.formats import Cutter
from farm.records.errors import ModelError
from farm.records.files import File
from farm.records.models import Workload
from farm.records.references import Kernels
from farm.records.tensors import Sample, Tensor

# The operators of all formats that apply weights, or call graphs that may.
_WEIGHTED = re.compile("CONV|FULLY|MATMUL|GEMM|EINSUM|LSTM|GRU|RNN|SVDF|COMPOSITE", re.IGNORECASE)
_MAX_MODEL_BYTES = 256 << 20  # splitting copies it
_BATCH_BYTES = 16 << 20
_MOST_BYTES = 96 << 20  # in front of and behind the decisions, over the runs of one sample
_FEWEST_RUNS = 8


class Split:
    """A model with the tensors in front of its decisions exposed, and those decisions alone."""

    def __init__(
        self,
        exposed: Workload,
        centre: Sequence[Sample],
        names: Sequence[str],
        front: Sequence[int],
        decisions: File,
        decided: Sequence[str],
    ) -> None:
        """`exposed` gives the outputs of `names` and others; `front` has their positions."""
        self.exposed, self.centre = exposed, centre
        self._names, self._front, self._decisions, self._decided = names, front, decisions, decided
        self._seen: dict[int, list[Sample]] = defaultdict(list)

    def outputs(self, run: Sample) -> Sample:
        """The model's own outputs among those of `exposed`."""
        return _renamed(run, self._names)

    def observed(self, index: int, run: Sample) -> Sample:
        """Notes the noise in a healthy run of `exposed`, and returns the model's own outputs."""
        if all(comparable(self.centre[index][at], run[at]) for at in self._front):
            self._seen[index].append(tuple(run[at] for at in self._front))
        return self.outputs(run)

    def forget(self, index: int) -> None:
        self._seen.pop(index, None)

    def decided(self, index: int, strength: float, fp16: bool, count: int) -> list[Sample]:
        """The decided outputs of up to `count` runs, with `strength` times the healthy noise."""
        front = [self.centre[index][at] for at in self._front]
        size = max(1, sum(tensor.data.nbytes for tensor in self.centre[index]))
        count = min(count, max(_FEWEST_RUNS, _MOST_BYTES // size))
        seen = self._seen[index]
        shakers = [
            _Shaker(tensor, [run[at] for run in seen], fp16) for at, tensor in enumerate(front)
        ]
        names = [port.name for port in describe(self._decisions).signature(None).inputs]
        random = np.random.default_rng(index)
        found: list[Sample] = []
        for start in range(0, count, per_batch := max(2, _BATCH_BYTES // size)):
            samples: list[Sample] = []
            while len(samples) < min(per_batch, count - start):
                # One blend of the healthy runs for all tensors, since their noise is related.
                blend = random.standard_normal(len(seen)) / np.sqrt(max(1, len(seen)))
                both = zip(*(one.shaken(blend, strength, random) for one in shakers), strict=True)
                samples += [_renamed(sample, names) for sample in both]
            workload = workloads.of_samples(self._decisions, None, samples)
            found += reference.run(workload, keep=False).outputs
        return [_renamed(run, self._decided) for run in found]


class _Shaker:
    """Gives a tensor noise like that of its healthy runs."""

    def __init__(self, centre: Tensor, healthy: Sequence[Tensor], fp16: bool) -> None:
        self._centre = centre
        if is_discrete(centre) or not centre.data.size:
            return
        shape = centre.data.shape
        self._values = real(centre).astype(np.float32)
        errors = [np.nan_to_num(real(run) - self._values, posinf=0, neginf=0) for run in healthy]
        self._errors = np.array(errors, np.float32).reshape(len(errors), self._values.size)
        own = np.square(self._errors).sum(axis=0) / max(1, len(errors))
        # A few runs leave some values too quiet. Each gets its channel's noise, and a rounding.
        places = as_table(np.arange(own.size).reshape(shape))
        level = np.empty_like(own)
        level[places] = np.median(own[places], axis=0)
        sizes = np.nan_to_num(self._values, posinf=0, neginf=0)
        rounding = centre.scale / 2 or noise.rounding_share(fp16) * np.sqrt(np.square(sizes).mean())
        self._white = np.sqrt((level - own).clip(0) + np.float32(rounding) ** 2)
        # A few values are far noisier than the rest, and their noise does not grow in proportion.
        usual = np.sqrt(own.mean() + np.float32(rounding) ** 2) * noise.HEADROOM**2
        self._most = np.maximum(usual, np.sqrt(own))

    def shaken(
        self, blend: Values, strength: float, random: np.random.Generator
    ) -> Iterator[Tensor]:
        """The tensor with one draw of noise added, and then with the same subtracted."""
        centre = self._centre
        if is_discrete(centre) or not centre.data.size:
            yield from (centre, centre)
            return
        error = np.einsum("i,ij", blend.astype(np.float32), self._errors)
        error += self._white * random.standard_normal(error.size, np.float32)
        error = error.clip(-self._most, self._most)
        for sign in (strength, -strength):
            values = self._values + np.float32(sign) * error
            if centre.scale:
                limits = np.iinfo(centre.data.dtype)
                values = (
                    (values / centre.scale + centre.zero_point).round().clip(limits.min, limits.max)
                )
            yield replace(centre, data=values.astype(centre.data.dtype).reshape(centre.data.shape))


def split(workload: Workload, kernels: Kernels, decided: Sequence[str]) -> Split | None:
    """The split model. None if it cannot be cut, has state, or has no weights."""
    file, call = workload.model, workload.call
    signature = describe(file).signature(call.signature)
    is_plain = not (workload.stateful or workload.prelude or workload.needs_flex or call.stream)
    if (
        not is_plain
        or file.size > _MAX_MODEL_BYTES
        or not any(map(_WEIGHTED.search, workload.operators))
    ):
        return None
    if not (cutter := formats.of(file).cutter(file, signature)):
        return None
    outputs = {port.name: cutter.graph_outputs[port.position] for port in signature.outputs}
    window, front = _after_weights(cutter, [outputs[name] for name in decided])
    if not (window and front) or len(set(outputs.values())) < len(outputs):
        return None
    inputs = [cutter.graph_inputs[port.position] for port in signature.inputs]
    shown = list(dict.fromkeys([*outputs.values(), *front]))
    positions = [shown.index(tensor) for tensor in front]
    try:
        whole = File.of(
            file.name, formats.cut_for(cutter, cutter.operators, inputs, call.samples, shown)
        )
        names = [port.name for port in describe(whole).signature(None).inputs]
        exposed = workloads.of_samples(whole, None, [_renamed(one, names) for one in call.samples])
        if not (centre := reference.run(exposed, kernels, keep=False).outputs):
            return None
        read = [tuple(run[at] for at in positions) for run in centre]
        made = [outputs[name] for name in decided]
        rest = File.of(file.name, formats.cut_for(cutter, window, front, read, made))
        describe(rest)
    except ModelError:
        return None
    return Split(exposed, centre, list(outputs), positions, rest, decided)


def _after_weights(cutter: Cutter, outputs: Sequence[Any]) -> tuple[list[int], list[Any]]:
    """The operators between the last weights and these outputs, and the tensors that they read."""
    needed = dict.fromkeys(outputs)
    window: list[int] = []
    for operator in reversed(cutter.operators):
        made = cutter.outputs([operator])
        if needed.keys() & set(made) and not _WEIGHTED.search(cutter.type_of(operator)):
            window.insert(0, operator)
            needed = {tensor: None for tensor in needed if tensor not in made}
            needed |= dict.fromkeys(cutter.inputs([operator]))
    return window, list(needed)


def _renamed(sample: Sample, names: Sequence[str]) -> Sample:
    """The first tensors of the sample, under these names."""
    return tuple(replace(t, name=name) for t, name in zip(sample, names, strict=False))
