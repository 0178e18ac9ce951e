"""Users' tensor files: `.npy`, `.npz` and raw bytes, bound to a model's tensors by name."""

import codecs
import math
import re
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from farm.models import limits
from farm.models.inputs import misfits
from farm.records.descriptions import Port, size_bytes
from farm.records.errors import UsageError, nearest
from farm.records.tensors import Sample, Tensor, TensorSpec

What = Literal["input", "output"]

_NPY, _ZIP = b"\x93NUMPY", b"PK\x03\x04"
_HEADER_BYTES = 1 << 16
# What a model that declares no type may be given. float64 is more likely numpy's default.
_OPEN_TYPES = ("float32", "float16", "int64", "int32", "int16", "int8", "uint8", "bool")
_PICKLES = (".pkl", ".pickle", ".pt", ".pth")
_PICKLED = (
    "holds pickled Python objects, which are refused because loading them can run code. "
    "Save plain arrays with numpy.save or numpy.savez; for text, use dtype=str."
)
_DAMAGE = (
    *(ValueError, EOFError, MemoryError, OverflowError, SyntaxError, TypeError, RuntimeError),
    *(zipfile.BadZipFile, zlib.error, tokenize.TokenError),
)


def read_sample(paths: Sequence[Path], ports: Sequence[Port], what: What) -> Sample:
    """A tensor for every port, in the ports' order.

    `paths` is an .npz, a folder of files named after the tensors, or a file for each port in the
    subgraph's order. Raises UsageError with what was expected, what was found and why.
    """
    where = ", ".join(map(str, paths))
    if len(paths) == 1 and paths[0].is_dir():
        files = {p.stem: p for p in sorted(paths[0].iterdir()) if not p.name.startswith(".")}
        bound = _bind(where, list(files), ports, what)
        found = {port.name: read_tensor(files[key], port, what) for key, port in bound.items()}
    elif len(paths) == 1 and is_archive(paths[0]):
        found = read_archive(paths[0], ports, what)
    elif len(paths) == len(ports):
        pairs = zip(paths, sorted(ports, key=lambda port: port.position), strict=True)
        found = {port.name: read_tensor(path, port, what) for path, port in pairs}
    else:
        raise UsageError(
            f"{where}: expected the model's {len(ports)} {what}s ({_listed(ports)}), found "
            f"{len(paths)}. Put them all into one .npz, or one folder, under their names."
        )
    if missing := [port for port in ports if port.name not in found]:
        raise UsageError(
            f"{where}: expected {len(ports)} {what}s, found {len(found)}. "
            f"It lacks {_listed(missing)}."
        )
    return tuple(found[port.name] for port in ports)


def is_archive(path: Path) -> bool:
    with _reading(str(path)), path.open("rb") as stream:
        return stream.read(len(_ZIP)) == _ZIP


def read_archive(
    path: Path, ports: Sequence[Port], what: What, label: str = "", others: Sequence[str] = ()
) -> dict[str, Tensor]:
    """The tensors in an .npz, by their ports' names. Keys in `others` are passed over."""
    label = label or str(path)
    with _reading(label), zipfile.ZipFile(path) as archive:
        members = {info.filename.removesuffix(".npy"): info for info in archive.infolist()}
        if any(name.endswith(".pkl") for name in members):
            raise UsageError(f"{label} {_PICKLED}")
        found = {}
        for key, port in _bind(label, list(members), ports, what, others).items():
            _check_size(label, members[key].file_size)
            with archive.open(members[key]) as stream:
                array = np.lib.format.read_array(stream, allow_pickle=False)
            member = f"{label}[{key!r}]"
            try:
                found[port.name] = _fitted(member, array, port, what)
            except UsageError:
                # Converters reorder tensors, which is likelier than a misfit of just that form.
                if owner := _exact_fit(array, ports):
                    raise UsageError(misfits.of_order(member, array, port, owner, what)) from None
                raise
        return found


def read_tensor(path: Path, port: Port, what: What, label: str = "") -> Tensor:
    """One tensor. `label` names the file in messages, if its path does not."""
    label = label or str(path)
    if is_archive(path):
        if found := read_archive(path, [port], what, label):
            return found[port.name]
        raise UsageError(f"{label}: expected {what} {port.name!r}, found an empty archive.")
    suffix = PurePath(label).suffix.lower()
    with _reading(label), path.open("rb") as stream:
        _check_size(label, path.stat().st_size)
        start = stream.read(len(_NPY))
        stream.seek(0)
        if start == _NPY:
            return _fitted(label, np.lib.format.read_array(stream, allow_pickle=False), port, what)
        if suffix in _PICKLES or (suffix in (".npy", ".npz") and start.startswith(b"\x80")):
            raise UsageError(f"{label} {_PICKLED}")
        if suffix in (".npy", ".npz"):
            raise UsageError(
                f"{label}: expected numpy's header, found none. If it holds raw bytes, name it "
                ".bin; otherwise save it again with numpy.save."
            )
        return _from_raw(label, stream.read(), port, what)


