"""Launches the real runner on the host, as a bench would."""

from farm import devices
from farm.records.cases import Case, CaseKey
from farm.records.delegates import BUILT_IN
from farm.records.devices import Steady
from farm.records.launches import Sizing
from farm.records.models import InputSet, Model
from farm.records.runtimes import Runner
from farm.runners import native

QUICK = Sizing(iterations=3, warmup_s=0.001, timeout_s=120)


def case_of(workload, runtime, delegate="cpu", runner=None):
    """`delegate` is a Delegate or a built-in one's name."""
    delegate = BUILT_IN[delegate] if isinstance(delegate, str) else delegate
    key, model = CaseKey("model", "host", delegate.name), Model("model", workload.model)
    return Case(key, model, InputSet(), delegate, Runner(path=runner), runtime)


def execute(case, workload, kind="accuracy", sizing=QUICK, edit=lambda command: command):
    (host,) = devices.find(["host"])
    with host.hold(Steady()):
        return host.execute(edit(native.command(case, workload, kind, sizing, host.info)))


def launch(workload, runtime, delegate="cpu", kind="accuracy", sizing=QUICK, runner=None):
    case = case_of(workload, runtime, delegate, runner)
    return native.read(case, workload, kind, execute(case, workload, kind, sizing))
