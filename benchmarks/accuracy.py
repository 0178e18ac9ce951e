"""The verdict on real healthy outputs and on planted faults, beside the usual fixed rules.

The first run takes long: it runs every model on emulated arm64 phones and a software GPU.
"""

import math
import sys
from collections import Counter, defaultdict
from pathlib import Path

import click
import numpy as np

from benchmarks import accuracy_faults, accuracy_outputs
from farm.accuracy import figures
from farm.accuracy.values import comparable, is_discrete, real
from farm.accuracy.verdict import NO_RESPONSE
from farm.measuring import judging
from farm.models import calibration, formats, workloads
from farm.records.delegates import BUILT_IN
from farm.records.files import cache_dir

# Faults are planted in these sources' outputs, and so judged with their tolerances.
FAULTY = ("cortex-a76 cpu", "cortex-a76 xnnpack", "cortex-a76 xnnpack-fp16", "vulkan gpu")
# Real faults that this benchmark found, each confirmed apart from the verdict. They count as such.
DEFECTS = {
    "resource_vars": ("vulkan gpu", "vulkan gpu-fp16"),  # a FULLY_CONNECTED loses its bias
    "resnet8_int8": ("vulkan gpu", "vulkan gpu-fp16"),  # one CONV_2D alone is 108 steps off
    "resnet_large_int8": ("vulkan gpu", "vulkan gpu-fp16"),  # the same operator
    "conformer": ("vulkan gpu-fp16",),  # all NaN
}


def _psnr_db(expected, actual, found):
    peak = np.abs(real(expected)).max()
    return 10 * math.log10(max(peak**2 * expected.data.size / found.noise, 1e-30))


FIXED_RULES = {
    "allclose at 1e-3": lambda e, a, _: np.allclose(real(a), real(e), rtol=1e-3, atol=1e-3),
    "SNR >= 30 dB": lambda e, a, found: (found.snr_db or 0) >= 30,
    "PSNR >= 30 dB": lambda e, a, found: _psnr_db(e, a, found) >= 30,
    "cosine >= 0.99": lambda e, a, found: (found.cosine or 0) >= 0.99,
}


def fixed_verdicts(references, outputs):
    """Against the same nearest reference that ours chose, which is generous to them."""
    failed = set()
    for samples in zip(references, outputs, strict=True):
        for expected, actual in zip(*samples, strict=True):
            if np.array_equal(expected.data, actual.data):
                continue
            if not comparable(expected, actual) or is_discrete(expected):
                failed |= set(FIXED_RULES)
            elif (found := figures.measure(expected, actual)).noise:
                failed |= {n for n, ok in FIXED_RULES.items() if not ok(expected, actual, found)}
    return {name: "mismatch" if name in failed else "match" for name in FIXED_RULES}


class Tally:
    def __init__(self, verbose):
        self.verbose = verbose
        self.counts = defaultdict(Counter)  # by group, row and rule
        self.unresponsive = Counter()  # by group
        self.closest = (0.0, "")  # the healthy result with the largest share of its tolerance

    def judge(self, group, row, label, workload, terms, outputs):
        judgement = judging.judge_outputs(workload, terms, outputs)
        accuracy = judgement.accuracy
        verdicts = {"farm": accuracy.verdict, **fixed_verdicts(judgement.reference, outputs)}
        for rule, verdict in verdicts.items():
            self.counts[group, row, rule][verdict] += 1
            self.counts[group, "all", rule][verdict] += 1
        self.unresponsive[group] += accuracy.message.startswith(NO_RESPONSE)
        if group == "healthy" and (accuracy.error_ratio or 0) > self.closest[0]:
            self.closest = (accuracy.error_ratio, f"{label}, {row}")
        wanted = "match" if group.startswith("healthy") else "mismatch"
        ratio = accuracy.error_ratio or 0
        if self.verbose and (accuracy.verdict != wanted or (wanted == "match" and ratio > 0.6)):
            print(
                f"{group}: {label}, {row}: {accuracy.verdict} {ratio:.2f} {accuracy.message}"[:330],
                flush=True,
            )

    def show(self):
        for group in sorted({group for group, _, _ in self.counts}):
            print(f"\n{group:<26}{'n':>5}  farm: match/inconclusive/mismatch; then mismatches by")
            print(" " * 49 + "".join(f"{name:>18}" for name in FIXED_RULES))
            rows = dict.fromkeys(row for g, row, _ in self.counts if g == group and row != "all")
            for row in (*rows, "all"):
                ours = self.counts[group, row, "farm"]
                theirs = (self.counts[group, row, rule]["mismatch"] for rule in FIXED_RULES)
                print(
                    f"{row:<26}{ours.total():>5}{ours['match']:>6}{ours['inconclusive']:>6}"
                    f"{ours['mismatch']:>6}{''.join(f'{count:>18}' for count in theirs)}"
                )

    def share(self, group, verdict):
        ours = self.counts[group, "all", "farm"]
        return ours[verdict] / max(1, ours.total())