def write_archive(path: Path, sample: Sample) -> None:
    """An .npz keyed by name. `numpy.savez` would take a tensor named `file` for its argument."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for tensor in sample:
            with archive.open(f"{tensor.name}.npy", "w", force_zip64=True) as stream:
                data = tensor.data.astype("S") if tensor.dtype == "string" else tensor.data
                np.lib.format.write_array(stream, data, allow_pickle=False)


def file_stem(name: str) -> str:
    """A tensor's name as a file's."""
    return re.sub(r"[^\w.-]", "_", name)


@contextmanager
def _reading(label: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(f"{label}: {error.strerror or error}. Check the path.") from error
    except _DAMAGE as error:
        if "allow_pickle" in str(error):
            raise UsageError(f"{label} {_PICKLED}") from error
        raise UsageError(
            f"{label} is cut off or damaged ({error}). Save or copy it again."
        ) from error


def _check_size(label: str, size: int) -> None:
    if size > limits.MAX_TENSOR_BYTES + _HEADER_BYTES:
        raise UsageError(
            f"{label} holds {size:,} bytes, and the limit for one tensor is "
            f"{limits.MAX_TENSOR_BYTES >> 30} GiB. Check that it is the right file."
        )


def _listed(ports: Sequence[Port]) -> str:
    return ", ".join(f"{port.name!r} {port.spec.dtype} {port.shape_text}" for port in ports)


def _bind(
    label: str, keys: list[str], ports: Sequence[Port], what: What, others: Sequence[str] = ()
) -> dict[str, Port]:
    # Later spellings win, so a tensor's exact name beats whatever else could mean another.
    known = {f"arr_{port.position}": port for port in ports}
    known |= {file_stem(name): p for p in ports for name in (p.tensor_name, p.name)}
    known |= {port.tensor_name: port for port in ports} | {port.name: port for port in ports}
    bound: dict[str, Port] = {}
    for key in keys:
        if key in known:
            if twin := next((k for k, port in bound.items() if port is known[key]), None):
                raise UsageError(
                    f"{label}: {twin!r} and {key!r} both mean {what} {known[key].name!r}. Keep one."
                )
            bound[key] = known[key]
        elif key not in others:
            raise UsageError(
                f"{label}: found {key!r}, which is no {what} of the model. Expected "
                f"{_listed(ports)}, or arr_0... in the model's order. "
                f"{nearest(key, [port.name for port in ports])}"
            )
    return bound


def _fitted(label: str, array: NDArray[Any], port: Port, what: What) -> Tensor:
    spec = port.spec
    if array.dtype.kind in "SU" and spec.dtype == "string":
        texts = [t.encode() if isinstance(t, str) else t for t in array.ravel().tolist()]
        array = np.array(texts, object).reshape(array.shape)
    elif array.dtype.name != spec.dtype and not (port.any_type and array.dtype.name in _OPEN_TYPES):
        raise UsageError(misfits.of_type(label, array, port, what))
    if (shape := _shape_for(array.shape, port)) is None:
        raise UsageError(misfits.of_shape(label, array, port, what))
    data = np.asarray(array, array.dtype.newbyteorder("="), order="C").reshape(shape)
    return Tensor(port.name, data, spec.scale, spec.zero_point)


def _exact_fit(array: NDArray[Any], ports: Sequence[Port]) -> Port | None:
    form = (array.dtype.name, array.shape)
    return next((port for port in ports if (port.spec.dtype, port.spec.shape) == form), None)


def _shape_for(shape: tuple[int, ...], port: Port) -> tuple[int, ...] | None:
    """Axes of size 1 may be missing or extra, and the values may be flat: neither moves any."""
    if port.accepts(shape):
        return shape
    if port.accepts((1, *shape)):
        return (1, *shape)
    found, declared = ([n for n in sizes if n != 1] for sizes in (shape, port.spec.shape))
    if found == declared:
        return port.spec.shape
    return _shape_of_count(math.prod(shape), port) if len(found) <= 1 else None


def _shape_of_count(count: int, port: Port) -> tuple[int, ...] | None:
    shape = list(port.spec.shape)
    if count == math.prod(shape) and not port.any_shape:
        return port.spec.shape
    # With a batch axis and another open, one sample is far likelier than any other split.
    open_axes = [axis for axis in port.dynamic_axes if axis] or list(port.dynamic_axes)
    if len(open_axes) == 1:
        shape[open_axes[0]] = 1
        if (rest := math.prod(shape)) and count and count % rest == 0:
            shape[open_axes[0]] = count // rest
            return tuple(shape)
    return None


def _from_raw(label: str, content: bytes, port: Port, what: What) -> Tensor:
    spec = port.spec
    if spec.dtype == "string":
        return _fitted(label, np.array(_strings(content), "S"), port, what)
    if size_bytes(spec) is None:
        raise UsageError(f"{label}: {what} {port.name!r} is {spec.dtype}, which farm cannot read.")
    count, rest = divmod(len(content), np.dtype(spec.dtype).itemsize)
    if rest or (shape := _shape_of_count(count, port)) is None:
        raise UsageError(misfits.of_size(label, content, port, what))
    data = np.frombuffer(content, spec.dtype).reshape(shape)
    return Tensor(port.name, data, spec.scale, spec.zero_point)


def _strings(content: bytes) -> list[bytes]:
    """From TFLite's own layout, whose last offset is its size; or else one on each line."""
    count = int.from_bytes(content[:4], "little")
    last_offset = content[4 * count + 4 : 4 * count + 8]
    if last_offset == len(content).to_bytes(4, "little"):
        return list(Tensor.from_bytes(TensorSpec("", "string", (count,)), content).data)
    return content.removeprefix(codecs.BOM_UTF8).splitlines()
