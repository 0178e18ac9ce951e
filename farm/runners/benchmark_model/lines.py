"""A log as lines without their prefixes, and a file of several runs as one list for each."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

# Bounded, so that a mangled figure can be neither infinite nor slow to convert.
NUMBER = r"\d{1,15}(?:\.\d{1,15})?(?:e[+-]0\d)?"
INTEGER = r"\d{1,15}"
_MOST_CHARACTERS = 4000
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_LOGCAT = re.compile(r"(?:^|\s)([VDIWEF])[ /](?:tflite|litert|native) *(?:\( *\d+\))? *: ?")
_LEVEL = re.compile(r"\s*(?:(INFO|WARN|WARNING|ERROR|FATAL|VERBOSE): ?)?(?:\[(\S+):\d+\] ?)?")
_LAUNCHED = re.compile(r"STARTING!|benchmark.*--graph=")
_UNDER_WAY = re.compile(
    r"STARTING!|Log parameter values|Graph: \[|Load(ed|ing) model|Initialized (session|Tensor)"
    r"|Created TensorFlow|Replacing \d|[Ee]xplicitly applied|Running benchmark for"
    r"|^count=|nference timings in us|BENCHMARK RESULTS"
)
_OVER = re.compile(r"nference timings in us|Inference \(avg\):|Benchmarking failed")


class Line(NamedTuple):
    text: str
    is_error: bool
    source: str  # the file that logged it, where the prefix names one


def split(log: str) -> list[Line]:
    """A last line that was finished is followed by an empty one."""
    raws = re.split(r"\r*\n|\r", _COLOUR.sub("", log))
    return [_line(raw[:_MOST_CHARACTERS]) for raw in raws]


def by_run(lines: Sequence[Line]) -> Iterator[list[Line]]:
    """People save a whole terminal session, or a logcat with several runs in it."""
    run: list[Line] = []
    begun = over = False
    for line in lines:
        under_way = _UNDER_WAY.search(line.text) is not None
        if (over and under_way) or (begun and _LAUNCHED.search(line.text)):
            yield run
            run, begun, over = [], False, False
        run.append(line)
        begun |= under_way
        over |= _OVER.search(line.text) is not None
    yield run


def _line(raw: str) -> Line:
    logcat = _LOGCAT.search(raw)
    level = _LEVEL.match(raw, logcat.end() if logcat else 0)
    assert level  # all of it is optional
    is_error = level[1] in ("ERROR", "FATAL") or (logcat is not None and logcat[1] in "EF")
    return Line(raw[level.end() :].strip(), is_error, level[2] or "")
