"""One stand-in phone, and what can be done to it.

All of its state is in files, so its controls work from inside and outside the lab alike.
"""

import json
import os
import shutil
import signal
import struct
import subprocess
import time
import uuid
from pathlib import Path

from farm.records.files import write_atomically
from tests.lab.image import LEFT_OUT
from tests.lab.keeper import members, send

SCRIPTS = Path(__file__).with_name("bin")
LINKERS = {
    "x86_64": "/usr/lib/x86_64-linux-gnu/ld-linux-x86-64.so.2",
    "arm64-v8a": "/usr/lib/aarch64-linux-gnu/ld-linux-aarch64.so.1",
}
LINKER_CONFIG = "dir.all = /\n[all]\nnamespace.default.search.paths = /system/lib64\n"
TOP_KHZ = 2_000_000
# adbd would also listen on vsock, which no network namespace contains.
REFUSE_VSOCK = b"".join(
    struct.pack("HBBI", *instruction)
    for instruction in (
        (0x20, 0, 0, 0),  # load the system call's number
        (0x15, 0, 3, 41),  # unless it is socket(), allow
        (0x20, 0, 0, 16),  # load its first argument
        (0x15, 0, 1, 40),  # unless it is AF_VSOCK, allow
        (0x06, 0, 0, 0x50061),  # fail with EAFNOSUPPORT
        (0x06, 0, 0, 0x7FFF0000),  # allow
    )
)


def wait_until(condition, timeout_s=60):
    deadline = time.monotonic() + timeout_s
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"still false after {timeout_s} s: {condition}")
        time.sleep(0.02)


