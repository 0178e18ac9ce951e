"""A simulated month of a large farm, judged each night by the product's own decision code.

python -m benchmarks.changes_month [--phones 40] [--models 60] [--seed 0]

A night moves a case by 2% (correlated 0.5 with the night before) and a whole phone by 1%; no
measuring again that night escapes either. Launches are as noisy as in benchmarks/gate.py. Every
night a tenth of the models are retrained, and now and then the runtime or a phone's system is
updated, all harmlessly. A regression adds 10% to latency or, for one in three, doubles the
load time or adds 40% to memory. Each is mended or accepted after two nights.

The suspicions, their order, the A/B test, the confirmation and the grouping are the shipped ones.
Only the phones and the store are stood in for.
"""

import argparse
import itertools
import math
import random
import sys
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from statistics import median

from farm.measuring import metrics
from farm.measuring.ab_test import ABTest
from farm.policy.history import causes, grouping
from farm.policy.history.case_history import WINDOW, CaseHistory
from farm.policy.history.suspicions import Suspicion
from farm.records.cases import CaseKey
from farm.records.comparisons import Comparison
from farm.records.gate import Gate
from farm.records.incidents import Cause, Confirmation, HistorySettings, OperatorMove, Tracked
from farm.records.launches import Launch, Measurement, Sizing
from farm.records.metrics import METRICS
from farm.records.series import Point

DELEGATES = ("cpu", "xnnpack", "gpu", "nnapi")
GATE = Gate()
LAUNCH_S = 0.5
QUIET_NIGHTS = 20  # of history before the month
FIRST_NIGHT = datetime(2025, 1, 1, tzinfo=UTC)
# By metric: its usual value, the noise of a launch, and its value after a regression, as a ratio.
SIMULATED = {
    "latency_ms": (10, 0.02, 1.1),
    "load_ms": (100, 0.1, 2.0),
    "peak_memory_mb": (100, 0.005, 1.4),
}


@dataclass(frozen=True)
class Regression:
    cause: Cause
    name: str  # of the model or the phone
    keys: frozenset[CaseKey]
    night: int
    version: int = 0  # of the model or the runtime: the first that has it
    metric: str = "latency_ms"
    mended_in: float = math.inf


@dataclass
class World:
    """The truth: files, phones, and how long a case really takes."""

    rng: random.Random
    keys: list[CaseKey]
    night: int = 0
    models: Counter[str] = field(default_factory=Counter)  # versions
    runtime: int = 0
    builds: Counter[str] = field(default_factory=Counter)
    regressions: list[Regression] = field(default_factory=list)
    moods: dict[object, float] = field(default_factory=lambda: defaultdict(float))

    def next_night(self) -> None:
        self.night += 1
        for key in self.keys:
            self.moods[key] = self.moods[key] / 2 + self.rng.gauss(0, 0.02 * math.sqrt(0.75))
        for phone in sorted({key.device for key in self.keys}):
            self.moods[phone] = self.rng.gauss(0, 0.01)
            self.builds[phone] += self.rng.random() < 1 / 30
        for model in sorted({key.model for key in self.keys}):
            self.models[model] += self.rng.random() < 0.1
        self.runtime += self.night % 11 == 0

    def regress(self, cause: Cause, wide: bool) -> None:
        """A wide one slows all cases of a model, phone or (the runtime) delegate; others, one."""
        busy = {key for one in self.regressions if self.night - one.night < 5 for key in one.keys}
        key = self.rng.choice([key for key in self.keys if key not in busy] or self.keys)
        part = {"model": "model", "device": "device", "runtime": "delegate"}[cause]
        alike = [one for one in self.keys if getattr(one, part) == getattr(key, part)]
        self.models[key.model] += cause == "model"
        self.runtime += cause == "runtime"
        version = self.models[key.model] if cause == "model" else self.runtime
        keys = frozenset(alike if wide else [key]) - busy
        metric = self.rng.choices(list(SIMULATED), (4, 1, 1))[0]
        name = getattr(key, part)
        self.regressions.append(Regression(cause, name, keys, self.night, version, metric))

    def mend(self, regression: Regression) -> None:
        self.models[regression.name] += regression.cause == "model"
        self.runtime += regression.cause == "runtime"
        versions = {"model": self.models[regression.name], "runtime": self.runtime}
        mended = replace(regression, mended_in=versions.get(regression.cause, 0))
        self.regressions[self.regressions.index(regression)] = mended

    def launches(self, key: CaseKey, model: int, runtime: int) -> Iterator[dict[str, float]]:
        mood = math.exp(self.moods[key] + self.moods[key.device])
        levels = {name: usual for name, (usual, _, _) in SIMULATED.items()}
        for one in self.regressions:
            version = {"model": model, "runtime": runtime}.get(one.cause, one.version)
            if key in one.keys and one.version <= version < one.mended_in:
                levels[one.metric] *= SIMULATED[one.metric][2]
        while True:
            slow = mood * (self.rng.uniform(1.1, 1.4) if self.rng.random() < 0.05 else 1)
            yield {
                name: levels[name]
                * self.rng.lognormvariate(0, noise)
                * (slow if name.endswith("_ms") else 1)
                for name, (_, noise, _) in SIMULATED.items()
            }

    def measure(self, key: CaseKey, result_id: int) -> Point:
        model = self.models[key.model]
        launches = list(
            itertools.islice(self.launches(key, model, self.runtime), Sizing().launches)
        )
        return Point(
            result_id,
            FIRST_NIGHT + timedelta(days=self.night),
            "ok",
            {name: median(launch[name] for launch in launches) for name in SIMULATED},
            fingerprint=f"{model} {self.runtime}",
            model_sha256=str(model),
            runtime_sha256=str(self.runtime),
            build=str(self.builds[key.device]),
        )


