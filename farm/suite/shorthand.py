"""A suite file's short forms, written out as the Suite record has them."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from farm.models import bundles, formats
from farm.records.delegates import BUILT_IN
from farm.records.errors import UsageError, nearest
from farm.records.files import readable, user_path
from farm.records.usage import MAX_SUSTAIN_S, parse_span
from farm.suite import datasets
from farm.suite.spelling import as_list, keys, matches

MODEL_SUFFIXES = (*formats.suffixes(), bundles.SUFFIX)
_RUNTIME_NAME = re.compile(r"[A-Za-z][\w-]*:[^/]*")
SINGULAR = ("model", "delegate", "device", "runtime", "runner")


def plural(document: dict[str, Any]) -> dict[str, Any]:
    """The document with plain keys, and `runtimes` for `runtime` and so on."""
    document = keys(document)
    for word in SINGULAR:
        if word in document and f"{word}s" not in document:
            document[f"{word}s"] = document.pop(word)
    return document


def expand(document: dict[str, Any], folder: Path) -> dict[str, Any]:
    """The document in full, with paths from `folder`. Unknown forms are left to validation."""
    full = dict(document)
    entries = as_list(document.get("models", []))
    full["models"] = [model for entry in entries for model in _models(entry, folder)]
    if "runtimes" in document:
        full["runtimes"] = list(_runtimes(document["runtimes"], folder))
    for model in full["models"]:
        if (own := model.pop("runtime", model.get("runtimes"))) is not None:
            model["runtimes"] = _own_runtimes(own, full.get("runtimes", []), folder)
    if "delegates" in document:
        full["delegates"] = names(document["delegates"])
    if isinstance(variants := document.get("variants"), dict):
        full["variants"] = {name: _variant(name, table) for name, table in variants.items()}
    if isinstance(runners := document.get("runners"), dict):
        full["runners"] = [{"kind": kind, **_table(one, "path")} for kind, one in runners.items()]
    return full


def names(value: Any) -> list[Any]:
    """Delegates, whether they come as a list or with commas between them."""
    split = (re.split("[,;]", item) if isinstance(item, str) else [item] for item in as_list(value))
    return [name for group in split for name in group if str(name).strip()]


def runtime_source(source: str, folder: Path) -> str:
    """A name such as litert:1.4.1 as it is, and a path made absolute."""
    path = folder / user_path(source)
    return source if _RUNTIME_NAME.fullmatch(source) and not path.exists() else str(path.absolute())


def seconds(span: Any, place: str) -> Any:
    """The seconds in a span such as `10m`. Text must have a unit; a number is left as it is."""
    if not isinstance(span, str):
        return span
    found = parse_span(span)
    if found is None or not 1 <= found <= MAX_SUSTAIN_S:
        raise UsageError(
            f"{place} is {span!r}, which is not a span from 1s to 24h. Write it as 30s, 10m or 1h."
        )
    return found


def _table(value: Any, main_key: str) -> dict[str, Any]:
    return keys(value) if isinstance(value, dict) else {main_key: value}


def _models(entry: Any, folder: Path) -> Iterator[dict[str, Any]]:
    table = _table(entry, "path")
    if "inputs" in table:
        sets = as_list(table["inputs"])
        table["inputs"] = sets if all(isinstance(one, dict) for one in sets) else {"files": sets}
    if "delegates" in table:
        table["delegates"] = names(table["delegates"])
    if "dataset" in table:
        table["dataset"] = datasets.expand(table["dataset"], folder)
    if "sustain" in table:
        table["sustain"] = seconds(table["sustain"], "sustain")
    if not isinstance(table.get("path"), str):
        yield {"name": "model", **table}
        return
    for match in matches(table["path"], folder):
        for path in model_files(folder / user_path(match)):
            yield from _in_file(path, table)


def _in_file(path: Path, table: dict[str, Any]) -> list[dict[str, Any]]:
    """The model in a file, or each of those in a bundle, named `bundle/member`."""
    bundled = bundles.models(path)
    if not bundled:
        return [{"name": readable(path.stem), **table, "path": str(path)}]
    if "name" in table and not path.is_file():
        return [{**table, "path": file} for file in bundled.values()]
    prefix = table.get("name", readable(bundles.stem(path)))
    return [{**table, "name": f"{prefix}/{name}", "path": file} for name, file in bundled.items()]


def model_files(path: Path) -> list[Path]:
    return sorted(_below(path, frozenset())) if path.is_dir() else [path]


def _below(folder: Path, above: frozenset[Path]) -> Iterator[Path]:
    """The model files under a folder. Links are followed, except back to a folder `above`."""
    if (real := folder.resolve()) in above:
        return
    for path in folder.glob("[!.]*"):
        if path.is_dir():
            yield from _below(path, above | {real})
        elif path.suffix.lower() in MODEL_SUFFIXES:
            yield path


def _variant(name: str, value: Any) -> dict[str, Any]:
    """A variant's table in full. Its `kind`, or else its name, may be any built-in delegate."""
    table = _table(value, "kind")
    kind = str(table.get("kind", "external" if "plugin" in table else name)).lower()
    if kind == "external":
        return {**table, "name": name, "kind": kind}
    if kind not in BUILT_IN:
        advice = nearest(kind, [*BUILT_IN, "external"])
        raise UsageError(f"variants.{name} needs the `kind` of a delegate. {advice}")
    return {"fp16": BUILT_IN[kind].fp16, **table, "name": name, "kind": BUILT_IN[kind].kind}


def _own_runtimes(value: Any, of_suite: list[dict[str, Any]], folder: Path) -> list[dict[str, Any]]:
    """A model's runtimes, which may also be the labels of some of the suite's."""
    labelled = {table["label"]: table for table in of_suite if "label" in table}
    if all(isinstance(one, str) and one in labelled for one in as_list(value)):
        return [labelled[label] for label in as_list(value)]
    return list(_runtimes(value, folder))


def _runtimes(value: Any, folder: Path) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict) and not keys(value).keys() & {"source", "api", "mirror"}:
        tables = [{"label": label, **_table(one, "source")} for label, one in value.items()]
    else:
        tables = [_table(one, "source") for one in as_list(value)]
    for table in tables:
        if isinstance(source := table.get("source"), str):
            table["source"] = runtime_source(source, folder)
            if len(tables) > 1:
                table.setdefault("label", Path(source).name)
        yield table
