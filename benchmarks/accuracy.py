"""The verdict on real healthy outputs and on planted faults, beside the usual fixed rules.

The first run takes long: it runs every model on an emulated arm64 phone and a software GPU.
"""

import math
import sys
from collections import Counter, defaultdict
from pathlib import Path

import click
import numpy as np

from benchmarks import accuracy_faults, accuracy_outputs
from benchmarks.accuracy_outputs import SAMPLES
from farm.accuracy import figures
from farm.accuracy.values import comparable, is_discrete, real
from farm.measuring import judging
from farm.models import calibration, formats, workloads
from farm.records.delegates import BUILT_IN
from farm.records.files import cache_dir

NOISE = "1% of pixels moved"
# Faults are planted in the outputs of these sources, and so are judged with their tolerances.
FAULTY = ("tflite-2.9 cpu", "vulkan gpu", "cortex-a76 xnnpack-fp16", NOISE)
# Real faults that this benchmark found, each confirmed apart from the verdict. They count as such,
# and so does any output that is all NaN.
DEFECTS = {
    "resource_vars": ("vulkan gpu", "vulkan gpu-fp16"),  # a FULLY_CONNECTED loses its bias
    "resnet8_int8": ("vulkan gpu", "vulkan gpu-fp16"),  # one CONV_2D alone is 108 steps off
    "yolov8n_int8": ("vulkan gpu-fp16",),  # all zeros
    "bisenet_int8": ("vulkan gpu-fp16",),  # all zeros
    # TFLite 2.9 ignores the scales of a FULLY_CONNECTED that has one for each channel.
    "int8_good": ("tflite-2.9 cpu",),
}
# The method was designed with these in view, so they cannot be among the held-out models.
STUDIED = ("ssd_mobilenet_v1_uint8", "movenet_lightning", "bisenet", "yolo26n", "fsrcnn")


def half_of(model):
    """Limits are chosen on the `tuning` models alone. The content's hash decides which they are."""
    is_tuning = model.name.startswith(STUDIED) or int(model.path.sha256, 16) % 2
    return "tuning" if is_tuning else "held-out"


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
        self.models = set()
        self.inputs = "generated"  # what the cases that are now being judged were run on
        self.by_inputs = defaultdict(Counter)
        self.constant = 0  # healthy results of models that gave the same outputs for all inputs
        self.inexact = Counter()  # the verdicts on healthy outputs that are not bit-exact

    def judge(self, group, row, label, workload, terms, outputs):
        judgement = judging.judge_outputs(workload, terms, outputs)
        accuracy = judgement.accuracy
        verdicts = {"farm": accuracy.verdict, **fixed_verdicts(judgement.reference, outputs)}
        for rule, verdict in verdicts.items():
            self.counts[group, row, rule][verdict] += 1
            self.counts[group, "all", rule][verdict] += 1
        self.by_inputs[group, self.inputs][accuracy.verdict] += 1
        self.constant += group == "healthy" and accuracy.constant
        ratio = accuracy.error_ratio or 0
        if group == "healthy" and ratio:
            self.inexact[accuracy.verdict] += 1
        wanted = "match" if group == "healthy" else "mismatch"
        if self.verbose and (accuracy.verdict != wanted or (wanted == "match" and ratio > 0.8)):
            line = f"{group}: {label}, {row}: {accuracy.verdict} {ratio:.2f} {accuracy.message}"
            print(line[:300], flush=True)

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

    def meets_targets(self):
        """Prints the four figures that have targets."""
        healthy, faults = (self.counts[group, "all", "farm"] for group in ("healthy", "faults"))
        matched = healthy["match"] / max(1, healthy.total())
        caught = faults["mismatch"] / max(1, faults.total())
        print(f"\nFalse alarms: {healthy['mismatch']} of {healthy.total()} (target 0)")
        print(f"False passes: {faults['match']} of {faults.total()} (target 0)")
        print(f"Healthy results that match: {matched:.1%} (target 90%)")
        print(
            f"  of those that are not bit-exact: {self.inexact['match']} of {self.inexact.total()}"
        )
        print(f"  inconclusive because the model's outputs are constant: {self.constant}")
        print(f"Faults that mismatch: {caught:.1%} (target 97%)")
        for (group, inputs), verdicts in sorted(self.by_inputs.items()):
            print(f"  {group}, {inputs}: {dict(verdicts)}")
        return not (healthy["mismatch"] or faults["match"]) and matched >= 0.9 and caught >= 0.97


