"""Real outputs of healthy kernels, for the accuracy benchmark. Slow to get, so kept."""

import pickle
from contextlib import contextmanager
from dataclasses import dataclass, replace

from farm import devices
from farm.measuring.held_device import HeldDevice
from farm.models import workloads
from farm.records.cases import Case, CaseKey
from farm.records.delegates import BUILT_IN
from farm.records.errors import FarmError
from farm.records.files import File, write_atomically
from farm.records.launches import Sizing
from farm.records.models import InputSet, Model
from farm.records.runtimes import Runner
from farm.records.suites import Suite
from tests import libraries
from tests.lab import Lab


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
    *(Source("cortex-a76", d, libraries.classic_arm64) for d in ("cpu", "xnnpack", "xnnpack-fp16")),
    *(Source("cortex-a53", d, libraries.litert_arm64) for d in ("cpu", "xnnpack")),
    *(Source("tflite-2.9", d, libraries.old_host) for d in ("cpu", "xnnpack")),
    *(Source("vulkan", d, libraries.litert_host) for d in ("gpu", "gpu-fp16")),
)


def cases(paths, folder):
    """Each model's first call, smallest first, on the inputs that its kept outputs belong to."""
    for path in sorted(paths, key=lambda path: path.stat().st_size):
        model = Model(path.stem, File.at(path))
        kept = _path(folder, model, "inputs")
        if not kept.exists():
            _keep(kept, workloads.workload(model, workloads.calls(model)[0], InputSet()).call)
        call = pickle.loads(kept.read_bytes())
        yield model, workloads.of_samples(model.path, call.signature, call.samples)


def measurement(folder, model, source):
    """None if it has not been collected."""
    kept = _path(folder, model, source.name)
    return pickle.loads(kept.read_bytes()) if kept.exists() else None


def collect(paths, folder, source):
    """One accuracy launch for each model that has none yet."""
    missing = [pair for pair in cases(paths, folder) if not measurement(folder, pair[0], source)]
    if not missing:
        return
    runtime, delegate = libraries.runtime(source.library()), BUILT_IN[source.delegate]
    if delegate.kind == "gpu":
        delegate = replace(delegate, env=libraries.software_vulkan())
    suite = Suite("accuracy", (), measure=Sizing(timeout_s=1800))

    def launch_all(serial):
        with HeldDevice(devices.find([serial])[0], suite) as bench:
            for model, workload in missing:
                key = CaseKey(model.name, serial, delegate.name)
                case = Case(key, model, InputSet(), delegate, Runner(), runtime)
                found = bench.launch(case, workload, "accuracy").measurement
                if found.status == "not-run":
                    raise FarmError(f"{source.name}: {found.message}")
                _keep(_path(folder, model, source.name), found)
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


def _path(folder, model, what):
    return folder / f"{model.name}-{model.path.sha256[:12]}" / what


def _keep(path, value):
    write_atomically(path, [pickle.dumps(value)])
