"""A model's `dataset`: its short form, and reading it once the suite is valid."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from farm.models import formats
from farm.records.datasets import Dataset
from farm.records.errors import UsageError
from farm.records.files import File, user_path
from farm.records.suites import Suite
from farm.suite.spelling import keys


def expand(value: Any, folder: Path) -> dict[str, Any]:
    """The table in full, with absolute paths. Its `path` is a file that has only a name so far."""
    table = keys(value) if isinstance(value, dict) else {"path": value}
    for key in ("path", "images", "labels", "agree_with"):
        if isinstance(text := table.get(key), str):
            table[key] = str((folder / user_path(text)).absolute())
    if isinstance(path := table.get("path"), str):
        table["path"] = File(path, "", 0)
    if isinstance(scorer := table.get("scorer"), str):
        place, colon, function = scorer.rpartition(":")
        file = place if place.endswith(".py") else f"{place.replace('.', '/')}.py"
        if place == file or (folder / file).is_file():
            table["scorer"] = f"{(folder / user_path(file)).absolute()}{colon}{function}"
    return table


def overridden(models: list[dict[str, Any]], changes: dict[str, Any]) -> list[dict[str, Any]]:
    """The models, with the command line's keys in the data set of each that has one."""
    changes = expand(changes, Path())
    if "path" in changes:
        changes = {"images": "", **changes}
    elif changes and not any("dataset" in model for model in models):
        raise UsageError(f"There is no data set for `{min(changes)}` to apply to. Add --dataset.")
    return [
        model | {"dataset": model.get("dataset", {}) | changes}
        if "dataset" in model or "path" in changes
        else model
        for model in models
    ]


def indexed(suite: Suite) -> Suite:
    """The suite with the index of each data set. Raises UsageError for any bad file in one."""
    indexes: dict[tuple[object, ...], File] = {}

    def whole(dataset: Dataset, model: File) -> Dataset:
        from farm.models.datasets import indexing

        other = dataset.agree_with and formats.whole(dataset.agree_with)
        if formats.of_language_model(model):
            return replace(dataset, path=indexing.index_of_text(dataset), agree_with=other)
        key = dataset.path.name, dataset.images, dataset.subset, dataset.seed, dataset.scorer
        if key not in indexes:
            indexes[key] = indexing.index_of(dataset)
        return replace(dataset, path=indexes[key], agree_with=other)

    models = (
        replace(m, dataset=whole(m.dataset, m.path)) if m.dataset else m for m in suite.models
    )
    return replace(suite, models=tuple(models))
