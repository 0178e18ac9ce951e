"""Normalisation, sample rates and class names, from the TFLite metadata that some models carry.

No installed package has this schema's classes, so the fields are found by their numbers.
"""

import zipfile
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from flatbuffers.table import Table

from farm.models.tflite import flatbuffer

_MODEL_SUBGRAPHS, _SUBGRAPH_INPUTS, _TENSOR_CONTENT, _TENSOR_PROCESS_UNITS = 3, 2, 3, 4
_UNION_TYPE, _UNION_VALUE = 0, 1
_NORMALIZATION, _MEAN, _STD = 1, 0, 1
_AUDIO_PROPERTIES, _SAMPLE_RATE = 4, 0


def normalisation(model: Any, position: int) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Mean and standard deviation of an input of the main subgraph; empty if it gives none."""
    # The runtime never reads the metadata, so a model in which it is broken still runs.
    with suppress(*flatbuffer.READ_ERRORS):
        for unit in _tables(_input(model, position), _TENSOR_PROCESS_UNITS):
            if options := _union(unit, _NORMALIZATION):
                mean, std = _floats(options, _MEAN), _floats(options, _STD)
                if mean and std and min(std) > 0 and np.isfinite([*mean, *std]).all():
                    return mean, std
    return (), ()


def sample_rate(model: Any, position: int) -> int:
    """The rate in Hz of a sound input of the main subgraph, or 0 if the metadata gives none."""
    with suppress(*flatbuffer.READ_ERRORS):
        content = _table(_input(model, position), _TENSOR_CONTENT)
        audio = content and _union(content, _AUDIO_PROPERTIES)
        if audio and (field := _field(audio, _SAMPLE_RATE)):
            return int(np.frombuffer(audio.Bytes, "<u4", 1, audio.Pos + field)[0])
    return 0


def label_text(path: Path) -> str:
    """The file of class names in the zip archive at a model's end, or else Ultralytics' JSON."""
    with suppress(zipfile.BadZipFile, zlib.error, OSError), zipfile.ZipFile(path) as archive:
        names = sorted(
            archive.namelist(), key=lambda name: ("label" not in name.lower(), len(name))
        )
        for name in names:
            if "label" in name.lower() or name == "metadata.json":
                return archive.read(name).decode(errors="replace")
    return ""


def _input(model: Any, position: int) -> Any:
    content = flatbuffer.metadata(model, "TFLITE_METADATA")
    root = Table(content, int.from_bytes(content[:4], "little"))
    return _tables(_tables(root, _MODEL_SUBGRAPHS)[0], _SUBGRAPH_INPUTS)[position]


def _union(table: Any, wanted: int) -> Any:
    """The member of the union that the table starts with, or None if it has another type."""
    kind = _field(table, _UNION_TYPE)
    return _table(table, _UNION_VALUE) if kind and table.Bytes[table.Pos + kind] == wanted else None


def _table(table: Any, number: int) -> Any:
    field = _field(table, number)
    return Table(table.Bytes, table.Indirect(table.Pos + field)) if field else None


def _field(table: Any, number: int) -> int:
    return int(table.Offset(4 + 2 * number))


def _tables(table: Any, number: int) -> list[Any]:
    if not (field := _field(table, number)):
        return []
    slots = (table.Vector(field) + 4 * i for i in range(table.VectorLen(field)))
    return [Table(table.Bytes, table.Indirect(slot)) for slot in slots]


def _floats(table: Any, number: int) -> tuple[float, ...]:
    if not (field := _field(table, number)):
        return ()
    values = np.frombuffer(table.Bytes, "<f4", table.VectorLen(field), table.Vector(field))
    return tuple(values.tolist())
