"""Importing this does the work that every start of `farm run` would do again."""

import gc
from importlib import import_module
from pkgutil import walk_packages

from farm.records.cases import Case
from farm.records.devices import DeviceInfo
from farm.records.findings import Assessment
from farm.records.launches import Launch
from farm.records.results import Result
from farm.records.suites import Suite
from farm.records.tensors import TensorSpec
from farm.store import encoding
from farm.suite import loading

for name in ("cli", "devices", "models.inputs", "reports", "suite", "workflows.run"):
    for module in walk_packages(import_module(f"farm.{name}").__path__, f"farm.{name}."):
        import_module(module.name)
for name in ("models.tflite.description", "runners.native", "workflows.data.prune"):
    import_module(f"farm.{name}")
import_module("scipy.special")
import_module("benchmarks.faults")

loading._suite_adapter()
for kind in (Assessment, Case, DeviceInfo, Launch, Result, Suite, TensorSpec):
    encoding._adapter(kind)
gc.freeze()
