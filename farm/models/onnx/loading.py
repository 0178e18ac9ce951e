"""Reads an ONNX model into a `ModelProto`, and refuses one that is damaged or incomplete."""

from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

import onnx
from google.protobuf.message import DecodeError, Message

from farm.models.onnx import packages
from farm.records.errors import ModelError
from farm.records.files import File

_MAX_PROTOBUF_BYTES = (2 << 30) - 1


def load(file: File, with_weights: bool = False) -> Any:
    """The model. Its external data is checked, and is read only `with_weights`."""
    if (kind := packages.kind_of(file)) == "ort":
        from farm.models.onnx import ort_files

        return ort_files.read(file)
    path = packages.main_path(file)
    model = parse(path, file.name)
    if (paths := external_data(model, path, file.name)) and kind != "archive":
        raise ModelError(
            f"{file.name} keeps its weights in {', '.join(paths)}, which cannot be taken along "
            "here. Name the model's own path in a suite or on the command line."
        )
    if paths and with_weights:
        onnx.load_external_data_for_model(model, str(path.parent))
    return model


def parse(path: Path, name: str) -> Any:
    again = "Copy or download it again, in binary mode."
    if (size := path.stat().st_size) > _MAX_PROTOBUF_BYTES:
        raise ModelError(
            f"{name} has {size:,} bytes, and ONNX's limit is 2 GiB. Export it with external data."
        )
    try:
        model = onnx.ModelProto.FromString(path.read_bytes())
    except DecodeError as error:
        raise ModelError(
            f"{name} is truncated or corrupt: it starts like an ONNX model, but its {size:,} bytes "
            f"cannot be parsed. {again}"
        ) from error
    # A file that is cut off between two fields still parses. Its opsets follow its graph.
    if not (model.graph.output and model.opset_import):
        missing = "opset" if model.graph.output else "graph with outputs"
        raise ModelError(f"{name} is truncated or corrupt: it has no {missing}. {again}")
    return model


def external_data(model: Any, path: Path, name: str) -> dict[str, Path]:
    """The files that hold the model's weights, by their locations in it. Raises ModelError."""
    ends: dict[str, int] = {}
    for tensor in _external_tensors(model):
        entries = {entry.key: entry.value for entry in tensor.external_data}
        numbers = [entries.get(key, "0") for key in ("offset", "length")]
        if not all(text.isascii() and text.isdigit() for text in numbers):
            raise ModelError(
                f"{name} is damaged: tensor {tensor.name!r} has no valid place in its external "
                "data. Export it again."
            )
        location = entries.get("location", "")
        ends[location] = max(ends.get(location, 0), sum(map(int, numbers)))
    return {location: _found(location, end, path, name) for location, end in ends.items()}


def relocate(model: Any, locations: Mapping[str, str]) -> None:
    for tensor in _external_tensors(model):
        for entry in tensor.external_data:
            if entry.key == "location":
                entry.value = locations[entry.value]


def _found(location: str, needed_bytes: int, model_path: Path, name: str) -> Path:
    relative = PurePosixPath(location.replace("\\", "/"))
    path = model_path.parent / relative
    # A download cache links the model and its data into one other folder, which is allowed too.
    folders = (model_path.parent.resolve(), model_path.resolve().parent)
    is_plain = location.isprintable() and not relative.is_absolute()
    if not (is_plain and any(map(path.resolve().is_relative_to, folders))):
        raise ModelError(
            f"{name} names {location!r} as its external data, which is outside the model's "
            "folder, so farm does not read it. Export the model with its data beside it."
        )
    if not path.is_file():
        raise ModelError(
            f"{name} keeps its weights in {location!r}, and {path} is missing. Copy the external "
            "data along with the model."
        )
    if (size := path.stat().st_size) < needed_bytes:
        raise ModelError(
            f"{name} needs {needed_bytes:,} bytes of its external data {location!r}, which has "
            f"{size:,}. It is cut off, or another model's. Copy it again."
        )
    return path


def _external_tensors(message: Any) -> Iterator[Any]:
    """The tensors with external data, also those in attributes, subgraphs and functions."""
    if isinstance(message, onnx.TensorProto):
        if message.data_location == onnx.TensorProto.EXTERNAL:
            yield message
        return
    for field, value in message.ListFields():
        if field.message_type and field.name not in ("value_info", "input", "output"):
            for inner in [value] if isinstance(value, Message) else value:
                yield from _external_tensors(inner)
