"""The runner's engine for language models: LiteRT-LM, whose delegates are its back ends."""

import hashlib
import re
from dataclasses import replace
from itertools import zip_longest

from farm.models import prompts, reference
from farm.models.litertlm import extra
from farm.records import texts
from farm.records.cases import Case
from farm.records.delegates import Delegate, Delegation
from farm.records.errors import nearest
from farm.records.launches import LaunchKind, Measurement, OperatorTime
from farm.records.models import Workload
from farm.records.tensors import Sample
from farm.runners import endings, npu
from farm.runners.native.engines import EngineSetup, FinishedLaunch, Line
from farm.runners.runtimes import litert_lm

DELEGATES = ("cpu", "gpu")
RUNTIMES = litert_lm.FAMILY
runtime = litert_lm.find

# Its CPU back end is XNNPACK, so both names mean the same.
_BACK_ENDS = {"cpu": "cpu", "xnnpack": "cpu", "gpu": "gpu", "npu": "npu"}
_SWITCHES = ("enable_speculative_decoding", "enable_ynnpack", "use_ringbuffers_local_attention")
_NUMBERS = ("max_num_tokens", "prefill_chunk_size", "gpu_decode_steps_per_sync")
_TRUTH = {"true": 1, "1": 1, "false": 0, "0": 0}
_CACHE_NOTES = {
    "off": "Load time is with cold caches, since kernel_cache is off.",
    "cold": "Load time is with cold caches: the runtime found none for this model.",
    "warm": "Load time is with warm caches.",
}

_REPLACED = re.compile(
    r"Replacing (\d+) out of (\d+) node\(s\) with delegate \((.*?)\) node, "
    r"yielding (\d+) partitions for subgraph \d+ \((.*)\)"
)
_MAIN_GRAPH = re.compile(r"prefill|decode")
_DELEGATE_KINDS = (
    ("cpu", re.compile(r"(?i)[xy]nnpack")),
    ("gpu", re.compile(r"(?i)gpu|_cl$|opencl|opengl|metal|vulkan|drift")),
    ("npu", re.compile(r"(?i)dispatch|npu")),
)
_GPU_APIS = {"LITERT_WEBGPU": "WebGPU", "LITERT_CL": "OpenCL", "LITERT_METAL": "Metal"}
_ADAPTER = re.compile(r"Selected adapter: (.*)")


def set_up(case: Case, workload: Workload, kind: LaunchKind) -> EngineSetup | Measurement:
    delegate, libraries, size = case.delegate, case.runtime, workload.turn
    assert libraries and size
    if kind == "profiled":
        return Measurement("ok")  # The C API has no profiler, so there is nothing to launch.
    if delegate.kind not in _BACK_ENDS:
        message = f"LiteRT-LM has no {delegate.kind} back end. Use cpu, gpu or npu."
        return Measurement("unsupported", message)
    if delegate.fp16 and _BACK_ENDS[delegate.kind] == "cpu":
        return Measurement("unsupported", "LiteRT-LM has fp16 only on the GPU. Use gpu-fp16.")
    try:
        options = [_option(key, value) for key, value in delegate.options.items()]
    except ValueError as error:
        return Measurement("unsupported", f"variants.{delegate.name}.options: {error}")
    # The runtime names its caches after the model's file, so that name holds all they depend on.
    cached = repr((workload.model.sha256, case.runtime_sha256, delegate.fp16, options))
    token = f"{delegate.kind}-{hashlib.sha256(cached.encode()).hexdigest()[:16]}"
    settings = {
        "runtime": libraries.library.name,
        "api": "litert-lm",
        "model": f"{token}.litertlm",
        "delegate": delegate.kind,
        "backend": _BACK_ENDS[delegate.kind],
        "threads": delegate.threads,
        "fp16": int(delegate.fp16),
        "cache-folder": delegate.kernel_cache and "kept",
        "cache-token": delegate.kernel_cache and token,
    }
    lines: list[Line] = [(key, str(value)) for key, value in settings.items() if value]
    if kind == "accuracy":
        options.append(("option", "decode-tokens", texts.JUDGED_TOKENS))
        workload = _with_desktop_texts(case, workload)
    else:
        options.append(("option", "prompt-tokens", size.prompt_tokens))
        options.append(("option", "decode-tokens", size.decode_tokens))
    files = {file.name: file for file in (*libraries.extras, libraries.library)}
    files |= {file.name: file for file in delegate.libraries}
    files[f"{token}.litertlm"] = workload.model
    return EngineSetup([*lines, *options], files, npu.environment(delegate), workload=workload)


