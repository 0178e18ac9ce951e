"""The header of a .litertlm file, which lists its sections. Nothing else of the file is read."""

import struct
from pathlib import Path

from flatbuffers import number_types
from flatbuffers.table import Table

from farm.records.errors import ModelError
from farm.records.files import File

# The mark, a version in three parts, padding, and the offset at which the header ends.
_START = struct.Struct("<8s3I4xQ")
_MAX_HEADER_BYTES = 16 << 20
_MAJOR_VERSION = 1
# The places of four fields in their FlatBuffers tables.
_SECTION_LIST, _SECTIONS, _SECTION_START, _SECTION_END = 6, 4, 6, 8
_AGAIN = "Copy or download it again."


def check(file: File) -> None:
    """Raises ModelError if the header is damaged, or lists more than the file holds."""
    try:
        major, _ = _read(file.path)
        if major != _MAJOR_VERSION:
            raise ModelError(
                f"{file.name} has version {major} of the .litertlm format, and farm reads version "
                f"{_MAJOR_VERSION}. Export it with a release of LiteRT-LM that writes that."
            )
        needed = max(end for _, end in sections(file.path))
    except (struct.error, ValueError, TypeError) as error:
        raise ModelError(f"{file.name} has a damaged or cut-off header. {_AGAIN}") from error
    if needed > file.size:
        raise ModelError(
            f"{file.name} is cut off: it has {file.size:,} of its {needed:,} bytes. {_AGAIN}"
        )


def sections(path: Path) -> list[tuple[int, int]]:
    """The offsets at which each section of the file starts and ends."""
    _, header = _read(path)
    root = Table(header, struct.unpack_from("<I", header)[0])
    listing = Table(header, root.Indirect(root.Pos + root.Offset(_SECTION_LIST)))
    place = listing.Offset(_SECTIONS)
    starts = (listing.Vector(place) + 4 * index for index in range(listing.VectorLen(place)))
    tables = (Table(header, listing.Indirect(start)) for start in starts)
    kind = number_types.Uint64Flags
    return [
        (one.GetSlot(_SECTION_START, 0, kind), one.GetSlot(_SECTION_END, 0, kind)) for one in tables
    ]


def _read(path: Path) -> tuple[int, bytes]:
    """The format's major version, and the header."""
    with path.open("rb") as stream:
        _, major, _, _, end = _START.unpack(stream.read(_START.size))
        return major, stream.read(min(max(end - _START.size, 0), _MAX_HEADER_BYTES))
