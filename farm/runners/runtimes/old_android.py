"""Runtimes that our runner can load on Android 7, though an app cannot."""

from functools import lru_cache

from farm.records.devices import DeviceInfo
from farm.records.files import File
from farm.records.runtimes import Runtime


def warnings(runtime: Runtime | None, device: DeviceInfo) -> tuple[str, ...]:
    if runtime and device.android.partition(".")[0] == "7" and _needs_android_8(runtime.library):
        return (
            f"An app cannot load {runtime.name} on Android 7: the library calls strtod_l, which "
            "came with Android 8. Our runner supplies that function to measure it. To ship for "
            "Android 7, use a runtime without it, such as litert:1.3.0.",
        )
    return ()


@lru_cache(maxsize=16)
def _needs_android_8(library: File) -> bool:
    from elftools.elf.elffile import ELFFile
    from elftools.elf.sections import SymbolTableSection

    with library.path.open("rb") as stream:
        table = ELFFile(stream).get_section_by_name(".dynsym")
        found = isinstance(table, SymbolTableSection) and table.get_symbol_by_name("strtod_l")
        return any(symbol["st_shndx"] == "SHN_UNDEF" for symbol in found or ())
