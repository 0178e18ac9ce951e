"""Writes what a bug report needs: the small model, its tensors, and a suite that runs it again."""

import dataclasses
import hashlib
import json
import re
import shlex
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from farm.models import formats
from farm.models.inputs import tensor_files
from farm.records.cases import Case
from farm.records.devices import DeviceInfo
from farm.records.explanations import Explanation
from farm.records.files import File, files_in
from farm.records.launches import Sizing
from farm.records.tensors import Sample
from farm.runners.runtimes import releases
from farm.workflows.explain.probes import Probe

_NAME_LENGTH = 40
_BARE_KEY = re.compile(r"[A-Za-z0-9_-]+")


def write(
    out_dir: Path,
    original: Case,
    probe: Probe,
    found: Explanation,
    device: DeviceInfo,
    sizing: Sizing,
) -> Explanation:
    """Adds the bundle and its command to `found`. The case's earlier bundle is replaced."""
    folder = out_dir.absolute() / _folder_name(original)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    shutil.copyfile(probe.workload.model.path, folder / _model_name(probe.case))
    inputs = _write_samples(folder, "inputs", probe.workload.call.samples)
    _write_samples(folder, "expected", probe.judgement.reference if probe.judgement else ())
    _write_samples(folder, "actual", probe.measurement.outputs)
    (folder / "log.txt").write_text(probe.measurement.log, encoding="utf-8")
    suite = _suite(folder, probe.case, inputs, sizing)
    (folder / "suite.toml").write_text(
        "".join(f"{key} = {_toml(value)}\n" for key, value in suite.items()), encoding="utf-8"
    )
    command = shlex.join(["farm", "run", str(folder / "suite.toml"), "--device", device.serial])
    found = dataclasses.replace(found, bundle=str(folder), command=command)
    (folder / "README.md").write_text(_readme(original, probe, found, device), encoding="utf-8")
    return found


def _model_name(case: Case) -> str:
    return f"model{formats.of(case.model.path).suffixes[0]}"


def _folder_name(case: Case) -> str:
    names = (
        tensor_files.file_stem(name)[:_NAME_LENGTH] for name in (case.key.model, case.key.delegate)
    )
    return "-".join([*names, hashlib.sha256(repr(case.key).encode()).hexdigest()[:8]])


def _write_samples(folder: Path, kind: str, samples: Sequence[Sample]) -> list[str]:
    names = [f"{kind}_{index}.npz" for index in range(len(samples))]
    for name, sample in zip(names, samples, strict=True):
        tensor_files.write_archive(folder / name, sample)
    return names


def _suite(folder: Path, case: Case, inputs: list[str], sizing: Sizing) -> dict[str, Any]:
    model = {"name": case.model.name, "path": _model_name(case), "task": "tensor", "inputs": inputs}
    suite: dict[str, Any] = {
        "models": [model],
        "delegates": [case.delegate.name],
        "variants": {case.delegate.name: _plain(case.delegate, folder)},
        "measure": {
            "launches": 1,
            "iterations": 1,
            "profile": False,
            "timeout_s": sizing.timeout_s,
        },
    }
    if case.runner.path:
        suite["runners"] = [_plain(case.runner, folder)]
    if runtime := case.runtime:
        source = runtime.name
        if not releases.is_name(source):
            copies = {file: _copy(file, folder, "runtime") for file in files_in(runtime)}
            source = copies[runtime.library]
        suite["runtimes"] = [{"source": source, "api": runtime.api}]
    return suite


def _plain(value: Any, folder: Path) -> Any:
    """A record as a suite spells it. The files that it mentions are copied into the bundle."""
    if isinstance(value, File):
        return _copy(value, folder, "files")
    if dataclasses.is_dataclass(value):
        fields = {name: one for name, one in vars(value).items() if one not in (None, (), {})}
        return {name: _plain(one, folder) for name, one in fields.items()}
    return [_plain(one, folder) for one in value] if isinstance(value, tuple) else value


def _copy(file: File, folder: Path, part: str) -> str:
    (folder / part).mkdir(exist_ok=True)
    shutil.copyfile(file.path, folder / part / file.name)
    (folder / part / file.name).chmod(0o755)
    return f"{part}/{file.name}"


def _toml(value: Any) -> str:
    """The value as TOML, whose scalars are written as JSON's are."""
    if isinstance(value, dict):
        pairs = (
            f"{k if _BARE_KEY.fullmatch(k) else _toml(k)} = {_toml(v)}" for k, v in value.items()
        )
        return f"{{ {', '.join(pairs)} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    return json.dumps(value, ensure_ascii=False)


def _readme(original: Case, probe: Probe, found: Explanation, device: DeviceInfo) -> str:
    # Indented blocks, so that no name of a model or a tensor is taken for Markdown.
    def block(*lines: str) -> str:
        return "\n".join(f"    {' '.join(line.split())}" for line in lines if line)

    facts = "\n".join(
        f"    {k:<10}{' '.join(v.split())}" for k, v in _facts(original, probe, device) if v
    )
    return f"""# Operator {found.operator_index} goes wrong: {found.finding}

{block(found.message, found.detail)}

{facts}

To reproduce it, in this folder:

    {shlex.join(["farm", "run", "suite.toml", "--device", device.serial])}

| File | Content |
|---|---|
| `{_model_name(probe.case)}` | The operators that fail, with their weights. |
| `inputs_N.npz` | Its inputs, by tensor name: what the desktop computes up to there. |
| `expected_N.npz`, `actual_N.npz` | The desktop's outputs and the device's; none after a crash. |
| `log.txt` | What the runtime logged. |
| `suite.toml` | The delegate's options and the runtime. |
"""


def _facts(original: Case, probe: Probe, device: DeviceInfo) -> Iterator[tuple[str, str]]:
    measured, runtime = probe.measurement, original.runtime
    yield "Model", f"{original.key.title}, SHA-256 {original.model.path.sha256}"
    yield "Operators", ", ".join(probe.workload.operators)
    yield "Delegate", original.key.delegate
    if measured.delegation:
        yield "Driver", f"{measured.delegation.backend} {measured.delegation.driver}".strip()
    traits = (device.serial, device.model, device.chip, device.platform or "")
    yield "Device", ", ".join(filter(None, traits)) + (" (simulated)" if device.simulated else "")
    yield "Android", device.android
    yield "Build", device.build
    if runtime:
        yield "Runtime", f"{runtime.name}, SHA-256 {runtime.library.sha256}"
    yield "Version", f"{measured.runtime_version} {measured.api}".strip()
    yield "Runner", original.runner.kind
    yield "Reference", probe.judgement.accuracy.reference if probe.judgement else ""
    yield "Signal", f"{measured.signal} {measured.stage}".strip() if measured.signal else ""
