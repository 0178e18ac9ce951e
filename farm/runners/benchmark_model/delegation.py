"""What a log says about delegates, and whether the one asked for ran anything."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from farm.records.delegates import Delegation

Coverage = Literal["full", "partial", "none", "failed"]

_REPLACING = re.compile(
    r"Replacing (?P<delegated>\d{1,9})(?: out of (?P<total>\d{1,9}))? node\(s\) with delegate "
    r"\((?P<name>[^)]*)\)(?: node, yielding (?P<partitions>\d{1,9}) partitions"
    r"(?: for subgraph (?P<subgraph>\d{1,9}))?)?"
)
# Builds for desktops leave "Replacing" out, but these two come from the delegates themselves.
_SHARES = (
    re.compile(r"(?P<delegated>\d{1,9}) nodes delegated out of (?P<total>\d{1,9}) nodes"),
    re.compile(r"(?P<delegated>\d{1,9}) operations will run on the GPU.* (?P<left>\d{1,9}) oper"),
)
_KERNELS = re.compile(r"(?:Created|w/) (\d{1,9}) (?:GPU )?delegate kernels")
_VERDICTS: dict[Coverage, re.Pattern[str]] = {
    "full": re.compile(r"[Aa]pplied (\w+) delegate(?:.* completely executed|\.$)"),
    "partial": re.compile(r"[Aa]pplied (\w+) delegate.* partially executed"),
    "none": re.compile(r"(\w+) delegate(?: is explicitly applied)?,.* will not be executed"),
    "failed": re.compile(r"Failed to apply (\w+) delegate"),
}
_KINDS = {
    "xnnpack": "XNNPACK",
    "gpu": "GPU|^LITERT_(CL|GL|OPEN|METAL|VULKAN)|ML_?DRIFT",
    "nnapi": "NNAPI",
    "npu": "DISPATCH",
    "hexagon": "HEXAGON",
    "coreml": "COREML",
    "flex": "FLEX",
}
_BACKEND = re.compile(r"Initializ(?:ed|ing) (OpenCL|OpenGL|Metal|WebGPU|Vulkan)-based API")
_EXCUSE = re.compile(
    r".*(?:unsupported on this platform|could not be (?:dynamically )?loaded"
    r"|No operations will run on the GPU|Failed to apply compiler plugins).*"
)
_SILENT = "That is presumed: the log names no delegate at all. If it was cut, keep all of it."


@dataclass(frozen=True)
class Applied:
    """One delegate's share of one graph. None is a count that the log does not state."""

    kind: str  # a DelegateKind, or the name of another delegate that is built into the program
    coverage: Coverage
    explicit: bool = False  # the program gave its verdict, as it does for those that flags ask for
    delegated: int | None = None
    total: int | None = None
    partitions: int | None = None  # including those left on the CPU
    kernels: int | None = None  # the delegate's own partitions
    subgraph: int | None = None

    @property
    def took_any(self) -> bool:
        return self.coverage in ("full", "partial") and self.delegated != 0


@dataclass(frozen=True)
class Delegates:
    applied: tuple[Applied, ...]
    xnnpack_created: bool
    gpu_backend: str
    refused_operators: tuple[str, ...]  # by the GPU
    nnapi_accelerators: tuple[str, ...]
    nnapi_chosen: str
    excuse: str  # the runtime's reason for going without a delegate

    def taking(self, subgraph: int) -> list[Applied]:
        """Those that ran some of that subgraph, with the ones that only the runtime hints at."""
        here = [one for one in self.applied if one.subgraph in (None, subgraph) or one.explicit]
        here.sort(key=lambda one: one.subgraph not in (None, subgraph))
        named = {one.kind for one in self.applied}
        hinted = {"gpu": bool(self.gpu_backend), "xnnpack": self.xnnpack_created}
        here += [Applied(kind, "partial") for kind in hinted if hinted[kind] and kind not in named]
        return [one for one in here if one.took_any and one.kind != "flex"]

    @property
    def nnapi_is_cpu(self) -> bool:
        offered = (self.nnapi_chosen,) if self.nnapi_chosen else self.nnapi_accelerators
        return offered == ("nnapi-reference",)


