"""Recognises files of known formats by name and content, so that none is taken for raw bytes."""

from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Literal

import filetype

from farm.models import sample_files
from farm.records.descriptions import Port, size_bytes
from farm.records.errors import UsageError

_TEXT = (
    ".txt",
    ".csv",
    ".tsv",
    ".json",
    ".jsonl",
    ".xml",
    ".yaml",
    ".yml",
    ".toml",
    ".html",
    ".md",
)
_CONTAINERS = (
    *(".h5", ".hdf5", ".mat", ".safetensors", ".parquet", ".arrow", ".pb", ".tfrecord", ".onnx"),
    *(".tflite", ".svg", ".exr", ".hdr", ".dng", ".nii", ".y4m", ".wma"),
)
_HEAD_BYTES = 8192
# Raw values do not start with these formats' signatures by chance. Those of others are as short
# as two bytes.
_LONG_SIGNATURES = ("wav", "flac", "ogg", "aiff", "png", "webp", "pdf", "mp4", "m4a", "heic")
_NETPBM = tuple(b"P%c\n" % kind for kind in b"123456fF")


@dataclass(frozen=True)
class FileFormat:
    name: str
    kind: Literal["picture", "sound", "other"]


def of(path: Path, label: str, port: Port) -> FileFormat | None:
    """The format of a file for this port, or None if it is numpy's or may be raw bytes."""
    suffix = PurePath(label).suffix.lower()
    if suffix in _TEXT and port.spec.dtype == "string":
        return None
    named = (*sample_files.PICTURES, *sample_files.SOUNDS, *_TEXT, *_CONTAINERS)
    if suffix in named or filetype.get_type(ext=suffix[1:]):
        return _format(suffix)
    try:
        with path.open("rb") as stream:
            head = stream.read(_HEAD_BYTES)
        size = path.stat().st_size
    except OSError as error:
        raise UsageError(f"{label}: {error.strerror}. Check the path.") from error
    extension = "pnm" if head.startswith(_NETPBM) else filetype.guess_extension(head)
    any_size = port.dynamic_axes or port.spec.dtype == "string"
    fits = size == size_bytes(port.spec) or (any_size and suffix in sample_files.RAW)
    if extension in (None, "zip") or (fits and extension not in _LONG_SIGNATURES):
        return None
    return _format(f".{extension}")


def _format(suffix: str) -> FileFormat:
    name = suffix[1:].upper()
    if suffix in sample_files.PICTURES:
        return FileFormat(name, "picture")
    return FileFormat(name, "sound" if suffix in sample_files.SOUNDS else "other")
