"""Reads the files of an input set, each of which holds one or more samples or frames."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from farm.models import limits
from farm.models.inputs import file_formats, generated, tensor_files
from farm.models.inputs.encoding import Encoder
from farm.records.descriptions import Port
from farm.records.errors import UsageError
from farm.records.files import File
from farm.records.models import Input, InputSet
from farm.records.tensors import Tensor

Frame = dict[str, Tensor]  # some inputs of one call, by name
Clip = list[Frame]  # what one file holds
Source = list[Clip]  # what one list of files holds


def read(
    subject: str,
    ports: Sequence[Port],
    given: Mapping[str, Input],
    input_set: InputSet,
    others: Sequence[str],
    feeds: Mapping[str, str] | None,
) -> dict[str, Source]:
    """The files of the set under "", and those of each input under its name.

    `feeds` is None unless the samples are streams.
    """
    most = max([len(input_set.files), *(len(one.files) for one in given.values())])
    limits.check_inputs(subject, [generated.sized(port).spec for port in ports], most)
    reader = _Reader(given, "samples" if feeds is None else "frames", bool(input_set.frames))
    found = {}
    if input_set.files and ports:
        free = [p for p in ports if not given[p.name].files and given[p.name].value is None]
        free = [port for port in free if port.name not in (feeds or {})]
        found[""] = [reader.of_set(file, ports, free, others) for file in input_set.files]
    for port in ports:
        if files := given[port.name].files:
            found[port.name] = [reader.of_port(file, port) for file in files]
    for name, setting in given.items():
        if (setting.hop or setting.features) and name not in reader.sound_inputs:
            raise UsageError(
                f"{subject}: input {name!r} has `hop` or `features`, which apply to sound files, "
                "and it is given none. Give one, or leave the key out."
            )
    return found


def merged(frames: Iterable[Frame]) -> Frame:
    """The inputs of all these in one. Where two have an input, the later wins."""
    return {name: tensor for frame in frames for name, tensor in frame.items()}


@dataclass
class _Reader:
    given: Mapping[str, Input]
    holds: tensor_files.Holds
    has_frames_setting: bool
    sound_inputs: set[str] = field(default_factory=set)
    total_bytes: int = 0

    def of_set(
        self, file: File, ports: Sequence[Port], free: Sequence[Port], others: Sequence[str]
    ) -> Clip:
        """`free` are the ports that nothing else fills."""
        if tensor_files.is_archive(file.path):
            stacks = tensor_files.read_archive(
                file.path, ports, "input", file.name, others, self.holds
            )
            kept = {name: one for name, one in stacks.items() if self.given[name].value is None}
            return self._clip(file, kept)
        if len(free) > 1:
            raise UsageError(
                f"{file.name} holds one tensor, and the model takes {len(free)}: "
                f"{', '.join(repr(port.name) for port in free)}. Give an .npz with those keys, "
                "or list the file under its tensor's name in `tensors`."
            )
        return self.of_port(file, free[0]) if free else [{}]

    def of_port(self, file: File, port: Port) -> Clip:
        given, known = self.given[port.name], file_formats.of(file.path, file.name, port)
        if known and known.kind == "picture":
            tensors = [Encoder(port, given).picture(file.path, file.name)]
        elif known and known.kind == "sound":
            self.sound_inputs.add(port.name)
            whole = self.holds == "frames" or self.has_frames_setting or bool(given.hop)
            tensors = Encoder(port, given).sound(file.path, file.name, whole)
        else:
            tensors = tensor_files.read_tensors(file.path, port, "input", file.name, self.holds)
        return self._clip(file, {port.name: tensors})

    def _clip(self, file: File, stacks: Mapping[str, list[Tensor]]) -> Clip:
        """An input of which the file has a single tensor gets that one throughout."""
        self.total_bytes += sum(t.data.nbytes for stack in stacks.values() for t in stack)
        limits.check_input_bytes(f"{file.name} and the files before it", self.total_bytes)
        if len(counts := set(map(len, stacks.values())) - {1}) > 1:
            listed = ", ".join(f"{len(stack)} for {name!r}" for name, stack in stacks.items())
            raise UsageError(
                f"{file.name} has different numbers of {self.holds} ({listed}). "
                "Give each input the same number, or a single one for all."
            )
        return [
            {name: stack[index % len(stack)] for name, stack in stacks.items()}
            for index in range(max(counts, default=1))
        ]
