"""The paths of a comparison become a suite, and its cases groups of alternatives."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from farm import suite as suites
from farm.records.cases import Case
from farm.records.errors import UsageError
from farm.records.files import readable
from farm.records.models import Model
from farm.records.suites import Suite
from farm.suite import Overrides


def load(paths: Sequence[Path], overrides: Overrides) -> Suite:
    """`paths` is one suite, or models and folders. All models get the same data set."""
    if any(path.suffix.lower() == ".toml" for path in paths):
        suite = suites.load(paths, overrides)
    else:
        # Candidates are often versions of one file, whose names a single suite would refuse.
        each = [suites.load([path], overrides) for path in paths]
        suite = replace(each[0], models=_named_apart([m for one in each for m in one.models]))
    datasets = [model.dataset for model in suite.models if model.dataset]
    if len({dataset.path.sha256 for dataset in datasets}) > 1:
        raise UsageError(
            "The models have different data sets, so their scores cannot be compared. Give them "
            "the same `dataset`, or name one with --dataset."
        )
    models = (replace(m, dataset=m.dataset or next(iter(datasets), None)) for m in suite.models)
    return replace(suite, models=tuple(models))


def _named_apart(models: list[Model]) -> tuple[Model, ...]:
    """Models of one name are called by their paths, as far as those differ."""
    by_name = defaultdict(list)
    for model in models:
        by_name[model.name].append(model.path.origin or Path("/", model.path.name))
    seen: Counter[str] = Counter()
    named = []
    for model in models:
        name, paths = model.name, by_name[model.name]
        if len(paths) > 1:
            own = model.path.origin or Path("/", model.path.name)
            shared = os.path.commonpath([path.parent for path in paths])
            is_enough = [path.name for path in paths].count(own.name) == 1
            name = readable(own.name if is_enough else own.relative_to(shared).as_posix())
        seen[name] += 1
        named.append(replace(model, name=name if seen[name] == 1 else f"{name}#{seen[name]}"))
    return tuple(named)


def grouped(cases: Sequence[Case]) -> list[list[Case]]:
    """The cases that are alternatives for one job on one device, the first model's first."""
    jobs = defaultdict(set)
    for case in cases:
        if not case.problem:
            jobs[case.key.model].add((case.key.signature, case.key.inputs))
    is_single = all(len(own) == 1 for own in jobs.values())
    if not is_single and len(set(map(frozenset, jobs.values()))) > 1:
        raise UsageError(
            f"{' and '.join(jobs)} have different signatures or input sets, so it is unclear what "
            "to compare. In a suite, give each model one of its `signatures`."
        )
    groups = defaultdict(list)
    for case in cases:
        job = None if is_single else (case.key.signature, case.key.inputs)
        groups[case.key.device, case.key.conditions, job].append(case)
    if all(len(group) < 2 for group in groups.values()):
        raise UsageError("There is only one candidate. Name another model, or another --delegate.")
    return list(groups.values())
