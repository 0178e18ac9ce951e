"""What `farm explain` found."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Explanation:
    message: str
    operator_index: int | None = None
    operator_type: str = ""
    window: tuple[int, int] | None = None  # the first and last operator of the small model
    fp32_cures: bool | None = None
    launches: int = 0
    bundle: str = ""  # a path
    command: str = ""  # that runs the bundle
    finding: str = ""  # mismatch, crashed or timeout; empty if there is nothing to explain
    detail: str = ""  # what the small model does wrong
    ran: bool = True  # false if the delegate asked for ran nothing, so that nothing was learnt
