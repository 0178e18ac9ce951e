"""The fingerprint of a case: what makes two measurements the same.

Runs, checks and confirmations all ask this module whether a case has changed. A file counts by its
content and not by its name. A field counts only while it differs from its default, so a new field
leaves the fingerprints of stored cases as they were.
"""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import MISSING, fields, is_dataclass
from typing import Any, Literal

from farm.records.cases import Case
from farm.records.datasets import Dataset
from farm.records.delegates import Delegate
from farm.records.files import File
from farm.records.models import InputSet, Model
from farm.records.runtimes import Runner, Runtime

# Raise this if a stored case would get another fingerprint. Stored ones are then made again.
VERSION = 1

Part = Literal["model", "runtime", "inputs", "options"]

# For each record that a case is made of: its fields, each with the part that it belongs to. A field
# with None changes no measurement. A record that is not listed here counts with all of its fields.
PARTS: dict[type, dict[str, Part | None]] = {
    Case: {
        "source": "model",
        **dict.fromkeys(("key", "problem", "call")),
    },
    Model: {
        "path": "model",
        "steps": "inputs",
        "prompts": "inputs",
        "keep": None,
        **dict.fromkeys(("prompt_tokens", "decode_tokens")),  # the case's key has them
        "checkpoints": "inputs",
        "dataset": "inputs",
        **dict.fromkeys(("name", "signatures", "inputs", "delegates", "task", "outputs")),
        **dict.fromkeys(("owner", "devices", "runtimes", "launches")),
        **dict.fromkeys(("max_latency_ms", "max_load_ms", "max_memory_mb", "thresholds")),
        **dict.fromkeys(("sustain", "rate", "burst")),  # These are in the case's key.
    },
    InputSet: {
        "files": "inputs",
        "tensors": "inputs",
        "samples": "inputs",
        "seed": "inputs",
        "frames": "inputs",
        "name": None,
    },
    Dataset: {
        **dict.fromkeys(("path", "agree_with", "labels", "label_offset", "output"), "inputs"),
        **dict.fromkeys(("mean", "std", "resize", "channels"), "inputs"),
        **dict.fromkeys(("images", "subset", "seed", "scorer")),  # These shape the index in `path`.
    },
    Delegate: {
        "plugin": "runtime",
        "libraries": "runtime",
        "kind": "options",
        "threads": "options",
        "fp16": "options",
        "backend": "options",
        "preference": "options",
        "kernel_cache": "options",
        "accelerator": "options",
        "options": "options",
        "env": "options",
        "use_xnnpack": "options",
        "flags": "options",
        **dict.fromkeys(("name", "models", "devices")),
    },
    Runner: {"kind": "runtime", "path": "runtime", "flags": "options"},
    Runtime: {
        "library": "runtime",
        "gpu": "runtime",
        "flex": "runtime",
        "extras": "runtime",
        "api": "options",
        "name": None,
    },
}


def fingerprint(case: Case) -> str:
    text = json.dumps(_by_part(case), sort_keys=True, default=str)
    return f"{VERSION}:{hashlib.sha256(text.encode()).hexdigest()[:32]}"


def is_current(stored: str | None) -> bool:
    return stored is not None and stored.partition(":")[0] == str(VERSION)


def differences(old: Case, new: Case) -> set[Part]:
    """The parts in which two cases differ. There are none if their fingerprints are equal."""
    before, after = _by_part(old), _by_part(new)
    return {part for part in {*before, *after} if before.get(part) != after.get(part)}


def _by_part(case: Case) -> dict[Part, dict[str, Any]]:
    found: dict[Part, dict[str, Any]] = {}
    for record in (case, case.model, case.inputs, case.delegate, case.runner, case.runtime):
        for name, value in _set_fields(record).items() if record else ():
            if part := PARTS[type(record)].get(name):
                found.setdefault(part, {})[f"{type(record).__name__}.{name}"] = _content(value)
    # A checkpoint is the one kind of file that a model opens by its name.
    if names := [file.name for file in case.model.checkpoints]:
        found["inputs"]["checkpoint names"] = names
    return found


def _set_fields(record: Any) -> dict[str, Any]:
    """The fields of a record that differ from their defaults."""
    return {
        one.name: value
        for one in fields(record)
        if (value := getattr(record, one.name))
        != (one.default if one.default_factory is MISSING else one.default_factory())
    }


def _content(value: Any) -> Any:
    if isinstance(value, File):
        return value.sha256
    if is_dataclass(value):
        parts = PARTS.get(type(value), {})
        value = {name: item for name, item in _set_fields(value).items() if parts.get(name, True)}
    if isinstance(value, Mapping):
        return {name: _content(item) for name, item in value.items()}
    return [_content(item) for item in value] if isinstance(value, tuple) else value
