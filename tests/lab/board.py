"""A stand-in Linux board: adbd with BusyBox and glibc, and nothing of Android's."""

import shutil
import uuid

from tests.lab.phone import SCRIPTS, Phone

MACHINES = {"arm64-v8a": "aarch64", "x86_64": "x86_64"}


class Board(Phone):
    """`shell` is `dash`, as on Debian, or `busybox`, as on Yocto and Buildroot."""

    TMP, PATH = "/var/tmp", "/opt/bin"

    def __init__(self, server, abi, shell="dash", **traits):
        self._shell = shell
        super().__init__(server, abi, **traits)

    def _install_tools(self):
        tools, machine = self.folder / "opt/bin", MACHINES[self.abi]
        # The lab's BusyBox is for this machine, whatever the board's programs are for.
        self.write("opt/bin/uname", f"#!/bin/sh\n[ $1 = -m ] && echo {machine} || echo 6.1.0\n")
        self.write("opt/bin/reboot", '#!/bin/sh\nkill -9 "$(</lab/adbd.pid)"\n')
        for script in tools.iterdir():
            script.chmod(0o755)
        shutil.copy(SCRIPTS / "init", tools)
        (tools / "sh").symlink_to(f"/usr/bin/{self._shell}")
        for tool in (self.server.lab.image / "usr/busybox").iterdir():
            if tool.name not in self.without and not (tools / tool.name).exists():
                (tools / tool.name).symlink_to("/usr/bin/busybox")

    def _describe_self(self):
        self._save_props({})
        self.write("sys/firmware/devicetree/base/model", "Lab Board\0")
        self.write("sys/firmware/devicetree/base/compatible", f"linux,dummy-virt\0lab,{self.cpu}\0")
        self.write("etc/machine-id", f"{uuid.uuid4().hex}\n")
        self.write("etc/os-release", 'PRETTY_NAME="Lab Linux 1"\n')

    def heat(self, status=3, temperature_c=75.0, clock=0.5, slowness=2.0):
        """A board has no thermal status, and its programs cannot be slowed."""
        self.write("sys/class/thermal/thermal_zone0/type", "soc-thermal\n")
        self.write("sys/class/thermal/thermal_zone0/temp", f"{temperature_c * 1000:.0f}\n")
        self.limit_clocks(clock)
