"""A launch as a plan file for the runner, with the files that the plan names."""

from collections.abc import Sequence
from urllib.parse import quote

from farm.models.description import describe
from farm.records.descriptions import Port
from farm.records.files import File
from farm.records.launches import LaunchKind, Sizing
from farm.records.models import Call, Workload
from farm.records.tensors import Sample
from farm.records.usage import Usage
from farm.runners.native import streams, timing
from farm.runners.native.engines import Line

VERSION = 1


def write(
    settings: Sequence[Line],
    workload: Workload,
    kind: LaunchKind,
    sizing: Sizing,
    usage: Usage = Usage(),
) -> tuple[str, dict[str, File]]:
    """The plan's text, and its input files by their names in the working folder."""
    steps = _Steps(workload)
    if kind == "accuracy":
        steps.accuracy()
    else:
        steps.timing(timing.step(kind, sizing, usage))
    lines = [("farm-plan", VERSION), *settings, *steps.lines, ("graph",)]
    text = "".join("\t".join(quote(str(f), safe=" /:") for f in line) + "\n" for line in lines)
    return text, steps.files


class _Steps:
    def __init__(self, workload: Workload) -> None:
        self.workload = workload
        self.lines: list[Line] = []
        self.files: dict[str, File] = {}
        self._packed_offset = 0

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

    def timing(self, step: Line) -> None:
        self._load()
        self._call(self.workload.call.first_frames(), 0)
        self.lines += [("first",), step]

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
        positions = _positions(call, signature.inputs, [tensor.name for tensor in tensors])
        self._inputs(tensors, first, positions, call.packed)
        outputs = _positions(call, signature.outputs, call.output_names)
        self.lines += [("output", *port) for port in zip(call.output_names, outputs, strict=True)]
        if call.stream:
            self.lines.append(("stream", *streams.plan_fields(call, tensors, keep_outputs)))

    def _inputs(
        self, tensors: Sample, first: Sample, positions: Sequence[int], packed: File | None
    ) -> None:
        """Put all the inputs in one file, as each costs a push. `first` is the first frame."""
        contents = [tensor.to_bytes() for tensor in tensors]
        file = packed or File.of("inputs", b"".join(contents))
        name, offset = f"farm-inputs-{file.sha256[:12]}", self._packed_offset if packed else 0
        self.files[name] = file
        for tensor, position, content in zip(first, positions, contents, strict=True):
            place = (name, offset, len(content) if tensor.dtype == "string" else tensor.data.nbytes)
            self.lines.append(("input", tensor.name, position, *place, *tensor.data.shape))
            offset += len(content)
        if packed:
            self._packed_offset = offset


def _positions(call: Call, ports: Sequence[Port], names: Sequence[str]) -> Sequence[int]:
    """The place of each name among the subgraph's inputs or outputs."""
    if call.signature is None:
        return range(len(names))
    positions = {port.name: port.position for port in ports}
    return [positions[name] for name in names]
