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
from farm.models.inputs import file_formats, misfits
from farm.records.descriptions import Port, size_bytes
from farm.records.errors import UsageError, nearest
from farm.records.tensors import Sample, Tensor, TensorSpec

What = Literal["input", "output"]
# What a file may hold: one tensor, several samples, or the frames of a stream.
Holds = Literal["one", "samples", "frames"]

_NPY, _ZIP = b"\x93NUMPY", b"PK\x03\x04"
_HEADER_BYTES = 1 << 16
_WIDEST_TYPE_BYTES = 8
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


def read_samples(paths: Sequence[Path], ports: Sequence[Port], what: What) -> list[Sample]:
    """A tensor for every port, in the ports' order, for each sample that the files hold.

    `paths` is an .npz, a folder of files named after the tensors, or a file for each port in the
    subgraph's order. Raises UsageError with what was expected, what was found and why.
    """
    holds: Holds = "samples"
    where = ", ".join(map(str, paths))
    if len(paths) == 1 and paths[0].is_dir():
        files = {p.stem: p for p in sorted(paths[0].iterdir()) if not p.name.startswith(".")}
        bound = _bind(where, list(files), ports, what).items()
        found = {port.name: read_tensors(files[key], port, what, "", holds) for key, port in bound}
    elif len(paths) == 1 and is_archive(paths[0]):
        found = read_archive(paths[0], ports, what, where, (), holds)
    elif len(paths) == len(ports):
        pairs = zip(paths, sorted(ports, key=lambda port: port.position), strict=True)
        found = {port.name: read_tensors(path, port, what, "", holds) for path, port in pairs}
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
    if len(set(map(len, found.values()))) > 1:
        listed = ", ".join(f"{len(stack)} for {name!r}" for name, stack in found.items())
        raise UsageError(
            f"{where}: the {what}s have different numbers of samples ({listed}). "
            "Save as many of each."
        )
    return list(zip(*(found[port.name] for port in ports), strict=True)) or [()]


def is_archive(path: Path) -> bool:
    with _reading(str(path)), path.open("rb") as stream:
        return stream.read(len(_ZIP)) == _ZIP


def read_tensor(path: Path, port: Port, what: What, label: str = "") -> Tensor:
    """One tensor. `label` names the file in messages, if its path does not."""
    return read_tensors(path, port, what, label, "one")[0]


def read_array(path: Path, label: str) -> NDArray[Any]:
    """The array in an .npy file, whatever its type and shape."""
    with _reading(label), path.open("rb") as stream:
        _check_size(label, path.stat().st_size)
        return np.lib.format.read_array(stream, allow_pickle=False)


def read_tensors(path: Path, port: Port, what: What, label: str, holds: Holds) -> list[Tensor]:
    """The tensor in a file, or each of those that are stacked in it."""
    label = label or str(path)
    if is_archive(path):
        if found := read_archive(path, [port], what, label, (), holds):
            return found[port.name]
        raise UsageError(f"{label}: expected {what} {port.name!r}, found an empty archive.")
    suffix = PurePath(label).suffix.lower()
    with _reading(label), path.open("rb") as stream:
        _check_size(label, path.stat().st_size)
        start = stream.read(len(_NPY))
        stream.seek(0)
        if start == _NPY:
            array = np.lib.format.read_array(stream, allow_pickle=False)
            return _unstacked(label, array, port, what, holds)
        if suffix in _PICKLES or (suffix in (".npy", ".npz") and start.startswith(b"\x80")):
            raise UsageError(f"{label} {_PICKLED}")
        if known := file_formats.of(path, label, port):
            raise UsageError(
                f"{label} is in the format {known.name}, and {what} {port.name!r} is needed as "
                f"the model holds it: {port.spec.dtype} {port.shape_text}. Save it with numpy.save."
            )
        if suffix in (".npy", ".npz"):
            raise UsageError(
                f"{label}: expected numpy's header, found none. If it holds raw bytes, name it "
                ".bin; otherwise save it again with numpy.save."
            )
        return _from_raw(label, stream.read(), port, what, holds)


def read_archive(
    path: Path, ports: Sequence[Port], what: What, label: str, others: Sequence[str], holds: Holds
) -> dict[str, list[Tensor]]:
    """The tensors in an .npz, by their ports' names. Keys in `others` are passed over."""
    with _reading(label), zipfile.ZipFile(path) as archive:
        members = {info.filename.removesuffix(".npy"): info for info in archive.infolist()}
        if any(name.endswith(".pkl") for name in members):
            raise UsageError(f"{label} {_PICKLED}")
        if members and not any(info.filename.endswith(".npy") for info in members.values()):
            raise UsageError(
                f"{label} is a zip archive without numpy arrays. Unzip it, and give the folder."
            )
        found = {}
        for key, port in _bind(label, list(members), ports, what, others).items():
            _check_size(label, members[key].file_size)
            with archive.open(members[key]) as stream:
                array = np.lib.format.read_array(stream, allow_pickle=False)
            member = f"{label}[{key!r}]"
            try:
                found[port.name] = _unstacked(member, array, port, what, holds)
            except UsageError:
                # Converters reorder tensors. If the array fits another one, that is the cause.
                if owner := _exact_fit(array, ports):
                    raise UsageError(misfits.of_order(member, array, port, owner, what)) from None
                raise
        return found


