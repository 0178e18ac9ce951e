"""Saved benchmark_model logs as results, for `farm import`."""

import re
from dataclasses import replace
from pathlib import Path, PureWindowsPath

from farm.records.cases import CaseKey
from farm.records.delegates import BUILT_IN, Delegation
from farm.records.errors import UsageError
from farm.records.results import Result
from farm.runners.benchmark_model import delegation, log
from farm.runners.benchmark_model.log import Log

MAX_BYTES = 20 << 20
_MARKS = re.compile(
    r"STARTING!|nference timings in us|BENCHMARK RESULTS|Inference \(avg\):|Benchmarking failed"
    r"|Running benchmark for|Initialized session in|= Run Order =|count=\d+ (first|curr)=\d"
    r"|node\(s\) with delegate"
)
# The parameters that ask for each delegate, in the order that the program applies them.
_ASKING = {
    "npu": "use npu",
    "gpu": "use gpu",
    "hexagon": "use hexagon",
    "nnapi": "use nnapi",
    "external": "external delegate path",
    "xnnpack": "use xnnpack",
}
_LOG_CHARACTERS = 20_000


def is_log(text: str) -> bool:
    return _MARKS.search(text) is not None


def results(
    text: str, path: Path, *, model: str | None, device: str, delegate: str | None
) -> tuple[Result, ...]:
    """One undated result for each case whose run, in the log at `path`, ended well or badly.

    The model and the delegate default to what the log says. Raises UsageError if no run ended.
    """
    if len(text) > MAX_BYTES:
        raise UsageError(
            f"{path} is over {MAX_BYTES >> 20} MiB, the limit for a log. Keep only "
            "benchmark_model's lines, as `adb logcat -s tflite` does."
        )
    by_case: dict[CaseKey, dict[str, list[Result]]] = {}
    for run in log.runs(text):
        if run.failure or run.timings.timed.avg_us:
            result = _result(run, model or _model(run, path), device, delegate)
            by_case.setdefault(result.key, {}).setdefault(repr(run.parameters), []).append(result)
    if not by_case:
        raise UsageError(
            f"{path} holds no timings of benchmark_model: it is cut off before them, or is another "
            "program's log. Save the whole output, both standard output and standard error."
        )
    return tuple(
        _typical(repeats, variant)
        for by_flags in by_case.values()
        for variant, repeats in enumerate(by_flags.values(), 1)
    )


def _typical(repeats: list[Result], variant: int) -> Result:
    """The median of a command's repeats. The same case with other flags is another series."""
    timed = sorted((one for one in repeats if one.latency_ms), key=lambda one: one.latency_ms or 0)
    result = timed[(len(timed) - 1) // 2] if timed else repeats[-1]
    if len(repeats) > 1:
        note = f"The log has {len(repeats)} runs of it, {len(timed)} with timings."
        result = replace(result, notes=(*result.notes, note))
    suffix = f"#{variant}" if variant > 1 else ""
    return replace(result, key=replace(result.key, delegate=f"{result.key.delegate}{suffix}"))


def _model(run: Log, path: Path) -> str:
    return PureWindowsPath(run.graph).stem or path.stem  # which splits at either kind of slash


def _result(run: Log, model: str, device: str, delegate: str | None) -> Result:
    name = delegate or _delegate_name(run)
    # LiteRT 2 names even a model's only signature, where a case does not.
    signature = (
        "" if run.signature in ("serving_default", "<placeholder signature>") else run.signature
    )
    key = CaseKey(model, device, name, signature, runner="benchmark_model")
    notes = [f"benchmark_model ignored {' '.join(run.ignored_flags)}."] * bool(run.ignored_flags)
    result = Result(key, api=run.program, log=run.text[-_LOG_CHARACTERS:], notes=tuple(notes))
    if failure := run.failure:
        details = {field: getattr(failure, field) for field in ("message", "stage", "signal")}
        return replace(result, status=failure.status, **details)
    found = run.measurement
    result = replace(
        result,
        status="ok",
        latency_ms=found.samples_ns[0] / 1e6,
        mean_only=True,
        load_ms=found.load_ns and found.load_ns / 1e6,
        first_ms=found.first_ns and found.first_ns / 1e6,
        peak_memory_bytes=found.peak_memory_bytes,
        profile=found.profile,
        delegation=_delegation(run, name),
        notes=(*notes, *_other_figures(run)),
    )
    if (ran := result.delegation) and not ran.took_any:
        message = f"{name} ran no operator; {ran.delegate} did. {ran.reason}".strip()
        return replace(result, status="fallback", message=message)
    return result


def _delegate_name(run: Log) -> str:
    """The first delegate that was asked for, or else the first that took anything."""
    stated = run.parameters
    asked = [kind for kind, name in _ASKING.items() if stated.get(name, "0") not in ("0", "")]
    applied = [one.kind for one in run.delegates.applied if one.explicit]
    taking = [one.kind for one in run.delegates.taking(0)]
    kind = next(iter(asked + applied + taking), "cpu" if run.shows_delegates else "unknown")
    forced = kind == "xnnpack" and stated.get("xnnpack force fp16") == "1"
    return "xnnpack-fp16" if forced else kind


def _delegation(run: Log, name: str) -> Delegation | None:
    """None where the log cannot tell: an excerpt, or a name that only the user understands."""
    kinds = {one.kind for one in run.delegates.applied} | _ASKING.keys()
    kind: str | None = BUILT_IN[name].kind if name in BUILT_IN else name if name in kinds else None
    if kind is None or not run.shows_delegates:
        return None
    return delegation.judge(run.delegates, kind)


def _other_figures(run: Log) -> list[str]:
    """What the log states and a result has no field for, in a sentence or none."""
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
    figures = [f"{times.timed.count} iterations"] * bool(times.timed.count)
    figures += [f"{name} {us / 1000:.10g} ms" for name, us in milliseconds.items() if us]
    figures += [f"{times.memory_init_mb} MiB after loading"] * bool(times.memory_init_mb)
    return [f"The log also gives: {', '.join(figures)}."] if figures else []
