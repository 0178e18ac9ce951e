"""Launches the real runner on the host, as a run would."""

from functools import cache
from itertools import chain

import numpy as np

from farm import devices
from farm.models import reference, workloads
from farm.records.cases import Case, CaseKey
from farm.records.delegates import BUILT_IN
from farm.records.devices import Steady
from farm.records.launches import Measurement, Sizing
from farm.records.models import InputSet, Model
from farm.records.runtimes import Runner
from farm.runners import native
from tests import builders

QUICK = Sizing(iterations=3, warmup_s=0.001, timeout_s=120)


def case_of(workload, runtime, delegate="cpu", runner=None):
    """`delegate` is a Delegate or a built-in one's name."""
    delegate = BUILT_IN[delegate] if isinstance(delegate, str) else delegate
    key, model = CaseKey("model", "host", delegate.name), Model("model", workload.model)
    return Case(key, model, InputSet(), delegate, Runner(path=runner), runtime)


@cache  # a host hashes each library that it has not seen
def _host():
    return devices.find(["host"])[0]


def execute(case, workload, kind="accuracy", sizing=QUICK, edit=lambda command: command):
    host = _host()
    with host.hold(Steady()):
        return host.execute(edit(native.command(case, workload, kind, sizing, host.info)))


def launch(workload, runtime, delegate="cpu", kind="accuracy", sizing=QUICK, runner=None):
    case = case_of(workload, runtime, delegate, runner)
    refusal = native.command(case, workload, kind, sizing, _host().info)
    if isinstance(refusal, Measurement):
        return refusal
    return native.read(case, workload, kind, execute(case, workload, kind, sizing))


def workload_of(content, signature="", inputs=InputSet(), **settings):
    return workloads.workload(builders.model(content, "model", **settings), signature, inputs)


def assert_same_outputs(measurement, workload, tolerance=1e-5):
    """Names, types, shapes, quantisation and values, against the Python interpreter's."""
    assert measurement.status == "ok", f"{measurement.message}\n{measurement.log}"
    desktop = reference.run(workload, "builtin")
    assert len(measurement.outputs) == len(desktop.outputs) > 0, desktop.failure
    for got, wanted in zip(chain(*measurement.outputs), chain(*desktop.outputs), strict=True):
        assert got.spec == wanted.spec
        if got.dtype == "string":
            assert got.data.tolist() == wanted.data.tolist()
        else:
            np.testing.assert_allclose(got.data.astype(float), wanted.data, tolerance, tolerance)
