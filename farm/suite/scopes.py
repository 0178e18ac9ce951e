"""The scope of each model of a run: which suite file, or which paths, it came from."""

import os
from collections.abc import Sequence
from pathlib import Path

from farm.records.scopes import Scope
from farm.records.suites import Suite
from farm.suite import includes
from farm.suite.overrides import Overrides


def of(suite: Suite, paths: Sequence[Path | str], overrides: Overrides) -> dict[str, Scope]:
    """By model name, for a suite that `load` made of these paths and overrides."""
    inputs = ", ".join(sorted(_place(Path(file)) for file in overrides.inputs))
    first = Path(paths[0])
    if first.suffix.lower() == ".toml":
        place = "" if "name" in includes.read(first) else _place(first)
        return {model.name: Scope(suite.name, place, inputs) for model in suite.models}
    # A member of a bundle has no path of its own.
    return {
        model.name: Scope(suite.name, _place(model.path.origin or first), inputs)
        for model in suite.models
    }


def _place(path: Path) -> str:
    """The path within its Git repository, so that all checkouts agree. Outside one it is absolute.

    The path's own links are not followed, since `latest.tflite` may point elsewhere every night.
    """
    whole = Path(os.path.abspath(path))  # noqa: PTH100
    root = next((folder for folder in whole.parents if (folder / ".git").exists()), None)
    text = (whole.relative_to(root) if root else whole).as_posix()
    return os.fsencode(text).decode(errors="replace")
