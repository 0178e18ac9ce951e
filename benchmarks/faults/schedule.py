"""The faults, and the order in which they strike."""

import os
import random
import resource
import signal
import time
from collections import Counter
from contextlib import suppress

from benchmarks.faults import commands
from benchmarks.faults.rounds import HANG_S, Round
from tests.lab import Lab

PHONE_DISK_MB = 40
SIGNALS = ("SIGINT", "SIGTERM", "SIGKILL")
KINDS = (
    *("vanish", "freeze", "reboot", "server", "corrupt", "phone-full", "host-full"),
    *(*SIGNALS, "deadline", "prune"),
)
_BETWEEN_STARTS = ("deadline", "prune")
_MOST_IN_A_ROW = 8
_SIGNAL_S = 60  # farm promises to end sooner than this


class Schedule:
    """Every kind of fault comes up once before any comes up again."""

    def __init__(self, lab: Lab, chance: random.Random, faults: int) -> None:
        self.lab, self.chance = lab, chance
        orders = (chance.sample(KINDS, len(KINDS)) for _ in range(0, faults, len(KINDS)))
        self.waiting = [kind for order in orders for kind in order][:faults]
        self.struck: Counter[str] = Counter()

    def strike(self, one: Round) -> None:
        """Inject a few faults in a row. Only those that need no controller follow its end."""
        time.sleep(self.chance.uniform(0, 0.1))
        for _ in range(min(self.chance.randint(1, _MOST_IN_A_ROW), one.faults_left)):
            for kind in dict.fromkeys(self.waiting[: len(KINDS)]):
                if (kind in _BETWEEN_STARTS or one.controller.is_alive()) and self._inject(
                    one, kind
                ):
                    self.waiting.remove(kind)
                    self.struck[kind] += 1
                    one.faults_left -= 1
                    one.note(f"fault: {kind}")
                    break

    def take_back(self, kind: str) -> None:
        self.struck[kind] -= 1
        self.waiting.insert(0, kind)

    def _inject(self, one: Round, kind: str) -> bool:
        phone, pause_s = self.chance.choice(self.lab.phones), self.chance.uniform(0.05, 0.6)
        if kind in ("freeze", "reboot"):
            # A phone that goes down twice in one launch is, by definition, the case's fault.
            if one.count(phone.serial) <= one.went_down_at.get(phone.serial, -2) + 1:
                return False
            one.went_down_at[phone.serial] = one.count(phone.serial)
        if kind in SIGNALS:
            self._stop(one, kind)
        elif kind == "deadline":
            # It is given to the next start. Only the campaign's last fault has to cause one.
            if one.controller.is_alive() and set(self.waiting) == {"deadline"}:
                self._stop(one, "SIGTERM")
            if one.controller.is_alive() or one.next_deadline_s is not None:
                return False
            one.next_deadline_s = self.chance.uniform(0, 4)
        elif kind == "prune":
            self._prune(one)
        elif kind == "host-full":
            _fill_host(one.controller.pid, pause_s)
        elif kind == "corrupt":
            return self._corrupt(phone)
        elif kind == "server":
            self.lab.server.kill()
        else:
            if kind == "freeze" and self.chance.random() < 0.3:
                pause_s += commands.PATIENCE_S
            _strike_phone(phone, kind, pause_s)
        return True

    def _stop(self, one: Round, name: str) -> None:
        with suppress(ProcessLookupError):
            os.kill(one.controller.pid, getattr(signal, name))
        one.controller.join(_SIGNAL_S)
        assert not one.controller.is_alive(), f"{name} was ignored for {_SIGNAL_S} s"

    def _prune(self, one: Round) -> None:
        """Drop all that prune may, while the run goes on or between a kill and the resuming."""
        process = commands.start(
            one.folder, "prune", "--keep-days=0", "--thin-days=0", "--db=farm.db"
        )
        process.join(HANG_S)
        assert process.exitcode == 0, f"prune's exit code is {process.exitcode}"

    def _corrupt(self, phone) -> bool:
        """Change bytes in one of the files that were staged last, keeping its size."""
        with suppress(OSError, IndexError):  # It was evicted, or is a program that is running.
            staged = [path for path in phone.tmp.glob("*/files/*") if path.stat().st_size > 1000]
            path = self.chance.choice(sorted(staged, key=lambda path: path.stat().st_mtime)[-4:])
            path.chmod(0o755)
            with path.open("r+b") as stream:
                stream.seek(self.chance.randrange(path.stat().st_size - 500))
                stream.write(self.chance.randbytes(500))
            return True
        return False


def _fill_host(pid: int, pause_s: float) -> None:
    """For a while none of the process's files can grow, as on a full disk."""
    with suppress(ProcessLookupError):
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, -1))
        time.sleep(pause_s)
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY, -1))


def _strike_phone(phone, kind: str, pause_s: float) -> None:
    filler = phone.tmp / "somebody-elses"

    def fill() -> None:
        with suppress(OSError):
            filler.write_bytes(bytes(PHONE_DISK_MB << 20))

    begin, end = {
        "vanish": (phone.detach, phone.attach),
        "freeze": (phone.freeze, phone.thaw),
        "reboot": (phone.kill, phone.start),
        "phone-full": (fill, filler.unlink),
    }[kind]
    begin()
    time.sleep(pause_s)
    end()
