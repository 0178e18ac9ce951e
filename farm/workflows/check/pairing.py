"""Two suites become a check's pairs of cases. Nothing here touches a device."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from itertools import product

from farm.measuring import planning
from farm.policy import rules
from farm.records.cases import MAIN_SIGNATURE, Case, CaseKey
from farm.records.delegates import BUILT_IN
from farm.records.devices import DeviceInfo
from farm.records.findings import Assessment
from farm.records.fingerprints import fingerprint
from farm.records.gate import Gate
from farm.records.models import InputSet
from farm.records.results import Side
from farm.records.runs import Run
from farm.records.runtimes import Runner
from farm.records.suites import Suite
from farm.store import Store, devices, results, runs
from farm.workflows import case_rules

# The keys of a model with which a PR could loosen its own gate.
_LIMITS = (
    *("max_latency_ms", "max_load_ms", "max_memory_mb", "thresholds", "outputs"),
    *("sustain", "rate", "burst"),
)


@dataclass(frozen=True)
class Pairing:
    head: Case
    base: Case | None  # None: the case is new, or `skipped`
    skipped: bool = False
    unlike: bool = False  # the two call different signatures or steps


@dataclass(frozen=True)
class Plan:
    suite: Suite  # the head's, whose settings govern the check
    devices: tuple[DeviceInfo, ...]
    pairings: tuple[Pairing, ...]
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class PairJob:
    """One stored pair to measure, in plain values, so that it can wait in a queue."""

    device: str
    head: int  # the ids of the planned results
    base: int | None
    cases: int  # the check's comparisons, which share the false-alarm rate
    budget_s: float  # an equal share of its device's
    unlike: bool = False


def plan(
    base: Suite,
    head: Suite,
    infos: Sequence[DeviceInfo],
    split: bool = False,
    away: Collection[str] = (),
) -> Plan:
    """Pair the cases by name. With `split`, identical phones share the pairs out.

    A phone whose id is in `away` gets a share only if all that are like it are away too.

    Raises UsageError for bad input on either side.
    """
    measured = _as_asked(head)
    comparable = _comparable(base, measured)
    after = planning.plan(measured, infos)
    # The PR may be the very one that mends the base's rules.
    before = _named_as(after, planning.plan(comparable, infos, lenient=True))
    stand_ins = _stand_ins(after, before)
    by_id = {info.id: info for info in infos}

    def pair(case: Case) -> Pairing:
        old, device = before.get(case.key), by_id[case.key.device]
        place = case.key, device, date.today()
        budgets = [set(rules.for_case(suite, *place).budgets) for suite in (base, head)]
        same_rules = budgets[0] == budgets[1] and _data(base, case.key) == _data(head, case.key)
        if old and substance(old) == substance(case) and same_rules:
            return Pairing(case, None, skipped=True)
        return Pairing(case, old)

    pairings = [stand_ins.get(case.key) or pair(case) for case in after]
    pairings += _without_a_device(base, head, after, infos)
    notes = (
        *_differences("Added", after, before.values()),
        *_differences("Removed", before.values(), after),
        *_other_settings(base, head),
        *_not_sustained(head),
    )
    if split:
        pairings = _shared_out(pairings, infos, head.gate, away)
    return Plan(head, tuple(infos), tuple(pairings), notes)


def plan_noise(suite: Suite, infos: Sequence[DeviceInfo]) -> Plan:
    """Every case against itself."""
    pairings = (Pairing(case, case) for case in planning.plan(_as_asked(suite), infos))
    return Plan(suite, tuple(infos), tuple(pairings), tuple(_not_sustained(suite)))


def start(store: Store, planned: Plan, run: Run) -> tuple[Run, list[PairJob]]:
    """Store the run with its planned results, and return what is left to measure."""
    devices.add(store, planned.devices)
    sides: list[tuple[Case, Side]] = [(one.head, "head") for one in planned.pairings]
    sides += [(one.base, "base") for one in planned.pairings if one.base]
    unused = case_rules.unused(store, planned.suite, (one.head.key for one in planned.pairings))
    run = replace(run, notes=(*run.notes, *planned.notes, *unused))
    run, stored = runs.start(store, run, sides, planned.suite)
    found = {(result.key, result.side): result for result in stored}

    skipped = (found[one.head.key, "head"] for one in planned.pairings if one.skipped)
    same = Assessment(skipped=True)
    results.save(store, *(replace(r, assessment=same, measured_at=run.started_at) for r in skipped))

    wanted = [one for one in planned.pairings if not one.skipped]
    per_device = Counter(one.head.key.device for one in wanted)
    compared = sum(one.base is not None for one in wanted)
    return run, [
        PairJob(
            one.head.key.device,
            found[one.head.key, "head"].id,
            found[one.head.key, "base"].id if one.base else None,
            compared,
            planned.suite.gate.budget_s / per_device[one.head.key.device],
            one.unlike,
        )
        for one in wanted
    ]


def _as_asked(suite: Suite) -> Suite:
    """The suite without its sustained launches, unless it asks for them in a check."""
    if suite.gate.sustained:
        return suite
    return replace(suite, models=tuple(replace(model, sustain=None) for model in suite.models))


def _not_sustained(suite: Suite) -> Iterator[str]:
    names = [model.name for model in suite.models if model.sustain]
    if names and not suite.gate.sustained:
        yield (
            f"The sustained cases of {', '.join(names)} were not compared, since they take long. "
            "--set gate.sustained=true asks for them."
        )


def _without_a_device(
    base: Suite, head: Suite, planned: Sequence[Case], infos: Sequence[DeviceInfo]
) -> list[Pairing]:
    """A not-run case for each changed model that selects no device, so that it cannot pass."""
    before, covered = {one.name: one.path for one in base.models}, {c.key.model for c in planned}
    problem = "The model has changed, and selects none of this check's devices. Attach one."
    return [
        Pairing(
            Case(
                CaseKey(model.name, infos[0].id, "cpu"),
                model,
                InputSet(),
                BUILT_IN["cpu"],
                Runner(),
                None,
                problem=problem,
            ),
            None,
        )
        for model in head.models
        if model.name not in covered and before.get(model.name) != model.path
    ]


def _comparable(base: Suite, head: Suite) -> Suite:
    """The base as it is measured: under the head's conditions, and a lone runtime as the head's."""
    runtimes = base.runtimes
    if len(runtimes) == len(head.runtimes) == 1:
        runtimes = (replace(runtimes[0], label=head.runtimes[0].label),)
    heads = {model.name: model for model in head.models}
    models = tuple(
        replace(
            model,
            sustain=twin.sustain,
            rate=twin.rate,
            burst=twin.burst,
            dataset=twin.dataset and twin.dataset.for_model_of(model.dataset),
        )
        if (twin := heads.get(model.name))
        else model
        for model in base.models
    )
    return replace(base, steady=head.steady, runtimes=runtimes, models=models)


def _data(suite: Suite, key: CaseKey) -> str | None:
    """The hash of the samples and labels on which the suite scores this case's model."""
    datasets = (model.dataset for model in suite.models if model.name == key.model)
    return next((dataset.path.sha256 for dataset in datasets if dataset), None)