class Phone:
    """`cpu` is qemu's, for arm64. `clusters` maps tuples of cores to their top kHz.
    `without` names tools that the phone lacks. `disk_mb` bounds /data/local/tmp.
    `system` is a folder with the `bin` and `lib64` of a real Android release for arm64.
    `cpuinfo` is the text of its /proc/cpuinfo.
    """

    TMP, PATH = "/data/local/tmp", "/system/bin"

    def __init__(
        self,
        server,
        abi,
        cpu="cortex-a76",
        props=None,
        clusters=None,
        disk_mb=None,
        without=(),
        system=None,
        cpuinfo=None,
    ):
        self.server, self.abi, self.cpu, self.without = server, abi, cpu, without
        self.system = system
        self.port = next(server.lab.phone_ports)
        self.folder = server.lab.folder / f"phone-{self.port}"
        self.clusters = clusters or {tuple(range(os.cpu_count())): TOP_KHZ}
        self.tmp = self._tmp_inside = self.folder / "tmp"  # its /data/local/tmp
        self.tmp.mkdir(parents=True)
        if disk_mb:
            namespace = server.lab.namespace
            mount = ["mount", "-t", "tmpfs", "-o", f"size={disk_mb}m", "none", self.tmp]
            subprocess.run([*namespace.prefix(mounts=True), *mount], check=True)
            self.tmp = Path(f"/proc/{namespace.pid}/root{self.tmp}")
        if cpuinfo:
            self.write("cpuinfo", cpuinfo)
        self._install_tools()
        self._describe_cores()
        self._describe_self()
        self.cool()
        self.battery(100)
        self.set_props(props or {})

    @property
    def serial(self):
        return f"127.0.0.1:{self.port}"

    def write(self, path, text):
        """Replace a file under the phone's /lab, /sys or /system."""
        write_atomically(self.folder / path, [text.encode()])

    def _install_tools(self):
        tools = self.folder / "system/bin"
        shutil.copytree(SCRIPTS, tools)
        if self.system:
            self._install_release(tools)
        else:
            for tool in (self.server.lab.image / "usr/bin").iterdir():
                (tools / tool.name).symlink_to(f"/usr/bin/{tool.name}")
            (tools / "linker64").symlink_to(LINKERS[self.abi])
        for tool in self.without:
            (tools / tool).unlink()

    def _install_release(self, tools):
        """The lab's own scripts stay, for the tools that need Android's services."""
        shutil.copytree(
            self.system / "lib64", self.folder / "system/lib64", copy_function=shutil.copyfile
        )
        (self.folder / "system/lib64").chmod(0o755)
        for program in (self.system / "bin").iterdir():
            shutil.copyfile(program, tools / program.name)
            (tools / program.name).chmod(0o755)
        self.write("linkerconfig/ld.config.txt", LINKER_CONFIG)
        qemu = (self.server.lab.image / "usr/bin/qemu-aarch64", "-L", self.folder)
        listed = subprocess.run([*qemu, tools / "toybox"], capture_output=True, text=True)
        for tool in set(listed.stdout.split()) - LEFT_OUT:
            if not (tools / tool).exists():
                (tools / tool).symlink_to("toybox")

    def _describe_cores(self):
        listed = ",".join(str(core) for cores in self.clusters for core in cores)
        for name in ("possible", "present", "online"):
            self.write(f"sys/devices/system/cpu/{name}", f"{listed}\n")
        for cores, khz in self.clusters.items():
            self.write(f"{_policy(cores)}/related_cpus", " ".join(map(str, cores)) + "\n")
            self.write(f"{_policy(cores)}/cpuinfo_max_freq", f"{khz}\n")

    def _describe_self(self):
        release = self.system.name if self.system else "14"
        self.write("lab/screen", "false\n")
        self._save_props(
            {
                "ro.boot.qemu": "1",
                "ro.build.fingerprint": f"lab/lab/lab:{release}/LAB1/1:user/test-keys",
                "ro.build.version.release": release,
                "ro.product.cpu.abilist": self.abi,
                "ro.product.manufacturer": "Lab",
                "ro.product.model": "Lab Phone",
                "ro.serialno": f"LAB{uuid.uuid4().hex[:9].upper()}",
                "ro.soc.model": self.cpu if self.abi == "arm64-v8a" else "x86_64",
                "sys.boot_completed": "1",
            }
        )

    def _save_props(self, props):
        self.write("lab/props.json", json.dumps(props))
        self.write("lab/props", "".join(f"[{key}]: [{props[key]}]\n" for key in sorted(props)))

    def set_props(self, props):
        self._save_props(json.loads((self.folder / "lab/props.json").read_text()) | props)

    def heat(self, status=3, temperature_c=75.0, clock=0.5, slowness=2.0):
        """What a hot phone shows and does. Each part can be left at its cool value."""
        self.write(
            "lab/thermalservice",
            f"IsStatusOverride: false\nThermal Status: {status}\nHAL Ready: true\n"
            "Current temperatures from HAL:\n"
            f"\tTemperature{{mValue={temperature_c}, mType=0, mName=cpu0, mStatus={status}}}\n",
        )
        self.limit_clocks(clock)
        self.slow(slowness)

    def cool(self):
        self.slow(1.0)
        self.heat(status=0, temperature_c=35.0, clock=1.0, slowness=1.0)

    def limit_clocks(self, share, only=None):
        """Of every cluster, or of the one with the cores `only`."""
        for cores, khz in self.clusters.items():
            if only in (None, cores):
                self.write(f"{_policy(cores)}/scaling_max_freq", f"{int(share * khz)}\n")
                self.write(f"{_policy(cores)}/scaling_cur_freq", f"{int(share * khz)}\n")

    def slow(self, factor):
        """Android programs started from now on measure `factor` times the real time."""
        self.write("lab/slowness", str(factor))

    def battery(self, percent, charging=True, more=""):
        """`more` has further lines for `dumpsys battery`. `tests.lab.gauge` plants a draw."""
        self.write(
            "lab/battery",
            f"Current Battery Service state:\n  USB powered: {str(charging).lower()}\n"
            f"  status: {2 if charging else 3}\n  present: true\n  level: {percent}\n"
            f"  scale: 100\n  temperature: 280\n{more}",
        )

    @property
    def fixed_performance(self):
        mode = self.folder / "lab/fixed-performance"
        return mode.exists() and mode.read_text().strip() == "true"

    @property
    def boots(self):
        return len((self.folder / "lab/boots").read_text().split())

    def start(self):
        """Switch it on, with the files that it had, and attach it."""
        lab, folder = self.server.lab, self.folder
        (folder / "seccomp").write_bytes(REFUSE_VSOCK)
        environment = {"ADBD_PORT": self.port, "PATH": self.PATH, "QEMU_CPU": self.cpu}
        with (
            (folder / "seccomp").open() as seccomp,
            (folder / "sandbox.json").open("w") as info,
            (folder / "log").open("a") as log,
        ):
            sandbox = [
                *("--unshare-pid", "--unshare-ipc", "--clearenv", "--chdir", "/"),
                *("--seccomp", seccomp.fileno(), "--info-fd", info.fileno()),
                *("--ro-bind", lab.image / "usr", "/usr", "--proc", "/proc", "--dev", "/dev"),
                *(
                    w
                    for name in ("bin", "lib", "lib64")
                    for w in ("--symlink", f"usr/{name}", f"/{name}")
                ),
                *(w for path in self._mounted() for w in ("--bind", path, f"/{path.name}")),
                *("--bind", self._tmp_inside, self.TMP),
                *(w for pair in environment.items() for w in ("--setenv", *pair)),
            ]
            if (folder / "cpuinfo").exists():
                sandbox += ["--ro-bind", folder / "cpuinfo", "/proc/cpuinfo"]
            command = [*lab.namespace.prefix(mounts=True), "bwrap", *sandbox, f"{self.PATH}/init"]
            # adbd ends a lost connection's commands with SIGHUP, which `nohup` would have ignored.
            command = ["env", "--default-signal=HUP", *command]
            # A shell puts it in the background, so that it is nobody's child to wait for.
            subprocess.run(
                ["sh", "-c", '"$@" &', "sh", *map(str, command)],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[seccomp.fileno(), info.fileno()],
                start_new_session=True,
            )
        self.attach()

    def _mounted(self):
        folders = ("system", "sys", "lab", "linkerconfig", "etc", "opt")
        return [self.folder / name for name in folders if (self.folder / name).exists()]

    def _listens(self):
        tables = Path(f"/proc/{self.server.lab.namespace.pid}/net").glob("tcp*")
        rows = [line.split() for table in tables for line in table.read_text().splitlines()]
        return any(row[1].endswith(f":{self.port:04X}") and row[3] == "0A" for row in rows)

    def attach(self, host="127.0.0.1"):
        """Connect it to its server. With another loopback `host`, it gets a second address."""
        wait_until(self._listens)
        serial = f"{host}:{self.port}"
        if "already" in self.server.adb("connect", serial) and not self._ready(serial):
            self.server.adb("disconnect", serial)
            self.server.adb("connect", serial)
        wait_until(lambda: self._ready(serial))
        return serial

    def _ready(self, serial):
        return self.server.adb("-s", serial, "get-state").strip() == "device"

    def detach(self):
        """Like pulling the cable: the phone stays on."""
        self.server.adb("disconnect", self.serial)

    def move(self, server):
        """Carry it to another adb server, which may be another lab's."""
        self.detach()
        if server.lab is self.server.lab:
            self.server = server
            self.attach()
        else:
            self.kill()
            self.server, self.port = server, next(server.lab.phone_ports)
            self.start()

    def shell(self, script):
        return self.server.adb("-s", self.serial, "shell", script)

    def processes(self):
        sandbox = json.loads((self.folder / "sandbox.json").read_text() or "{}")
        inside = set(members("pid", f"pid:[{sandbox.get('pid-namespace')}]"))
        return inside & set(members("net", self.server.lab.namespace.network))

    def launched(self):
        """The processes that the farm's launches have on it now."""
        return [pid for pid in self.processes() if b"FARM_LAUNCH=" in _environment(pid)]

    def kill(self):
        """Switch it off, until `start`."""
        wait_until(lambda: send(self.processes(), signal.SIGKILL) or not self.processes())
        wait_until(lambda: not self._listens())
        (self.folder / "sandbox.json").write_text("")

    def reboot(self):
        self.kill()
        self.start()

    def freeze(self):
        """It stays listed as `device` and answers nothing, until `thaw`."""
        send(self.processes(), signal.SIGSTOP)

    def thaw(self):
        send(self.processes(), signal.SIGCONT)


def _policy(cores):
    return f"sys/devices/system/cpu/cpufreq/policy{min(cores)}"


def _environment(pid):
    try:
        return Path(f"/proc/{pid}/environ").read_bytes()
    except OSError:
        return b""
