"""The gate's error rates and cost on simulated PRs, beside two common rules.

python -m benchmarks.gate [--prs 1000] [--seed 0]
"""

import argparse
import json
import math
import os
import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.stats import mannwhitneyu

from farm.measuring.ab_test import ABTest
from farm.policy.rules import Rules
from farm.records.gate import Gate
from farm.records.launches import Launch, Measurement, Sizing

CASES = 40
ITERATIONS = 25
GATE = Gate()
LOAD_MS, MEMORY_MB = 100, 100  # large enough for the thresholds in percent to be what counts
_NOW = datetime.now(UTC)

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Noise:
    name: str
    launch: float = 0.02
    iteration: float = 0.01
    slow_share: float = 0.05  # of launches, which take `slow_by` times as long
    slow_by: tuple[float, float] = (1.1, 1.4)
    heat: float = 0.003  # a launch
    load: float = 0.05
    memory: float = 0.005
    recorded: tuple[Floats, ...] = ()  # real iterations, in place of `iteration`
    holds_all_targets: bool = False  # otherwise only that for false alarms


class Phone:
    """The launches of one case, whose head has `1 + change` times its base's value of a metric."""

    def __init__(
        self, noise: Noise, change: float, rng: np.random.Generator, metric: str = "latency_ms"
    ) -> None:
        self.noise, self.change, self.rng, self.metric = noise, change, rng, metric
        self.launches = 0
        self.trace = noise.recorded[rng.integers(len(noise.recorded))] if noise.recorded else None

    def factor(self, side: str, metric: str) -> float:
        return 1 + self.change if (side, metric) == ("head", self.metric) else 1

    def launch(self, side: str) -> Floats:
        noise, rng = self.noise, self.rng
        level = np.exp(rng.normal(0, noise.launch)) * (1 + noise.heat * self.launches)
        if rng.random() < noise.slow_share:
            level *= rng.uniform(*noise.slow_by)
        level *= self.factor(side, "latency_ms")
        self.launches += 1
        if self.trace is None:
            return level * np.exp(rng.normal(0, noise.iteration, ITERATIONS))
        start = rng.integers(len(self.trace) - ITERATIONS + 1)
        return level * self.trace[start : start + ITERATIONS]


class SimulatedTrial:
    """One side of the shipped A/B test, on a simulated phone."""

    alive, exact_metrics = True, dict[str, float]()
    has_dataset, scores = False, None

    def __init__(self, phone: Phone, side: str) -> None:
        self.phone, self.side = phone, side

    def time(self) -> Launch:
        phone, noise = self.phone, self.phone.noise
        load, memory = np.exp(phone.rng.normal(0, (noise.load, noise.memory)))
        if phone.rng.random() < noise.slow_share:
            load *= 2
        found = Measurement(
            "ok",
            samples_ns=tuple((phone.launch(self.side) * 1e7).tolist()),
            load_ns=round(LOAD_MS * 1e6 * load * phone.factor(self.side, "load_ms")),
            peak_memory_bytes=round(
                MEMORY_MB * 1e6 * memory * phone.factor(self.side, "peak_memory_mb")
            ),
        )
        return Launch("timed", _NOW, 0.5, found)


def farm_check(phone: Phone, cases: int = CASES) -> str:
    """The worst verdict over all metrics that can fail a check by default."""
    sides, thresholds = (
        (SimulatedTrial(phone, side) for side in ("base", "head")),
        Rules().thresholds,
    )
    test = ABTest(*sides, thresholds, cases, Sizing().launches, GATE.max_launches)
    test.sample(math.inf)
    verdicts = {one.verdict for one in test.comparisons(thresholds).values()}
    return (
        "slower"
        if "worse" in verdicts
        else "inconclusive"
        if "inconclusive" in verdicts
        else "same"
    )


def single_launch(phone: Phone) -> str:
    base, head = _median(phone.launch("base")), _median(phone.launch("head"))
    return "slower" if head > base * (1 + GATE.threshold_percent / 100) else "same"


def pooled_mann_whitney(phone: Phone) -> str:
    base, head = (np.concatenate([phone.launch(s) for _ in range(10)]) for s in ("base", "head"))
    return "slower" if mannwhitneyu(head, base, alternative="greater").pvalue < 0.01 else "same"