def _named_as(heads: Sequence[Case], bases: Sequence[Case]) -> dict[CaseKey, Case]:
    """The base's cases by key. A lone signature has no name in a key, so where a model has gained
    or lost others, the case of that signature gets the head's key.
    """
    found = {case.key: case for case in bases}
    for head in heads:
        if head.key in found or head.problem or head.model.steps:
            continue
        name = _signature(head)
        base = found.get(replace(head.key, signature="" if head.key.signature else name))
        if base and not base.model.steps and name == (name if base.problem else _signature(base)):
            found[head.key] = _standing_in(found.pop(base.key), head)
    return found


def _stand_ins(heads: Sequence[Case], bases: Mapping[CaseKey, Case]) -> dict[CaseKey, Pairing]:
    """A changed model must not pass for a new one because its signatures, steps or input sets
    have other names. If no case is left, the base's stand in under the head's keys: those of the
    same signatures, or else the first for the first.
    """
    before, after = _by_signature(bases.values()), _by_signature(heads)
    shared = {head.key.family for head in heads if head.key in bases}
    found = {}
    for family in (before.keys() & after.keys()) - shared:
        old, new = before[family], after[family]
        alike = [(old[name], new[name]) for name in new if name in old]
        for base, head in alike or list(zip(old.values(), new.values(), strict=False))[:1]:
            if base.model.path.sha256 != head.model.path.sha256:
                found[head.key] = Pairing(head, _standing_in(base, head), unlike=not alike)
    return found


