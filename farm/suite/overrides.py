"""The command line's options, which win over the suite file's keys."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from farm.records.errors import UsageError
from farm.records.files import user_path
from farm.suite import datasets
from farm.suite.shorthand import runtime_source, seconds
from farm.suite.spelling import key, keys


@dataclass(frozen=True)
class Overrides:
    """The options as the user typed them. Paths count from the current folder."""

    devices: tuple[str, ...] = ()
    delegates: tuple[str, ...] = ()
    runtimes: tuple[str, ...] = ()  # SOURCE or LABEL=SOURCE
    api: str | None = None
    runners: tuple[str, ...] = ()  # KIND=PATH
    launches: int | None = None
    iterations: int | None = None
    threads: tuple[int, ...] = ()
    inputs: tuple[str, ...] = ()  # files, for every model
    settings: tuple[str, ...] = ()  # TABLE.KEY=VALUE
    sustain: str | float | None = None  # a span such as 10m, or seconds
    rate: float | None = None
    dataset: str | None = None  # for every model, as are the next three
    class_names: str | None = None
    subset: int | None = None
    scorer: str | None = None
    prompts: tuple[str, ...] = ()  # for every language model

    def before_shorthand(self, document: dict[str, Any]) -> dict[str, Any]:
        merged = dict(document)
        for setting in self.settings:
            path, text = _pair(setting, "--set", "steady.wait_s=60")
            if key(path.partition(".")[0]) != "dataset":
                _set(merged, path.split("."), _value(text))
        for name, count in (("launches", self.launches), ("iterations", self.iterations)):
            if count is not None:
                _set(merged, ["measure", name], count)
        if self.sustain is not None:
            _set(merged, ["gate", "sustained"], True)
        given = {
            "devices": list(self.devices),
            "delegates": list(self.delegates),
            "threads": list(self.threads),
            "runtimes": [_runtime(runtime) for runtime in self.runtimes],
            "runners": dict(map(_runner, self.runners)),
        }
        if "dataset" in document:
            raise UsageError("`dataset` is a key of a model. Move it into the [[models]] table.")
        return merged | {name: value for name, value in given.items() if value}

    def after_shorthand(self, document: dict[str, Any]) -> dict[str, Any]:
        for_models: dict[str, Any] = {"delegates": []} if self.delegates else {}
        if self.runtimes:
            for_models["runtimes"] = []
        if self.launches:
            for_models["launches"] = None
        if self.inputs:
            for_models["inputs"] = {"files": [str(Path(file).absolute()) for file in self.inputs]}
        if self.sustain is not None:
            for_models |= {"sustain": seconds(self.sustain, "--sustain"), "burst": False}
        if self.rate is not None:
            for_models |= {"rate": self.rate, "burst": False}
        merged = {**document, "models": [model | for_models for model in document["models"]]}
        merged["models"] = datasets.overridden(merged["models"], self._of_dataset())
        if self.api:
            merged["runtimes"] = [one | {"api": self.api} for one in merged.get("runtimes", [{}])]
            for model in merged["models"]:
                model["runtimes"] = [one | {"api": self.api} for one in model.get("runtimes", [])]
        return merged

    def _of_dataset(self) -> dict[str, Any]:
        """The keys that the options, and `--set dataset.KEY=VALUE`, give every model's data set."""
        options = {"path": self.dataset, "labels": self.class_names, "subset": self.subset}
        found = {k: v for k, v in {**options, "scorer": self.scorer}.items() if v is not None}
        for setting in self.settings:
            path, text = _pair(setting, "--set", "dataset.std=255")
            table, _, name = path.partition(".")
            if key(table) == "dataset":
                found[name or "path"] = _value(text)
        return found


def _pair(text: str, option: str, example: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals and value):
        raise UsageError(f"{option} {text} needs a name and a value, as in {option} {example}.")
    return name, value


def _runtime(text: str) -> dict[str, str]:
    if "=" not in text or Path(text).exists():
        return {"source": runtime_source(text, Path())}
    label, source = _pair(text, "--runtime", "old=tflite:2.16.1")
    return {"label": label, "source": runtime_source(source, Path())}


def _runner(text: str) -> tuple[str, dict[str, str]]:
    if text == "farm":
        return text, {}
    kind, path = _pair(text, "--runner", "benchmark_model=path/to/benchmark_model")
    return kind, {"path": str(user_path(path).absolute())}


def _value(text: str) -> Any:
    """TOML where it is that, since a shell has taken the quotes off a string."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text


def _set(table: dict[str, Any], path: list[str], value: Any) -> None:
    name, *rest = path
    name = name if name in table else key(name)
    if not rest:
        table[name] = value
        return
    inner = table.get(name, {})
    if not isinstance(inner, dict):
        raise UsageError(f"{name} is not a table, so --set cannot change a key of it.")
    table[name] = dict(inner) if name == "variants" else keys(inner)
    _set(table[name], rest, value)
