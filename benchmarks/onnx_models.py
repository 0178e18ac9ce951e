"""Public ONNX models with no configuration: false alarms, and planted faults that are caught.

It fetches the models that some wheels ship. Give any further ones as arguments. The first run takes
long, since it runs every model on a software GPU and on an emulated arm64 phone.
"""

import sys
from dataclasses import replace
from pathlib import Path

import click

from benchmarks import accuracy_faults, accuracy_outputs
from benchmarks.accuracy import Tally
from benchmarks.accuracy_outputs import Source
from farm.measuring import judging
from farm.models import formats, workloads
from farm.models.calibration.surveying import is_huge
from farm.models.description import describe
from farm.records.delegates import BUILT_IN
from farm.records.files import File, cache_dir
from farm.records.models import InputSet, Model
from tests.libraries import runtime as runtime_around
from tests.onnx import libraries

SOURCES = {
    "host": Source("host", "cpu", libraries.host),
    "gpu": Source("vulkan", "gpu", libraries.host),
    "arm64": Source("cortex-a76", "cpu", libraries.arm64),
}
# Real faults that this benchmark found, each confirmed apart from the verdict. They count as such.
# WebGPU's Conv is wrong for 129 input channels, also against numpy.
DEFECTS = {"silero_vad_6": ("vulkan gpu",)}


def cases(paths):
    for path in sorted(paths, key=lambda path: path.stat().st_size):
        model = Model(path.stem, formats.whole(File.at(path)))
        yield model, workloads.workload(model, "", InputSet())


def judge(tally, model, workload, source, measured):
    if measured.status != "ok" or not measured.delegation.took_any:
        print(f"{model.name} on {source.name}: did not run there. {measured.message}"[:300])
        return
    terms = judging.terms_of(BUILT_IN[source.delegate], workload, measured.delegation)
    if describe(model.path).signatures[0].random:
        verdict = judging.judge_outputs(workload, terms, measured.outputs).accuracy.verdict
        print(f"{model.name} on {source.name}: {verdict}, since it has unseeded random nodes")
        return
    tally.models.add(model.name)
    if source.name in DEFECTS.get(model.name, ()):
        tally.judge("real defects", model.name, model.name, workload, terms, measured.outputs)
        return
    tally.judge("healthy", source.name, model.name, workload, terms, measured.outputs)
    if is_huge(measured.outputs):
        return  # a dozen faulty copies would not fit in memory
    for fault, broken in accuracy_faults.planted(workload, measured.outputs, "optimised"):
        tally.judge("faults", fault, f"{model.name} on {source.name}", workload, terms, broken)


@click.command(help=__doc__)
@click.argument("models", nargs=-1, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "--source", "names", multiple=True, type=click.Choice(list(SOURCES)), default=list(SOURCES)
)
@click.option("--keep", type=click.Path(path_type=Path), help="The folder for collected outputs.")
@click.option("--only", multiple=True, metavar="NAME", help="Only this model. Repeats.")
@click.option("--timeout", default=600, help="The seconds that one launch may take.")
def main(models, names, keep, only, timeout):
    paths = [
        path for path in (*libraries.public_models(), *models) if path.stem in only or not only
    ]
    keep, tally, found = (
        keep or cache_dir("onnx-benchmark"),
        Tally(verbose=True),
        list(cases(paths)),
    )
    for source in map(SOURCES.get, names):
        accuracy_outputs.collect(found, keep, source, timeout, runtime_of(source))
        for model, workload in found:
            judge(tally, model, workload, source, accuracy_outputs.measurement(keep, model, source))
    print(f"{len(tally.models)} models")
    tally.show()
    sys.exit(not tally.meets_targets())


def runtime_of(source):
    runtime = runtime_around(source.library())
    return replace(runtime, gpu=File.at(libraries.webgpu_plugin()))


if __name__ == "__main__":
    main()
