"""Seeded random faults during real runs on lab phones. Usage: [--faults N] [--seed N]

Each round is one `farm run`, resumed until it ends. The models are healthy: any finding is false.
"""

import argparse
import json
import os
import random
import resource
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from farm.records.errors import FarmError
from farm.reports import wording
from farm.store import Store, launches, results, runs, tensors
from tests import builders, libraries
from tests.lab import Lab

PHONES, LAUNCHES, ITERATIONS = 3, 3, 20
DELEGATES = ("cpu", "xnnpack")
PHONE_DISK_MB = 40
PATIENCE_S = 4  # for a silent phone; some freezes are shorter and some longer
HANG_S = 180  # without a fault or an end
PHONE_FAULTS = ("vanish", "freeze", "reboot", "server", "corrupt", "phone-full")
HOST_FAULTS = ("host-full", "SIGINT", "SIGTERM", "SIGKILL")


class Round:
    def __init__(self, lab: Lab, folder: Path, chance: random.Random, models: int) -> None:
        self.lab, self.folder, self.chance = lab, folder, chance
        self.cases = PHONES * models * len(DELEGATES)
        for number in range(models):
            content = builders.conv_net(width=24, depth=3, seed=chance.randrange(1 << 30))
            builders.save(folder / f"models/{number}.tflite", content)
        self.store = Store.open(str(folder / "farm.db"))
        self.log = folder / "log"
        self.went_down_at: dict[str, int] = {}
        self.controller = self.start()

    def start(self) -> subprocess.Popen:
        command = [*self.lab.prefix, sys.executable, "-m", "farm", "run", "models", "--resume"]
        command += [f"--device={phone.serial}" for phone in self.lab.phones]
        command += [f"--delegate={name}" for name in DELEGATES]
        command += [
            f"--launches={LAUNCHES}",
            f"--iterations={ITERATIONS}",
            "--db=farm.db",
            "--json",
        ]
        command += [f"--runtime={libraries.litert_host()}", "--set=faults.quarantine_s=0"]
        # Through a pipe, so that a full disk does not cost us what the controller says of it.
        with self.log.open("a") as log:
            copier = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=log)
        with copier.stdin:
            return subprocess.Popen(
                command,
                cwd=self.folder,
                env={**os.environ, "FARM_ADB_TIMEOUT_S": str(PATIENCE_S)},
                stdout=subprocess.DEVNULL,
                stderr=copier.stdin,
            )

    def count(self, serial: str | None = None) -> int:
        """The launches that have ended, on one phone or on all."""
        query = (
            "SELECT count(*) FROM launches JOIN results ON results.id = result_id JOIN cases ON "
            "cases.id = case_id JOIN devices ON devices.id = device "
            "WHERE discarded = '' AND serial LIKE ?"
        )
        with self.store.reading() as connection:
            return connection.exec_driver_sql(query, (serial or "%",)).scalar()

    def finished(self) -> bool:
        found = runs.newest_first(self.store)
        return bool(found and found[0].finished_at and not results.unmeasured(self.store, 1))

    def await_work(self) -> bool:
        """Until one more launch has ended, resuming as needed. False once the run is over."""
        before, deadline = self.count(), time.monotonic() + HANG_S
        while self.count() == before:
            assert time.monotonic() < deadline, f"no progress for {HANG_S} s: see {self.log}"
            if (code := self.controller.poll()) is not None:
                assert code in (0, 3, 130) or code < 0, f"exit {code}: see {self.log}"
                if self.finished():
                    return False
                assert code != 0, f"exit 0 with cases left: see {self.log}"
                self.controller = self.start()
            time.sleep(0.1)
        return True

    def inject(self, kind: str) -> bool:
        """False if this fault has nothing to strike just now."""
        time.sleep(self.chance.uniform(0, 0.3))
        phone, pause_s = self.chance.choice(self.lab.phones), self.chance.uniform(0.1, 1.5)
        if kind in ("freeze", "reboot"):
            # Twice in one launch is, by definition, the case's own doing.
            if self.count(phone.serial) <= self.went_down_at.get(phone.serial, -2) + 1:
                return False
            self.went_down_at[phone.serial] = self.count(phone.serial)
        if self.controller.poll() is not None:
            return False
        if kind in HOST_FAULTS:
            self.strike_host(kind, pause_s)
        elif kind == "corrupt":
            return self.corrupt(phone)
        elif kind == "server":
            self.lab.server.kill()
        else:
            self.strike_phone(phone, kind, pause_s)
        return True

    def strike_host(self, kind: str, pause_s: float) -> None:
        if kind != "host-full":
            self.controller.send_signal(getattr(signal, kind))
            self.controller.wait(HANG_S)
            return
        # As on a full disk, none of its files can grow.
        with suppress(ProcessLookupError):
            for limit in (0, resource.RLIM_INFINITY):
                resource.prlimit(self.controller.pid, resource.RLIMIT_FSIZE, (limit, -1))
                time.sleep(pause_s if limit == 0 else 0)

    def strike_phone(self, phone, kind: str, pause_s: float) -> None:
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
        time.sleep(pause_s * (5 if kind == "freeze" else 1))
        end()

    def corrupt(self, phone) -> bool:
        """Flips bytes in one of the files that were staged last, keeping its size."""
        with suppress(OSError, IndexError):  # it was evicted, or is a program that is running
            staged = [path for path in phone.tmp.glob("*/files/*") if path.stat().st_size > 1000]
            path = self.chance.choice(sorted(staged, key=lambda path: path.stat().st_mtime)[-4:])
            path.chmod(0o755)
            with path.open("r+b") as stream:
                stream.seek(self.chance.randrange(path.stat().st_size - 500))
                stream.write(self.chance.randbytes(500))
            return True
        return False

    def violations(self) -> list[str]:
        found = []
        if (count := len(runs.newest_first(self.store))) != 1:
            found.append(f"{count} runs")
        outcome = runs.outcome(self.store, 1)
        if len({result.key for result in outcome.results}) != self.cases:
            found.append(f"{len(outcome.results)} results of {self.cases}")
        for result in outcome.results:
            timed = [one for one in launches.of_result(self.store, result.id) if one.valid]
            state = (
                result.status,
                result.accuracy and result.accuracy.verdict,
                result.launches,
                [len(one.measurement.samples_ns) for one in timed],
                bool(tensors.get(self.store, result.id, "device")),
            )
            if state != ("ok", "match", LAUNCHES, [ITERATIONS] * LAUNCHES, True) or result.findings:
                found.append(f"result {result.id}: {state} {wording.summary(result)}")
        if "Traceback" in self.log.read_text():
            found.append(f"a traceback in {self.log}")
        return found

    def close(self) -> None:
        self.controller.kill()
        self.controller.wait()
        self.store.close()


