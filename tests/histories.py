"""Nightly runs written straight into a store, with no device, and reviewed by the real code."""

import itertools
from collections import defaultdict
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from farm.policy import comparing
from farm.policy.assessing import Baseline, assess
from farm.policy.budgets import EarlierBudgets
from farm.policy.history import causes
from farm.records.accuracy import Accuracy
from farm.records.cases import Case, CaseKey
from farm.records.delegates import BUILT_IN, Delegation
from farm.records.devices import DeviceInfo
from farm.records.files import File
from farm.records.metrics import METRICS
from farm.records.models import InputSet, Model
from farm.records.runs import Run
from farm.records.runtimes import Runner, Runtime
from farm.records.suites import Suite
from farm.store import devices, incidents, latest, results, runs
from farm.workflows import case_rules
from farm.workflows.history import confirm
from farm.workflows.history import review as history
from farm.workflows.run import follow_up
from tests.results import changed


class Nights:
    """A farm whose files are named by their cost: a case takes `model * runtime * phone` ms."""

    def __init__(self, store, phones=("A",), models=("net",), shared=False):
        self.store, self.suite = store, Suite("nightly", ())
        self.models = dict.fromkeys(models, 10.0)
        self.runtime, self.signature, self.commit = 1.0, "", None
        self.more = lambda case: {}  # gives a case's other metrics
        self.phones = dict.fromkeys(phones, 1.0)
        self.build, self.shared, self.confirms = "build-1", shared, True
        self.now = datetime.now(UTC) - timedelta(days=200)

    def info(self, phone):
        return DeviceInfo(
            f"id-{phone}", phone, "android-arm64", build=self.build, simulated=self.shared
        )

    def case(self, model, phone):
        file = File.of(f"{model}.tflite", f"{self.models[model]} {model}".encode())
        runtime = Runtime("libruntime.so", File.of("libruntime.so", str(self.runtime).encode()))
        key = CaseKey(model, f"id-{phone}", "gpu", self.signature)
        return Case(key, Model(model, file), InputSet(), BUILT_IN["gpu"], Runner(), runtime)

    def latency_ms(self, case):
        model, runtime = (file.path.read_text() for file in (case.model.path, case.runtime.library))
        return float(model.split()[0]) * float(runtime) * self.phones[case.key.device[3:]]

    def measure(self, luck=1.0, only=None, **fields):
        """`luck` stretches tonight's times, but not those of a confirmation."""
        self.now += timedelta(days=1)
        devices.seen(self.store, map(self.info, self.phones))
        cases = [self.case(*pair) for pair in itertools.product(only or self.models, self.phones)]
        run = Run("nightly", self.suite.name, self.now, commit=self.commit)
        run, planned = runs.start(self.store, run, [(case, "head") for case in cases], self.suite)
        for result, case in zip(planned, cases, strict=True):
            measured = {
                "status": "ok",
                "measured_at": self.now + timedelta(minutes=1),
                "latency_ms": self.latency_ms(case) * luck,
                **self.more(case),
                "accuracy": Accuracy("match"),
                "model_sha256": case.model.path.sha256,
                "runtime_sha256": case.runtime_sha256,
                "build": self.build,
            }
            result = changed(result, **{**measured, **fields})
            rules = case_rules.on_device(self.store, self.suite, self.info(case.key.device[3:]))
            earlier = Baseline(
                budgets=EarlierBudgets(*latest.budgets_before(self.store, result.id))
            )
            results.save(
                self.store, replace(result, assessment=assess(result, rules(case.key), earlier))
            )
        return run.id

    def review(self, run_id):
        for phone in self.phones if self.confirms else ():
            found = defaultdict(tuple)
            for one in history.suspects(self.store, run_id, self.suite, self.info(phone)):
                if one.past or causes.is_smaller_share(one):
                    result_id = one.history.tonight.result_id
                    found[result_id] += (causes.confirm(one, ExactRerun(self, one)),)
                    incidents.save_confirmations(self.store, result_id, found[result_id])
        follow_up.conclude(self.store, run_id, self.suite)
        return runs.outcome(self.store, run_id)

    def run(self, nights=1, **fields):
        """The outcome of the last night."""
        return [self.review(self.measure(**fields)) for _ in range(nights)][-1]


class ExactRerun:
    """A device without noise."""

    def __init__(self, nights, suspicion):
        self.nights, self.suspicion = nights, suspicion
        self.old, self.new = confirm.cases_of(nights.store, suspicion)
        self.changed = confirm.changed(self.old, self.new)

    def metrics(self, parts):
        case = confirm.mixed(self.old, self.new, parts)
        return {"latency_ms": self.nights.latency_ms(case), **self.nights.more(case)}

    def compare(self, parts, metric):
        base, head, thresholds = (
            self.metrics([]),
            self.metrics(parts),
            self.suspicion.history.rules.thresholds,
        )
        return {
            name: comparing.of_pairs(
                METRICS[name], thresholds.get(name), [(base[name], head[name])] * 20, 1
            )[0]
            for name in head
        }

    def operators(self):
        return ()

    def values(self, parts, metric):
        return itertools.repeat(self.metrics(parts)[metric])

    def fails(self, parts, kind):
        return None

    def loses_delegation(self, compared):
        return confirm.loses_delegation(self.nights.store, self.suspicion, compared)


def delegated(count):
    return Delegation("gpu", True, count, 10)
