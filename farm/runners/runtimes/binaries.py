"""What a native library or program says about itself, without being loaded."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

from farm.models.cache import remembered
from farm.records.devices import Platform
from farm.records.errors import UsageError
from farm.runners.runtimes.families import RuntimeFamily

if TYPE_CHECKING:
    from elftools.elf.dynamic import DynamicSegment
    from elftools.elf.elffile import ELFFile

Question = TypeVar("Question", bound=Callable[..., Any])

_ELF, _MACH_O, _UNIVERSAL = b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe"
_ELF_MACHINES = {
    "EM_386": "32-bit x86",
    "EM_ARM": "32-bit ARM",
    "EM_X86_64": "x86_64",
    "EM_QDSP6": "Hexagon",
    "EM_AARCH64": "arm64",
}
_MACH_O_ARM64 = 0x0100000C
_TARGETS: dict[Platform, str] = {
    "android-arm64": "arm64",
    "android-x86_64": "x86_64",
    "linux-aarch64": "arm64",
    "linux-x86_64": "x86_64",
    "macos-arm64": "macOS on arm64",
}
_LIBRARY_NAME = re.compile(rb"lib[\w+.-]{1,100}\.(?:so(?:\.\d+)*|dylib)(?=\0)")


def _once_for_each_file(question: Question) -> Question:
    """Keeps the answer until the file or this module changes, since the ELF parser is slow."""

    @wraps(question)
    def answer(path: Path, *arguments: str) -> Any:
        try:
            found = [path.stat(), Path(__file__).stat()]
        except OSError:
            return question(path, *arguments)
        stamps = [(one.st_dev, one.st_ino, one.st_size, one.st_ctime_ns) for one in found]
        key = (question.__name__, str(path), stamps, arguments)
        return remembered(key, lambda: question(path, *arguments))

    return cast(Question, answer)


@_once_for_each_file
def target(path: Path) -> str | None:
    """The processor that a file was compiled for, or None if it is not machine code."""
    head = _read(path, 8)
    if head.startswith(_ELF):
        with _elf(path) as elf:
            return _ELF_MACHINES.get(elf["e_machine"], "an unknown processor")
    if head.startswith(_MACH_O) and int.from_bytes(head[4:8], "little") != _MACH_O_ARM64:
        return "macOS on x86_64"
    return _TARGETS["macos-arm64"] if head.startswith((_MACH_O, _UNIVERSAL)) else None


def misfit(path: Path, platform: Platform) -> str:
    """What a file was built for if that is not `platform`, and otherwise ""."""
    built_for = target(path)
    if built_for not in (None, _TARGETS[platform]):
        return str(built_for)
    return "Android" if built_for and platform.startswith("linux") and _is_android(path) else ""


@_once_for_each_file
def exports(path: Path, *functions: str) -> bool:
    """Whether the library defines any of these functions for `dlsym`."""
    from elftools.elf.hash import ELFHashTable, GNUHashTable

    if not _is_elf(path):
        # Mach-O has no parser here. Its symbol table spells a C function with an underscore.
        content = _read(path) if target(path) else b""
        return any(f"_{name}\0".encode() in content for name in functions)
    with _elf(path) as elf:
        for dynamic in _dynamic_segments(elf):
            table: GNUHashTable | ELFHashTable
            if (offset := dynamic.get_table_offset("DT_GNU_HASH")[1]) is not None:
                table = GNUHashTable(elf, offset, dynamic)
            elif (offset := dynamic.get_table_offset("DT_HASH")[1]) is not None:
                table = ELFHashTable(elf, offset, None, dynamic)
            else:
                continue
            symbols = map(table.get_symbol, functions)
            return any(one and one["st_shndx"] != "SHN_UNDEF" for one in symbols)
    return False


def check_runtime(path: Path, platform: Platform, family: RuntimeFamily, subject: str = "") -> None:
    """Raises UsageError unless `platform` can load it, and it has the family's C API."""
    subject = subject or str(path)
    if target(path) is None:
        raise UsageError(
            f"{subject} is neither a shared library nor an .aar. Name a runtime such as "
            f"{family.examples}."
        )
    if built_for := misfit(path, platform):
        raise UsageError(
            f"{subject} is for the wrong architecture: it is built for {built_for}, and the device "
            f"is {platform}. Name the build for that platform."
        )
    if _is_cut_off(path):
        raise UsageError(f"{subject} is cut off. Copy or download it again.")
    if not exports(path, *family.entry_points):
        raise UsageError(
            f"{subject} is not {family.title}: it does not export "
            f"{' or '.join(family.entry_points)}. Name a build that has the C API."
        )


@_once_for_each_file
def mentioned_libraries(path: Path) -> set[str]:
    """The names of the libraries that a file links to, and of those that it may open later."""
    if not _is_elf(path):
        return _library_names(_read(path))
    with _elf(path) as elf:
        tags = (tag for one in _dynamic_segments(elf) for tag in one.iter_tags("DT_NEEDED"))
        constants = elf.get_section_by_name(".rodata")
        linked: set[str] = {vars(tag)["needed"] for tag in tags}
        return linked | _library_names(constants.data() if constants else b"")


def _library_names(content: bytes) -> set[str]:
    return {name.decode() for name in _LIBRARY_NAME.findall(content)}


@_once_for_each_file
def _is_android(path: Path) -> bool:
    from elftools.elf.segments import NoteSegment

    with _elf(path) as elf:
        segments = (one for one in elf.iter_segments("PT_NOTE") if isinstance(one, NoteSegment))
        return any(note["n_name"] == "Android" for one in segments for note in one.iter_notes())


@_once_for_each_file
def _is_cut_off(path: Path) -> bool:
    """The loader maps such a file and dies on a missing page, which would pass for a crash."""
    if not _is_elf(path):
        return False
    with _elf(path) as elf:
        ends = (one["p_offset"] + one["p_filesz"] for one in elf.iter_segments("PT_LOAD"))
        return bool(max(ends, default=0) > path.stat().st_size)


def _dynamic_segments(elf: "ELFFile") -> "Iterator[DynamicSegment]":
    from elftools.elf.dynamic import DynamicSegment

    return (one for one in elf.iter_segments("PT_DYNAMIC") if isinstance(one, DynamicSegment))


def _is_elf(path: Path) -> bool:
    return _read(path, len(_ELF)) == _ELF


@contextmanager
def _elf(path: Path) -> "Iterator[ELFFile]":
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    try:
        with path.open("rb") as stream:
            yield ELFFile(stream)
    except (ELFError, ValueError, OverflowError) as error:
        raise UsageError(f"{path} is cut off or damaged. Copy or download it again.") from error


def _read(path: Path, size: int = -1) -> bytes:
    try:
        with path.open("rb") as stream:
            return stream.read(size)
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}. Check the path.") from error
