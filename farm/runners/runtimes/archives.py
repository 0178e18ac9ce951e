"""The libraries inside an .aar, or inside an .apk, which has the same layout."""

import re
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from farm.records.devices import Platform
from farm.records.errors import UsageError
from farm.records.files import File, cache_dir, write_atomically

ABIS: dict[Platform, str] = {
    "android-arm64": "arm64-v8a",
    "android-x86_64": "x86_64",
    "linux-aarch64": "arm64-v8a",
    "linux-x86_64": "x86_64",
    "macos-arm64": "macos-arm64",  # which no archive has
}
MAX_UNPACKED_BYTES = 2 << 30
_CHUNK_BYTES = 1 << 20


class NoLibraries(UsageError):
    """The archive is whole, but has no native library for the platform."""


def is_archive(path: Path) -> bool:
    return path.suffix.lower() in (".aar", ".apk", ".zip")


def companions(aar: Path, *, gpu: bool, npu: bool, flex: bool) -> list[Path]:
    """The GPU, NPU and Flex archives that lie beside `aar` under their published names."""
    others = [path for path in sorted(aar.parent.glob("*.aar")) if path != aar]

    def named_after(infix: str) -> list[Path]:
        return [path for path in others if re.sub(infix, "", path.name) == aar.name]

    # LiteRT has no Flex archive of its own, and borrows TensorFlow Lite's.
    any_flex = [path for path in others if "-select-tf-ops" in path.name]
    found = named_after("-gpu") if gpu else []
    if npu:
        found += named_after(r"-npu-runtime(-[a-z]+)+")
        found += [path for path in others if path.name.startswith("qnn-runtime")][-1:]
    if flex:
        found += named_after("-select-tf-ops") or any_flex[-1:]
    return found


def unpack_any(aars: Sequence[Path], platform: Platform) -> list[Path]:
    """The libraries in these archives. Those with none, such as Java-only ones, are skipped."""
    libraries: list[Path] = []
    reasons = []
    for aar in aars:
        try:
            libraries += unpack(aar, platform)
        except NoLibraries as reason:
            reasons.append(reason)
    if reasons and not libraries:
        raise UsageError(" ".join(map(str, reasons[:3])))
    return libraries


def unpack(aar: Path, platform: Platform) -> list[Path]:
    """The archive's libraries for `platform`, as files in the cache."""
    folder = cache_dir("unpacked") / File.at(aar).sha256 / ABIS[platform]
    try:
        with zipfile.ZipFile(aar) as archive:
            members = _members(aar, archive, platform)
            for name, member in members.items():
                if not (folder / name).exists():
                    _extract(archive, member, folder / name)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise UsageError(
            f"{aar} is not a whole .aar ({error}). Delete it, and copy or download it again."
        ) from error
    return [folder / name for name in members]


def _members(aar: Path, archive: zipfile.ZipFile, platform: Platform) -> dict[str, zipfile.ZipInfo]:
    by_abi: dict[str, dict[str, zipfile.ZipInfo]] = {}
    for member in archive.infolist():
        path = PurePosixPath(member.filename)
        if path.suffix == ".so":
            by_abi.setdefault(path.parent.name, {})[path.name] = member
    if not by_abi:
        raise NoLibraries(
            f"{aar} holds no native library. Name the runtime's own .aar, not its -api companion."
        )
    if not (members := by_abi.get(ABIS[platform])):
        raise NoLibraries(
            f"{aar} is for the wrong architecture: it has libraries for "
            f"{', '.join(sorted(by_abi))}, and the device is {platform}. Name the build for that "
            "platform."
        )
    if sum(member.file_size for member in members.values()) > MAX_UNPACKED_BYTES:
        raise UsageError(
            f"{aar} unpacks to over {MAX_UNPACKED_BYTES >> 30} GiB. Unpack the runtime's library "
            "yourself, and name that."
        )
    return members


def _extract(archive: zipfile.ZipFile, member: zipfile.ZipInfo, path: Path) -> None:
    with archive.open(member) as stream:
        write_atomically(path, iter(lambda: stream.read(_CHUNK_BYTES), b""))
