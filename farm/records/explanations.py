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
