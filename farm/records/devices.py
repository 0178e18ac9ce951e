"""Devices, their health, and the commands that they run."""

from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Literal

from farm.records.errors import UsageError
from farm.records.files import Content, File
from farm.records.patterns import matches
from farm.records.setting import NotNegative, Positive, Setting
from farm.records.traces import Trace

Platform = Literal[
    "android-arm64", "android-x86_64", "linux-x86_64", "linux-aarch64", "macos-arm64"
]


def shipped_runner(platform: Platform) -> Path:
    """Our own runner's binary. Raises UsageError if it has not been built."""
    path = Path(__file__).parents[1] / "runners" / "bin" / platform / "farm-runner"
    if not path.is_file():
        raise UsageError(
            f"The runner for {platform} has not been built. Install the package again or, "
            "in a checkout, run `python hatch_build.py`."
        )
    return path


@dataclass(frozen=True)
class DeviceInfo:
    id: str  # ours; a phone keeps it whatever its serial or host
    serial: str  # adb's name for it today, or `host`
    platform: Platform | None  # None: imported history, or a processor that we have no runner for
    model: str = ""
    chip: str = ""
    android: str = ""
    build: str = ""  # the system's fingerprint
    host: str = ""  # the machine that it is attached to
    simulated: bool = False  # a stand-in or an emulator, whose timings say nothing of a phone
    tags: tuple[str, ...] = field(default=(), compare=False)  # known only to the store

    def has_tag(self, pattern: str | None) -> bool:
        """Whether one of its tags fits the pattern. Every device fits None."""
        return pattern is None or any(matches(pattern, tag) for tag in self.tags)

    @property
    def is_host(self) -> bool:
        return self.serial == "host"


@dataclass(frozen=True)
class Service:
    """Whether the farm uses a device: its own decision (`quarantined`) or a person's (`out`)."""

    state: Literal["in", "quarantined", "out"] = "in"
    reason: str = ""
    until: datetime | None = None  # when a quarantined device is tried again
    tags: tuple[str, ...] = ()
    last_contact: datetime | None = None


@dataclass(frozen=True)
class Cluster:
    """Cores that share a clock, and how fast the system lets it run."""

    cores: tuple[int, ...]
    top_khz: int  # what the hardware can do
    usual_khz: int  # the highest limit that this device is known to allow
    limit_khz: int


@dataclass(frozen=True)
class Health:
    """One reading. None is a value that the device does not offer, and never blocks."""

    thermal_status: int | None = None
    temperature_c: float | None = None  # of the hottest core
    battery_temperature_c: float | None = None
    battery_percent: float | None = None
    charging: bool | None = None
    clock_limit: float | None = None  # the lowest ratio of a cluster's limit to its maximum
    screen_on: bool | None = None
    skin_temperature_c: float | None = None
    clock_drop: float | None = None  # the largest share of its usual limit that a cluster has lost
    clusters: tuple[Cluster, ...] = ()  # those that `clock_limit` and `clock_drop` are about


@dataclass(frozen=True)
class Steady(Setting):
    """The conditions under which timings count."""

    max_thermal_status: int = 0
    max_temperature_c: float | None = None
    min_battery_percent: NotNegative = 25
    max_clock_drop_percent: NotNegative = 2
    wait_s: NotNegative = 600
    pin: Literal["fastest", "none"] | tuple[int, ...] = "fastest"
    fixed_performance: bool = False
    settle_s: NotNegative = 60
    require_ideal: bool = False
    idle_s: Positive = 15

    @property
    def conditions(self) -> str:
        """What, of these settings, starts a new series. Empty for the defaults."""
        pin = self.pin if isinstance(self.pin, str) else ",".join(map(str, sorted(self.pin)))
        words = [] if pin == "fastest" else [f"pin={pin}"]
        if self.fixed_performance:
            words.append("fixed-performance")
        return " ".join(words)


@dataclass(frozen=True)
class DeviceState:
    """What decides a launch's speed besides its files. Only times from like states are compared."""

    cpus: tuple[int, ...] = ()  # none: not pinned
    thermal_status: int = 0  # 0 also if the device does not tell
    clock_limits_khz: tuple[int, ...] = ()  # of the clusters that hold `cpus`
    ideal: bool = True  # whether heat and clocks were within the suite's limits

    def like(self, other: "DeviceState", steady: Steady) -> bool:
        """Whether the two differ only in what the suite tolerates."""
        statuses = {max(one.thermal_status, steady.max_thermal_status) for one in (self, other)}
        limits = zip(self.clock_limits_khz, other.clock_limits_khz, strict=False)
        drop = max((1 - min(pair) / max(pair) for pair in limits), default=0)
        same_clocks = 100 * drop <= steady.max_clock_drop_percent
        return self.cpus == other.cpus and len(statuses) == 1 and same_clocks


@dataclass(frozen=True)
class Command:
    """One process, run in a fresh working folder that is also first on the library path.

    Keys of `files` and entries of `collect` are plain names in that folder. `argv[0]` is
    `./NAME` for a key of `files`. `{dir}` in a value of `env` becomes the folder's path.
    """

    argv: tuple[str, ...]
    files: dict[str, File]  # staged once and linked; the process must not write to them
    timeout_s: float
    collect: tuple[str, ...] = ()  # names, or patterns with `*`, to bring back if they exist
    copies: dict[str, File] = field(default_factory=dict)  # files that it may overwrite
    env: dict[str, str] = field(default_factory=dict)
    cpus: tuple[int, ...] = ()  # none: not pinned
    # Read the device alongside, and send the process SIGTERM if it gets too hot or runs low.
    monitored: bool = False
    logcat_tag: str = ""  # under which the program logs to Android's log, if it does


@dataclass(frozen=True)
class Completed:
    """A process that really ended on the device; a broken connection raises instead.

    In the working folder, `kept` links to a folder that outlives the command, for kernel caches.
    """

    exit_code: int  # 128 + N after signal N
    timed_out: bool
    log: str  # standard output and error together
    files: dict[str, Content]
    before: Health = Health()
    after: Health = Health()
    pinned: bool | None = None  # whether the process got the `cpus` asked for
    logcat: str = ""  # the lines under the command's tag, and the relevant ones after a crash
    notes: tuple[str, ...] = ()  # what the device could not do as asked, though the process ran
    trace: Trace | None = None  # of a monitored command
