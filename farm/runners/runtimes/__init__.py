"""From a runtime as the user names it to the libraries that one platform needs."""

from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

from farm.records.delegates import Delegate
from farm.records.descriptions import Description
from farm.records.devices import DeviceInfo, Platform
from farm.records.errors import UsageError
from farm.records.runtimes import Runtime, RuntimeChoice
from farm.runners.runtimes import archives, binaries, folders, maven, releases, wheels
from farm.runners.runtimes.families import TFLITE, RuntimeFamily
from farm.runners.runtimes.folders import Needs

DEFAULT_ON_PHONES = "litert:1.4.1"
_NOTHING = Needs(gpu=False, npu=False, flex=False)


def holds(choice: RuntimeChoice, family: RuntimeFamily, platform: Platform) -> bool:
    """Whether the choice is a runtime of that family. A default, or a faulty source, is of none."""
    if choice.source is None:
        return False
    if releases.is_name(choice.source):
        return choice.source.lower().partition(":")[0] in family.releases
    path = Path(choice.source)
    try:
        if _is_library(path):
            return binaries.exports(path, *family.entry_points)
        return bool(folders.runtimes_among(_unpacked(path, platform, _NOTHING), family))
    except UsageError:
        return False


def at(
    path: Path, platform: Platform, family: RuntimeFamily, needs: Needs = _NOTHING
) -> tuple[Path, list[Path]]:
    """The family's runtime in a library, folder or archive, and all the libraries there."""
    if _is_library(path):
        binaries.check_runtime(path, platform, family)
        return path, folders.libraries_in(path.parent, platform)
    libraries = _unpacked(path, platform, needs)
    return folders.main_library(str(path), libraries, platform, family), libraries


def find(
    choice: RuntimeChoice, device: DeviceInfo, delegate: Delegate, model: Description
) -> Runtime:
    assert device.platform
    flex = any(one.flex for one in model.signatures)
    return resolve(choice, device.platform, [delegate], flex, device.chip)


def resolve(
    choice: RuntimeChoice,
    platform: Platform,
    delegates: Sequence[Delegate],
    flex: bool,
    chip: str = "",
) -> Runtime:
    """The runtime, with only those companions that `delegates` and `flex` call for.

    Raises UsageError if it cannot be had, is no runtime, or cannot run on `platform`.
    """
    needs = Needs.of(delegates, flex, chip)
    source = choice.source or (DEFAULT_ON_PHONES if platform.startswith("android") else None)
    if source is None:
        name = f"ai-edge-litert {metadata.version('ai-edge-litert')}"
        libraries = wheels.libraries("ai-edge-litert", "ai_edge_litert", platform)
    elif releases.is_name(source):
        name = source
        libraries = _released(source, choice, platform, needs)
    else:
        library, beside = at(Path(source), platform, TFLITE, needs)
        return folders.assemble(Path(source).name, library, beside, choice.api, needs)
    library = folders.main_library(name, libraries, platform, TFLITE)
    return folders.assemble(name, library, libraries, choice.api, needs)


def _released(name: str, choice: RuntimeChoice, platform: Platform, needs: Needs) -> list[Path]:
    artifacts = releases.artifacts(name, choice.api, needs)
    try:
        aars = [maven.fetch(artifact, choice.mirror) for artifact in artifacts]
    except UsageError as error:
        if platform.startswith("android"):
            raise
        raise UsageError(
            f"{error} Note that Google builds {name} for Android alone: for the host, leave the "
            "runtime out or name a library."
        ) from error
    return [library for aar in aars for library in archives.unpack(aar, platform)]


def _is_library(path: Path) -> bool:
    return path.is_file() and not archives.is_archive(path) and path.suffix.lower() != ".whl"


def _unpacked(path: Path, platform: Platform, needs: Needs) -> list[Path]:
    if path.is_dir():
        if libraries := folders.libraries_in(path, platform):
            return libraries
        return archives.unpack_any(sorted(path.glob("*.aar")), platform)
    if not path.is_file():
        raise UsageError(
            f"{path}: no such file or folder. A runtime is a library, a folder, an .aar, or a "
            f"name such as {DEFAULT_ON_PHONES}."
        )
    if path.suffix.lower() == ".whl":
        return wheels.unpack(path)
    companions = archives.companions(path, gpu=needs.gpu, npu=needs.npu, flex=needs.flex)
    return archives.unpack_any([path, *companions], platform)
