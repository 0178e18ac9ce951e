"""What a native library or program says about itself, without being loaded."""

import mmap
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from farm.records.devices import Platform
from farm.records.errors import UsageError

_ELF, _MACH_O, _UNIVERSAL = b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe"
_ELF_MACHINES = {3: "32-bit x86", 40: "32-bit ARM", 62: "x86_64", 164: "Hexagon", 183: "arm64"}
_MACH_O_ARM64 = 0x0100000C
_TARGETS: dict[Platform, str] = {
    "android-arm64": "arm64",
    "android-x86_64": "x86_64",
    "linux-aarch64": "arm64",
    "linux-x86_64": "x86_64",
    "macos-arm64": "macOS on arm64",
}
_ENTRY_POINTS = (b"TfLiteInterpreterCreate\0", b"LiteRtCreateCompiledModel\0")
_LIBRARY_NAME = re.compile(rb"lib[\w+.-]{1,100}\.(?:so(?:\.\d+)*|dylib)(?=\0)")


def target(path: Path) -> str | None:
    """What it was compiled for, or None if it is not machine code, like a script."""
    with _mapped(path) as content:
        head = content[:20]
    if head.startswith(_ELF):
        return _ELF_MACHINES.get(int.from_bytes(head[18:20], "little"), "an unknown processor")
    if head.startswith(_MACH_O) and int.from_bytes(head[4:8], "little") != _MACH_O_ARM64:
        return "macOS on x86_64"
    return _TARGETS["macos-arm64"] if head.startswith((_MACH_O, _UNIVERSAL)) else None


def misfit(path: Path, platform: Platform) -> str:
    """What it was built for, if that is not `platform`."""
    built_for = target(path)
    if built_for not in (None, _TARGETS[platform]):
        return str(built_for)
    if built_for and platform.startswith("linux") and contains(path, b".note.android.ident\0"):
        return "Android"
    return ""


def is_runtime(path: Path) -> bool:
    return target(path) is not None and any(contains(path, name) for name in _ENTRY_POINTS)


def check_runtime(path: Path, platform: Platform, subject: str = "") -> None:
    """Raises UsageError unless `platform` can load it, and it has one of the two C APIs."""
    subject = subject or str(path)
    if target(path) is None:
        raise UsageError(
            f"{subject} is neither a shared library nor an .aar. Name a runtime such as "
            "libtensorflowlite_jni.so or libLiteRt.so."
        )
    if built_for := misfit(path, platform):
        raise UsageError(
            f"{subject} is for the wrong architecture: it is built for {built_for}, and the device "
            f"is {platform}. Name the build for that platform."
        )
    if _is_cut_off(path):
        raise UsageError(f"{subject} is cut off. Copy or download it again.")
    if not is_runtime(path):
        raise UsageError(
            f"{subject} is not a TFLite or LiteRT runtime: it has neither TfLiteInterpreterCreate "
            "nor LiteRtCreateCompiledModel. Name a build that exports one of the C APIs."
        )


def mentioned_libraries(path: Path) -> set[str]:
    """The names of the libraries that it links to or may open later."""
    with _mapped(path) as content:
        return {name.decode() for name in _LIBRARY_NAME.findall(content)}


def contains(path: Path, text: bytes) -> bool:
    with _mapped(path) as content:
        return content.find(text) >= 0


def _is_cut_off(path: Path) -> bool:
    """The loader maps such a file and dies on a missing page, which would pass for a crash."""
    with _mapped(path) as content:
        section_table = int.from_bytes(content[40:48], "little")
        return content[:4] == _ELF and section_table > len(content)


@contextmanager
def _mapped(path: Path) -> Iterator[bytes | mmap.mmap]:
    try:
        with path.open("rb") as stream:
            if path.stat().st_size == 0:
                yield b""
                return
            with mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
                yield content
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}. Check the path.") from error
