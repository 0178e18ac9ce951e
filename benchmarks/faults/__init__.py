"""Seeded random faults during real nightly runs on lab phones.

Each round has a database of its own. Its first night has healthy models. Then one model becomes
many times slower, and nights follow until that is reported. Any other finding is false, and so is
an exit code of 0 once the slow model is in place.
"""

import random
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks.faults.rounds import PHONES, Round
from benchmarks.faults.schedule import PHONE_DISK_MB, Schedule
from farm.records.errors import FarmError
from tests.lab import Lab


def campaign(
    lab: Lab,
    folder: Path,
    faults: int,
    seed: int,
    models: int = 2,
    show: Callable[[dict], None] = lambda outcome: None,
) -> dict:
    """Play rounds until all the faults have struck. `show` gets the totals after each round."""
    for _ in range(PHONES):
        lab.add(disk_mb=PHONE_DISK_MB)

    def play() -> dict:
        chance = random.Random(seed)
        schedule = Schedule(lab, chance, faults)
        outcome = {"faults": {}, "rounds": 0, "cases": 0, "regressions": 0, "violations": []}
        while schedule.waiting:
            place = Path(tempfile.mkdtemp(prefix="round-", dir=folder))
            with Round(lab, place, chance, models) as one:
                try:
                    one.play(schedule.strike)
                    outcome["regressions"] += 1
                except (AssertionError, FarmError) as error:
                    outcome["violations"].append(f"{place}: {error}")
                if one.next_deadline_s is not None:  # The round ended before it could be given.
                    schedule.take_back("deadline")
                outcome["cases"] += one.measured()
            outcome.update(faults=dict(schedule.struck), rounds=outcome["rounds"] + 1)
            show(outcome)
            for phone in lab.phones:
                phone.attach()
        return outcome

    return lab.call(play)
