"""Decides whether a signature's samples are streams, and which outputs feed which inputs."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from farm.models import limits
from farm.models.inputs import generated
from farm.models.inputs.sources import Clip, Source
from farm.records.descriptions import Port, Signature, size_bytes
from farm.records.errors import UsageError, nearest
from farm.records.models import Input, Stream
from farm.records.tensors import Tensor

_MOST_FRAMES, _FEWEST_FRAMES = 64, 4  # of a generated stream
_STREAM_BYTES = 2 << 20  # of its inputs and outputs, as long as it has the fewest frames
_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_STATE_WORDS = frozenset({"state", "states", "cache", "caches", "hidden", "kv", "past", "h", "c"})
# An input and the output that feeds it have the same name but for these.
_TIME_WORDS = frozenset(
    {"in", "input", "out", "output", "prev", "next", "old", "new", "n", "past", "present"}
    | {"key", "values", "serving", "default"}
)


def feeds(
    subject: str,
    signature: Signature,
    given: Mapping[str, Input],
    frames: int | None,
    find_state: bool,
) -> dict[str, str] | None:
    """The output that feeds each input of a stream, or None if the samples are not streams."""
    named = {
        port.name: _named_output(subject, port, name, signature.outputs)
        for port in signature.inputs
        if (name := given[port.name].from_output)
    }
    limits.check_count(subject, frames or 1, "frames")
    if frames == 1 and named:
        raise UsageError(f"{subject}: `from_output` needs a stream, and `frames` is 1. Keep one.")
    is_asked = bool(named) or (frames or 1) > 1
    if frames == 1 or not (is_asked or find_state):
        return None
    unnamed = [p for p in signature.inputs if given[p.name].from_output is None]
    guessed = _state_pairs(unnamed, [p for p in signature.outputs if p.name not in named.values()])
    found = named | (guessed if len(named) + len(guessed) < len(signature.inputs) else {})
    if not (is_asked or found or _changes_its_state(signature)):
        return None
    problem = ""
    if any(port.spec.dtype == "string" for port in signature.inputs):
        problem = "takes strings"
    elif len(found) == len(signature.inputs):
        problem = "has no input for the frames"
    if problem and is_asked:
        raise UsageError(
            f"{subject} {problem}, so it cannot be given a stream. Leave out `frames` and "
            "`from_output`; a step's `repeat` makes the same call several times."
        )
    return None if problem else found


def not_recorded(
    subject: str, feeds: Mapping[str, str], given: Mapping[str, Input], found: Mapping[str, Source]
) -> dict[str, str]:
    """The feeds, apart from those of inputs for which a file has a value in every frame."""
    clips = [clip for source in found.values() for clip in source if len(clip) > 1]
    recorded = {name for clip in clips for name in clip[0] if clip[0][name] is not clip[1][name]}
    for name in recorded:
        if given[name].from_output:
            raise UsageError(
                f"{subject}: input {name!r} has `from_output`, and a file with several frames "
                "for it. Give only its first value."
            )
    return {name: output for name, output in feeds.items() if name not in recorded}


def of(signature: Signature, feeds: Mapping[str, str]) -> Stream:
    """The stream's record. State may be large, so only its last value is kept beside others."""
    state = tuple(port.name for port in signature.outputs if port.name in feeds.values())
    return Stream(tuple(feeds.items()), state if len(state) < len(signature.outputs) else ())


