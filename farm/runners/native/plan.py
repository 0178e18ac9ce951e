"""A launch as a plan file for the runner, with the files that the plan names."""

from collections.abc import Sequence
from urllib.parse import quote

from farm.models.description import describe
from farm.records.descriptions import Port
from farm.records.files import File
from farm.records.launches import DEFAULT_LAUNCH_S, DEFAULT_MAX_ITERATIONS, LaunchKind, Sizing
from farm.records.models import Call, Workload
from farm.records.tensors import Sample
from farm.runners.native import streams
from farm.runners.native.engines import Line

VERSION = 1
_PROFILED_ITERATIONS = 50  # at most, when the suite gives a number
MAX_RECORDED = 5_000_000  # times of one launch; a longer one is sampled evenly, and says so


def write(
    settings: Sequence[Line], workload: Workload, kind: LaunchKind, sizing: Sizing
) -> tuple[str, dict[str, File]]:
    """The plan's text, and its input files by their names in the working folder."""
    steps = _Steps(workload)
    if kind == "accuracy":
        steps.accuracy()
    else:
        steps.timing(kind, sizing)
    lines = [("farm-plan", VERSION), *settings, *steps.lines, ("graph",)]
    text = "".join("\t".join(quote(str(f), safe=" /:") for f in line) + "\n" for line in lines)
    return text, steps.files


def _timed(sizing: Sizing) -> Line:
    times_ns = (round(sizing.warmup_s * 1e9), round(sizing.duration_s * 1e9))
    counts = (sizing.iterations or 0, 0 if sizing.launch_s else DEFAULT_MAX_ITERATIONS)
    return ("time", *times_ns, *counts, MAX_RECORDED, 0)


def _profiled(sizing: Sizing) -> Line:
    """A profile needs only the operators' means, so it stays short however long timing is."""
    duration_s = min(sizing.duration_s, DEFAULT_LAUNCH_S)
    times_ns = (round(sizing.warmup_s * 1e9), round(duration_s * 1e9))
    counts = (min(sizing.iterations or 0, _PROFILED_ITERATIONS), DEFAULT_MAX_ITERATIONS)
    return ("profile", *times_ns, *counts, MAX_RECORDED, 0)


class _Steps:
    def __init__(self, workload: Workload) -> None:
        self.workload = workload
        self.lines: list[Line] = []
        self.files: dict[str, File] = {}

    def accuracy(self) -> None:
        call = self.workload.call
        for sample in range(len(call.samples)):
            if sample == 0 or self.workload.stateful:
                self._load()
            self._call(call, sample)
            if sample == 0:
                self.lines += [("first",), ("invoke", call.repeat - 1)]
            else:
                self.lines.append(("invoke", call.repeat))
            self.lines.append(("outputs",))

    def timing(self, kind: LaunchKind, sizing: Sizing) -> None:
        self._load()
        self._call(self.workload.call.first_frames(), 0)
        self.lines.append(("first",))
        self.lines.append(_timed(sizing) if kind == "timed" else _profiled(sizing))

    def _load(self) -> None:
        self.lines.append(("load",))
        for call in self.workload.prelude:
            self._call(call, 0, keep_outputs=False)
            self.lines.append(("invoke", call.repeat))
            if call.stream:
                self.lines.append(("outputs",))

    def _call(self, call: Call, sample: int, keep_outputs: bool = True) -> None:
        signature = describe(self.workload.model).signature(call.signature)
        key = () if call.signature is None else (call.signature,)
        self.lines.append(("call", signature.subgraph, *key))
        tensors = call.samples[sample]
        first = call.stream.frame(tensors, 0) if call.stream else tensors
        self._inputs(tensors, first, _positions(call, signature.inputs, [t.name for t in tensors]))
        outputs = _positions(call, signature.outputs, call.output_names)
        self.lines += [("output", *port) for port in zip(call.output_names, outputs, strict=True)]
        if call.stream:
            self.lines.append(("stream", *streams.plan_fields(call, tensors, keep_outputs)))

    def _inputs(self, tensors: Sample, first: Sample, positions: Sequence[int]) -> None:
        """One file holds them all, since each file costs a push. `first` is the first frame."""
        contents = [tensor.to_bytes() for tensor in tensors]
        file = File.of("inputs", b"".join(contents))
        name, offset = f"farm-inputs-{file.sha256[:12]}", 0
        self.files[name] = file
        for tensor, position, content in zip(first, positions, contents, strict=True):
            place = (name, offset, len(content) if tensor.dtype == "string" else tensor.data.nbytes)
            self.lines.append(("input", tensor.name, position, *place, *tensor.data.shape))
            offset += len(content)


def _positions(call: Call, ports: Sequence[Port], names: Sequence[str]) -> Sequence[int]:
    """Among the subgraph's inputs or outputs, whose order a call without a signature has."""
    if call.signature is None:
        return range(len(names))
    positions = {port.name: port.position for port in ports}
    return [positions[name] for name in names]
