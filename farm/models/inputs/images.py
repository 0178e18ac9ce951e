"""Pictures as input tensors: resized, normalised and quantised."""

from pathlib import PurePath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from farm.models.inputs import layouts
from farm.records.descriptions import Port
from farm.records.errors import UsageError
from farm.records.files import File
from farm.records.models import Input

_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp", ".tif", ".tiff", ".ppm", ".pgm")
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}


def is_image(file: File) -> bool:
    return PurePath(file.name).suffix.lower() in _SUFFIXES


def read(file: File, port: Port, given: Input) -> NDArray[Any]:
    """Raises UsageError if it is no image, or if the port's shape is not an image's."""
    from PIL import Image, ImageOps

    layout = layouts.of(port.spec.shape, given=True)
    if layout is None or port.spec.dtype in ("string", "bool"):
        raise UsageError(
            f"{file.name} is an image, but input {port.name!r} is {port.spec.dtype} "
            f"{port.shape_text}, which is not an image's shape. Give an .npy file instead."
        )
    height, width, depth = layout.size(port.spec.shape)
    try:
        with Image.open(file.path) as opened:
            image = ImageOps.exif_transpose(opened)
            if image.mode.startswith("I;16"):  # which `convert` would clip, not scale
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            image = image.convert(_MODES[depth])
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        reason = "Pillow does not know its format" if "identify" in str(error) else error
        raise UsageError(
            f"{file.name} cannot be read as an image: {reason}. Save it again as PNG or JPEG."
        ) from error
    fit = {"stretch": Image.Image.resize, "crop": ImageOps.fit, "pad": ImageOps.pad}[given.resize]
    pixels = np.asarray(fit(image, (width, height), Image.Resampling.BILINEAR), np.float32)  # type: ignore[operator]
    return encode(pixels.reshape(1, height, width, depth), layout, port, given)


def encode(frames: NDArray[Any], layout: layouts.Layout, port: Port, given: Input) -> NDArray[Any]:
    """Frames of pixels from 0 to 255, as the port takes them."""
    mean, std = (np.ravel(v).astype(np.float32) for v in normalisation(port, given))
    depth = frames.shape[-1]
    if not {len(mean), len(std)} <= {1, depth} or not std.all():
        raise UsageError(
            f"Input {port.name!r} has {depth} channels, so `mean` and `std` need 1 or {depth} "
            f"values each, and no `std` may be 0. Found {mean.tolist()} and {std.tolist()}."
        )
    return layouts.encode(layout.arrange((frames - mean) / std, port.spec.shape), port.spec)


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
    """Some quantised models give the mean and std of their raw bytes, not of real values."""
    mean, std = port.domain.mean, port.domain.std
    layout = layouts.of(port.spec.shape, port.dynamic_axes, given=True)
    if not mean or not layout or not {len(mean), len(std)} <= {1, layout.size(port.spec.shape)[2]}:
        return False
    low, high = layouts.representable(port.spec)
    slack = 0.25 * (high - low)
    return low - slack <= -mean[0] / std[0] and (255 - mean[0]) / std[0] <= high + slack
