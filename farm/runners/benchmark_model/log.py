"""A log of either program that is called benchmark_model. Reading one never raises."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from farm.records.launches import Measurement
from farm.runners.benchmark_model import delegation, lines, profile, timings
from farm.runners.benchmark_model.lines import Line

_LITERT = re.compile(r"benchmark_litert_model|BENCHMARK RESULTS|Creating LiteRT environment")
_PARAMETER = re.compile(r"([#A-Za-z][^:\[]{1,70}?) ?: +\[(.*)\]")
_GRAPH = re.compile(
    r"Graph: \[(.+)\]|Load(?:ed model|ing model from:) (.+)|--graph=[\"']?([^\s\"']+)"
)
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

    @property
    def shows_delegates(self) -> bool:
        """False for an excerpt that leaves out the part where they are applied."""
        loading = re.search(r"Load(ed|ing) model|Initialized session", self.text)
        return bool(loading or self.delegates.applied or self.delegates.taking(0))

    @property
    def stage(self) -> str:
        """The last one reached; none if the program never spoke."""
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
        """What the words alone show: a saved log has no exit code, and a wrapper may lose it."""
        if self.signal:
            message = f"Killed by {self.signal}{f' at stage {self.stage!r}' if self.stage else ''}."
            return Measurement(
                "crashed", f"{message} {self.error}".strip(), self.stage, self.signal
            )
        return Measurement("unsupported", self.error, self.stage) if self.error else None


def runs(log: str) -> list[Log]:
    """At least one, which states nothing if `log` is not benchmark_model's."""
    return [_run(run) for run in lines.by_run(lines.split(log))]


def _run(run: Sequence[Line]) -> Log:
    texts = [line.text for line in run]
    text = "\n".join(texts)
    graph, signature, crash = (pattern.search(text) for pattern in (_GRAPH, _SIGNATURE, _CRASHED))
    ignored = re.search(r"Unconsumed cmdline flags: (.*)", text)
    is_litert = _LITERT.search(text) or any(_LITERT.search(line.source) for line in run)
    return Log(
        text=text,
        program="litert" if is_litert else "classic",
        graph=next(filter(None, graph.groups())) if graph else "",
        signature=signature[1] if signature else "",
        parameters=_parameters(texts),
        ignored_flags=tuple(re.split(r" (?=-)", ignored[1])) if ignored else (),
        timings=timings.read(text),
        delegates=delegation.read(texts),
        nodes=profile.read(texts),
        error=_error(run),
        signal=(crash[2] or _SIGNALS[crash[1]]) if crash else "",
    )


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
