"""Who a phone is. Its id is a file on it, since serials collide and change."""

import hashlib
import re
import secrets
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Self

from farm.devices.adb import readings
from farm.devices.adb.server import Transport
from farm.devices.adb.shell import Shell
from farm.devices.host import machine
from farm.records.devices import DeviceInfo, Platform

PROPERTIES = (
    "ro.serialno",
    "ro.product.manufacturer",
    "ro.product.model",
    "ro.product.cpu.abilist",
    "ro.product.cpu.abi",
    "ro.soc.model",
    "ro.board.platform",
    "ro.hardware",
    "ro.build.version.release",
    "ro.build.fingerprint",
    "ro.boot.qemu",
    "ro.kernel.qemu",
    "sys.boot_completed",
)
_PLATFORMS: dict[str, Platform] = {"arm64-v8a": "android-arm64", "x86_64": "android-x86_64"}
_EMULATED_HARDWARE = ("goldfish", "ranchu", "cutf_cvm")
_PLACEHOLDER_SERIAL = re.compile(r"unknown|0?12345678.*|EMULATOR.*|(.)\1*|", re.IGNORECASE)
_ID = re.compile(r"phone-[0-9a-f]{12}")
# One call lists them all, where `getprop` can.
_QUERY = f"""cat $FARM/id; mark; read -r boot </proc/sys/kernel/random/boot_id; echo $boot; mark
    read -r adbd </proc/$PPID/stat; echo $adbd; mark; all=$(getprop); case $all in
    *'[ro.product.cpu.abi'*) echo "$all";;
    *) for key in {" ".join(PROPERTIES)}; do echo "[$key]: [$(getprop $key)]"; done;; esac"""


@dataclass(frozen=True)
class Identity:
    """What answered on a transport. `id` is empty until the phone is given one."""

    transport: Transport
    id: str
    properties: dict[str, str]
    boot: str  # changes when the phone or its adbd restarts

    @classmethod
    def read(cls, shell: Shell) -> Self:
        stored, boot_id, adbd_stat, listing = shell.ask(_QUERY)
        adbd_started = adbd_stat.rpartition(")")[2].split()[19:20]
        found = readings.properties(listing)
        properties = {key: found.get(key, "") for key in PROPERTIES}
        device_id = stored if _ID.fullmatch(stored) else ""
        return cls(shell.transport, device_id, properties, " ".join([boot_id, *adbd_started]))

    @property
    def hardware(self) -> tuple[str, str]:
        return self.properties["ro.serialno"], self.properties["ro.product.model"]

    @property
    def abis(self) -> str:
        return self.properties["ro.product.cpu.abilist"] or self.properties["ro.product.cpu.abi"]

    @property
    def booted(self) -> bool:
        return self.properties["sys.boot_completed"] == "1"

    def new_id(self, taken: Collection[str]) -> str:
        """From its own serial, unless that is shared, so that a wiped phone keeps its history."""
        derived = f"phone-{hashlib.sha256(repr(self.hardware).encode()).hexdigest()[:12]}"
        if derived in taken or _PLACEHOLDER_SERIAL.fullmatch(self.hardware[0]):
            return f"phone-{secrets.token_hex(6)}"
        return derived

    def claim(self, shell: Shell, proposed: str) -> Self:
        """With the id that it has from now on: `proposed`, unless another got there first."""
        (stored,) = shell.ask(f"claim {proposed}")
        if stored and not _ID.fullmatch(stored):
            (stored,) = shell.ask(f"rm -f $FARM/id; claim {proposed}")
        return replace(self, id=stored or proposed)

    @property
    def info(self) -> DeviceInfo:
        known, server = self.properties, self.transport.server
        platforms = (_PLATFORMS.get(abi.strip()) for abi in self.abis.split(","))
        return DeviceInfo(
            id=self.id,
            serial=self.transport.name,
            platform=next(filter(None, platforms), None),
            model=known["ro.product.model"],
            chip=known["ro.soc.model"] or known["ro.board.platform"] or known["ro.hardware"],
            android=known["ro.build.version.release"],
            build=known["ro.build.fingerprint"],
            host=machine.name() if server.local else str(server),
            simulated="1" in (known["ro.boot.qemu"], known["ro.kernel.qemu"])
            or known["ro.hardware"] in _EMULATED_HARDWARE,
        )
