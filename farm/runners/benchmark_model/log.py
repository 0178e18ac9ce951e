"""A log of either program that is called benchmark_model. Reading one never raises."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PureWindowsPath
from typing import Literal

from farm.records.launches import Measurement
from farm.runners.benchmark_model import delegation, lines, option_summary, profile, timings
from farm.runners.benchmark_model.lines import Line

_LITERT = re.compile(r"benchmark_litert_model|BENCHMARK RESULTS|Creating LiteRT environment")
_PARAMETER = re.compile(r"([#A-Za-z][^:\[]{1,70}?) ?: +\[(.*)\]")
_LOADED_GRAPH = re.compile(r"Graph: \[(.+)\]|Load(?:ed model|ing model from:) (.+)")
_TYPED_GRAPH = re.compile(r"""--graph=(?:"([^"\n]+)"|'([^'\n]+)'|([^\s"']+))""")
_SIGNATURE = re.compile(r"(?:Signature name: +|Using signature: )(.+)")
_FAILED = re.compile(
    r"Benchmarking failed|Failed to (apply \w+ delegate|allocate tensors|invoke|mmap|load model"
    r"|initialize (the interpreter|model)|construct interpreter|parse flag)|failed to invoke"
    r"|Disallowed CPU fallback|^Run failed:|^Could not open"
)
# What a shell or Android's debuggerd says of a process that a signal ended.
_SIGNALS = {
    "Segmentation fault": "SIGSEGV",
    "Aborted": "SIGABRT",
    "Bus error": "SIGBUS",
    "Illegal instruction": "SIGILL",
    "Floating point exception": "SIGFPE",
    "Killed": "SIGKILL",
}
_CRASHED = re.compile(
    rf"(?:^|\d )({'|'.join(_SIGNALS)})(?:$|  |: \d| \(core)|Fatal signal \d+ \((SIG\w+)\)",
    re.MULTILINE,
)
_FLEX = re.compile(r"Select TensorFlow op|Regular TensorFlow ops")
_MOST_REASONS = 4


@dataclass(frozen=True)
class Log:
    """One run."""

    text: str  # without prefixes
    program: Literal["classic", "litert"]
    graph: str
    signature: str
    parameters: dict[str, str]  # such as "use gpu": "1", from its echo or a saved command line
    ignored_flags: tuple[str, ...]
    timings: timings.Timings
    delegates: delegation.Delegates
    nodes: tuple[profile.Node, ...]
    error: str  # the reasons that it gives, if it says that it failed
    signal: str
    option_runs: tuple[option_summary.OptionRun, ...] = ()  # if it is a summary of several runs

    @property
    def names_a_delegate(self) -> bool:
        """Whether it says anything of what a delegate took, or of why none did."""
        found = self.delegates
        return bool(found.applied or found.taking(0) or found.excuse)

    @property
    def shows_loading(self) -> bool:
        """Whether it begins before the place where delegates would be named."""
        return bool(re.search(r"STARTING!|Graph: \[|Load(ed|ing) model", self.text))

    @property
    def stage(self) -> str:
        """The last stage reached, or "" if the program printed nothing."""
        if self.timings.warmup_count is not None or self.timings.timed.avg_us:
            return "timed"
        if self.timings.init_us is not None:
            return "warm-up"
        return "load" if self.graph or self.error or "STARTING!" in self.text else ""

    @property
    def measurement(self) -> Measurement:
        """The figures, which are results only if there is no `failure`."""
        times = self.timings
        memory_mb = times.memory_peak_mb or times.memory_overall_mb
        return Measurement(
            "ok",
            load_ns=round(times.init_us * 1000) if times.init_us else None,
            first_ns=round(times.first_us * 1000) if times.first_us else None,
            samples_ns=(round(times.timed.avg_us * 1000),) if times.timed.avg_us else (),
            mean_only=True,
            peak_memory_bytes=round(memory_mb * 2**20) if memory_mb else None,
            profile=profile.operator_times(self.nodes),
        )

    @property
    def failure(self) -> Measurement | None:
        """The failure that the text shows. A saved log has no exit code to go by."""
        if self.signal:
            message = f"Killed by {self.signal}{f' at stage {self.stage!r}' if self.stage else ''}."
            return Measurement(
                "crashed", f"{message} {self.error}".strip(), self.stage, self.signal
            )
        return Measurement("unsupported", self.error, self.stage) if self.error else None


def runs(log: str) -> list[Log]:
    """The runs in a log. Text that is not benchmark_model's gives one run without figures."""
    return [_run(run) for run in lines.by_run(lines.split(log))]


def _run(run: Sequence[Line]) -> Log:
    texts = [line.text for line in run]
    text = "\n".join(texts)
    signature, crash = _SIGNATURE.search(text), _CRASHED.search(text)
    loaded, typed = _graph(_LOADED_GRAPH, text), _graph(_TYPED_GRAPH, text)
    # A command for another model is not the one that started this run.
    is_stray = loaded and typed and "$" not in typed and _name(loaded) != _name(typed)
    own = [line.text for line in run if not (is_stray and lines.is_command_line(line))]
    ignored = re.search(r"Unconsumed cmdline flags: (.*)", text)
    is_litert = _LITERT.search(text) or any(_LITERT.search(line.source) for line in run)
    return Log(
        text=text,
        program="litert" if is_litert else "classic",
        graph=loaded or typed,
        signature=signature[1] if signature else "",
        parameters=_parameters(own),
        ignored_flags=tuple(re.split(r" (?=-)", ignored[1])) if ignored else (),
        timings=timings.read(text),
        delegates=delegation.read(texts),
        nodes=profile.read(texts),
        error=_error(run),
        signal=(crash[2] or _SIGNALS[crash[1]]) if crash else "",
        option_runs=option_summary.read(texts),
    )


def _graph(pattern: re.Pattern[str], text: str) -> str:
    match = pattern.search(text)
    return next(filter(None, match.groups())) if match else ""


def _name(path: str) -> str:
    return PureWindowsPath(path).name  # This class splits at either kind of slash.


def _parameters(texts: Sequence[str]) -> dict[str, str]:
    found = {}
    for text in texts:
        if echoed := _PARAMETER.fullmatch(text):
            found[echoed[1].lower().replace("_", " ")] = echoed[2]
        elif "Unconsumed" not in text:
            for name, value in re.findall(r"(?:^|\s)--(\w+)=([^\s\"']+)", text):
                found[name.replace("_", " ")] = {"true": "1", "false": "0"}.get(value, value)
    return found


def _error(run: Sequence[Line]) -> str:
    if not any(_FAILED.search(line.text) for line in run):
        return ""
    said = [line.text for line in run if line.text and (line.is_error or _FAILED.search(line.text))]
    # The GPU's list of operators that it leaves to the CPU is logged as an error, and is none.
    said = [text for text in said if not re.match(r"Following oper|[A-Z_\d]+: |\d+ operat", text)]
    reasons = [text for text in dict.fromkeys(said) if text != "Benchmarking failed."] or said
    if len(reasons) > _MOST_REASONS:
        reasons[_MOST_REASONS - 1 : -1] = []
    if any(map(_FLEX.search, reasons)):
        reasons.append("Use a build with Flex, such as Google's benchmark_model_plus_flex.")
    return " ".join(reason[:400] for reason in reasons) or "Benchmarking failed."