def usual_length(ports: Sequence[Port], signature: Signature) -> int:
    """The number of frames of a generated stream, which is lower if they are large."""
    size = sum(size_bytes(generated.sized(p).spec) or 0 for p in (*ports, *signature.outputs))
    return max(_FEWEST_FRAMES, min(_MOST_FRAMES, _STREAM_BYTES // max(size, 1)))


def cut(found: Mapping[str, Source], frames: int | None) -> dict[str, Source]:
    """The sources as streams of at most `frames`. Files of one frame each are first joined."""
    if frames is None:
        return dict(found)
    streams = {}
    has_frames = any(sum(map(len, source)) > 1 for source in found.values())
    for name, source in found.items():
        if not has_frames:
            source = [source[0] * frames]
        elif max(map(len, source)) == 1:
            source = [[clip[0] for clip in source]]
        streams[name] = [
            clip[i : i + frames] for clip in source for i in range(0, len(clip), frames)
        ]
    return streams


def length(subject: str, clips: Mapping[str, Clip], fed: Collection[str], usual: int) -> int:
    """The number of frames of one stream. A file with one frame gives it to all of them."""
    counts = {name: len(clip) for name, clip in clips.items() if clip[0].keys() - fed}
    if len(set(counts.values()) - {1}) > 1:
        listed = ", ".join(f"{n} for {name or 'files'!r}" for name, n in counts.items())
        raise UsageError(
            f"{subject}: the inputs of a stream have different numbers of frames ({listed}). "
            "Give each the same number, or a single one for all."
        )
    return max(counts.values(), default=usual)


def stacked(subject: str, clip: Clip, name: str, frames: int) -> Tensor:
    """One input of a clip, with its frames on a new first axis."""
    if len({frame[name].data.shape if name in frame else None for frame in clip}) > 1:
        raise UsageError(
            f"{subject}: input {name!r} does not have the same shape in every frame of a stream. "
            "Give it a `shape`, and files of that shape."
        )
    data = np.stack([clip[index % len(clip)][name].data for index in range(frames)])
    return replace(clip[0][name], data=data)


def _changes_its_state(signature: Signature) -> bool:
    """Whether a call leaves something behind in the interpreter for the next one."""
    operators = signature.operators
    only_reads = "READ_VARIABLE" in operators and "ASSIGN_VARIABLE" not in operators
    return bool(signature.state) and not only_reads and not signature.flex


def _named_output(subject: str, port: Port, name: str, outputs: Sequence[Port]) -> str:
    output = next((one for one in outputs if name in (one.name, one.tensor_name)), None)
    if output is None:
        advice = nearest(name, [one.name for one in outputs])
        raise UsageError(f"{subject} has no output {name!r} to feed {port.name!r} from. {advice}")
    if not _can_feed(output, port):
        raise UsageError(
            f"{subject}: output {name!r} is {_form(output)}, so it cannot feed input "
            f"{port.name!r}, which is {_form(port)}. Name an output of the same type, shape and "
            "quantisation."
        )
    return output.name


def _form(port: Port) -> str:
    spec = port.spec
    quantised = f" with scale {spec.scale:g} and zero point {spec.zero_point}" if spec.scale else ""
    return f"{spec.dtype} {port.shape_text}{quantised}"


def _can_feed(output: Port, port: Port) -> bool:
    ours, theirs = port.spec, output.spec
    if (ours.dtype, ours.scale, ours.zero_point) != (theirs.dtype, theirs.scale, theirs.zero_point):
        return False
    return port.accepts(theirs.shape) or output.accepts(ours.shape)


def _state_pairs(inputs: Sequence[Port], outputs: Sequence[Port]) -> dict[str, str]:
    """The inputs that the graph or their names show to be state, each with its output."""
    pairs: dict[str, str] = {}
    # A cache along a named axis grows with each call, and the mask beside it would have to as well.
    for port in (one for one in inputs if not one.has_chosen_sizes):
        fitting = [o for o in outputs if _can_feed(o, port) and o.name not in pairs.values()]
        found = [one for one in fitting if one.position == port.domain.state_output]
        if not found and _STATE_WORDS.intersection(_words(port.name)):
            found = [one for one in fitting if _stem(one.name) == _stem(port.name)]
            unlike_others = sum(other.spec.shape == port.spec.shape for other in inputs) == 1
            found = found or (fitting if unlike_others else [])
        if len(found) == 1:
            pairs[port.name] = found[0].name
    return pairs


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORDS.findall(name.partition(":")[0])]


def _stem(name: str) -> list[str]:
    return [word for word in _words(name) if word not in _TIME_WORDS]
