"""Why a case goes wrong on a device: the operator, and a small model that shows it."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

from farm.measuring import planning, streams
from farm.measuring.device_selection import choose_again, choose_devices
from farm.measuring.held_device import HeldDevice
from farm.measuring.progress import Progress
from farm.models import formats, workloads
from farm.models.description import describe
from farm.records.cases import Case
from farm.records.devices import DeviceInfo
from farm.records.errors import FarmError, StoreError, UsageError, nearest
from farm.records.explanations import Explanation
from farm.records.suites import Suite
from farm.store import Store, files, latest, results
from farm.workflows.explain import bundle, probes, search
from farm.workflows.explain.probes import CutCases, Probe

DEFAULT_OUT = Path(".farm/explain")

_SYMPTOMS = {"mismatch": "gives wrong outputs", "crashed": "crashes", "timeout": "hangs"}
_NO_CUT = (
    "No cut of the model does that, so the fault comes and goes, or needs the model's signature, "
    "its earlier steps or the suite's tolerances."
)


@dataclass(frozen=True)
class Explained:
    case: Case
    device: DeviceInfo
    explanation: Explanation


def explain(held: HeldDevice, case: Case, out_dir: Path) -> Explanation:
    """Runs the case and, if it goes wrong, searches it. Raises FarmError for the farm's faults."""
    if case.problem:
        return Explanation(case.problem, ran=False)
    held.progress.doing(held.info, f"{case.key.title} on {case.key.delegate}")
    whole = probes.run(held, case, streams.workload(case))
    if whole.outcome not in _SYMPTOMS:
        return _nothing(whole)
    if workloads.is_streamed(whole.workload):
        first = probes.run(held, case, workloads.first_frames(whole.workload))
        if first.outcome != whole.outcome:
            message = (
                f"{_symptom(whole)} The first frame alone does not show it, so it needs the state "
                "of the frames before, and a stream cannot be cut into operators."
            )
            return Explanation(message, launches=2, finding=whole.outcome)
        whole = first
    model = whole.workload.model
    signature = describe(model).signature(whole.workload.call.signature)
    cutter = None if case.source else formats.of(model).cutter(model, signature)
    if cutter is None:
        kind = "A model that is compiled for one chip" if case.source else "A model of this format"
        message = f"{_symptom(whole)} {kind} cannot be cut."
        return Explanation(message, launches=1, finding=whole.outcome)
    with tempfile.TemporaryDirectory(prefix="farm-explain-") as folder:
        return _search(held, whole, CutCases(case, whole.workload, cutter, Path(folder)), out_dir)


def explain_suite(
    suite: Suite, signature: str | None, out_dir: Path, progress: Progress
) -> list[Explained]:
    """Explains every case of a suite, or those of one signature or step. Nothing is stored."""
    chosen = choose_devices(suite, None)
    planned = planning.plan(suite, chosen.infos)
    if signature:
        names = [_call_name(case) for case in planned]
        if signature not in names:
            advice = nearest(signature, filter(None, names))
            raise UsageError(f"There is no signature or step {signature!r}. {advice}")
        planned = [case for case in planned if _call_name(case) == signature]
    found = []
    for device_id, cases in groupby(planned, lambda case: case.key.device):
        with HeldDevice(chosen.devices[device_id], suite, progress) as held:
            found += [Explained(case, held.info, explain(held, case, out_dir)) for case in cases]
    return found


def explain_result(
    store: Store, result_id: int, names: Sequence[str], out_dir: Path, progress: Progress
) -> list[Explained]:
    """Explains a stored result with its own files, on its own device or on those in `names`."""
    result = results.get(store, result_id)
    suite, chosen, cases = choose_again(store, result, names)
    found = []
    for moved in (case for case in cases if case.key.device in chosen.devices):
        device = chosen.devices[moved.key.device]
        with HeldDevice(device, suite, progress) as held:
            explanation = explain(held, moved, out_dir)
        if moved.key == result.key and explanation.finding and result.findings:
            results.save_explanation(store, result.id, explanation)
        found.append(Explained(moved, device.info, explanation))
    return found


