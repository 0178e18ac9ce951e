"""The operator profile in a log."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from farm.records.launches import OperatorTime
from farm.runners.benchmark_model.lines import INTEGER, NUMBER

# Types and names may hold spaces, and pasted logs lose their tabs: the percentages are the anchor.
_ROW = re.compile(
    rf"(?P<type>.{{1,100}}?)(?: -?{NUMBER}){{1,2}} (?P<avg_ms>{NUMBER}) \S+% \S+% \S+ "
    rf"(?P<calls>{INTEGER}) ?(?P<name>.*)"
)
_NOT_OPERATORS = ("AllocateTensors", "ModifyGraphWithDelegate")
_DELEGATED = re.compile(r"Delegate|^LITERT_")


@dataclass(frozen=True)
class Node:
    type: str
    name: str
    avg_ms: float  # of one call
    calls: int  # in one inference


def read(lines: Sequence[str]) -> tuple[Node, ...]:
    """The main graph's nodes in the timed runs. Initialisation and subgraphs have other tables."""
    initialising = False
    for number, line in enumerate(lines):
        if "Profiling Info for" in line:
            initialising = "Initialization" in line
        elif "= Run Order =" in line and not initialising:
            table = takewhile(lambda row: "=====" not in row, lines[number + 1 :])
            rows = filter(None, (_ROW.fullmatch(" ".join(row.split())) for row in table))
            return tuple(
                Node(row["type"], row["name"], float(row["avg_ms"]), int(row["calls"]))
                for row in rows
            )
    return ()


def operator_times(nodes: Sequence[Node]) -> tuple[OperatorTime, ...]:
    times = []
    for position, node in enumerate(nodes):
        if node.type in _NOT_OPERATORS:
            continue
        index = re.search(r"\]:(\d{1,9})$", node.name)
        times.append(
            OperatorTime(
                index=int(index[1]) if index else position,
                type=node.type,
                time_ns=node.avg_ms * max(node.calls, 1) * 1e6,  # old builds count no calls
                delegated=bool(_DELEGATED.search(node.type)) or node.name.startswith("Delegate/"),
            )
        )
    return tuple(times)
