"""Saved benchmark_model logs as results, for `farm import`."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath

from farm.measuring import metrics
from farm.records.cases import CaseKey
from farm.records.delegates import BUILT_IN, Delegation
from farm.records.errors import UsageError
from farm.records.files import readable
from farm.records.metrics import METRICS, Estimate
from farm.records.results import Provenance, Result
from farm.runners.benchmark_model import delegation, log
from farm.runners.benchmark_model.log import Log
from farm.runners.benchmark_model.option_summary import OptionRun

MAX_BYTES = 20 << 20
_MARKS = re.compile(
    r"STARTING!|nference timings in us|BENCHMARK RESULTS|Inference \(avg\):|Benchmarking failed"
    r"|Running benchmark for|Initialized session in|= Run Order =|count=\d+ (first|curr)=\d"
    r"|node\(s\) with delegate|Summary of All Runs"
)
# The parameters that ask for each delegate, in the order that the program applies them.
_ASKING = {
    "npu": "use npu",
    "gpu": "use gpu",
    "hexagon": "use hexagon",
    "nnapi": "use nnapi",
    "coreml": "use coreml",
    "external": "external delegate path",
    "xnnpack": "use xnnpack",
}
_ON_THE_CPU = ("cpu", "xnnpack")
_LOG_CHARACTERS = 20_000
_AGREEING_RATIO = 1.25  # of the slowest and the fastest repeat, for one result to stand for all


@dataclass(frozen=True)
class _Asked:
    """The delegate that a run was meant to use."""

    name: str
    kind: str | None  # None for a name that only the user understands
    by_user: bool = False


def is_log(text: str) -> bool:
    return _MARKS.search(text) is not None


def results(
    text: str, path: Path, *, model: str | None, device: str, delegate: str | None
) -> tuple[Result, ...]:
    """Undated results for the runs in the log at `path` that ended, whether well or badly.

    The model and the delegate default to what the log says. Raises UsageError if no run ended.
    """
    if len(text) > MAX_BYTES:
        raise UsageError(
            f"{path} is over {MAX_BYTES >> 20} MiB, the limit for a log. Keep only "
            "benchmark_model's lines, as `adb logcat -s tflite` does."
        )
    by_case: dict[CaseKey, dict[str, list[Result]]] = {}
    for run, option in _ended(log.runs(text)):
        if option and delegate:
            raise UsageError(f"{path} sums up runs with several delegates. Leave out --delegate.")
        asked = _Asked(option.name, option.kind) if option else _asked(run, delegate)
        name = model or PureWindowsPath(run.graph).stem or readable(path.stem)
        result = _result(run, name, device, asked)
        flags = "" if option else repr(sorted(run.parameters.items()))
        by_case.setdefault(result.key, {}).setdefault(flags, []).append(result)
    if not by_case:
        raise UsageError(
            f"{path} holds no timings of benchmark_model: it is cut off before them, or is another "
            "program's log. Save the whole output, both standard output and standard error."
        )
    return tuple(
        _numbered(result, variant)
        for by_flags in by_case.values()
        for variant, repeats in enumerate(by_flags.values(), 1)
        for result in _of_repeats(repeats)
    )


def _ended(runs: Sequence[Log]) -> Iterator[tuple[Log, OptionRun | None]]:
    """Each run that ended, with its line in a later summary of several options if there is one."""
    pending: list[Log] = []
    graph = ""
    for run in runs:
        graph = run.graph or graph
        for option in run.option_runs:
            own = next((one for one in reversed(pending) if _is_summed_up(one, option)), None)
            pending = [one for one in pending if one is not own]
            yield replace(own or _from_summary(run, option), graph=graph), option
        if run.option_runs:
            graph = ""
        elif run.failure or run.timings.timed.avg_us:
            pending.append(run)
    yield from ((run, None) for run in pending)


def _is_summed_up(run: Log, option: OptionRun) -> bool:
    if option.timed is None:
        return run.failure is not None
    return run.timings.timed.avg_us == option.timed.avg_us


def _from_summary(summary: Log, option: OptionRun) -> Log:
    """A run of which nothing is known but its line in the summary."""
    (empty,) = log.runs("")
    if option.timed is None:
        return replace(empty, text=summary.text, error="The summary says that it failed.")
    return replace(empty, text=summary.text, timings=replace(empty.timings, timed=option.timed))


def _of_repeats(repeats: Sequence[Result]) -> list[Result]:
    """The median of a command's repeats if they agree, and otherwise every one of them."""
    if len(repeats) == 1:
        return list(repeats)
    times = sorted(one.latency_ms or 0 for one in repeats)
    is_alike = len({one.status for one in repeats}) == 1 and times[-1] <= _AGREEING_RATIO * times[0]
    span = f", from {times[0]:g} to {times[-1]:g} ms" if times[0] else ""
    outcome = "Their median is stored" if is_alike else "They disagree, so each is stored"
    note = f"The log has {len(repeats)} runs of it{span}. {outcome}."
    median = sorted(repeats, key=lambda one: one.latency_ms or 0)[(len(repeats) - 1) // 2]
    return [_remarked(one, note) for one in ([median] if is_alike else repeats)]


def _remarked(result: Result, remark: str) -> Result:
    return replace(result, message=f"{result.message} {remark}".strip())


def _numbered(result: Result, variant: int) -> Result:
    """The same case with other flags is another series, such as `cpu#2`."""
    suffix = f"#{variant}" if variant > 1 else ""
    return replace(result, key=replace(result.key, delegate=f"{result.key.delegate}{suffix}"))


def _result(run: Log, model: str, device: str, asked: _Asked) -> Result:
    # LiteRT 2 names even a model's only signature, where a case does not.
    is_only = run.signature in ("serving_default", "<placeholder signature>")
    key = CaseKey(model, device, asked.name, "" if is_only else run.signature)
    key = replace(key, runner="benchmark_model")
    notes = [f"benchmark_model ignored {' '.join(run.ignored_flags)}."] if run.ignored_flags else []
    result = Result(key, log=run.text[-_LOG_CHARACTERS:], notes=tuple(notes))
    result = replace(result, provenance=Provenance(api=run.program))
    if failure := run.failure:
        details = {field: getattr(failure, field) for field in ("message", "stage", "signal")}
        return replace(result, status=failure.status, **details)
    found, delegation = run.measurement, _delegation(run, asked)
    values = metrics.of_measurement(found) | metrics.of_delegation(delegation)
    result = replace(
        result,
        status="ok",
        metrics={name: Estimate(values[name]) for name in METRICS if name in values},
        mean_only=True,
        profile=found.profile,
        delegation=delegation,
        notes=(*notes, *_other_figures(run)),
    )
    if (ran := result.delegation) and not ran.took_any:
        message = f"{asked.name} ran no operator; {ran.delegate} did. {ran.reason}".strip()
        return replace(result, status="fallback", message=message)
    if ran or asked.kind in (None, *_ON_THE_CPU):
        return result
    doubt = f"The log does not show whether {asked.kind} ran anything"
    if asked.by_user:
        return _remarked(result, f"{doubt}, so --delegate is taken on trust.")
    # The program exits normally after a fallback, so these may be the CPU's times.
    result = replace(result, key=replace(key, delegate=f"{asked.name}-unconfirmed"))
    return _remarked(result, f"{doubt}. Import the whole log, with its standard error.")


def _asked(run: Log, given: str | None) -> _Asked:
    """The user's delegate, or else the first that the flags ask for or that took anything."""
    if given:
        known = given in _ASKING or any(one.kind == given for one in run.delegates.applied)
        kind = BUILT_IN[given].kind if given in BUILT_IN else given if known else None
        return _Asked(given, kind, by_user=True)
    stated = run.parameters
    flagged = [kind for kind, name in _ASKING.items() if stated.get(name, "0") not in ("0", "")]
    applied = [one.kind for one in run.delegates.applied if one.explicit]
    taking = [one.kind for one in run.delegates.taking(0)]
    kind = next(iter(flagged + applied + taking), "cpu" if run.shows_loading else None)
    is_forced = kind == "xnnpack" and stated.get("xnnpack force fp16") == "1"
    return _Asked("xnnpack-fp16" if is_forced else kind or "unknown", kind)


def _delegation(run: Log, asked: _Asked) -> Delegation | None:
    """What ran, or None if the log holds no evidence of that."""
    if asked.kind is None:
        return None
    if run.names_a_delegate or (asked.kind == "cpu" and run.shows_loading):
        return delegation.judge(run.delegates, asked.kind)
    if asked.kind not in _ON_THE_CPU and run.parameters.get(_ASKING.get(asked.kind, "")) == "0":
        return Delegation("cpu", took_any=False, reason="The log shows that it was switched off.")
    return None


def _other_figures(run: Log) -> list[str]:
    """A sentence with what the log states and a result has no field for, if there is any."""
    times = run.timings
    milliseconds = {
        "minimum": times.timed.min_us,
        "5th percentile": times.timed.p5_us,
        "median": times.timed.median_us,
        "95th percentile": times.timed.p95_us,
        "maximum": times.timed.max_us,
        "standard deviation": times.timed.std_us,
        "warm-up mean": times.warmup_avg_us,
    }
    figures = [f"{times.timed.count} iterations"] if times.timed.count else []
    figures += [f"{name} {us / 1000:.10g} ms" for name, us in milliseconds.items() if us]
    if times.memory_init_mb:
        figures.append(f"{times.memory_init_mb} MiB after loading")
    return [f"The log also gives: {', '.join(figures)}."] if figures else []