def healthy_outputs(keep, model, workload):
    """For each source that ran the model: its name, how it computes, and its outputs."""
    for source in accuracy_outputs.SOURCES:
        measured = accuracy_outputs.measurement(keep, model, source)
        if measured and measured.outputs and measured.delegation.took_any:
            terms = judging.terms_of(BUILT_IN[source.delegate], workload, measured.delegation)
            yield source.name, terms, measured.outputs
    if outputs := accuracy_outputs.with_noise(workload):
        yield NOISE, judging.Terms("nnapi"), outputs


def has_nan(samples):
    floats = (t.data for sample in samples for t in sample if t.data.dtype.kind == "f")
    return any(np.isnan(data).all() and data.size for data in floats)


def judge_model(tally, keep, model, whole, lone):
    """Its generated samples and its photos are judged apart, as two cases."""
    count = len(whole.call.samples)
    parts = {
        "generated": slice(SAMPLES),
        **({"photos": slice(SAMPLES, count)} if count > SAMPLES else {}),
    }
    for source, terms, outputs in healthy_outputs(keep, model, whole):
        for inputs, part in ({"last sample": slice(-1, None)} if lone else parts).items():
            workload = workloads.with_samples(whole, whole.call.samples[part])
            if isinstance(calibration.calibrate(workload, terms.fp16), str):
                return  # no rule can judge without a reference
            tally.models.add(model.name)
            tally.inputs = inputs
            label = f"{model.name} ({inputs})"
            if source in DEFECTS.get(model.name, ()) or has_nan(outputs[part]):
                tally.judge("real defects", model.name, label, workload, terms, outputs[part])
                continue
            tally.judge("healthy", source, label, workload, terms, outputs[part])
            if source in FAULTY:
                model_format = formats.of(model.path)
                kernels = model_format.kernels_like(terms.kind)[0]
                for fault, broken in accuracy_faults.planted(workload, outputs[part], kernels):
                    tally.judge("faults", fault, f"{label} on {source}", workload, terms, broken)


_FOLDER = click.Path(file_okay=False, path_type=Path)


@click.command(help=__doc__)
@click.argument("models", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--photos", type=_FOLDER, required=True, help="A folder of .jpg files.")
@click.option("--keep", type=_FOLDER, help="The folder for collected outputs.")
@click.option("--collect/--no-collect", default=True, help="Or use only the outputs at hand.")
@click.option("--half", type=click.Choice(["held-out", "tuning"]), default="held-out")
@click.option("--lone", is_flag=True, help="Judge one sample of each model, instead of three.")
@click.option("--verbose", is_flag=True, help="Print each wrong or close verdict.")
def main(models, photos, keep, collect, half, lone, verbose):
    paths = [path for one in models for path in (one.glob("*.tflite") if one.is_dir() else [one])]
    keep, tally = keep or cache_dir("accuracy-benchmark"), Tally(verbose)
    cases = accuracy_outputs.cases(paths, sorted(photos.glob("*.jpg")), keep)
    cases = [(model, workload) for model, workload in cases if half_of(model) == half]
    for source in accuracy_outputs.SOURCES if collect else ():
        accuracy_outputs.collect(cases, keep, source, timeout_s=600)
    for model, workload in cases:
        judge_model(tally, keep, model, workload, lone)
    print(f"{len(tally.models)} {half} models")
    tally.show()
    sys.exit(not tally.meets_targets())


if __name__ == "__main__":
    main()
