"""Plays a workload on a desktop interpreter of any format, as the runner does on a device."""

import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from farm.records.models import Call, Workload
from farm.records.tensors import Sample

Arrays = list[NDArray[Any]]
Played = tuple[list[Arrays], dict[str, bytes]]
# Makes one call of a loaded model, and gives its outputs in the order of `Call.output_names`.
LoadedModel = Callable[[Call, Sample], Arrays]


def play(workload: Workload, load: Callable[[], LoadedModel]) -> Played:
    """Each sample's outputs, and the files to collect."""
    for file in workload.checkpoints:
        shutil.copyfile(file.path, file.name)
    outputs = []
    loaded = None
    for sample in workload.call.samples:
        if loaded is None or workload.stateful:
            loaded = load()
        for call in workload.prelude:
            for _ in range(call.repeat):
                _make(loaded, call, call.samples[0])
        for _ in range(workload.call.repeat - 1):
            loaded(workload.call, sample)
        outputs.append(_make(loaded, workload.call, sample))
    written = [Path(name) for name in workload.collect]
    return outputs, {str(path): path.read_bytes() for path in written if path.is_file()}


def _make(loaded: LoadedModel, call: Call, sample: Sample) -> Arrays:
    """Makes the call once, or once for each frame if the sample is a stream."""
    if (stream := call.stream) is None:
        return loaded(call, sample)
    kept: dict[str, Arrays] = {name: [] for name in call.output_names}
    state: dict[str, NDArray[Any]] = {}
    for index in range(stream.length(sample)):
        frame = (replace(t, data=state.get(t.name, t.data)) for t in stream.frame(sample, index))
        outputs = dict(zip(call.output_names, loaded(call, tuple(frame)), strict=True))
        state = {name: outputs[output] for name, output in stream.feeds}
        for name, values in outputs.items():
            if name in stream.last_only:
                kept[name].clear()
            kept[name].append(values)
    return [stream.joined(name, frames) for name, frames in kept.items()]
