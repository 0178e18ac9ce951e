"""The times and memory in a log, in each wording that the two programs have had."""

import math
import re
from dataclasses import dataclass

from farm.runners.benchmark_model.lines import INTEGER, NUMBER

# Each pattern includes what follows its last figure, so that a figure that is cut off is not read.
_PHASE = re.compile(
    rf"(?<!\(microseconds\): )(?<!\(bytes\): )(?<!\w)count=(?P<count>{INTEGER}) "
    rf"(?:curr=(?P<only>{INTEGER})(?=[ (\n])(?:\(all same\))?"
    rf"|first=(?P<first>{INTEGER}) curr=\d+ min=(?P<min>{INTEGER}) max=(?P<max>{INTEGER}) "
    rf"avg=(?P<avg>{NUMBER}) std=(?P<std>{INTEGER}))"
    rf"(?: p5=(?P<p5>{INTEGER}) median=(?P<median>{INTEGER}) p95=(?P<p95>{INTEGER}))?"
    r"|^count=0$",
    re.MULTILINE,
)
_BLOCK_ROUNDING_US = 5.01


@dataclass(frozen=True)
class Phase:
    """The warm-up or the timed iterations. None is a figure that the log does not state."""

    avg_us: float | None = None
    count: int | None = None
    first_us: float | None = None
    min_us: float | None = None
    max_us: float | None = None
    std_us: float | None = None
    p5_us: float | None = None
    median_us: float | None = None
    p95_us: float | None = None


@dataclass(frozen=True)
class Timings:
    init_us: float | None
    first_us: float | None
    warmup_count: int | None
    warmup_avg_us: float | None
    timed: Phase
    memory_init_mb: float | None  # both are growth since the program started, in MiB
    memory_overall_mb: float | None
    memory_peak_mb: float | None  # sampled, and only on request


def read(text: str) -> Timings:
    """A run's figures. Those in microseconds are preferred to those in rounded milliseconds."""
    found = re.search(r"nference timings in us:.*", text)
    summary = found[0] if found else ""
    warmup, timed = _phases(text, summary)
    return Timings(
        init_us=_figure(r"Init: #,", summary)
        or _milliseconds(r"Initialized session in #ms", text)
        or _milliseconds(r"Model initialization: +# ms", text),
        first_us=_figure(r"First inference: #,", summary) or warmup.first_us,
        warmup_count=warmup.count,
        warmup_avg_us=_summarised(summary)[0].avg_us or warmup.avg_us,
        timed=timed,
        memory_init_mb=_figure(r"(?:\(MB\): init=|Init footprint: +)# ", text),
        memory_overall_mb=_figure(r"(?: overall=|Overall footprint: +)#", text),
        memory_peak_mb=_figure(r"(?:via periodic monitoring: |Peak memory: +)#", text),
    )


def phase(line: str) -> Phase | None:
    """The figures of a whole `count=` line, or None if it has no times."""
    match = _PHASE.match(f"{line}\n")
    return _phase(match) if match and match["count"] else None


def _phases(text: str, summary: str) -> tuple[Phase, Phase]:
    """The warm-up and the timed phase. In an excerpt, the summary tells their lines apart."""
    printed = [_phase(match) for match in _PHASE.finditer(text)]
    warmup, timed = _summarised(summary) if summary else _results_block(text)
    if len(printed) == 2:
        return printed[0], printed[1]
    rounding_us = 0 if summary else _BLOCK_ROUNDING_US

    def fuller(stated: Phase) -> Phase:
        return next((one for one in printed if _agree(one, stated, rounding_us)), stated)

    return fuller(warmup), fuller(timed)


def _agree(printed: Phase, stated: Phase, rounding_us: float) -> bool:
    if printed.avg_us is None or stated.avg_us is None:
        return False
    close = math.isclose(printed.avg_us, stated.avg_us, rel_tol=1e-5, abs_tol=rounding_us)
    return close and stated.count in (None, printed.count)


def _phase(match: re.Match[str]) -> Phase:
    stated = {name: float(value) for name, value in match.groupdict().items() if value}
    only = stated.get("only")
    return Phase(
        count=int(stated.get("count", 0)),
        avg_us=stated.get("avg", only),
        first_us=stated.get("first", only),
        min_us=stated.get("min", only),
        max_us=stated.get("max", only),
        std_us=stated.get("std", None if only is None else 0.0),
        p5_us=stated.get("p5"),
        median_us=stated.get("median"),
        p95_us=stated.get("p95"),
    )


def _summarised(summary: str) -> tuple[Phase, Phase]:
    return (
        Phase(_figure(r"Warmup(?: \(avg\))?: #,", summary)),
        Phase(_figure(r", (?:Inference(?: \(avg\))?|no stats): #(?![\w.+])", summary)),
    )


def _results_block(text: str) -> tuple[Phase, Phase]:
    def stated(label: str, **figures: float | None) -> Phase:
        count = _figure(rf"{label} \(avg\): +[\d.]+ ms \(# runs", text)
        average = _milliseconds(rf"{label} \(avg\): +# ms", text)
        return Phase(average, None if count is None else int(count), **figures)

    return stated("Warmup", first_us=_milliseconds(r"Warmup \(first\): +# ms", text)), stated(
        "Inference",
        min_us=_milliseconds(r"Inference \(min\): +# ms", text),
        max_us=_milliseconds(r"Inference \(max\): +# ms", text),
        std_us=_milliseconds(r"Inference \(std\): +#", text),
    )


def _figure(pattern: str, text: str) -> float | None:
    """The number that stands where `pattern` has `#`."""
    match = re.search(pattern.replace("#", f"({NUMBER})"), text)
    return float(match[1]) if match else None


def _milliseconds(pattern: str, text: str) -> float | None:
    """A figure that the log gives in milliseconds, converted to microseconds."""
    figure = _figure(pattern, text)
    return None if figure is None else round(figure * 1000, 3)
