"""Real outputs of healthy kernels, for the accuracy benchmark. Slow to get, so they are kept."""

import pickle
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from farm import devices
from farm.measuring.held_device import HeldDevice
from farm.models import reference, workloads
from farm.models.description import describe
from farm.records.cases import Case, CaseKey
from farm.records.delegates import BUILT_IN
from farm.records.errors import FarmError
from farm.records.files import File, write_atomically
from farm.records.launches import Sizing
from farm.records.models import Input, InputSet, Model
from farm.records.runtimes import Runner
from farm.records.suites import Suite
from tests import libraries
from tests.lab import Lab

SAMPLES = 3  # of each kind: generated, and photos
_OPEN_SIDE = 96  # for a model that takes pictures of any size


@dataclass(frozen=True)
class Source:
    """A delegate of a real runtime, on the host or on an emulated arm64 processor."""

    place: str
    delegate: str
    library: object

    @property
    def name(self):
        return f"{self.place} {self.delegate}"


SOURCES = (
    *(Source("tflite-2.9", d, libraries.old_host) for d in ("cpu", "xnnpack")),
    *(Source("vulkan", d, libraries.litert_host) for d in ("gpu", "gpu-fp16")),
    *(Source("cortex-a76", d, libraries.classic_arm64) for d in ("xnnpack-fp16", "cpu")),
)


def cases(paths, photos, folder):
    """Each model's first call, smallest first, on the inputs that its kept outputs belong to.

    The first three samples are generated. A model that takes a picture has three photos after them.
    """
    for path in sorted(paths, key=lambda path: path.stat().st_size):
        model = Model(path.stem, File.at(path))
        kept = path_of(folder, model, "inputs")
        if not kept.exists():
            keep(kept, _call(model, photos))
        call = pickle.loads(kept.read_bytes())
        yield model, workloads.of_samples(model.path, call.signature, call.samples)


def _call(model, photos):
    key = workloads.calls(model)[0]
    call = workloads.workload(model, key, InputSet(samples=SAMPLES)).call
    port, *others = describe(model.path).signature(call.signature).inputs or (None,)
    if port is None or others or len(port.spec.shape) != 4 or port.spec.shape[3] not in (1, 3):
        return call
    shape = (1, _OPEN_SIDE, _OPEN_SIDE, port.spec.shape[3]) if 1 in port.dynamic_axes else None
    if shape is None and port.spec.shape[1] != port.spec.shape[2]:
        return call  # a spectrogram
    first = int(model.path.sha256, 16) % len(photos)
    files = tuple(map(File.at, (photos * SAMPLES)[first : first + SAMPLES]))
    generated, real = (
        workloads.workload(model, key, InputSet(tensors={port.name: one}, samples=SAMPLES)).call
        for one in (Input(shape=shape), Input(files, shape=shape))
    )
    return replace(generated, samples=generated.samples + real.samples)


def measurement(folder, model, source):
    """None if it has not been collected."""
    kept = path_of(folder, model, source.name)
    return pickle.loads(kept.read_bytes()) if kept.exists() else None


def collect(cases, folder, source, timeout_s, runtime=None):
    """One accuracy launch for each model that has none yet."""
    missing = [pair for pair in cases if not path_of(folder, pair[0], source.name).exists()]
    if not missing:
        return
    runtime, delegate = runtime or libraries.runtime(source.library()), BUILT_IN[source.delegate]
    if delegate.kind == "gpu":
        delegate = replace(delegate, env=libraries.software_vulkan())
    suite = Suite("accuracy", (), measure=Sizing(timeout_s=timeout_s))

    def launch_all(serial):
        with HeldDevice(devices.find([serial])[0], suite) as held:
            for model, workload in missing:
                key = CaseKey(model.name, serial, delegate.name)
                case = Case(key, model, InputSet(), delegate, Runner(), runtime)
                found = held.launch(case, workload, "accuracy").measurement
                if found.status == "not-run":
                    raise FarmError(f"{source.name}: {found.message}")
                keep(path_of(folder, model, source.name), found)
                print(f"{source.name}: {model.name} {found.status}", flush=True)

    with _place(source.place) as run:
        run(launch_all)


@contextmanager
def _place(name):
    """Gives a function that calls another with the device's serial, inside the lab if need be."""
    if not name.startswith("cortex"):
        yield lambda function: function("host")
        return
    with Lab() as lab:
        phone = lab.add("arm64-v8a", cpu=name)
        yield lambda function: lab.call(lambda: function(phone.serial))


def path_of(folder, model, what):
    return folder / f"{model.name}-{model.path.sha256[:12]}" / what


def keep(path, value):
    write_atomically(path, [pickle.dumps(value)])


def with_noise(workload):
    """The desktop's outputs with 1% of the pixels one step higher, for a quantised model.

    That stands in for another vendor's rounding. Empty if the model takes no 8-bit values.
    """
    random = np.random.default_rng(7)

    def nudged(tensor):
        data = tensor.data
        if data.dtype not in (np.uint8, np.int8):
            return tensor
        chosen = (random.random(data.shape) < 0.01) & (data < np.iinfo(data.dtype).max)
        return replace(tensor, data=data + chosen.astype(data.dtype))

    samples = [tuple(map(nudged, sample)) for sample in workload.call.samples]
    changed = workloads.with_samples(workload, samples)
    return reference.run(changed).outputs if changed.inputs_sha256 != workload.inputs_sha256 else ()