def _option(key: str, value: str) -> Line:
    if key in _SWITCHES and value.lower() in _TRUTH:
        return ("option", f"switch/{key}", _TRUTH[value.lower()])
    if key in _NUMBERS and re.fullmatch(r"[1-9]\d{0,8}", value):
        return ("option", f"number/{key}", value)
    if key in (*_SWITCHES, *_NUMBERS):
        wanted = "true or false" if key in _SWITCHES else "a whole number from 1"
        raise ValueError(f"{key} is {value!r}, and must be {wanted}.")
    raise ValueError(f"LiteRT-LM has no option {key!r}. {nearest(key, (*_SWITCHES, *_NUMBERS))}")


def _with_desktop_texts(case: Case, workload: Workload) -> Workload:
    """The prompts with what the device is to score, unless a data set has given that."""
    if all(text is not None for _, text in prompts.with_texts(workload)):
        return workload
    found = reference.run(replace(workload, model=case.source or workload.model))
    # If the desktop has failed, there is no text, and the verdict says why.
    written = (sample[0].to_bytes().decode() for sample in found.outputs)
    pairs = zip_longest(prompts.of(workload), written, fillvalue="")
    samples = tuple(prompts.sample_of(*pair) for pair in pairs)
    return replace(workload, call=replace(workload.call, samples=samples))


def heeded(delegate: Delegate, api: str) -> set[str]:
    keys = {"fp16", "options", "kernel_cache"}
    return keys | {"threads"} if _BACK_ENDS.get(delegate.kind) == "cpu" else keys


def explained(failure: Measurement, launch: FinishedLaunch) -> Measurement:
    if failure.status != "unsupported":
        return failure
    said = extra.plain_words(failure.message)
    logged = _logged_reason(launch)
    return replace(failure, message=f"{said}. {logged}." if logged not in said else f"{said}.")


def ran(launch: FinishedLaunch) -> Delegation:
    """The C API does not tell what ran. The log does, for each graph that a delegate took."""
    asked, log = launch.case.delegate.kind, f"{launch.completed.log}\n{launch.completed.logcat}"
    if _BACK_ENDS[asked] == "cpu":
        return Delegation(asked, True)
    rows = list(dict.fromkeys(_REPLACED.findall(log)))
    rows = [row for row in rows if _MAIN_GRAPH.search(row[4])] or rows
    taken = [row for row in rows if _kind_of(row[2]) == asked]
    if not taken and not (rows and all(_kind_of(row[2]) for row in rows)):
        return Delegation(asked, True, revealed=False)
    # A later delegate sees the graph as the first one left it, so the first tells its size.
    total = sum({graph: int(nodes) for _, nodes, _, _, graph in reversed(rows)}.values())
    if not taken:
        reason = _logged_reason(launch)
        return Delegation(_kind_of(rows[0][2]), False, 0, total, 0, reason=reason and f"{reason}.")
    delegated, adapter = sum(int(row[0]) for row in taken), _ADAPTER.search(log)
    return Delegation(
        delegate=asked if 2 * delegated >= total else "cpu",
        took_any=True,
        delegated=min(delegated, total),
        total=total,
        backend=_GPU_APIS.get(taken[0][2], ""),
        driver=adapter[1].strip() if adapter else "",
    )


def _logged_reason(launch: FinishedLaunch) -> str:
    """The runtime always complains that it has no NPU, which matters only if one was asked for."""
    log = f"{launch.completed.log}\n{launch.completed.logcat}"
    if launch.case.delegate.kind != "npu":
        log = re.sub(r".*NPU accelerator.*", "", log)
    return extra.plain_words(endings.logged_reason(log))


def _kind_of(delegate_name: str) -> str:
    return next((kind for kind, pattern in _DELEGATE_KINDS if pattern.search(delegate_name)), "")


def notes(launch: FinishedLaunch, ran: Delegation) -> tuple[str, ...]:
    return ()


def timed(measured: Measurement, launch: FinishedLaunch) -> Measurement:
    """Adds the two parts of each turn. Those before the timed loop were its warm-up."""
    size, result = launch.workload.turn, launch.result
    assert size
    turns = [tuple(map(int, fields)) for fields in result.all("turn")]
    turns = turns[-result.numbers("inferences")[0] :]
    for prompt_tokens, decode_tokens, _, _ in turns:
        if (prompt_tokens, decode_tokens) != (size.prompt_tokens, size.decode_tokens):
            return Measurement(
                "unsupported",
                f"The runtime prefilled {prompt_tokens} tokens and decoded {decode_tokens}, where "
                f"{size.prompt_tokens} and {size.decode_tokens} were asked for. If they do not fit "
                "its context, lower them, or raise the variant's option max_num_tokens.",
            )
    _, _, prefill_ns, decode_ns = zip(*turns, strict=True)
    return replace(
        measured,
        turns=texts.TurnTimes(size, prefill_ns, decode_ns),
        notes=(*measured.notes, _CACHE_NOTES[result.text("caches")]),
    )


def completed_outputs(launch: FinishedLaunch, outputs: tuple[Sample, ...]) -> tuple[Sample, ...]:
    return outputs


def profile(launch: FinishedLaunch) -> tuple[OperatorTime, ...]:
    return ()