def _median(iterations: Floats) -> float:
    return float(np.sort(iterations)[ITERATIONS // 2])


@dataclass(frozen=True)
class Rates:
    """Percentages of PRs, and the mean number of launches of an unchanged case."""

    false_alarms: float
    inconclusive: float
    caught_5: float
    caught_10: float
    launches: float
    caught_load: float  # +60%, with a threshold of 50%
    caught_memory: float  # +30%, with a threshold of 25%

    def meet_targets(self, noise: Noise) -> bool:
        power = self.caught_5 >= 95 and min(self.caught_10, self.caught_memory) >= 99
        rest = power and self.inconclusive <= 1 and self.launches <= 18
        return self.false_alarms <= 1 and (rest or not noise.holds_all_targets)


def simulate(rule: Callable[[Phone], str], noise: Noise, prs: int, seed: int) -> Rates:
    """A slowdown is in one case of its PR, and counts as caught only if that case is `slower`."""
    rng = np.random.default_rng(seed)
    unchanged: Counter[str] = Counter()
    launches = cases = 0
    for _ in range(prs):
        verdicts = set()
        for phone in (Phone(noise, 0, rng) for _ in range(CASES)):
            verdicts.add(rule(phone))
            launches, cases = launches + phone.launches, cases + 1
            if "slower" in verdicts:
                break
        unchanged[next((v for v in ("slower", "inconclusive") if v in verdicts), "same")] += 1
    planted = ((0.05, "latency_ms"), (0.1, "latency_ms"), (0.6, "load_ms"), (0.3, "peak_memory_mb"))
    caught = [
        100 * sum(rule(Phone(noise, change, rng, metric)) == "slower" for _ in range(prs)) / prs
        for change, metric in planted
    ]
    failed, unsure = (100 * unchanged[verdict] / prs for verdict in ("slower", "inconclusive"))
    return Rates(failed, unsure, caught[0], caught[1], launches / cases, *caught[2:])


def recorded_iterations(test_data: Path) -> tuple[Floats, ...]:
    series = json.loads((test_data / "series" / "mlperf_mobile.json").read_text())["series"]
    return tuple(np.array(one["values"]) / np.median(one["values"]) for one in series)


def noises() -> list[Noise]:
    standard = Noise("launches differ by 2%", holds_all_targets=True)
    others = [
        Noise("launches differ by 1%", launch=0.01),
        Noise("launches differ by 5%", launch=0.05),
        Noise("2%, load times by 30%, memory by 5%", load=0.3, memory=0.05),
        Noise("1%, and 1 in 5 takes 60% longer", 0.01, slow_share=0.2, slow_by=(1.6, 1.6)),
    ]
    if folder := os.environ.get("FARM_TEST_DATA"):
        recorded = recorded_iterations(Path(folder))
        others.insert(0, replace(Noise("2%, MLPerf Mobile's iterations"), recorded=recorded))
    else:
        print("FARM_TEST_DATA is not set, so MLPerf Mobile's iterations are left out.")
    return [standard, *others]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prs", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print(f"Simulated: {options.prs} PRs of {CASES} cases in each cell, seed {options.seed}.")
    print("The kinds of noise after the first get a fifth as many PRs.")
    line = "  {:<22}{:>14}{:>14}{:>12}{:>13}{:>10}{:>11}{:>13}".format
    print(
        line(
            "",
            "false alarms",
            "inconclusive",
            "+5% caught",
            "+10% caught",
            "launches",
            "load +60%",
            "memory +30%",
        )
    )
    print(line("target", "<= 1%", "<= 1%", ">= 95%", ">= 99%", "<= 18", "", ">= 99%"))
    met = True
    for noise in noises():
        print(noise.name + ("" if noise.holds_all_targets else " (target: false alarms only)"))
        others = (single_launch, pooled_mann_whitney) if noise.holds_all_targets else ()
        prs = options.prs if noise.holds_all_targets else options.prs // 5
        for rule in (farm_check, *others):
            rates = simulate(rule, noise, prs, options.seed)
            shares = (rates.false_alarms, rates.inconclusive, rates.caught_5, rates.caught_10)
            cells = (*(f"{share:.1f}%" for share in shares), f"{rates.launches:.1f}")
            cells += (f"{rates.caught_load:.1f}%", f"{rates.caught_memory:.1f}%")
            print(line(rule.__name__.replace("_", " "), *cells), flush=True)
            met &= rule is not farm_check or rates.meet_targets(noise)
    print("Targets met." if met else "TARGETS MISSED.")
    sys.exit(not met)


if __name__ == "__main__":
    main()