def judge_source(tally, model, workload, source, measured, more):
    terms = judging.terms_of(BUILT_IN[source.delegate], workload, measured.delegation)
    outputs, label = measured.outputs, f"{model.name} on {source.name}"
    if source.name in DEFECTS.get(model.name, ()):
        tally.judge("real defects", model.name, label, workload, terms, outputs)
        return
    lone = workloads.with_samples(workload, workload.call.samples[-1:])
    tally.judge("healthy", source.name, model.name, workload, terms, outputs)
    if more:
        tally.judge("healthy, one sample", source.name, model.name, lone, terms, outputs[-1:])
    if source.name not in FAULTY:
        return
    kernels = "xnnpack-fp16" if terms.fp16 else formats.named("tflite").kernels_like(terms.kind)[0]
    groups = {
        "faults": accuracy_faults.standard,
        **({"subtle faults": accuracy_faults.subtle} if more else {}),
    }
    for group, plant in groups.items():
        for fault, broken in plant(workload, outputs, kernels):
            if accuracy_faults.differ(broken, outputs):
                tally.judge(group, fault, label, workload, terms, broken)
            if more and group == "faults" and accuracy_faults.differ(broken[-1:], outputs[-1:]):
                tally.judge("faults, one sample", fault, label, lone, terms, broken[-1:])


@click.command(help=__doc__)
@click.argument("models", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--keep", type=click.Path(path_type=Path), help="The folder for collected outputs.")
@click.option("--collect/--no-collect", default=True, help="Or use only the outputs at hand.")
@click.option("--more", is_flag=True, help="Also subtle faults, and lone samples.")
@click.option("--verbose", is_flag=True, help="Print each wrong or close verdict.")
def main(models, keep, collect, more, verbose):
    paths = [path for one in models for path in (one.glob("*.tflite") if one.is_dir() else [one])]
    keep, tally = keep or cache_dir("accuracy-benchmark"), Tally(verbose)
    for source in accuracy_outputs.SOURCES if collect else ():
        accuracy_outputs.collect(paths, keep, source)
    for model, workload in accuracy_outputs.cases(paths, keep):
        if isinstance(calibration.calibrate(workload, fp16=False), str):
            continue  # no rule can judge without a reference
        for source in accuracy_outputs.SOURCES:
            measured = accuracy_outputs.measurement(keep, model, source)
            if measured and measured.outputs and measured.delegation.took_any:
                judge_source(tally, model, workload, source, measured, more)
    tally.show()
    alarms = tally.counts["healthy", "all", "farm"]["mismatch"]
    matched, caught = tally.share("healthy", "match"), tally.share("faults", "mismatch")
    print(f"\nFalse alarms: {alarms} (target 0)")
    print(f"Healthy results that match: {matched:.1%} (target 90%)")
    print(f"  inconclusive because no output responds: {tally.unresponsive['healthy']}")
    print("  nearest to its tolerance: {:.2f} of it ({})".format(*tally.closest))
    print(f"Faults that mismatch: {caught:.1%} (target 95%)")
    sys.exit(bool(alarms or matched < 0.9 or caught < 0.95))


if __name__ == "__main__":
    main()