def read(lines: Sequence[str]) -> Delegates:
    text = "\n".join(lines)
    backends = _BACKEND.findall(text)  # after a failed OpenCL comes OpenGL
    offered = re.search(r"NNAPI accelerators available: \[(.+)\]", text)
    chosen = re.search(r"(?i:NNAPI) accelerator name: \[([^\]\n]+)\]", text)
    excuse = next(filter(_EXCUSE.match, lines), "")
    refused = re.search(r"not supported by GPU delegate:\n((?:[A-Z][^:\n]*: .*\n)*)", text)
    return Delegates(
        applied=_applied(lines),
        xnnpack_created="Created TensorFlow Lite XNNPACK delegate" in text,
        gpu_backend=backends[-1].lower() if backends else "",
        refused_operators=tuple(
            dict.fromkeys(row.split(":")[0] for row in refused[1].splitlines()) if refused else ()
        ),
        nnapi_accelerators=tuple(offered[1].split(",")) if offered else (),
        nnapi_chosen=chosen[1] if chosen else "",
        excuse=excuse,
    )


def judge(delegates: Delegates, asked: str, subgraph: int = 0) -> Delegation:
    """A delegate of the kind `asked` counts only if the log shows that it took something."""
    taking = delegates.taking(subgraph)
    own = next((one for one in taking if one.kind == asked), None)
    if asked == "cpu" and not taking:
        return Delegation("cpu", took_any=True)
    if own is None:
        instead = taking[0].kind if taking else "cpu"
        unsaid = "" if delegates.applied or taking else _SILENT
        return Delegation(instead, took_any=False, delegated=0, reason=delegates.excuse or unsaid)
    if asked == "nnapi" and delegates.nnapi_is_cpu:
        reason = "NNAPI ran it on nnapi-reference, which is the CPU."
        return Delegation("cpu", took_any=False, delegated=0, reason=reason)
    # A later delegate sees the graph that the earlier ones left, with one node for each kernel.
    total = next((one.total for one in taking if one.subgraph == own.subgraph), None)
    return Delegation(
        asked,
        took_any=True,
        delegated=own.delegated,
        total=total or own.total,
        partitions=own.kernels or (1 if own.coverage == "full" else None),
        cpu_operators=delegates.refused_operators if asked == "gpu" else (),
        backend=delegates.gpu_backend if asked == "gpu" else "",
    )


def _applied(lines: Sequence[str]) -> tuple[Applied, ...]:
    """The runtime's lines about a delegate come first, and the program's verdict joins them."""
    settled: list[Applied] = []
    pending: list[Applied] = []
    share: Applied | None = None
    for line in lines:
        if match := _REPLACING.search(line):
            pending.append(_counted(_kind(match["name"]), match))
        elif match := next(filter(None, (pattern.search(line) for pattern in _SHARES)), None):
            share = _counted("", match)
        elif verdict := _verdict(line):
            settled += [one for one in pending if one.kind != verdict.kind]
            own = [one for one in pending if one.kind == verdict.kind] or [share or verdict]
            settled += [_joined(one, verdict) for one in own]
            pending, share = [], None
        elif (match := _KERNELS.search(line)) and pending:
            pending[-1] = replace(pending[-1], kernels=int(match[1]))
        elif "Restored original execution plan" in line and pending:
            pending[-1] = replace(pending[-1], coverage="failed")
    return (*settled, *pending)


def _counted(kind: str, match: re.Match[str]) -> Applied:
    counts = {
        name: int(text) for name, text in match.groupdict().items() if text and name != "name"
    }
    delegated = counts["delegated"]
    total = delegated + counts["left"] if "left" in counts else counts.get("total")
    return Applied(
        kind,
        "full" if delegated == total else "partial",
        delegated=delegated,
        total=total,
        partitions=counts.get("partitions"),
        subgraph=counts.get("subgraph"),
    )


def _verdict(line: str) -> Applied | None:
    for coverage, pattern in _VERDICTS.items():
        if "delegate" in line and (match := pattern.search(line)):
            kernels = _KERNELS.search(line)
            count = int(kernels[1]) if kernels else None
            return Applied(_kind(match[1]), coverage, explicit=True, kernels=count)
    return None


def _joined(counted: Applied, verdict: Applied) -> Applied:
    kernels = verdict.kernels or counted.kernels
    return replace(
        counted, kind=verdict.kind, coverage=verdict.coverage, explicit=True, kernels=kernels
    )


def _kind(name: str) -> str:
    known = (kind for kind, pattern in _KINDS.items() if re.search(pattern, name.upper()))
    return next(known, "external")
