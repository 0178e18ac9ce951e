"""The two sides of a check, as the command line names them, become two suites."""

from dataclasses import dataclass, replace
from pathlib import Path

from farm import suite as suites
from farm.records.errors import UsageError
from farm.records.suites import Suite
from farm.runners import abilities
from farm.suite import Overrides


@dataclass(frozen=True)
class Sides:
    """What is asked of a check, besides the options that hold for both sides."""

    base_runtime: str | None = None
    head_runtime: str | None = None
    base_runners: tuple[str, ...] = ()
    head_runners: tuple[str, ...] = ()
    split: bool = False

    @property
    def differ(self) -> bool:
        return any((self.base_runtime, self.head_runtime, self.base_runners, self.head_runners))


def load(base: Path, head: Path, overrides: Overrides, sides: Sides) -> tuple[Suite, Suite]:
    """The base's and the head's suite. Each path is a suite, a folder or a model.

    The base may be empty. An empty head would pass, and is likelier a build that made nothing.
    """
    for_base = _for_side(overrides, sides.base_runtime, sides.base_runners)
    before = suites.load([base], for_base, allow_empty=True)
    after = suites.load([head], _for_side(overrides, sides.head_runtime, sides.head_runners))
    if sides.base_runtime or sides.head_runtime:
        require_use_of_runtime(after)
    if is_model(base) or is_model(head):
        before = named_alike(before, after)
    return before, after


def require_use_of_runtime(suite: Suite) -> None:
    """Otherwise two runtimes would look identical, and pass without a launch."""
    if suite.runners and not any(abilities(runner.kind).runtimes for runner in suite.runners):
        raise UsageError(
            f"{suite.runners[0].kind} has its runtime built in, so it cannot compare runtimes. "
            "Use farm's own runner, or check two builds with --base-runner and --head-runner."
        )


def is_model(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() != ".toml"


def named_alike(suite: Suite, other: Suite) -> Suite:
    """Two models, or the like members of two bundles, pair up whatever the files are called."""
    if len(suite.models) == len(other.models) == 1:
        return replace(suite, models=(replace(suite.models[0], name=other.models[0].name),))
    members = {model.name.partition("/")[2]: model.name for model in other.models}
    members.pop("", None)
    models = (replace(m, name=members.get(m.name.partition("/")[2], m.name)) for m in suite.models)
    return replace(suite, models=tuple(models))


def _for_side(overrides: Overrides, runtime: str | None, runners: tuple[str, ...]) -> Overrides:
    return replace(
        overrides,
        runtimes=(runtime,) if runtime else overrides.runtimes,
        runners=(*overrides.runners, *runners),
    )
