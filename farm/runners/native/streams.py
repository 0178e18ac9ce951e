"""Streams in the runner's plan and result."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from farm.records.models import Call
from farm.records.tensors import Sample, Tensor

_NEVER, _EACH_FRAME, _LAST_FRAME = range(3)


def plan_fields(call: Call, sample: Sample, keep_outputs: bool) -> Iterator[int]:
    """The fields of a `stream` line.

    These are the number of frames; for each input, the number from 1 of the output that feeds it,
    or 0; and for each output, when it is reported.
    """
    assert call.stream
    yield call.stream.length(sample)
    numbers = {name: call.output_names.index(output) + 1 for name, output in call.stream.feeds}
    yield from (numbers.get(tensor.name, 0) for tensor in sample)
    for name in call.output_names:
        when = _LAST_FRAME if name in call.stream.last_only else _EACH_FRAME
        yield when if keep_outputs else _NEVER


def outputs(call: Call, reported: Iterator[Tensor]) -> Iterator[Sample]:
    """Each sample's outputs, joined from those of its frames. Raises ValueError if any lack."""
    assert call.stream
    last_only = len(call.stream.last_only)
    for sample in call.samples:
        count = call.stream.length(sample) * (len(call.output_names) - last_only) + last_only
        frames: dict[str, list[Tensor]] = defaultdict(list)
        for tensor in islice(reported, count):
            frames[tensor.name].append(tensor)
        if sum(map(len, frames.values())) != count:
            raise ValueError("it lacks the outputs of some frames")
        yield tuple(
            replace(frames[name][0], data=call.stream.joined(name, [t.data for t in frames[name]]))
            for name in call.output_names
        )