def explain_new_mismatches(
    store: Store, run_id: int, held: HeldDevice, out_dir: Path = DEFAULT_OUT
) -> Iterator[None]:
    """Explains this device's mismatches that are new in this run. Yields before each."""
    before = latest.of_cases(store, before_run=run_id)
    for result in results.of_run(store, run_id, held.info.id):
        known = result.key in before and before[result.key].accuracy == "mismatch"
        if known or result.explanation or not (result.fails and result.has("mismatch")):
            continue
        if case := results.case(store, result.id):
            yield
            try:
                files.restore(store, case)
                explanation = explain(held, case, out_dir)
            except StoreError:
                raise
            except FarmError as error:  # the run's verdict stands without its explanation
                held.progress.note(f"{result.key.title} could not be explained: {error}")
                continue
            results.save_explanation(store, result.id, explanation)


def _call_name(case: Case) -> str | None:
    """The name of the case's signature or step, which the key leaves out for a lone signature."""
    return None if case.problem else case.key.signature or planning.workload(case).call.signature


def _nothing(whole: Probe) -> Explanation:
    if whole.judgement is None:
        message = f"There is no output to explain: it is {whole.outcome}. {whole.detail}"
        return Explanation(message.strip(), launches=1, ran=False)
    reason = "its outputs match the desktop's."
    if whole.outcome == "inconclusive":
        reason = f"it runs, and no output is known to be wrong. {whole.detail}"
    if whole.fell_back:
        reason += f" Note that {whole.case.key.delegate} ran no operator."
    return Explanation(
        f"There is nothing to explain: {reason}", launches=1, ran=not whole.fell_back
    )


def _symptom(probe: Probe) -> str:
    return f"It {_SYMPTOMS[probe.outcome]}. {probe.detail}".strip()


def _search(held: HeldDevice, whole: Probe, cuts: CutCases, out_dir: Path) -> Explanation:
    operators, launches = cuts.cutter.operators, 1
    failing: dict[tuple[int, int], Probe] = {}

    def fails(first: int, last: int) -> bool:
        nonlocal launches
        held.progress.doing(held.info, f"operators {operators[first]} to {operators[last]}")
        if (cut := cuts.case(operators[first : last + 1])) is None:
            return False
        launches += 1
        if probe := probes.failure(held, *cut, whole.outcome):
            failing[first, last] = probe
        return (first, last) in failing

    shortest = search.locate(len(operators), fails)
    cured = _fp32_cures(held, whole)
    if whole.case.delegate.fp16:
        launches += 1
    cure = {None: "", True: " In fp32 the model is right.", False: " fp32 does not cure it."}[cured]
    found = Explanation("", fp32_cures=cured, launches=launches, finding=whole.outcome)
    if shortest is None:
        return replace(found, message=f"{_symptom(whole)} {_NO_CUT}{cure}")
    probe = failing[shortest.first, shortest.blamed]
    first, index = operators[shortest.first], operators[shortest.blamed]
    kind = cuts.cutter.type_of(index)
    context = "on its own" if first == index else f"together with operators {first} to {index - 1}"
    named = f"{kind} {name!r}" if (name := cuts.cutter.name_of(index)) else kind
    message = f"Operator {index}, {named}, {_SYMPTOMS[whole.outcome]} {context}.{cure}"
    found = replace(
        found,
        message=message,
        detail=probe.detail,
        operator_index=index,
        operator_type=kind,
        window=(first, index),
    )
    return bundle.write(out_dir, whole.case, probe, found, held.info, held.suite.measure)


def _fp32_cures(held: HeldDevice, whole: Probe) -> bool | None:
    """Whether the whole model is right in fp32, or None if that cannot be told."""
    delegate = whole.case.delegate
    if not delegate.fp16:
        return None
    case = replace(whole.case, delegate=replace(delegate, fp16=False))
    probe = probes.run(held, case, whole.workload)
    if probe.outcome in _SYMPTOMS:
        return False
    return True if probe.outcome == "match" and not probe.fell_back else None
