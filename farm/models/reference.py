"""The desktop's outputs for a workload, computed in a child process and cached by content."""

import hashlib
import platform
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path

from cachetools import TTLCache

from farm.models import formats
from farm.models.cache import remembered
from farm.records.models import Workload
from farm.records.references import Kernels, Reference
from farm.records.tensors import TensorSpec

TIMEOUT_S = 120.0

_VERSION = 2  # raise it when a change makes cached references wrong
# A failure may be the machine's, such as a lack of memory. So it stays in this process, and only
# long enough to spare the run's other cases the same wait.
_failures: TTLCache[object, Reference] = TTLCache(maxsize=1024, ttl=1800)
_failures_lock = threading.Lock()


def run(
    workload: Workload,
    kernels: Kernels | None = None,
    keep: bool = True,
    timeout_s: float = TIMEOUT_S,
) -> Reference:
    """The outputs of these kernels, by default the format's fastest.

    A bad model raises nothing: the reason is in `failure`. Without `keep`, the cache is skipped.
    """
    model_format = formats.of(workload.model)
    kernel_set = kernels or model_format.kernel_sets[0]

    def compute() -> Reference:
        return model_format.reference(workload, kernel_set, timeout_s)

    if not keep:
        return compute()
    subject = _subject(workload)
    key = ("reference", _VERSION, identity(workload), kernel_set, subject, workload.collect)
    with _failures_lock:
        if failed := _failures.get((key, timeout_s)):
            return failed
    found = remembered(key, compute, is_kept=lambda one: not one.failure)
    if found.failure:
        with _failures_lock:
            _failures[key, timeout_s] = found
    return found


def output_specs(workload: Workload) -> list[list[TensorSpec]]:
    """Each sample's outputs without their values, or none if the desktop cannot run the model.

    They are cached on their own, so that no caller has to load large outputs for them.
    """

    def compute() -> list[list[TensorSpec]]:
        return [[tensor.spec for tensor in sample] for sample in run(workload).outputs]

    key = ("output specs", _VERSION, identity(workload), _subject(workload))
    return remembered(key, compute, is_kept=bool)


def identity(workload: Workload) -> str:
    """All that a workload's references depend on, besides the workload itself."""
    return f"{formats.of(workload.model).interpreter(workload)}; {_cpu()}"


def _subject(workload: Workload) -> tuple[object, ...]:
    call = workload.call
    return workload.model.sha256, workload.inputs_sha256, call.signature, call.output_names


@cache
def _cpu() -> str:
    """This machine's processor. Kernels are chosen by its features, and round differently."""
    traits = {platform.machine(), platform.system()}
    with suppress(OSError):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        traits |= {
            x for x in lines if x.startswith(("model name", "flags", "Features", "CPU part"))
        }
    return f"{platform.machine()} {hashlib.sha256(repr(sorted(traits)).encode()).hexdigest()[:12]}"
