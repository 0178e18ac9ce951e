"""Pictures as input tensors: resized, normalised and quantised."""

from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from farm.models.inputs import layouts
from farm.records.descriptions import Port
from farm.records.errors import UsageError
from farm.records.models import Input
from farm.records.tensors import TensorSpec

if TYPE_CHECKING:
    from PIL.Image import Image

_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_TIFF_BITS, _TIFF_SAMPLE_FORMAT, _TIFF_SIGNED = 258, 339, 2
# Filtering leaves a floating-point picture a little outside its range.
_OVERSHOOT = 0.25


def load(path: Path, label: str) -> "Image":
    """A picture turned as its EXIF data says. One of over 8 bits is floats from 0 to 255."""
    from PIL import Image, ImageOps, UnidentifiedImageError

    try:
        with Image.open(path) as image:
            image.load()
            white = _white(image, label)
            ImageOps.exif_transpose(image, in_place=True)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        unknown = isinstance(error, UnidentifiedImageError)
        reason = "Pillow does not know its format" if unknown else error
        raise UsageError(
            f"{label} cannot be read as an image: {reason}. Save it again as PNG or JPEG."
        ) from error
    if white is None:
        return image
    values = np.asarray(image)
    if white > np.iinfo(np.int32).max:  # Pillow holds unsigned 32-bit values in signed ones.
        values = values.view(np.uint32)
    return Image.fromarray((values * (255 / white)).clip(0, 255).astype(np.float32))


def _white(image: "Image", label: str) -> float | None:
    """The value of white in a picture of more than 8 bits, which Pillow would clip at 255."""
    if image.mode == "F":
        values = np.asarray(image)
        for white in (1, 255):
            if -_OVERSHOOT * white <= values.min() and values.max() <= (1 + _OVERSHOOT) * white:
                return white
        raise UsageError(
            f"{label} has floating-point pixels from {values.min():g} to {values.max():g}, so its "
            "white is unknown. Scale them to 0 to 1, or save the tensor with numpy.save."
        )
    if not image.mode.startswith("I"):
        return None
    # Pillow scales the other formats that have such pixels to 16 bits.
    tags = getattr(image, "tag_v2", {})
    bits, kind = tags.get(_TIFF_BITS, (16,))[0], tags.get(_TIFF_SAMPLE_FORMAT, (1,))[0]
    return float(2 ** (bits - 1 if kind == _TIFF_SIGNED else bits) - 1)


def layout_of(port: Port, label: str) -> layouts.ImageLayout:
    """Raises UsageError if the port cannot take the picture that `label` names."""
    layout = layouts.of(port.spec.shape, given=True)
    if layout is None or port.spec.dtype in ("string", "bool"):
        raise UsageError(
            f"{label} is an image, but input {port.name!r} is {port.spec.dtype} "
            f"{port.shape_text}, which is not an image's shape. Give an .npy file instead."
        )
    return layout


def fit(image: "Image", layout: layouts.ImageLayout, port: Port, given: Input) -> NDArray[Any]:
    """A picture of any size and mode, as the port takes it."""
    from PIL import Image, ImageOps

    height, width, depth = layout.size(port.spec.shape)
    if image.mode not in ("F", _MODES[depth]):
        image = image.convert(_MODES[depth])
    resize = {"stretch": Image.Image.resize, "crop": ImageOps.fit, "pad": ImageOps.pad}
    resized = resize[given.resize](image, (width, height), Image.Resampling.BILINEAR)  # type: ignore[operator]
    pixels = np.asarray(resized).reshape(1, height, width, -1)
    if pixels.shape[-1] < depth:
        pixels = pixels.repeat(depth, -1)
        pixels[..., 3:] = 255
    return encode(pixels, layout, port, given)


def encode(
    frames: NDArray[Any], layout: layouts.ImageLayout, port: Port, given: Input
) -> NDArray[Any]:
    """Frames of pixels from 0 to 255, as the port takes them."""
    mean, std = (np.ravel(v).astype(np.float32) for v in normalisation(port, given))
    depth, spec = frames.shape[-1], port.spec
    if not {len(mean), len(std)} <= {1, depth} or not std.all():
        raise UsageError(
            f"Input {port.name!r} has {depth} channels, so `mean` and `std` need 1 or {depth} "
            f"values each, and no `std` may be 0. Found {mean.tolist()} and {std.tolist()}."
        )
    if frames.dtype == np.uint8:
        values = _looked_up(frames, _tables(tuple(mean), tuple(std), spec))
    else:
        values = layouts.encode((frames - mean) / std, spec)
    return np.ascontiguousarray(layout.arrange(values, spec.shape))


@lru_cache(maxsize=16)
def _tables(mean: tuple[float, ...], std: tuple[float, ...], spec: TensorSpec) -> NDArray[Any]:
    """The tensor's value for each 8-bit pixel: a row for each channel, or one if all are alike."""
    pixels = np.arange(256, dtype=np.float32)[:, None]
    tables = layouts.encode((pixels - np.array(mean)) / np.array(std), spec).T
    return np.ascontiguousarray(tables[:1] if (tables == tables[0]).all() else tables)


def _looked_up(frames: NDArray[np.uint8], tables: NDArray[Any]) -> NDArray[Any]:
    if len(tables) > 1:
        return np.stack([table.take(frames[..., i]) for i, table in enumerate(tables)], -1)
    if tables.dtype == np.uint8 and (tables[0] == np.arange(256)).all():
        return frames
    return np.asarray(tables[0].take(frames))


def normalisation(port: Port, given: Input) -> tuple[Any, Any]:
    """The mean and std for pixels: the suite's, the metadata's, or else what fills the range."""
    if given.mean is not None or given.std is not None:
        return given.mean or 0.0, 1.0 if given.std is None else given.std
    if not given.range and _metadata_fits(port):
        return port.domain.mean, port.domain.std
    if port.spec.scale or port.spec.dtype == "int8":
        usual = layouts.representable(port.spec)
    else:
        usual = (0, 255) if "int" in port.spec.dtype else (-1, 1)
    low, high = given.range or port.domain.range or usual
    std = 255 / max(high - low, 1e-9)
    return -low * std, std


def _metadata_fits(port: Port) -> bool:
    """Whether the metadata is for real values. Some quantised models give that of raw bytes."""
    mean, std = port.domain.mean, port.domain.std
    layout = layouts.of(port.spec.shape, port.dynamic_axes, given=True)
    if not mean or not layout or not {len(mean), len(std)} <= {1, layout.size(port.spec.shape)[2]}:
        return False
    low, high = layouts.representable(port.spec)
    slack = 0.25 * (high - low)
    return low - slack <= -mean[0] / std[0] and (255 - mean[0]) / std[0] <= high + slack
