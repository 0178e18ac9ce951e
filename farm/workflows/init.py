"""`farm init`: a first suite for a folder of models, and the CI job that checks it."""

import json
import os
import re
from collections import Counter
from pathlib import Path

from farm.records.errors import UsageError
from farm.records.files import data_dir
from farm.suite import shorthand

SUITE_NAME = "farm.toml"
# For each service, the shipped example and its place in a repository.
CI_FILES = {
    "github": ("github-check.yml", ".github/workflows/farm-check.yml"),
    "gitlab": ("gitlab-ci.yml", ".gitlab-ci.yml"),
}
_MOST_MODELS_LISTED = 10
_PLAIN_PATH = re.compile(r"\w[\w./-]*")  # needs no quoting in YAML or a shell
_SUITE = """\
# `farm run farm.toml` measures this suite. Paths count from this file's folder.
name = {name}

# Without this line, each model gets the CPU delegates of its format.
# delegates = ["cpu", "xnnpack", "gpu", "gpu-fp16"]

# The library that your app ships: an .aar, a folder, a file, or a release's name.
{runtime}

# Without this line, every attached phone is used. "host" is this machine.
# devices = ["host"]

# A model gets generated inputs. Real ones make verdicts stronger: inputs = ["photos/*.jpg"]
{models}"""


def plan(folder: Path, runtime: str | None, ci: str | None) -> dict[Path, str]:
    """The files that `folder` should have, with their text. Nothing is written."""
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder. Name the one that holds your models.")
    files = {folder / SUITE_NAME: _suite(folder, runtime)}
    if ci:
        files.update([_ci_job(folder.resolve(), ci)])
    return files


def write_new(path: Path, text: str) -> bool:
    """Writes the file unless something has its name already, and says whether it did."""
    if os.path.lexists(path):
        return False
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as stream:
            stream.write(text)
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}. Check that it can be written.") from None
    return True


def _suite(folder: Path, runtime: str | None) -> str:
    paths = [path.relative_to(folder) for path in shorthand.model_files(folder)]
    if not paths:
        suffixes = ", ".join(shorthand.MODEL_SUFFIXES)
        raise UsageError(f"There is no model in {folder}. It needs files that end in {suffixes}.")
    runtime_line = '# runtime = "litert:1.4.1"'
    if runtime:
        source = Path(shorthand.runtime_source(runtime, Path()))
        if source.is_absolute() and not source.exists():
            raise UsageError(f"{runtime} does not exist. Check the path.")
        if source.is_absolute() and not Path(runtime).expanduser().is_absolute():
            source = Path(os.path.relpath(source, folder.resolve()))
        runtime_line = f"runtime = {_quoted(str(source))}"
    name = _quoted(folder.resolve().name or "models")
    return _SUITE.format(name=name, runtime=runtime_line, models=_model_tables(paths))


def _model_tables(paths: list[Path]) -> str:
    stems = Counter(path.stem for path in paths)
    if len(stems) == len(paths) > _MOST_MODELS_LISTED:
        return '[[models]]\npath = "."  # every model in this folder and below\n'
    tables = []
    for path in paths:
        # A leading ~ would mean a home folder.
        text = f"./{path}" if str(path).startswith("~") else str(path)
        table = f"[[models]]\npath = {_quoted(text)}\n"
        if stems[path.stem] > 1:
            table += f"name = {_quoted(str(path))}\n"
        tables.append(table)
    return "\n".join(tables)


def _quoted(text: str) -> str:
    """The text as a TOML string, whose escapes include all of JSON's."""
    if re.search("[\x7f\ud800-\udfff]", text):
        raise UsageError(f"{text!a} cannot be written in a suite, which is UTF-8 text. Rename it.")
    return json.dumps(text, ensure_ascii=False)


def _ci_job(folder: Path, service: str) -> tuple[Path, str]:
    """The job belongs to the root of the repository, from where it names the suite."""
    root = next((one for one in (folder, *folder.parents) if (one / ".git").exists()), folder)
    suite = (folder / SUITE_NAME).relative_to(root).as_posix()
    if not _PLAIN_PATH.fullmatch(suite):
        raise UsageError(
            f"The CI job cannot name {suite!r}. Use a folder whose path has only letters, digits, "
            "dots, dashes and underscores, or run `farm init` on the repository's root."
        )
    example, place = CI_FILES[service]
    text = (data_dir("examples") / "ci" / example).read_text(encoding="utf-8")
    return root / place, text.replace(SUITE_NAME, suite)
