"""A log as lines without their prefixes, and a file of several runs as one list for each."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

# The lengths are limited, so that a mangled figure can be neither infinite nor slow to convert.
NUMBER = r"\d{1,15}(?:\.\d{1,15})?(?:e[+-]0\d)?"
INTEGER = r"\d{1,15}"
_MOST_CHARACTERS = 4000
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_LOGCAT = re.compile(r"(?:^|\s)([VDIWEF])[ /](?:tflite|litert|native) *(?:\( *\d+\))? *: ?")
_LEVEL = re.compile(r"\s*(?:(INFO|WARN|WARNING|ERROR|FATAL|VERBOSE): ?)?(?:\[(\S+):\d+\] ?)?")
_CONTINUATION = re.compile(r" \\\r*\n(?:> )? *")
_COMMAND = re.compile(r"--graph=\S|benchmark_model\w* +--")
SUMMARY_TITLE = "Summary of All Runs w/ Different Performance Options"
OPTION_RUN = re.compile(
    r"(?P<option>cpu w/ \d{1,3} threads(?: \(xnnpack(?:-fp16)?\))?|dsp w/ hexagon|coreml"
    r"|gpu[\w()-]{0,20}|nnapi(?:\([^:]{1,80}\))?): +(?P<figures>count=.*|failed!)"
)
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
    """The log's lines. If the last one was finished, an empty one follows it."""
    plain = _COLOUR.sub("", log).replace("\N{NO-BREAK SPACE}", " ")
    raws = re.split(r"\r*\n|\r", _CONTINUATION.sub(" ", plain))
    return [_line(raw[:_MOST_CHARACTERS]) for raw in raws]


def by_run(lines: Sequence[Line]) -> Iterator[list[Line]]:
    """The lines of each run in a terminal session or a logcat. A summary of runs is one too."""
    run: list[Line] = []
    typed = begun = over = in_summary = False
    for line in lines:
        is_command = is_command_line(line)
        is_option = OPTION_RUN.fullmatch(line.text) is not None
        starts_summary = SUMMARY_TITLE in line.text or (is_option and not in_summary)
        under_way = _UNDER_WAY.search(line.text) is not None
        if (
            (over and under_way)
            or (begun and ("STARTING!" in line.text or starts_summary))
            or (is_command and (begun or typed))
        ):
            yield run
            run, typed, begun, over, in_summary = [], False, False, False, False
        run.append(line)
        typed |= is_command
        in_summary |= starts_summary
        begun |= under_way or is_option
        over |= is_option or _OVER.search(line.text) is not None
    yield run


def is_command_line(line: Line) -> bool:
    return not line.is_error and "Unconsumed" not in line.text and bool(_COMMAND.search(line.text))


def _line(raw: str) -> Line:
    # A shell echoes ^C after a command that was abandoned while it was being typed.
    before, _, after = raw.rpartition("^C")
    if _COMMAND.search(before):
        raw = after
    logcat = _LOGCAT.search(raw)
    level = _LEVEL.match(raw, logcat.end() if logcat else 0)
    assert level  # Every part of the pattern is optional.
    is_error = level[1] in ("ERROR", "FATAL") or (logcat is not None and logcat[1] in "EF")
    return Line(raw[level.end() :].strip(), is_error, level[2] or "")
