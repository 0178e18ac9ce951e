"""Who a phone or a board is. Its id is a file on it, since serials collide and change."""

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
# A Linux board has no properties. These commands tell the same, and are listed in their place.
_BOARD_PROPERTIES = {
    "board.model": "show_text /sys/firmware/devicetree/base/model",
    "board.compatible": "show_text /sys/firmware/devicetree/base/compatible",
    "board.chip": "cat /sys/devices/soc0/machine",
    "board.serial": "show_text /sys/firmware/devicetree/base/serial-number"
    " || cat /sys/devices/soc0/serial_number || cat /etc/machine-id",
    "board.system": '. /etc/os-release; echo "$PRETTY_NAME"',
    "board.kernel": "uname -r",
    "board.machine": "uname -m",
    # A 64-bit kernel may have a 32-bit system, or one without glibc, which our runner needs.
    "board.glibc": "[ -e /lib/ld-linux-aarch64.so.1 ] && echo aarch64;"
    " [ -e /lib64/ld-linux-x86-64.so.2 ] && echo x86_64",
}
_PLATFORMS: dict[str, Platform] = {"arm64-v8a": "android-arm64", "x86_64": "android-x86_64"}
_BOARD_PLATFORMS: dict[str, Platform] = {"aarch64": "linux-aarch64", "x86_64": "linux-x86_64"}
_EMULATED_HARDWARE = ("goldfish", "ranchu", "cutf_cvm", "linux,dummy-virt")
_PLACEHOLDER_SERIAL = re.compile(r"unknown|0?12345678.*|EMULATOR.*|(.)\1*|", re.IGNORECASE)
_ID = re.compile(r"phone-[0-9a-f]{12}")
_ASK_BOARD = "\n".join(f'echo "[{key}]: [$({ask})]"' for key, ask in _BOARD_PROPERTIES.items())
# One call lists all the properties, where `getprop` can.
_QUERY = f"""first_line $FARM/id; mark; first_line /proc/sys/kernel/random/boot_id; mark
    read -r adbd </proc/$PPID/stat; echo $adbd; mark
    if [ -z "$ANDROID" ]; then {_ASK_BOARD}; else all=$(getprop); case $all in
    *'[ro.product.cpu.abi'*) echo "$all";;
    *) for key in {" ".join(PROPERTIES)}; do echo "[$key]: [$(getprop $key)]"; done;; esac; fi"""


@dataclass(frozen=True)
class Identity:
    """What answered on a transport. `id` is empty until the device is given one."""

    transport: Transport
    id: str
    properties: dict[str, str]
    boot: str  # changes when the device or its adbd restarts

    @classmethod
    def read(cls, shell: Shell) -> Self:
        stored, boot_id, adbd_stat, listing = shell.ask(_QUERY)
        adbd_started = adbd_stat.rpartition(")")[2].split()[19:20]
        found = readings.properties(listing)
        keys = _BOARD_PROPERTIES if "board.machine" in found else PROPERTIES
        properties = {key: found.get(key, "").strip() for key in keys}
        device_id = stored if _ID.fullmatch(stored) else ""
        return cls(shell.transport, device_id, properties, " ".join([boot_id, *adbd_started]))

    @property
    def is_board(self) -> bool:
        """Whether it runs an ordinary Linux, and not Android."""
        return "board.machine" in self.properties

    @property
    def hardware(self) -> tuple[str, str]:
        """Its own serial number, and its model."""
        if self.is_board:
            return self.properties["board.serial"], self.properties["board.model"]
        return self.properties["ro.serialno"], self.properties["ro.product.model"]

    @property
    def why_no_runner(self) -> str:
        """What to tell the user if `info` has no platform."""
        if self.is_board:
            processor = self.properties["board.machine"] or "an unknown processor"
            lack = " without its 64-bit glibc" if processor in _BOARD_PLATFORMS else ""
            return f"Our runner needs glibc on aarch64 or x86_64, and it has {processor}{lack}."
        return f"Our runner needs arm64-v8a or x86_64, and it has {self._abis or 'no known ABI'}."

    @property
    def _abis(self) -> str:
        return self.properties["ro.product.cpu.abilist"] or self.properties["ro.product.cpu.abi"]

    @property
    def booted(self) -> bool:
        return self.is_board or self.properties["sys.boot_completed"] == "1"

    def new_id(self, taken: Collection[str]) -> str:
        """An id made from its own serial, so that a wiped phone keeps its history.

        If that serial is shared with another phone, the id is random.
        """
        derived = f"phone-{hashlib.sha256(repr(self.hardware).encode()).hexdigest()[:12]}"
        if derived in taken or _PLACEHOLDER_SERIAL.fullmatch(self.hardware[0]):
            return f"phone-{secrets.token_hex(6)}"
        return derived

    def claim(self, shell: Shell, proposed: str) -> Self:
        """This identity with its id from now on: `proposed`, unless another got there first."""
        (stored,) = shell.ask(f"claim {proposed}")
        if stored and not _ID.fullmatch(stored):
            (stored,) = shell.ask(f"rm -f $FARM/id; claim {proposed}")
        return replace(self, id=stored or proposed)

    @property
    def info(self) -> DeviceInfo:
        server = self.transport.server
        host = machine.name() if server.local else str(server)
        info = DeviceInfo(self.id, self.transport.name, None, self.hardware[1], host=host)
        return self._as_board(info) if self.is_board else self._as_phone(info)

    def _as_phone(self, info: DeviceInfo) -> DeviceInfo:
        known = self.properties
        platforms = (_PLATFORMS.get(abi.strip()) for abi in self._abis.split(","))
        return replace(
            info,
            platform=next(filter(None, platforms), None),
            chip=known["ro.soc.model"] or known["ro.board.platform"] or known["ro.hardware"],
            android=known["ro.build.version.release"],
            build=known["ro.build.fingerprint"],
            simulated="1" in (known["ro.boot.qemu"], known["ro.kernel.qemu"])
            or known["ro.hardware"] in _EMULATED_HARDWARE,
        )

    def _as_board(self, info: DeviceInfo) -> DeviceInfo:
        known, processor = self.properties, self.properties["board.machine"]
        has_glibc = processor in known["board.glibc"].split()
        # A device tree names the board first and the chip last, as in `rockchip,rk3588`.
        compatible = known["board.compatible"].split() or [processor]
        return replace(
            info,
            platform=_BOARD_PLATFORMS.get(processor) if has_glibc else None,
            model=info.model or f"Linux {processor}",
            chip=known["board.chip"] or compatible[-1].rpartition(",")[2],
            build=f"{known['board.system'] or 'Linux'}, kernel {known['board.kernel']}",
            simulated=any(name in _EMULATED_HARDWARE for name in compatible),
        )