def write_archive(path: Path, sample: Sample) -> None:
    """Writes an .npz keyed by name. `numpy.savez` would take a tensor named `file` for its path."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for tensor in sample:
            with archive.open(f"{tensor.name}.npy", "w", force_zip64=True) as stream:
                data = tensor.data.astype("S") if tensor.dtype == "string" else tensor.data
                np.lib.format.write_array(stream, data, allow_pickle=False)


def file_stem(name: str) -> str:
    """A tensor's name, with `_` for each character that does not belong in a file name."""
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


def _unstacked(
    label: str, array: NDArray[Any], port: Port, what: What, holds: Holds
) -> list[Tensor]:
    if holds != "one" and shape_for(array.shape, port) is None:
        shape = _stack_shape(array.shape, port) or _joined_shape(array.shape, port, holds)
        if shape and array.size:
            limits.check_count(label, shape[0], holds)
            return [
                _fitted(label, item, port, what) for item in map(np.asarray, array.reshape(shape))
            ]
    return [_fitted(label, array, port, what)]


def _stack_shape(shape: tuple[int, ...], port: Port) -> tuple[int, ...] | None:
    """The shape with the count first, if the array is tensors that are stacked on a new axis."""
    while len(shape) > 1 and shape[0] == 1:
        shape = shape[1:]
    item = shape_for(shape[1:], port) if shape else None
    # Flat values would fit an open axis by chance, as the rows of a transposed array do.
    if item is None or (item != port.spec.shape and item[-len(shape) + 1 :] != shape[1:]):
        return None
    return (shape[0], *item)


def _joined_shape(shape: tuple[int, ...], port: Port, holds: Holds) -> tuple[int, ...] | None:
    """The same for frames that follow each other on the tensor's first long axis, which is time."""
    found, declared = ([n for n in sizes if n != 1] for sizes in (shape, port.spec.shape))
    if holds != "frames" or not (found and declared) or found[1:] != declared[1:]:
        return None
    count, rest = divmod(found[0], declared[0] or 1)
    return None if rest else (count, *port.spec.shape)


def _fitted(label: str, array: NDArray[Any], port: Port, what: What) -> Tensor:
    spec = port.spec
    if array.dtype.kind in "SU" and spec.dtype == "string":
        texts = [t.encode() if isinstance(t, str) else t for t in array.ravel().tolist()]
        array = np.array(texts, object).reshape(array.shape)
    elif array.dtype.name != spec.dtype and not (port.any_type and array.dtype.name in _OPEN_TYPES):
        raise UsageError(misfits.of_type(label, array, port, what))
    if (shape := shape_for(array.shape, port)) is None:
        raise UsageError(misfits.of_shape(label, array, port, what))
    data = np.asarray(array, array.dtype.newbyteorder("="), order="C").reshape(shape)
    return Tensor(port.name, data, spec.scale, spec.zero_point)


def _exact_fit(array: NDArray[Any], ports: Sequence[Port]) -> Port | None:
    form = (array.dtype.name, array.shape)
    return next((port for port in ports if (port.spec.dtype, port.spec.shape) == form), None)


def shape_for(shape: tuple[int, ...], port: Port) -> tuple[int, ...] | None:
    """The shape in which the port takes an array of this shape, or None if it does not.

    Axes of size 1 may be missing or extra, and the array may be flat, since neither moves a value.
    """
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


def _from_raw(label: str, content: bytes, port: Port, what: What, holds: Holds) -> list[Tensor]:
    spec = port.spec
    if spec.dtype == "string":
        return [_fitted(label, np.array(_strings(content), "S"), port, what)]
    if (size := size_bytes(spec)) is None:
        raise UsageError(f"{label}: {what} {port.name!r} is {spec.dtype}, which farm cannot read.")
    itemsize = np.dtype(spec.dtype).itemsize
    count, rest = divmod(len(content), itemsize)
    if not rest and (shape := _shape_of_count(count, port)) is not None:
        data = np.frombuffer(content, spec.dtype).reshape(shape)
        return [Tensor(port.name, data, spec.scale, spec.zero_point)]
    frames, rest = divmod(len(content), size or 1)
    # A file of the size that one frame has in a wider type is more likely just that.
    if holds == "frames" and size and not rest and frames * itemsize > _WIDEST_TYPE_BYTES:
        stack = np.frombuffer(content, spec.dtype).reshape(frames, *spec.shape)
        return _unstacked(label, stack, port, what, holds)
    raise UsageError(misfits.of_size(label, content, port, what))


def _strings(content: bytes) -> list[bytes]:
    """The strings in TFLite's own layout, whose last offset is its size, or else the lines."""
    count = int.from_bytes(content[:4], "little")
    last_offset = content[4 * count + 4 : 4 * count + 8]
    if last_offset == len(content).to_bytes(4, "little"):
        return list(Tensor.from_bytes(TensorSpec("", "string", (count,)), content).data)
    return content.removeprefix(codecs.BOM_UTF8).splitlines()