class SimulatedTrial:
    """One mix of files on a simulated phone, which heats by 0.3% a launch."""

    alive, exact_metrics = True, dict[str, float]()
    has_dataset, scores = False, None

    def __init__(self, rerun: "SimulatedRerun", parts: Collection[Cause]) -> None:
        versions = {part: (rerun.new if part in parts else rerun.old)[part] for part in rerun.old}
        self.rerun, self.timed = rerun, list[Launch]()
        self.launches = rerun.world.launches(rerun.history.key, **versions)

    def time(self) -> Launch:
        self.rerun.launches += 1
        values = {name: round(value * 1e6) for name, value in next(self.launches).items()}
        found = Measurement(
            "ok",
            samples_ns=(round(values["latency_ms"] * (1 + 0.003 * self.rerun.launches)),),
            load_ns=values["load_ms"],
            peak_memory_bytes=values["peak_memory_mb"],
        )
        self.timed.append(Launch("timed", FIRST_NIGHT, LAUNCH_S, found))
        return self.timed[-1]


class SimulatedRerun:
    """`causes.Rerun` for the regressions of metrics, on a simulated phone."""

    def __init__(self, world: World, suspicion: Suspicion) -> None:
        assert suspicion.good
        self.world, self.history, self.launches = world, suspicion.history, 0
        self.old, self.new = (
            {"model": int(point.model_sha256), "runtime": int(point.runtime_sha256)}
            for point in (suspicion.good, suspicion.history.tonight)
        )
        self.changed = {part: part for part in self.old if self.old[part] != self.new[part]}
        self.base = SimulatedTrial(self, [])

    def compare(self, parts: Collection[Cause], metric: str) -> dict[str, Comparison]:
        self.base, head = SimulatedTrial(self, []), SimulatedTrial(self, parts)
        limits = causes.COMPARISONS, Sizing().launches, GATE.max_launches
        test = ABTest(self.base, head, self.history.rules.thresholds, *limits)
        test.sample(math.inf, [metric])
        return test.comparisons([metric])

    def operators(self) -> tuple[OperatorMove, ...]:
        return ()

    def values(self, parts: Collection[Cause], metric: str) -> Iterator[float]:
        launches = itertools.chain(list(self.base.timed), iter(self.base.time, None))
        return (metrics.of_measurement(launch.measurement)[metric] for launch in launches)