def _standing_in(base: Case, head: Case) -> Case:
    return replace(base, key=head.key, call=base.key.signature)


def _by_signature(cases: Iterable[Case]) -> dict[CaseKey, dict[str, Case]]:
    """For each family, the first case of each signature."""
    found: dict[CaseKey, dict[str, Case]] = defaultdict(dict)
    for case in cases:
        found[case.key.family].setdefault(case.key.signature, case)
    return found


def _signature(case: Case) -> str:
    return case.key.signature or planning.workload(case).call.signature or MAIN_SIGNATURE


def substance(case: Case) -> object:
    """What is measured, and how its outputs are judged."""
    return fingerprint(case), case.model.task, case.model.outputs


def _differences(verb: str, these: Iterable[Case], others: Iterable[Case]) -> Iterator[str]:
    """The models, and the cases of other models, that only `these` have."""
    known = {case.key for case in others}
    models = {key.model for key in known}
    only = [case.key for case in these if case.key not in known]
    for model in dict.fromkeys(key.model for key in only if key.model not in models):
        yield f"{verb} model: {model}."
    for title, delegate in dict.fromkeys((k.title, k.delegate) for k in only if k.model in models):
        yield f"{verb} case: {title} on {delegate}."


def _other_settings(base: Suite, head: Suite) -> Iterator[str]:
    """A PR can loosen its own gate, which its reviewers should see."""
    for table in ("gate", "measure", "steady"):
        old, new = vars(getattr(base, table)), vars(getattr(head, table))
        for name in new:
            if new[name] != old[name]:
                yield f"The head changes {table}.{name} from {old[name]} to {new[name]}."
    earlier = {model.name: vars(model) for model in base.models}
    for model, name in product(head.models, _LIMITS):
        if (was := earlier.get(model.name)) and was[name] != (now := getattr(model, name)):
            values = "" if isinstance(now, dict) else f" from {was[name]} to {now}"
            yield f"The head changes {name} of {model.name}{values}."
    for model in head.models:
        was_data, data = (_data(suite, CaseKey(model.name, "", "")) for suite in (base, head))
        if was_data and was_data != data:
            fate = "; both sides are scored on the head's" if data else ", so nothing is scored"
            yield f"The head {'changes' if data else 'drops'} the data set of {model.name}{fate}."
    for name in {**base.thresholds, **head.thresholds}:
        if base.thresholds.get(name, "default") != head.thresholds.get(name, "default"):
            yield f"The head changes the threshold of {name}."
    for budget in base.budgets:
        if budget not in head.budgets:
            limits = ", ".join(f"{k} {v:g}" for k, v in {**budget.min, **budget.max}.items())
            yield f"The head changes or drops a budget for {budget.model}: {limits}."
    for entry in head.expect:
        if entry not in base.expect:
            yield f"The head expects {entry.model} to fail on {entry.delegate}: {entry.reason}"


def _shared_out(
    pairings: Sequence[Pairing], infos: Sequence[DeviceInfo], gate: Gate, away: Collection[str]
) -> list[Pairing]:
    """Keep one copy of each pair among identical phones, on the phone with the least to do."""
    kinds = {
        info.id: (info.model, info.chip, info.build, rules.is_advisory(info, gate))
        for info in infos
        if info.model and info.build and not info.is_host
    }
    copies: dict[tuple[CaseKey, object], list[Pairing]] = defaultdict(list)
    for one in pairings:
        key = one.head.key
        copies[replace(key, device=""), kinds.get(key.device, key.device)].append(one)
    load: Counter[str] = Counter(dict.fromkeys(away, len(pairings)))
    kept = []
    for choices in copies.values():
        chosen = min(choices, key=lambda one: load[one.head.key.device])
        load[chosen.head.key.device] += not chosen.skipped
        kept.append(chosen)
    return kept
