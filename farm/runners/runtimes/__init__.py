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
from farm.runners.runtimes.folders import Needs

DEFAULT_ON_PHONES = "litert:1.4.1"


def serves(choice: RuntimeChoice, model_format: str, platform: Platform) -> bool:
    return True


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
        libraries = wheels.libraries(platform)
    elif source.lower().endswith(".whl"):
        name = Path(source).name
        libraries = wheels.unpack(Path(source))
    elif releases.is_name(source):
        name = source
        libraries = _released(source, choice, platform, needs)
    else:
        path = Path(source)
        name = path.name
        if path.is_file() and not archives.is_archive(path):
            binaries.check_runtime(path, platform)
            beside = folders.libraries_in(path.parent, platform)
            return folders.assemble(name, path, beside, choice.api, needs)
        libraries = _unpacked(path, platform, needs)
    library = folders.main_library(source or name, libraries, platform)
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
    companions = archives.companions(path, gpu=needs.gpu, npu=needs.npu, flex=needs.flex)
    return archives.unpack_any([path, *companions], platform)