class Farm:
    """What the store would hold, and a night's review."""

    def __init__(self, world: World) -> None:
        self.world, self.ids, self.launches = world, itertools.count(1), 0
        self.points: dict[CaseKey, deque[Point]] = {key: deque(maxlen=WINDOW) for key in world.keys}
        self.tracked: dict[int, Tracked] = {}

    def review(self) -> grouping.Night:
        known, phones = defaultdict(list), defaultdict(list)
        for one in self.tracked.values():
            known[one.change.key].append(one)
        for key, points in self.points.items():
            tonight = self.world.measure(key, next(self.ids))
            phones[key.device].append(CaseHistory(key, list(points), tonight, known[key]))
        found = {
            place: pair for own in phones.values() for place, pair in self._examine(own).items()
        }
        histories = [one for own in phones.values() for one in own]
        night = grouping.settle(histories, found, list(self.tracked.values()))
        showing = {
            (one.change.key, one.change.kind) for one in night.showing() if one.change.confirmed
        }
        for one in histories:
            verdicts = {}
            for name in SIMULATED:
                kind = METRICS[name].kind
                _, confirmation = found.get((one.tonight.result_id, kind), (None, None))
                if verdict := grouping.verdict(confirmation, (one.key, kind) in showing):
                    verdicts[name] = verdict
            point = replace(one.tonight, verdicts=verdicts) if verdicts else one.tonight
            self.points[one.key].append(point)
        self._keep(night)
        return night

    def _examine(self, histories: list[CaseHistory]) -> grouping.Found:
        began = self.launches

        def confirm(suspicion: Suspicion) -> Confirmation:
            rerun = SimulatedRerun(self.world, suspicion)
            if LAUNCH_S * (self.launches - began) >= HistorySettings().confirm_budget_s:
                return causes.unmeasured(suspicion, rerun.changed, causes.NO_TIME)
            found = causes.confirm(suspicion, rerun)
            self.launches += rerun.launches
            return found

        return grouping.examine(histories, confirm)

    def _keep(self, night: grouping.Night) -> None:
        changes = list(night.updated)
        for group, incident in zip(night.opened, self.ids, strict=False):
            changes += [replace(o, change=replace(o.change, incident=incident)) for o in group]
        for one in changes:
            stored = replace(one, id=one.id or next(self.ids))
            self.tracked[stored.id] = stored
        self.tracked = {
            number: one
            for number, one in self.tracked.items()
            if not one.recovered and one.change.incident not in night.closed
        }

    def accept(self, regression: Regression) -> None:
        changes = [one.change for one in self.tracked.values()]
        incidents = {change.incident for change in changes if change.key in regression.keys}
        for number, one in self.tracked.items():
            if one.change.incident in incidents:
                self.tracked[number] = replace(one, accepted=True)


def month(phones: int, models: int, seed: int, nights: int = 30) -> Counter[str]:
    names = itertools.product(range(models), range(phones), DELEGATES)
    world = World(random.Random(seed), [CaseKey(f"m{m}", f"p{p}", d) for m, p, d in names])
    farm, tally = Farm(world), Counter[str]()
    for _ in range(QUIET_NIGHTS):
        world.next_night()
        for key, points in farm.points.items():
            points.append(world.measure(key, next(farm.ids)))
    for day in range(nights):
        world.next_night()
        for one in [one for one in world.regressions if one.night == world.night - 2]:
            (farm.accept if world.rng.random() < 0.5 else world.mend)(one)
        events: list[tuple[Cause, bool]] = [("model", False)] * 3 + [("model", True)] * (day % 2)
        events += [("device", True)] * (day % 3 == 0) + [("runtime", True)] * (day % 10 == 5)
        for event in events:
            world.regress(*event)
        _count(tally, world, farm.review())
    tally["launches"] = farm.launches
    return tally


def _count(tally: Counter[str], world: World, night: grouping.Night) -> None:
    slow = {key for one in world.regressions if one.mended_in == math.inf for key in one.keys}
    for group in night.opened:
        tally["incidents"] += 1
        tally["false"] += not any(one.change.confirmed and one.change.key in slow for one in group)
    new = {one.change.key: one for one in night.showing() if not one.id and one.change.confirmed}
    for one in world.regressions:
        if one.night == world.night and one.keys:
            blamed = Counter(new[key].cause for key in one.keys if key in new)
            kind = one.cause if len(one.keys) > 1 else "lone"
            tally.update({"regressions": 1, f"{kind} regressions": 1})
            tally.update({"confirmed": bool(blamed), f"{kind} confirmed": bool(blamed)})
            tally.update({f"{one.metric} regressions": 1, f"{one.metric} confirmed": bool(blamed)})
            tally["right cause"] += any(cause == one.cause for cause, _ in blamed.most_common(1))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--phones", type=int, default=40)
    parser.add_argument("--models", type=int, default=60)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    tally = month(arguments.phones, arguments.models, arguments.seed)
    share = tally["confirmed"] / tally["regressions"]
    minutes = tally["launches"] * LAUNCH_S / 60 / 30 / arguments.phones
    print(f"Simulated: {arguments.phones * arguments.models * len(DELEGATES):,} series, 30 nights")
    print(f"False incidents: {tally['false']} of {tally['incidents']} (target: at most 1)")
    print(f"Confirmed on the first night: {share:.1%} of {tally['regressions']} (target: 90%)")
    for kind in ("lone", "model", "runtime", "device", *SIMULATED):
        print(f"  {kind}: {tally[f'{kind} confirmed']} of {tally[f'{kind} regressions']}")
    print(f"With the right cause: {tally['right cause']} of {tally['confirmed']}")
    print(f"Confirming took {minutes:.1f} minutes a phone and night")
    return int(tally["false"] > 1 or share < 0.9)


if __name__ == "__main__":
    sys.exit(main())
