"""The gate's error rates and cost on simulated PRs, beside two common rules.

python -m benchmarks.gate [--prs 1000] [--seed 0]
"""

import argparse
import json
import os
import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.stats import mannwhitneyu

from farm.records.gate import Gate
from farm.statistics import paired

CASES = 40
ITERATIONS = 25
GATE = Gate()

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Noise:
    name: str
    launch: float = 0.02
    iteration: float = 0.01
    slow_share: float = 0.05  # of launches, which take `slow_by` times as long
    slow_by: tuple[float, float] = (1.1, 1.4)
    heat: float = 0.003  # a launch
    recorded: tuple[Floats, ...] = ()  # real iterations, in place of `iteration`
    holds_all_targets: bool = False  # otherwise only that for false alarms


class Phone:
    """The launches of one case, whose head takes `1 + change` times as long as its base."""

    def __init__(self, noise: Noise, change: float, rng: np.random.Generator) -> None:
        self.noise, self.change, self.rng = noise, change, rng
        self.launches = 0
        self.trace = noise.recorded[rng.integers(len(noise.recorded))] if noise.recorded else None

    def launch(self, side: str) -> Floats:
        noise, rng = self.noise, self.rng
        level = np.exp(rng.normal(0, noise.launch)) * (1 + noise.heat * self.launches)
        if rng.random() < noise.slow_share:
            level *= rng.uniform(*noise.slow_by)
        if side == "head":
            level *= 1 + self.change
        self.launches += 1
        if self.trace is None:
            return level * np.exp(rng.normal(0, noise.iteration, ITERATIONS))
        start = rng.integers(len(self.trace) - ITERATIONS + 1)
        return level * self.trace[start : start + ITERATIONS]


def farm_check(phone: Phone, cases: int = CASES) -> str:
    pairs: list[paired.Pair] = []
    while len(pairs) < GATE.max_launches:
        medians = {side: _median(phone.launch(side)) for side in paired.order(len(pairs))}
        pairs.append((medians["base"], medians["head"]))
        if speed := paired.judge(pairs, GATE.threshold_percent, cases):
            return speed.verdict
    return paired.conclude(pairs, GATE.threshold_percent, cases).verdict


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

    def meet_targets(self, noise: Noise) -> bool:
        power = self.caught_5 >= 95 and self.caught_10 >= 99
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
    caught = [
        100 * sum(rule(Phone(noise, change, rng)) == "slower" for _ in range(prs)) / prs
        for change in (0.05, 0.10)
    ]
    failed, unsure = (100 * unchanged[verdict] / prs for verdict in ("slower", "inconclusive"))
    return Rates(failed, unsure, caught[0], caught[1], launches / cases)


def recorded_iterations(test_data: Path) -> tuple[Floats, ...]:
    series = json.loads((test_data / "series" / "mlperf_mobile.json").read_text())["series"]
    return tuple(np.array(one["values"]) / np.median(one["values"]) for one in series)


def noises() -> list[Noise]:
    standard = Noise("launches differ by 2%", holds_all_targets=True)
    others = [
        Noise("launches differ by 1%", launch=0.01),
        Noise("launches differ by 5%", launch=0.05),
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
    line = "  {:<22}{:>14}{:>14}{:>12}{:>13}{:>10}".format
    print(line("", "false alarms", "inconclusive", "+5% caught", "+10% caught", "launches"))
    print(line("target", "<= 1%", "<= 1%", ">= 95%", ">= 99%", "<= 18"))
    met = True
    for noise in noises():
        print(noise.name + ("" if noise.holds_all_targets else " (target: false alarms only)"))
        for rule in (single_launch, pooled_mann_whitney, farm_check):
            rates = simulate(rule, noise, options.prs, options.seed)
            shares = (rates.false_alarms, rates.inconclusive, rates.caught_5, rates.caught_10)
            cells = (*(f"{share:.1f}%" for share in shares), f"{rates.launches:.1f}")
            print(line(rule.__name__.replace("_", " "), *cells), flush=True)
            met &= rule is not farm_check or rates.meet_targets(noise)
    print("Targets met." if met else "TARGETS MISSED.")
    sys.exit(not met)


if __name__ == "__main__":
    main()
