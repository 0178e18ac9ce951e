"""One case on its way from launches to a stored result."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import numpy as np

from farm.measuring import device_states, judging, memory, metrics, streams, sustained
from farm.measuring.held_device import HeldDevice, not_run_for
from farm.models import formats, workloads
from farm.records.cases import Case
from farm.records.delegates import Delegation
from farm.records.errors import FarmError, StoreError, Unsteady
from farm.records.launches import Launch, LaunchKind, Measurement
from farm.records.models import Workload
from farm.records.results import NotRun, Provenance, Result
from farm.records.tensors import Sample, Tensor
from farm.runners import adapter
from farm.store import Store, files, launches, results, tensors

if TYPE_CHECKING:
    from farm.measuring.scoring import CaseScorer
    from farm.quality.scores import Scores

# Each comes after a wait for a steady device, so this many mean that the case itself overheats it.
_MOST_DISCARDED_IN_A_ROW = 5


class Trial:
    """Call `start`, then `time` and `score` as wanted, then `finish`, which needs no device.

    Each launch is stored as it ends, and the timed ones of an interrupted trial count again.
    A fault of the model or of the device raises nothing: it ends the trial and is in the result.
    """

    def __init__(self, held: HeldDevice, store: Store, result: Result, case: Case) -> None:
        self.held, self.store, self.case = held, store, case
        self._planned = Result(result.key, side=result.side, id=result.id, run=result.run)
        self._device = held.info
        self.launches = launches.of_result(store, result.id)
        valid = (launch for launch in self.launches if launch.valid)
        self._by_state = device_states.StateGroups(held.suite.steady, valid)
        self.timed = self._by_state.largest  # the launches that count
        self._workload: Workload | None = None
        self._on_device: Workload | None = None
        self._accuracy: Measurement | None = None
        self._profiled: Measurement | None = None
        self._failure: Measurement | None = None
        self.scorer: CaseScorer | None = None
        self.scores: Scores | None = None
        self.fault: FarmError | None = None  # the farm's, so the case is worth another try

    @property
    def alive(self) -> bool:
        return not (self.case.problem or self._failure or self.fault)

    @property
    def launches_wanted(self) -> int:
        return self.held.suite.sizing(self.case.model).launches_for(self.case.key.usage)

    @property
    def outputs(self) -> tuple[Sample, ...]:
        return self._accuracy.outputs if self._accuracy else ()

    @property
    def has_dataset(self) -> bool:
        return self.case.model.dataset is not None

    @property
    def exact_metrics(self) -> dict[str, float]:
        return metrics.of_case(self.case, self._delegation)

    def start(self, profile: bool = True) -> None:
        """The launch for accuracy, and the profiled one."""
        if launch := self._launch("accuracy"):
            self._accuracy = launch.measurement
        wanted = profile and self.held.suite.measure.profile
        offered = "profiled" in adapter(self.case.runner.kind).ABILITIES.launches
        if wanted and offered and (launch := self._launch("profiled")):
            self._profiled = launch.measurement

    def time(self) -> Launch | None:
        """One more valid timed launch, or None if the trial has ended."""
        for _ in range(_MOST_DISCARDED_IN_A_ROW):
            launch = self._launch("sustained" if self.case.key.usage.sustain_s else "timed")
            if launch is None or launch.valid:
                return launch
        assert launch
        self.fault = Unsteady(
            f"{self._device.serial}: {_MOST_DISCARDED_IN_A_ROW} launches in a row were left out, "
            f"the last because {launch.discarded}. Cool the phone better, or shorten the launches."
        )
        return None

    def score(self, alone: bool = True) -> None:
        """Score the case on its data set, once. `alone`: there is no base to agree with."""
        if self.scorer or not (self.case.model.dataset and self.alive and self._accuracy):
            return
        from farm.measuring.scoring import CaseScorer

        try:
            if not self.outputs:
                raise FarmError(f"The data set cannot be scored. {self._accuracy.no_outputs}")
            self.scorer = CaseScorer(self.held, self.store, self.case, self._accuracy)
            found = self.scorer.on_device(alone)
        except StoreError:
            raise
        except FarmError as error:
            self.fault = error
        else:
            if isinstance(found, Measurement):
                self._failure = found
            else:
                self.scores = found

    def outputs_for(self, samples: Sequence[Sample]) -> tuple[Sample, ...]:
        """The device's outputs for other inputs than the case's, or none if that launch fails."""
        assert self._on_device
        other = workloads.with_samples(self._on_device, samples)
        return self.held.launch(self.case, other, "accuracy").measurement.outputs

    def conclude(self) -> Result:
        """Judge the outputs and sum the launches up. Stores the tensors, but not the result."""
        valid = {id(launch): at for at, launch in enumerate(self.launches) if launch.valid}
        if len(valid) > len(self.timed):
            counted = {valid[id(launch)] for launch in self.timed}
            launches.count_only(self.store, self._planned.id, counted, valid.values())
        result = replace(self._summed_up(), provenance=self._provenance())
        with memory.room_for(*self.outputs):
            result = self._with_accuracy(result)
        return self._with_scores(result)

    def finish(self) -> Result:
        """Conclude, and store the result without an assessment."""
        result = self.conclude()
        results.save(self.store, result)
        return result

    def _launch(self, kind: LaunchKind) -> Launch | None:
        """None if the trial has ended, before or by this launch."""
        if not self.alive:
            return None
        self.held.progress.doing(self._device, f"{self.case.key.title} on {self.case.key.delegate}")
        try:
            if self._on_device is None:
                files.restore(self.store, self.case)
                self._workload = streams.workload(self.case)
                self._on_device = replace(self._workload, model=self.case.model.path)
            launch = self.held.launch(self.case, self._on_device, kind, self.launches, self._keep)
        except StoreError:
            raise
        except FarmError as error:
            self.fault = error
            return None
        self._keep(launch)
        # Nobody ships the profiler, so what goes wrong only under it is not a finding.
        if launch.measurement.status != "ok" and kind != "profiled":
            self._failure = launch.measurement
            return None
        return launch

    def _keep(self, launch: Launch) -> None:
        launches.add(self.store, self._planned.id, len(self.launches), launch)
        self.launches.append(launch)
        if launch.valid:
            self._by_state.add(launch)
            self.timed = self._by_state.largest

    @property
    def device_state(self) -> str:
        return device_states.label(self.timed[0], self.held.suite.steady) if self.timed else ""

    @property
    def _sources(self) -> list[Measurement]:
        """The launches that can tell what ran the model."""
        first = [launch.measurement for launch in self.timed[:1]]
        return [one for one in (self._accuracy, *first, self._failure) if one]

    @property
    def _delegation(self) -> Delegation | None:
        return next((one.delegation for one in self._sources if one.delegation), None)

    def _summed_up(self) -> Result:
        result = replace(self._planned, launches=len(self.timed), notes=self._notes())
        if self.fault:
            return replace(result, not_run=not_run_for(self.fault))
        if self.case.problem:
            reason = NotRun("unusable", self.case.problem)
            return replace(result, measured_at=datetime.now(UTC), not_run=reason)
        failure, sources = self._failure, self._sources
        log = (failure or sources[0]).log if sources else ""
        result = replace(result, delegation=self._delegation, log=log)
        if failure:
            result = replace(result, stage=failure.stage, signal=failure.signal)
        if failure and failure.status == "not-run":
            return replace(result, not_run=NotRun("fault", failure.message))
        if not (failure or self.timed):
            return replace(result, not_run=NotRun("fault", "No time was left for a timed launch."))
        result = replace(result, measured_at=datetime.now(UTC))
        if failure:
            refused = self._workload if failure.status in ("unsupported", "crashed") else None
            advice = workloads.shape_advice(refused) if refused else ""
            message = f"{failure.message} {advice}".strip()
            return replace(result, status=failure.status, message=message)
        found = [launch.measurement for launch in self.timed]
        result = self._with_status(result, found)
        return replace(
            result,
            metrics=metrics.summarise(self.timed, metrics.of_case(self.case, result.delegation)),
            mean_only=any(one.mean_only for one in found),
            profile=self._profiled.profile if self._profiled else (),
        )

    def _with_status(self, result: Result, found: list[Measurement]) -> Result:
        """A delegate that took nothing in any one launch makes all the timings suspect."""
        for delegation in (result.delegation, *(one.delegation for one in found)):
            if delegation and not delegation.took_any:
                message = f"{self.case.key.delegate} ran no operator; {delegation.delegate} did."
                message = f"{message} {delegation.reason}".strip()
                return replace(result, status="fallback", message=message, delegation=delegation)
        if result.delegation and not result.delegation.revealed:
            message = (
                f"The runtime does not reveal whether {self.case.key.delegate} ran the model, so "
                "these may be the CPU's figures. Compare them with those of `cpu`."
            )
            return replace(result, status="undisclosed", message=message)
        return replace(result, status="ok")

    def _notes(self) -> tuple[str, ...]:
        counted = [*(launch for launch in self.launches if not launch.valid), *self.timed]
        notes = [note for launch in counted for note in launch.measurement.notes]
        notes += sustained.notes(self.timed, self.case.key.usage)
        if others := len(self.launches) - len(counted):
            notes.append(f"Launches left out because the device was in another state: {others}.")
        if reasons := [launch.discarded for launch in self.launches if launch.discarded]:
            notes.append(f"Launches left out and repeated: {len(reasons)} ({reasons[-1]}).")
        if self._profiled and self._profiled.status != "ok":
            notes.append(f"There is no operator profile: {self._profiled.message}")
        return tuple(dict.fromkeys(notes))

    def _provenance(self) -> Provenance:
        case, sources = self.case, self._sources
        known = Provenance(model_sha256=case.model.path.sha256, build=self._device.build)
        if self._workload is None:
            return known
        binary = adapter(case.runner.kind).binary(case, self._device)
        files.keep(self.store, binary)
        return replace(
            known,
            device_state=self.device_state,
            runner_sha256=binary.sha256,
            method="use_xnnpack" if case.delegate.leaves_to_xnnpack else "",
            inputs_sha256=self._workload.inputs_sha256,
            runtime_sha256=case.runtime_sha256,
            runtime_name=case.runtime.name if case.runtime else "",
            runtime_version=next(filter(None, (one.runtime_version for one in sources)), ""),
            api=next(filter(None, (one.api for one in sources)), ""),
        )

    def _with_scores(self, result: Result) -> Result:
        if not (self.scorer and self.scores and result.metrics):
            return result
        scoring = self.scorer.described(self.scores)
        return replace(result, metrics=result.metrics | self.scores.estimates, scoring=scoring)

    def _with_accuracy(self, result: Result) -> Result:
        if not (self._accuracy and self._workload):
            return result
        judgement = judging.judge(self.case, self._workload, self._accuracy)
        written = self._accuracy.collected.items()
        collected = tuple(Tensor(name, np.frombuffer(data, np.uint8)) for name, data in written)
        tensors.save(
            self.store,
            result.id,
            {
                "input": self._workload.call.samples,
                "device": self.outputs,
                "reference": judgement.reference,
                "collected": [collected],
            },
        )
        specs = tuple(tensor.spec for tensor in self.outputs[0]) if self.outputs else ()
        phone, notes = self._device, result.notes
        notes += formats.of(self._workload.model).reference_notes(self._workload)
        if judgement.accuracy.verdict == "mismatch" and not phone.is_host:
            notes += (f"Seen on {phone.model}, chip {phone.chip}, build {phone.build}.",)
        accuracy = streams.qualified(
            self.case, judgement.accuracy, judgement.reference, self.outputs
        )
        return replace(result, accuracy=accuracy, outputs=specs, notes=notes)
