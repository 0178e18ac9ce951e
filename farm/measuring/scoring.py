"""Scores a case on its data set: on the device, through its delegate, a batch at a time."""

import hashlib
import tempfile
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from farm.measuring import planning
from farm.measuring.held_device import HeldDevice
from farm.models import reference
from farm.models.cache import remembered
from farm.models.datasets import diagnosis
from farm.models.datasets.binding import Binding
from farm.models.datasets.samples import Samples
from farm.quality import scores as quality
from farm.quality.scorer import Decision
from farm.quality.scores import Scores
from farm.records.cases import Case
from farm.records.datasets import Dataset, Diagnosis, SampleChanges, Scoring
from farm.records.delegates import BUILT_IN
from farm.records.errors import DeviceFull, FarmError
from farm.records.files import File, cache_dir
from farm.records.fingerprints import fingerprint
from farm.records.launches import Measurement
from farm.records.models import InputSet, Workload
from farm.records.runtimes import Runner
from farm.runners import adapter
from farm.store import Store, files, results, scores

_VERSION = 1  # Raise it when a change makes stored decisions wrong.
_BATCH_BYTES = 48 << 20  # of inputs and outputs together
_BATCH_SAMPLES = 1024
_BATCH_S = 30.0
_DESKTOP_SAMPLES = 64  # in one child process


class CaseScorer:
    """The scoring of one case. Methods raise a FarmError for a fault of the farm."""

    def __init__(self, held: HeldDevice, store: Store, case: Case, accuracy: Measurement) -> None:
        """`accuracy` is the case's launch for accuracy, which tells how large a batch can be."""
        self._held, self._store, self._case, self._accuracy = held, store, case, accuracy
        self.binding = _bound(store, case)
        self._key, self._reused = self._storage_key(), 0

    def on_device(self, alone: bool) -> Scores | Measurement:
        """The scores, or the launch that failed. What is already stored is not measured again.

        Without labels, a case that is `alone` has only the desktop to agree with.
        """
        decisions = scores.stored(self._store, self._key)
        self._reused, total = len(decisions), len(self.binding.samples)
        size = self._batch_size()
        try:
            while len(decisions) < total:
                try:
                    if failure := self._extend(decisions, size):
                        return failure
                except DeviceFull:
                    if size == 1:
                        raise
                    size //= 2
        finally:
            self._held.progress.scoring(self._held.info, "", total, total)
        found = _summed_up(self.binding, self._key, decisions)
        if self.binding.dataset.agree_with:
            return found.against(
                _on_desktop(self._store, self._case, self._on_desktop_until), "named model"
            )
        if alone and not found.totals.scores:
            return found.against(
                _on_desktop(self._store, self._case, self._on_desktop_until), "desktop"
            )
        return found

    def described(self, found: Scores) -> Scoring:
        """What a result says of its scoring. It needs no device."""
        binding = self.binding
        notes = (binding.reading.note,) if binding.reading.note else ()
        told = Scoring(binding.dataset.name, len(binding.samples), self._key, self._reused)
        told = replace(told, counterpart=found.counterpart, notes=notes)
        if not quality.is_near_chance(binding.scorer, quality.main_percent(found.totals)):
            return told
        try:
            cause = diagnosis.diagnose(binding, partial(_bound, self._store, self._case))
        except FarmError:
            cause = Diagnosis("untried")
        return replace(told, near_chance=cause)

    def _on_desktop_until(self, done: int) -> None:
        self._held.device.pause()
        total = len(self.binding.samples)
        self._held.progress.scoring(self._held.info, "on the desktop", done, total)

    def _storage_key(self) -> str:
        """All that the decisions depend on: the files, the data, and the device with its build."""
        case, device, ran = self._case, self._held.info, self._accuracy.delegation
        # Of an input set, only the settings of its tensors apply to a data set's samples.
        plain = replace(case, inputs=InputSet(tensors=case.inputs.tensors))
        parts = (
            *(
                _VERSION,
                fingerprint(plain),
                self.binding.workload.call.signature,
                case.key.signature,
            ),
            *(case.model.task, self.binding.scorer.classes.targets, ran and ran.took_any),
            *(device.id, device.build, adapter(case.runner.kind).binary(case, device).sha256),
        )
        return hashlib.sha256(repr(parts).encode()).hexdigest()

    def _batch_size(self) -> int:
        """A power of two, so that another run sends the batches that the phone already has."""
        tensors = (*self.binding.feeder.inputs(0), *self._accuracy.outputs[0])
        most = min(_BATCH_SAMPLES, _BATCH_BYTES / max(sum(t.data.nbytes for t in tensors), 1))
        if self._accuracy.first_ns:
            limit_s = min(_BATCH_S, self._held.suite.measure.timeout_s / 4)
            most = min(most, limit_s * 1e9 / self._accuracy.first_ns)
        return 1 << max(int(most).bit_length() - 1, 0)

    def _extend(self, decisions: list[Decision], size: int) -> Measurement | None:
        """Add the decisions on the remaining samples. Returns the launch that failed, if any."""
        binding, held, total = self.binding, self._held, len(self.binding.samples)
        title = f"{self._case.key.title} on {self._case.key.delegate}"
        with closing(self._batches(len(decisions), size)) as batches:
            for batch in batches:
                start, inputs = len(decisions), batch.call.samples
                held.progress.scoring(held.info, title, start, total)
                found = held.launch(self._case, batch, "accuracy").measurement
                chosen = range(start, start + len(inputs))
                if failure := self._failure(found, chosen):
                    return failure
                made = list(map(binding.scorer.decide, chosen, inputs, found.outputs))
                scores.add(self._store, self._key, start, made)
                decisions += made
        return None

    def _failure(self, found: Measurement, chosen: range) -> Measurement | None:
        first, last = (self.binding.samples.name(at) for at in (chosen[0], chosen[-1]))
        where = f"That was on the data set's samples from {first} to {last}."
        if found.status != "ok":
            return replace(found, message=f"{found.message} {where}".strip())
        if len(found.outputs) != len(chosen):
            reason = found.no_outputs or f"The runner gave {len(found.outputs)} outputs."
            return Measurement("not-run", f"{reason} {where}")
        usual, ran = self._accuracy.delegation, found.delegation
        if usual and ran and usual.took_any != ran.took_any:
            return Measurement("not-run", f"The delegate ran in only some of the launches. {where}")
        return None

    def _batches(self, start: int, size: int) -> Generator[Workload, None, None]:
        """Each is made while the device runs the one before. Its file is gone after its turn."""
        total = len(self.binding.samples)
        with (
            tempfile.TemporaryDirectory(dir=cache_dir("files"), prefix=".batches-") as folder,
            ThreadPoolExecutor(1, "batches") as pool,
        ):

            def begin(at: int) -> Callable[[], Workload]:
                chosen = range(at, min(at + size, total))
                return pool.submit(self._batch, chosen, Path(folder) / str(at)).result

            coming = begin(start)
            for at in range(start, total, size):
                batch = coming()
                if at + size < total:
                    coming = begin(at + size)
                yield batch
                (Path(folder) / str(at)).unlink()

    def _batch(self, chosen: range, path: Path) -> Workload:
        samples, digest = tuple(map(self.binding.feeder.inputs, chosen)), hashlib.sha256()
        with path.open("wb") as stream:
            for tensor in (tensor for sample in samples for tensor in sample):
                digest.update(content := tensor.to_bytes())
                stream.write(content)
            packed = File("samples", digest.hexdigest(), stream.tell(), path)
        usual = self.binding.workload
        call = replace(usual.call, samples=samples, packed=packed)
        return replace(usual, model=self._case.model.path, call=call, inputs_sha256=packed.sha256)


