"""The libraries inside an .aar, or inside an .apk, which has the same layout."""

import zipfile
import zlib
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


def is_archive(path: Path) -> bool:
    return path.suffix.lower() in (".aar", ".apk", ".zip")


def companions(aar: Path, *, gpu: bool, flex: bool) -> list[Path]:
    """The GPU and Flex archives that lie beside `aar` under the names that Google gives them."""
    others = [path for path in sorted(aar.parent.glob("*.aar")) if path != aar]

    def named_after(infix: str) -> list[Path]:
        return [path for path in others if path.name.replace(infix, "") == aar.name]

    # LiteRT has no Flex archive of its own, and borrows TensorFlow Lite's.
    any_flex = [path for path in others if "-select-tf-ops" in path.name]
    gpus = named_after("-gpu") if gpu else []
    return gpus + ((named_after("-select-tf-ops") or any_flex[-1:]) if flex else [])


def unpack(aar: Path, platform: Platform) -> list[Path]:
    """Its libraries for `platform`, as files in the cache."""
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
        raise UsageError(
            f"{aar} holds no native library. Name the runtime's own .aar, not its -api companion."
        )
    if not (members := by_abi.get(ABIS[platform])):
        raise UsageError(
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
