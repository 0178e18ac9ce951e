"""Runs an adapter on the host, with a script in the place of its program."""

from farm import devices
from farm.measuring.held_device import HeldDevice
from farm.models import workloads
from farm.records.cases import Case, CaseKey
from farm.records.delegates import BUILT_IN
from farm.records.files import File
from farm.records.launches import Sizing
from farm.records.models import InputSet
from farm.records.runtimes import Runner
from farm.records.suites import Suite


def launch(program, script, model, kind="timed", delegate="cpu", flags=(), **sizing):
    """The case, its workload and the measurement. The script is not executable, like a download."""
    delegate = BUILT_IN[delegate] if isinstance(delegate, str) else delegate
    runner = Runner(program, File.of(program, f"#!/bin/sh\n{script}\n".encode()), flags)
    inputs = InputSet(samples=2)
    case = Case(CaseKey(model.name, "host", delegate.name), model, inputs, delegate, runner, None)
    workload = workloads.first_frames(workloads.workload(model, workloads.calls(model)[-1], inputs))
    (host,) = devices.find(["host"])
    with HeldDevice(host, Suite("test", (model,), measure=Sizing(**sizing))) as bench:
        return case, workload, bench.launch(case, workload, kind).measurement


def replaying(log):
    """A script that only prints `log`."""
    return f"cat <<'END'\n{log}\nEND"
