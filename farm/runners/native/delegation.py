"""What really ran, from the execution plan that the runner saw, and how long each part took."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import zip_longest

from farm.records.delegates import Delegate, Delegation
from farm.records.launches import OperatorTime
from farm.records.models import Workload
from farm.runners import endings
from farm.runners.native.result import ResultFile

# The partitions that a runtime makes besides those of the delegate asked for. Flex is no
# accelerator: its operators run on the CPU.
_UNASKED = {
    "TfLiteXNNPackDelegate": "xnnpack",
    "YNNPackDelegate": "xnnpack",
    "TfLiteFlexDelegate": "cpu",
}
_USUAL_CAUSES = {
    "nnapi": "The phone has no NNAPI driver, or none that supports the model's operators.",
    "gpu": "The runtime has no GPU accelerator, or it supports none of the model's operators.",
    "npu": "The model is not compiled for this NPU, and no compiler plug-in took it.",
}
_BACKEND = re.compile(r"Initializ(?:ed|ing) (\w+)-based API")
_PARTITION_BACKENDS = {"LITERT_CL": "OpenCL", "LITERT_OPENGL": "OpenGL"}
_NPU_PARTITION = "DISPATCH_OP"
_WEBGPU_ADAPTER = re.compile(r"Selected adapter: (.*)")


@dataclass(frozen=True)
class _Operator:
    subgraph: int
    type: str
    node: int  # what does its work: itself, or a delegate's partition
    partition: str  # that partition's name
    kind: str


def read(delegate: Delegate, workload: Workload, result: ResultFile, log: str) -> Delegation:
    operators = _operators(delegate, result)
    compiled = _compiled_away(workload, operators, result)
    counts = Counter(operator.kind for operator in operators) + Counter(npu=compiled)
    busiest = max(counts, key=lambda kind: (counts[kind], kind == delegate.kind), default="cpu")
    if delegate.kind == "cpu":
        return Delegation(busiest, True, total=len(operators))
    taken = [operator for operator in operators if operator.kind == delegate.kind]
    backend, driver = _gpu(taken[0], result, log) if taken and delegate.kind == "gpu" else ("", "")
    return Delegation(
        delegate=busiest,
        took_any=bool(taken),
        delegated=counts[delegate.kind],
        total=counts.total(),
        partitions=len({(operator.subgraph, operator.node) for operator in taken}),
        cpu_operators=tuple(op.type for op in operators if op.kind != delegate.kind),
        backend=backend,
        driver=driver,
        reason="" if taken else _why_nothing(delegate, operators, log),
    )


def notes(delegate: Delegate, delegation: Delegation, result: ResultFile) -> Iterator[str]:
    """Notes on how what ran differs from what was asked for, short of a fallback."""
    if delegate.kind == "cpu" and delegation.delegate != "cpu":
        yield f"This runtime applies {delegation.delegate} by itself: `cpu` is not plain kernels."
    if delegation.backend and delegate.backend not in ("auto", delegation.backend.lower()):
        yield f"The runtime ignored the back end {delegate.backend} and used {delegation.backend}."
    if result.all("not-applied") and delegation.cpu_operators:
        yield "XNNPACK is missing or refused the model, so plain kernels ran the rest."


def profile(delegate: Delegate, result: ResultFile) -> tuple[OperatorTime, ...]:
    """The time of each node of the call, or of a partition's operators if its delegate has them."""
    (subgraph,), inferences = result.numbers("graph"), len(result.numbers("samples"))
    nodes = {op.node: op for op in _operators(delegate, result) if op.subgraph == subgraph}
    lines, times = result.all("time"), []
    for (level, index, time_ns, name), following in zip_longest(lines, lines[1:]):
        delegated = level == "inner"
        if not delegated and (operator := nodes.get(int(index))):
            if operator.partition and following and following[0] == "inner":
                continue
            name, delegated = operator.partition or operator.type, operator.kind != "cpu"
        times.append(OperatorTime(int(index), name, int(time_ns) / inferences, delegated))
    return tuple(times)


def _operators(delegate: Delegate, result: ResultFile) -> list[_Operator]:
    return [
        _Operator(
            int(subgraph),
            custom_name or _builtin_names().get(int(code), code),
            int(node),
            partition,
            _kind(delegate, owner, partition),
        )
        for subgraph, code, custom_name, node, owner, partition in result.all("operator")
    ]


def _compiled_away(workload: Workload, operators: list[_Operator], result: ResultFile) -> int:
    """How many operators the graph lost when an NPU's compiler merged them into partitions."""
    own = [operator for operator in operators if (operator.subgraph,) == result.numbers("graph")]
    if not any(operator.type == _NPU_PARTITION and operator.kind == "npu" for operator in own):
        return 0
    return max(0, len(workload.operators) - len(own))


def _kind(delegate: Delegate, owner: str, partition: str) -> str:
    if owner == "cpu" or delegate.accelerator == "nnapi-reference":
        return "cpu"
    # The LiteRT API makes its own delegates, so there only the partition's name can tell.
    return delegate.kind if owner == "asked" else _UNASKED.get(partition, delegate.kind)


@cache
def _builtin_names() -> dict[int, str]:
    from ai_edge_litert.schema_py_generated import BuiltinOperator

    return {code: name for name, code in vars(BuiltinOperator).items() if name.isupper()}


def _gpu(operator: _Operator, result: ResultFile, log: str) -> tuple[str, str]:
    """The back end and its driver. A loaded driver proves nothing: OpenCL is loaded for both."""
    if adapter := _WEBGPU_ADAPTER.search(log):
        return "WebGPU", adapter[1].strip()
    drivers = {backend: f"{gpu}, {version}" for backend, gpu, version in result.all("driver")}
    # When one back end fails, the runtime goes on to the next, so the last in the log ran.
    logged = _BACKEND.findall(log)
    backend = logged[-1] if logged else _PARTITION_BACKENDS.get(operator.partition, "")
    return backend, drivers.get(backend, "")


def _why_nothing(delegate: Delegate, operators: list[_Operator], log: str) -> str:
    if delegate.accelerator == "nnapi-reference":
        return "nnapi-reference is NNAPI's own CPU code, not an accelerator."
    types = list(dict.fromkeys(operator.type for operator in operators))
    listed = ", ".join(types[:5]) + (", …" if types[5:] else "")
    none = f"It supports none of the model's operators ({listed}) with their types and shapes."
    return endings.logged_reason(log) or _USUAL_CAUSES.get(delegate.kind, none)
