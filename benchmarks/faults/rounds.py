"""One round: its nights, and what must be true after each."""

import random
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.faults import commands
from farm.records.results import Result
from farm.records.runs import Run
from farm.reports import wording
from farm.store import Store, launches, results, runs, tensors
from tests import builders, libraries
from tests.lab import Lab

PHONES, LAUNCHES, ITERATIONS = 3, 3, 10
PLANTED = "0"  # the name of the model that becomes slower
HANG_S = 240  # without progress or an end
_MOST_NIGHTS = 3  # without a deadline, to report the slow model
# How many faults may strike before the slow model is in place, and after. An A/B test begins again
# when the controller does, so it could never end if the faults did not.
_FAULTS_BEFORE, _FAULTS_AFTER = (0, 50), (30, 130)


class Round:
    def __init__(self, lab: Lab, folder: Path, chance: random.Random, models: int) -> None:
        self.lab, self.folder, self.chance, self.models = lab, folder, chance, models
        self.delegate = chance.choice(("cpu", "xnnpack"))
        self.planted = False
        self.faults_left = 0
        self.next_deadline_s: float | None = None  # for the next start of the controller
        self.had_deadline = False
        self.went_down_at: dict[str, int] = {}  # by serial, the phone's count of launches then
        for number in range(models):
            self._save_model(str(number), width=8, depth=1)
        self.store = Store.open(str(folder / "farm.db"))

    def __enter__(self) -> "Round":
        return self

    def __exit__(self, *exception: object) -> None:
        self.controller.kill()
        self.controller.join()
        self.store.close()

    def note(self, text: str) -> None:
        with (self.folder / "log").open("a") as log:
            print(f"== {time.strftime('%X')} {text}", file=log)

    def play(self, strike: Callable[["Round"], None]) -> None:
        """Raises AssertionError at the first violation. `strike` is called at each progress."""
        self.faults_left = self.chance.randint(*_FAULTS_BEFORE)
        self._night(strike)
        self._save_model(PLANTED, width=48, depth=3)
        self.faults_left = self.chance.randint(*_FAULTS_AFTER)
        self.planted, nights = True, 0
        while not all(result.fails for result in self._slow(self._night(strike))):
            nights += not self.had_deadline
            assert nights < _MOST_NIGHTS, f"the slow model is not reported after {nights} nights"

    def count(self, serial: str = "%") -> int:
        """The number of launches that have ended, on one phone or on all."""
        return self._scalar(
            "SELECT count(*) FROM launches JOIN results ON results.id = result_id JOIN cases ON "
            "cases.id = case_id JOIN devices ON devices.id = device "
            "WHERE discarded = '' AND serial LIKE ?",
            serial,
        )

    def measured(self) -> int:
        return self._scalar("SELECT count(measured_at) FROM results")

    def _scalar(self, query: str, *values: object) -> int:
        with self.store.reading() as connection:
            return connection.exec_driver_sql(query, values).scalar()

    def _save_model(self, name: str, **size: int) -> None:
        # Each model has one of a few seeds, so that most references come from the cache.
        seed = 2 * int(name) + self.chance.randrange(2)
        builders.save(self.folder / f"models/{name}.tflite", builders.conv_net(seed=seed, **size))

    def _nightly_runs(self) -> list[Run]:
        return [run for run in runs.newest_first(self.store) if run.kind == "nightly"]

    def _start(self) -> None:
        command = ["run", "models", "--resume", "--db=farm.db", "--json"]
        command += [f"--device={phone.serial}" for phone in self.lab.phones]
        command += [f"--delegate={self.delegate}", f"--runtime={libraries.litert_host()}"]
        command += [f"--launches={LAUNCHES}", f"--iterations={ITERATIONS}"]
        command += ["--set=faults.quarantine_s=0", "--set=measure.warmup_s=0.01"]
        deadline_s, self.next_deadline_s = self.next_deadline_s, None
        self.had_deadline = deadline_s is not None
        if self.had_deadline:
            command.append(f"--deadline={deadline_s:.1f}s")
        self.note(f"start, deadline {deadline_s}")
        self.controller = commands.start(self.folder, *command)

    def _night(self, strike: Callable[["Round"], None]) -> list[Result]:
        """Start a run, resume it until it is complete, check it, and return its results."""
        earlier = len(self._nightly_runs())
        self._start()
        while True:
            self._watch(strike)
            code = self.controller.exitcode
            self.note(f"exit code {code}")
            assert code in (1 if self.planted else 0, 3, 130) or code < 0, f"exit code {code}"
            assert "Traceback" not in (self.folder / "log").read_text(), "a traceback"
            found = self._nightly_runs()
            assert len(found) <= earlier + 1, "--resume started another run"
            started = len(found) > earlier
            if started and found[0].finished_at and not results.unmeasured(self.store, found[0].id):
                return self._checked(found[0], code)
            assert code != 0, "exit code 0 with cases left"
            self._start()

    def _watch(self, strike: Callable[["Round"], None]) -> None:
        """Until the controller ends, strike whenever a launch has ended since the last look."""
        seen, since = self.count(), time.monotonic()
        while self.controller.is_alive():
            if (now := self.count()) != seen:
                seen = now
                strike(self)
                since = time.monotonic()
            assert time.monotonic() - since < HANG_S, f"no progress for {HANG_S} s"
            self.controller.join(0.2)

    def _slow(self, found: list[Result]) -> list[Result]:
        return [result for result in found if self.planted and result.key.model == PLANTED]

    def _checked(self, run: Run, code: int) -> list[Result]:
        outcome = runs.outcome(self.store, run.id)
        found = list(outcome.results)
        cases = PHONES * self.models
        assert len({one.key for one in found}) == len(found) == cases, f"{len(found)} results"
        assert code not in (0, 1) or code == outcome.exit_code, f"exit code {code} is not the run's"
        for result in found:
            timed = [one for one in launches.of_result(self.store, result.id) if one.valid]
            state = (
                result.status,
                result.accuracy and result.accuracy.verdict,
                result.launches,
                [len(one.measurement.samples_ns) for one in timed],
                bool(tensors.get(self.store, result.id, "device")),
            )
            said = f"result {result.id}: {state} {wording.summary(result)}"
            assert state == ("ok", "match", LAUNCHES, [ITERATIONS] * LAUNCHES, True), said
            if result in self._slow(found):
                assert result.fails or result.undecided, f"a false pass in {said}"
            else:
                assert not result.findings, f"a false finding in {said}"
        return found