def stored(store: Store, result_id: int) -> Scores | None:
    """The scores of an earlier result, if its decisions and its files are still there."""
    case, scoring = results.case(store, result_id), results.get(store, result_id).scoring
    if not (case and scoring):
        return None
    decisions = scores.stored(store, scoring.key)
    if len(decisions) < scoring.samples:
        return None
    try:
        files.restore(store, case)
        found = _summed_up(_bound(store, case), scoring.key, decisions)
        if scoring.counterpart is None:
            return found
        return found.against(_on_desktop(store, case, lambda done: None), scoring.counterpart)
    except FarmError:
        return None


def changes(base: Scores, head: Scores, samples: Samples) -> SampleChanges | None:
    """Where the head lost, with a thumbnail of each sample that is shown."""
    found = quality.changes(base, head, samples.name)
    if found is None:
        return None
    flipped = (replace(one, thumbnail=samples.thumbnail(one.index)) for one in found.flipped)
    return replace(found, flipped=tuple(flipped))


def _on_desktop(store: Store, case: Case, report: Callable[[int], None]) -> Scores:
    """The decisions of the data set's `agree_with`, or else of the case's own model."""
    if case.model.dataset and case.model.dataset.agree_with:
        case = planning.as_counterpart(case)
    binding = _bound(store, case)
    plain = replace(case, delegate=BUILT_IN["cpu"], runner=Runner(), runtime=None)
    subject = fingerprint(plain), case.key.signature, case.model.task
    key = ("decisions", _VERSION, reference.identity(binding.workload), subject)
    total, decisions = len(binding.samples), []
    for start in range(0, total, _DESKTOP_SAMPLES):
        report(start)
        chosen = range(start, min(start + _DESKTOP_SAMPLES, total))
        compute = partial(binding.on_desktop, chosen, keep=False)
        found = remembered((key, chosen), compute, lambda one: not isinstance(one, str))
        if isinstance(found, str):
            raise FarmError(f"The desktop cannot run the model to agree with. {found}")
        decisions += found
    report(total)
    return _summed_up(binding, repr(key), decisions)


def _bound(store: Store, case: Case, dataset: Dataset | None = None) -> Binding:
    case = replace(case, model=replace(case.model, dataset=dataset)) if dataset else case
    return planning.binding(case, partial(files.restore, store))


def _summed_up(binding: Binding, key: str, decisions: list[Decision]) -> Scores:
    """The totals are remembered, since those of a detector take many seconds."""
    digest = hashlib.sha256(key.encode())
    for decision in decisions:
        digest.update(decision.tobytes())
    compute = partial(binding.scorer.totals, range(len(decisions)), decisions)
    totals = remembered(("totals", digest.hexdigest()), compute)
    return Scores(binding.dataset.path.sha256, binding.scorer, decisions, totals)
