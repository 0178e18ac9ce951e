"""What really ran, from the execution plan that the runner saw, and how long each part took."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cache

from farm.records.delegates import Delegate, Delegation
from farm.records.launches import OperatorTime
from farm.runners import endings
from farm.runners.native.result import Result

# What a delegate calls its partitions. Flex is no accelerator: its operators run on the CPU.
_KINDS = {"xnnpack": "xnnpack", "ynnpack": "xnnpack", "flex": "cpu", "dispatch": "npu"}
_BACKEND = re.compile(r"Initialized (OpenCL|OpenGL)-based API")
_WEBGPU_ADAPTER = re.compile(r"Selected adapter: (.*)")


@dataclass(frozen=True)
class _Node:
    """One operator on the CPU's plain kernels, or a partition that a delegate took."""

    subgraph: int
    index: int
    name: str
    kind: str = "cpu"
    operators: int = 1


def read(delegate: Delegate, result: Result, log: str) -> Delegation:
    nodes = _nodes(delegate, result)
    operators = Counter[str]()
    for node in nodes:
        operators[node.kind] += node.operators
    busiest = max(operators, key=operators.__getitem__, default="cpu")
    total = operators.total()
    if delegate.kind == "cpu":
        return Delegation(busiest, True, total - operators["cpu"], total)
    taken = [node for node in nodes if node.kind == delegate.kind]
    backend, driver = _gpu(result, log) if taken and delegate.kind == "gpu" else ("", "")
    return Delegation(
        delegate=busiest,
        took_any=bool(taken),
        delegated=operators[delegate.kind],
        total=total,
        partitions=len(taken),
        cpu_operators=tuple(node.name for node in nodes if node.kind == "cpu"),
        backend=backend,
        driver=driver,
        reason="" if taken else _why_nothing(delegate, busiest, log),
    )


def profile(delegate: Delegate, result: Result) -> tuple[OperatorTime, ...]:
    """The nodes of the call's own subgraph, or in a partition's place what its delegate timed."""
    (subgraph,), inferences = result.numbers("graph"), len(result.numbers("samples"))
    nodes = {node.index: node for node in _nodes(delegate, result) if node.subgraph == subgraph}
    times = []
    for level, index, time_ns, name in result.all("time"):
        node = nodes.get(int(index)) if level == "node" else None
        delegated = node.kind != "cpu" if node else level == "inner"
        mean_ns = int(time_ns) / inferences
        times.append(OperatorTime(int(index), node.name if node else name, mean_ns, delegated))
    return tuple(times)


def _nodes(delegate: Delegate, result: Result) -> list[_Node]:
    operators = [
        _Node(int(subgraph), int(index), custom_name or _builtin_names().get(int(code), code))
        for subgraph, index, code, custom_name in result.all("operator")
    ]
    partitions = [
        _Node(int(subgraph), int(index), name, _kind(delegate, name), int(count))
        for subgraph, index, count, name in result.all("partition")
    ]
    return operators + partitions


def _kind(delegate: Delegate, partition: str) -> str:
    """Runtimes add only the delegates in _KINDS unasked, so any other is the one asked for."""
    if delegate.kind == "nnapi" and delegate.accelerator == "nnapi-reference":
        return "cpu"
    return next((k for word, k in _KINDS.items() if word in partition.lower()), delegate.kind)


@cache
def _builtin_names() -> dict[int, str]:
    from ai_edge_litert.schema_py_generated import BuiltinOperator

    return {code: name for name, code in vars(BuiltinOperator).items() if name.isupper()}


def _gpu(result: Result, log: str) -> tuple[str, str]:
    """The back end and the driver."""
    if adapter := _WEBGPU_ADAPTER.search(log):
        return "WebGPU", adapter[1].strip()
    drivers = {backend: f"{gpu}, {version}" for backend, gpu, version in result.all("driver")}
    backend = next(iter(_BACKEND.findall(log) or drivers), "")
    return backend, drivers.get(backend, "")


def _why_nothing(delegate: Delegate, busiest: str, log: str) -> str:
    if delegate.accelerator == "nnapi-reference":
        return "nnapi-reference is NNAPI's own CPU code, not an accelerator."
    ran = "the CPU's plain kernels" if busiest == "cpu" else busiest
    said = endings.logged_reason(log)
    return f"{delegate.name} took no operator, and {ran} ran the model. {said}".strip()