def campaign(lab: Lab, folder: Path, faults: int, seed: int, models: int = 10) -> dict:
    """Every kind of fault comes up once in each ten."""
    chance, injected, violations, cases = random.Random(seed), Counter(), [], 0
    for _ in range(PHONES):
        lab.add(disk_mb=PHONE_DISK_MB)
    kinds = PHONE_FAULTS + HOST_FAULTS
    waiting = [
        kind for _ in range(0, faults, len(kinds)) for kind in chance.sample(kinds, len(kinds))
    ]
    waiting = waiting[:faults]
    while waiting:
        one = Round(lab, Path(tempfile.mkdtemp(prefix="round-", dir=folder)), chance, models)
        try:
            while one.await_work():
                if waiting:
                    kind = waiting.pop(0)
                    if one.inject(kind):
                        injected[kind] += 1
                    else:
                        waiting.insert(1, kind)
            violations += one.violations()
        except (AssertionError, FarmError, subprocess.TimeoutExpired) as error:
            violations.append(str(error))
        finally:
            one.close()
        cases += one.cases
        for phone in lab.phones:
            phone.attach()
    return {"faults": dict(injected), "cases": cases, "violations": violations}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="farm-faults-"))
    with Lab() as lab:
        outcome = campaign(lab, folder, options.faults, options.seed)
    print(json.dumps(outcome, indent=2), f"\nLogs and databases: {folder}")
    return bool(outcome["violations"])


if __name__ == "__main__":
    sys.exit(main())
