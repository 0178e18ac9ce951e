"""Choosing devices by their traits."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from farm.records.devices import DeviceInfo
from farm.records.patterns import matches
from farm.records.setting import Setting


@dataclass(frozen=True)
class Selector(Setting):
    """Phones by their traits. Each is a pattern with `*`, in any letter case."""

    model: str = "*"
    chip: str = "*"
    android: str = "*"
    tag: str | None = None
    take: Literal["all", "any"] = "all"

    def fits(self, info: DeviceInfo) -> bool:
        return (
            matches(self.model, info.model)
            and matches(self.chip, info.chip)
            and matches(self.android, info.android)
            and info.has_tag(self.tag)
        )


def narrowed(devices: Sequence[DeviceInfo], entries: Sequence[str | Selector]) -> list[DeviceInfo]:
    """Those of the devices that some entry names or selects. With no entries, all of them."""
    chosen = set()
    for entry in entries:
        if isinstance(entry, str):
            chosen |= {info.id for info in devices if entry in (info.id, info.serial)}
        else:
            fitting = sorted(info.id for info in devices if entry.fits(info))
            chosen |= set(fitting[:1] if entry.take == "any" else fitting)
    return [info for info in devices if info.id in chosen or not entries]
