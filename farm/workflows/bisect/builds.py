"""The builds to search: those that the user lists, or those of a range of commits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from farm import suite as suites
from farm.records.errors import UsageError
from farm.records.suites import Suite
from farm.suite import Overrides
from farm.suite.shorthand import runtime_source
from farm.workflows.bisect.commits import BuildFailed, Commit, Repository
from farm.workflows.check.sides import is_model, require_use_of_runtime


@dataclass(frozen=True)
class Made:
    suite: Suite
    lone_model: bool  # a file, whose name is that of its version and not of its case


@dataclass(frozen=True)
class Build:
    name: str  # a path, a runtime's name or a commit's hash
    title: str
    make: Callable[[], Made]  # raises BuildFailed or UsageError


@dataclass(frozen=True)
class Subject:
    """What a build is: a runtime for `model`, or without one a model, a folder or a suite."""

    overrides: Overrides
    model: Path | None

    def load(self, name: str) -> Made:
        if self.model:
            overrides = replace(self.overrides, runtimes=(name,))
            suite = suites.load([self.model], overrides)
            require_use_of_runtime(suite)
            return Made(suite, lone_model=False)
        return Made(suites.load([name], self.overrides), is_model(Path(name)))


@dataclass(frozen=True)
class Builder:
    command: str | None  # None: the commits hold the files themselves
    timeout_s: float
    scratch: Path


def of_names(names: Sequence[str], subject: Subject) -> list[Build]:
    """A path that does not exist is a slip of the hand, and not a build to skip."""
    for name in names:
        is_release = not Path(runtime_source(name, Path())).is_absolute()
        is_runtime = is_release or Path(name).suffix.lower() in (".so", ".dylib", ".aar")
        if is_runtime and not subject.model:
            raise UsageError(f"{name} is a runtime. Name what it should run with --model.")
        if not (is_release or Path(name).exists()):
            raise UsageError(f"{name} does not exist. Check the path.")
    return [Build(name, name, partial(subject.load, name)) for name in names]


def of_commits(span: str, product: str, subject: Subject, builder: Builder) -> list[Build]:
    """`product` is a path from the current folder, and is looked for in each commit's clone."""
    repository = Repository()
    if not repository.holds(Path(product)):
        raise UsageError(f"{product} must be a relative path inside the repository, to be built.")

    def make(commit: Commit) -> Made:
        clone = builder.scratch / commit.sha
        made = repository.build(commit, builder.command, clone, builder.timeout_s) / product
        if not made.exists():
            raise BuildFailed(
                f"It has no {product}{' after its build' if builder.command else ''}."
            )
        return subject.load(str(made))

    return [
        Build(commit.sha, f"{commit.sha[:12]} ({commit.subject})", partial(make, commit))
        for commit in repository.commits(span)
    ]
