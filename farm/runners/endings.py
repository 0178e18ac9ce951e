"""How a runner's process ended, and what of its log is worth keeping. Common to all runners."""

import re

from farm.records.devices import Completed
from farm.records.launches import Measurement

# Not the `signal` module's: a Mac that controls a phone numbers them differently from it.
_SIGNALS = {
    1: "SIGHUP",
    2: "SIGINT",
    3: "SIGQUIT",
    4: "SIGILL",
    5: "SIGTRAP",
    6: "SIGABRT",
    7: "SIGBUS",
    8: "SIGFPE",
    9: "SIGKILL",
    11: "SIGSEGV",
    13: "SIGPIPE",
    15: "SIGTERM",
    31: "SIGSYS",
}
_CANNOT_EXECUTE = (126, 127)
_HEAD_LINES, _TAIL_LINES, _LINE_CHARACTERS = 20, 60, 1000
_REASON_LINES, _REASON_CHARACTERS = 4, 700

_ERROR = re.compile(r"^(?:ERROR: ?|E\d{4} .*?\] )(.*)", re.MULTILINE)
_WARNING = re.compile(
    r"^(?:WARNING: ?(?! ?Logging before| ?linker:)|Warning: |(?=nnapi error)|W\d{4} .*?\] )(.*)",
    re.MULTILINE,
)
_ABOUT_DELEGATES = re.compile(
    r"(?i)delegate|accelerator|adapter|dispatch|plugin|xnnpack|nnapi|opencl|opengl|vulkan"
    r"|\b(gpu|npu)\b"
)
_SOURCE_LOCATION = re.compile(r"(?:ERROR: )?\[[\w./-]+:\d+\] ?|└")


def signal_name(exit_code: int) -> str:
    """The signal that a shell's exit code stands for, or "" if the process exited by itself."""
    number = exit_code - 128
    return _SIGNALS.get(number, f"signal {number}") if 0 < number <= 64 else ""


def trimmed_log(completed: Completed) -> str:
    """The start and the end of the log, then logcat's lines: small enough to store."""
    lines = [line[:_LINE_CHARACTERS] for line in completed.log.splitlines()]
    left_out = len(lines) - _HEAD_LINES - _TAIL_LINES
    if left_out > 1:
        lines[_HEAD_LINES:-_TAIL_LINES] = [f"[{left_out} lines left out]"]
    if completed.logcat:
        lines += ["[logcat]", *completed.logcat.splitlines()[-_TAIL_LINES:]]
    return "\n".join(lines)


def logged_reason(log: str) -> str:
    """A TFLite runtime's own words for a failure: its errors, or else its warnings on delegates.

    It also warns of much that it survives, such as unaligned weights, which is no reason.
    """
    warnings = filter(_ABOUT_DELEGATES.search, _WARNING.findall(log))
    for found in (_ERROR.findall(log), warnings):
        said = (_SOURCE_LOCATION.sub("", line).strip() for line in found)
        if lines := [line for line in dict.fromkeys(said) if line]:
            sentences = (line if line.endswith(".") else f"{line}." for line in lines)
            return " ".join(list(sentences)[:_REASON_LINES])[:_REASON_CHARACTERS]
    return ""


def abnormal(completed: Completed, stage: str = "") -> Measurement | None:
    """The measurement of a process that hung, was killed or could not start; otherwise None."""
    log, during = trimmed_log(completed), f" at stage '{stage}'" if stage else ""
    if completed.timed_out:
        message = f"Stopped{during}: it ran past the time limit of a launch (timeout_s)."
        return Measurement("timeout", message, stage, log=log)
    if signal := signal_name(completed.exit_code):
        hint = " The system may have run out of memory." if signal == "SIGKILL" else ""
        return Measurement("crashed", f"Killed by {signal}{during}.{hint}", stage, signal, log)
    if completed.exit_code in _CANNOT_EXECUTE and not stage:
        said = completed.log.strip()[-_REASON_CHARACTERS:]
        return Measurement("not-run", f"The runner could not be started: {said}", log=log)
    return None
