"""Makes a signature's samples from a suite's files and values, and generates the rest."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from farm.models import limits
from farm.models.inputs import generated, layouts, settings, sources, streams
from farm.models.inputs.sources import Frame, Source
from farm.records.descriptions import Port, Signature
from farm.records.errors import UsageError, nearest
from farm.records.models import Call, Input, InputSet, Stream
from farm.records.tensors import Sample, Tensor


def call(
    subject: str,
    signature: Signature,
    input_set: InputSet,
    others: Sequence[str] = (),
    find_state: bool = True,
) -> Call:
    """The signature with its samples. Raises UsageError for files and settings that do not fit.

    `others` are the inputs of the model's other signatures, which an .npz may hold too. With
    `find_state`, the samples of a model that keeps state are streams even if no setting says so.
    """
    given = {port.name: settings.of(port, input_set.tensors) for port in signature.inputs}
    ports = [settings.applied(subject, port, given[port.name]) for port in signature.inputs]
    feeds = streams.feeds(subject, signature, given, input_set.frames, find_state)
    found = sources.read(subject, ports, given, input_set, others, feeds)
    inputs = _Inputs(subject, ports, given, input_set)
    stream = None
    if feeds is None:
        samples = inputs.samples(found)
    else:
        stream = streams.of(signature, streams.not_recorded(subject, feeds, given, found))
        frames = input_set.frames or streams.usual_length(ports, signature)
        samples = inputs.streams(stream, streams.cut(found, input_set.frames), frames)
        if all(stream.length(sample) == 1 for sample in samples):
            samples, stream = tuple(stream.frame(sample, 0) for sample in samples), None
    read = {name for source in found.values() for name in source[0][0]}
    guessed = (p.name for p in ports if p.name not in read and _is_guessed(p))
    outputs = tuple(port.name for port in signature.outputs)
    return Call(signature.key, samples, outputs, stream=stream, guessed_shapes=tuple(guessed))


def _is_guessed(port: Port) -> bool:
    """Whether farm chose the size of one of the port's axes, other than the batch."""
    return port.has_chosen_sizes or generated.sized(port).spec != port.spec


def names_of(ports: Iterable[Port]) -> list[str]:
    """For each port, its own name and then that of its tensor."""
    return [name for port in ports for name in (port.name, port.tensor_name)]


def check_names(subject: str, names: Iterable[str], ports: Iterable[Port]) -> None:
    known = names_of(ports)
    for name in names:
        if name not in known:
            raise UsageError(f"{subject} has no input {name!r}. {nearest(name, known[::2])}")


def with_shapes(
    subject: str, ports: Sequence[Port], shapes: Mapping[str, tuple[int, ...]]
) -> list[Port]:
    """The ports, of which those that `shapes` names have that shape."""
    check_names(subject, shapes, ports)
    given = {name: Input(shape=shape) for name, shape in shapes.items()}
    return [settings.applied(subject, port, settings.of(port, given)) for port in ports]


@dataclass(frozen=True)
class _Inputs:
    subject: str
    ports: list[Port]
    given: dict[str, Input]
    input_set: InputSet

    def samples(self, found: Mapping[str, Source]) -> tuple[Sample, ...]:
        rows = {name: [row for clip in source for row in clip] for name, source in found.items()}
        samples = []
        for number in range(self._count({name: len(one) for name, one in rows.items()})):
            tensors = sources.merged(one[number % len(one)] for one in rows.values())
            tensors |= self._not_read(tensors, number)
            samples.append(tuple(tensors[port.name] for port in self.ports))
        return tuple(samples)

    def streams(
        self, stream: Stream, found: Mapping[str, Source], usual: int
    ) -> tuple[Sample, ...]:
        """`usual` is the number of frames where no file sets it."""
        fed = dict(stream.feeds)
        zeroed = {n: Input(value=0) for n in fed if _is_unset(self.given[n])}
        inputs = replace(self, given=self.given | zeroed)
        count, samples = self._count({name: len(one) for name, one in found.items()}), []
        for number in range(count):
            clips = {name: source[number % len(source)] for name, source in found.items()}
            frames = streams.length(self.subject, clips, fed, usual)
            specs = [generated.sized(port).spec for port in self.ports if port.name not in fed]
            limits.check_stream(self.subject, specs, frames, count)
            tensors = sources.merged(clip[0] for clip in clips.values())
            whole = inputs._not_read(tensors, number, frames, fed)
            for clip in clips.values():
                whole |= {n: streams.stacked(self.subject, clip, n, frames) for n in clip[0]}
            whole |= {name: tensors[name] for name in fed if name in tensors}
            samples.append(tuple(whole[port.name] for port in self.ports))
        return tuple(samples)

    def _count(self, counts: Mapping[str, int]) -> int:
        """The number of samples, given how many each source has."""
        if len(set(counts.values()) - {1}) > 1:
            listed = ", ".join(f"{n} for {name or 'files'!r}" for name, n in counts.items())
            raise UsageError(
                f"{self.subject}: its inputs have different numbers of samples ({listed}). "
                "Give each the same number, or a single one for all."
            )
        varies = any(
            self.given[port.name].value is None and port.domain.role not in ("fixed", "path")
            for port in self.ports
        )
        count = max(counts.values(), default=self.input_set.samples if varies else 1)
        limits.check_inputs(self.subject, [generated.sized(p).spec for p in self.ports], count)
        return count

    def _not_read(
        self, read: Frame, sample: int, frames: int = 0, fed: Iterable[str] = ()
    ) -> Frame:
        """The inputs that no file gave. With `frames`, those that are not `fed` are streams."""
        known = [(port, read[port.name].data.shape) for port in self.ports if port.name in read]
        known += [(port, port.spec.shape) for port in self.ports if self.given[port.name].shape]
        shapes = (generated.default_shape(port) for port in self.ports)
        length = max((shape[1] for shape in shapes if len(shape) > 1), default=1)
        found = {}
        # Seeds follow the order of the names, so that a model that is converted again keeps them.
        for number, port in enumerate(sorted(self.ports, key=lambda port: port.name)):
            given, seed = self.given[port.name], (self.input_set.seed % 2**32, number)
            is_stream = frames > 0 and port.name not in fed
            data: NDArray[Any]
            if port.name in read and (given.value is None or port.name in fed):
                continue
            if given.value is not None:
                data = settings.filled(port, given.value)
                data = np.stack([data] * frames) if is_stream else data
            elif port.any_shape and not port.spec.shape:
                raise UsageError(
                    f"The model does not declare the shape of input {port.name!r}. In a suite, "
                    "give it a `shape`, or a file."
                )
            elif is_stream:
                data = generated.stream(_matched(port, known), given, seed, sample, length, frames)
            else:
                data = generated.values(_matched(port, known), given, seed, sample, length)
            found[port.name] = Tensor(port.name, data, port.spec.scale, port.spec.zero_point)
        return found


def _is_unset(given: Input) -> bool:
    return given.value is None and given.range is None


def _matched(port: Port, known: list[tuple[Port, tuple[int, ...]]]) -> Port:
    """The port with the shape of a given input that it could take, as a mask has its tokens'."""
    named = {
        name: size
        for other, shape in known
        for name, size in zip(other.axis_names, shape, strict=False)
        if name
    }
    if named.keys() & set(port.axis_names):
        sizes = map(named.get, port.axis_names, port.spec.shape)
        return layouts.with_shape(port, tuple(sizes))
    for other, shape in known if port.dynamic_axes and not any(port.axis_names) else ():
        if port.accepts(shape) and other is not port:
            return layouts.with_shape(port, shape)
    return generated.sized(port)
