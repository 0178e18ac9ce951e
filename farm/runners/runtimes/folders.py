"""Which of several libraries is the runtime, and which must travel with it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from farm.records.delegates import Delegate
from farm.records.devices import Platform
from farm.records.errors import UsageError
from farm.records.files import File
from farm.records.runtimes import Api, Runtime
from farm.runners.npu import NpuVendor, is_for_another, vendor_of
from farm.runners.runtimes import binaries
from farm.runners.runtimes.archives import ABIS
from farm.runners.runtimes.families import TFLITE, RuntimeFamily

_LIBRARY = re.compile(r".+\.(so(\.\d+)*|dylib)")
_GPU = re.compile(r"lib(tensorflow-?lite|tflite)_gpu.*")
_FLEX = re.compile(r"lib(tensorflow-?lite|tflite)_flex.*")
_ACCELERATOR = re.compile(r"libLiteRt\w*Accelerator\..*")
_NPU = re.compile(r"lib(LiteRt(Dispatch|CompilerPlugin)|Qnn).*")
_COMPANIONS = (_GPU, _FLEX, _ACCELERATOR, _NPU)
# Our working folder comes first on the library path, where these would displace the device's own.
_SYSTEM = re.compile(r"lib(c|m|dl|rt|pthread|log|android|EGL|GLESv\d)\.so.*")


@dataclass(frozen=True)
class Needs:
    """The companions that a run has a use for. Each costs a download, or room on the phone."""

    gpu: bool
    npu: bool
    flex: bool
    npu_vendor: NpuVendor | None = None  # the chip's, if we know it
    has_dispatch: bool = False  # whether the variant brings the library that drives the NPU

    @classmethod
    def of(cls, delegates: Sequence[Delegate], flex: bool, chip: str) -> Self:
        kinds = {delegate.kind for delegate in delegates}
        brought = (file.name for delegate in delegates for file in delegate.libraries)
        has_dispatch = any(name.startswith("libLiteRtDispatch") for name in brought)
        return cls("gpu" in kinds, "npu" in kinds, flex, vendor_of(chip), has_dispatch)


def libraries_in(folder: Path, platform: Platform) -> list[Path]:
    """The libraries in the subfolder for the platform, as in jniLibs, or else in the folder."""
    abi = ABIS[platform]
    for place in (folder / abi, folder / "jni" / abi, folder / "lib" / abi, folder, folder / "lib"):
        found = [path for path in place.glob("*") if _LIBRARY.fullmatch(path.name)]
        if found := sorted(filter(Path.is_file, found)):
            return found
    return []


def runtimes_among(libraries: Sequence[Path], family: RuntimeFamily) -> list[Path]:
    """The libraries with the family's usual names, or else those that export its API."""
    others = (path for path in libraries if not _is_companion(path))
    return _matching(libraries, family.usual_names) or [
        path for path in others if binaries.exports(path, *family.entry_points)
    ]


def main_library(
    source: str, libraries: Sequence[Path], platform: Platform, family: RuntimeFamily
) -> Path:
    """The one runtime among `libraries`. Raises UsageError if there is none, or a choice."""
    if not (candidates := runtimes_among(libraries, family)):
        held = ", ".join(path.name for path in libraries[:5]) or f"no library for {platform}"
        raise UsageError(
            f"{source} holds no {family.title.partition(' ')[2]} (it has {held}). Name the folder "
            f"or the .aar with {family.examples}; the others can lie beside it."
        )
    fitting = [path for path in candidates if not binaries.misfit(path, platform)]
    if len({path.resolve() for path in fitting}) > 1 and not _are_copies(fitting):
        raise UsageError(
            f"{source} holds several runtimes ({', '.join(path.name for path in fitting)}). "
            "Name the one to use."
        )
    library = (fitting or candidates)[0]
    binaries.check_runtime(library, platform, family, subject=f"{library.name} in {source}")
    return library


def assemble(name: str, library: Path, beside: Sequence[Path], api: Api, needs: Needs) -> Runtime:
    """A runtime made of `library` and the neighbouring libraries that it will look for."""

    def companions(pattern: re.Pattern[str]) -> list[Path]:
        processor = binaries.target(library)
        return [path for path in _matching(beside, pattern) if binaries.target(path) == processor]

    gpu = companions(_GPU)[:1] if needs.gpu else []
    flex = companions(_FLEX)[:1] if needs.flex else []
    extras = companions(_ACCELERATOR) if needs.gpu else []
    if needs.npu:  # Some of these are built for the NPU's own processor.
        found = _matching(beside, _NPU)
        extras += [path for path in found if not is_for_another(path.name, needs.npu_vendor)]
    extras += dependencies([library, *gpu, *flex, *extras], beside)
    return Runtime(
        name,
        File.at(library),
        api,
        gpu=File.at(gpu[0]) if gpu else None,
        flex=File.at(flex[0]) if flex else None,
        extras=tuple(File.at(path) for path in extras if path != library),
    )


def dependencies(roots: Sequence[Path], beside: Sequence[Path]) -> list[Path]:
    """The neighbours that `roots` mention by name, such as libc++_shared.so, and theirs in turn."""
    unclaimed = {
        path.name: path
        for path in beside
        if not (path in roots or _is_companion(path) or _SYSTEM.fullmatch(path.name))
    }
    # A renamed runtime still mentions its first name, which may now be another version's.
    for path in _matching(beside, TFLITE.usual_names):
        unclaimed.pop(path.name, None)
    reached = list(roots)
    for path in reached:
        names = binaries.mentioned_libraries(path) & unclaimed.keys() if unclaimed else set()
        reached.extend(unclaimed.pop(name) for name in sorted(names))
    return reached[len(roots) :]


def _are_copies(libraries: Sequence[Path]) -> bool:
    """Whether they are one library under versioned names, whose links an archive has lost."""
    return len({(path.name.partition(".")[0], File.at(path).sha256) for path in libraries}) == 1


def _matching(libraries: Sequence[Path], pattern: re.Pattern[str]) -> list[Path]:
    return [path for path in libraries if pattern.fullmatch(path.name)]


def _is_companion(path: Path) -> bool:
    return any(pattern.fullmatch(path.name) for pattern in _COMPANIONS)
