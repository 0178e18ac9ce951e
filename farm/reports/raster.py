"""Arrays as small PNG images, ready to be a page's `src`."""

import base64
import io
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

Array = NDArray[Any]

SIDE = 160  # the most pixels along either side
# Both scales grow steadily lighter, so they read the same without colour. `pictures.css` repeats
# them for the legends.
VALUES = ((22, 32, 77), (35, 106, 140), (63, 178, 140), (244, 236, 122))
ERRORS = ((20, 20, 26), (122, 28, 66), (232, 93, 42), (255, 236, 179))
_STRIPES = ((255, 0, 200), (255, 255, 255))
_LEVELS = 64
_CLASSES = np.array(
    [
        (0, 114, 178),
        (230, 159, 0),
        (0, 158, 115),
        (204, 121, 167),
        (86, 180, 233),
        (213, 94, 0),
        (240, 228, 66),
    ]
)


def heat_map(plane: Array, low: float, high: float, scale: tuple[tuple[int, ...], ...]) -> str:
    """Values that are not finite are striped."""
    finite = np.isfinite(plane)
    position = (np.where(finite, plane, low).astype(np.float64) - low) / ((high - low) or 1)
    levels = np.rint(position.clip(0, 1) * (_LEVELS - 1)).astype(np.uint8)
    if not finite.all():
        zoom = max(1, SIDE // max(plane.shape))
        levels, finite = (one.repeat(zoom, 0).repeat(zoom, 1) for one in (levels, finite))
        stripes = np.indices(levels.shape).sum(0) // 3 % 2
        levels = np.where(finite, levels, _LEVELS + stripes).astype(np.uint8)
    stops = np.linspace(0, _LEVELS - 1, len(scale))
    ramp = np.transpose([np.interp(range(_LEVELS), stops, part) for part in np.transpose(scale)])
    image = Image.fromarray(levels)
    image.putpalette(np.vstack([ramp, _STRIPES]).astype(np.uint8).tobytes())
    return _source(image)


def photo(pixels: Array) -> Image.Image:
    """Height by width by 1 or 3 channels, in whatever range the model takes."""
    pixels = np.nan_to_num(thin(pixels, 2 * SIDE).astype(np.float64), posinf=0, neginf=0)
    stretched = 255 * (pixels - pixels.min()) / (np.ptp(pixels) or 1)
    image = Image.fromarray(np.broadcast_to(stretched, (*pixels.shape[:2], 3)).astype(np.uint8))
    return ImageOps.contain(image, (2 * SIDE, 2 * SIDE))


def backdrop(image: Image.Image) -> str:
    return _source(image, "JPEG")


def mask(classes: Array, image: Image.Image | None) -> str:
    """Each class but 0 in a colour of its own, over the dimmed image."""
    classes = thin(classes, 2 * SIDE)
    size = image.size if image else classes.shape[::-1]
    colours = Image.fromarray(_CLASSES[classes % len(_CLASSES)].astype(np.uint8))
    opacity = Image.fromarray(np.where(classes != 0, 200, 0).astype(np.uint8))
    under = (
        image.convert("L").point(lambda level: level // 2) if image else Image.new("L", size, 30)
    )
    layers = (
        layer.resize(size, Image.Resampling.NEAREST)
        for layer in (colours, under.convert("RGB"), opacity)
    )
    return _source(Image.composite(*layers), "JPEG" if image else "PNG")


def thin(array: Array, side: int = SIDE) -> Array:
    """Every n-th row and column, so that at most `side` of each are left."""
    down, across = _strides(array, side)
    return array[::down, ::across]


def pool(errors: Array) -> Array:
    """As small as `thin` makes it, keeping each block's largest: one wrong value stays in sight."""
    for axis, stride in enumerate(_strides(errors, SIDE)):
        errors = np.maximum.reduceat(errors, range(0, errors.shape[axis], stride), axis)
    return errors


def _strides(array: Array, side: int) -> list[int]:
    return [-(-length // side) for length in array.shape[:2]]


def _source(image: Image.Image, kind: str = "PNG") -> str:
    content = io.BytesIO()
    image.save(content, kind)
    return f"data:image/{kind.lower()};base64,{base64.b64encode(content.getvalue()).decode()}"
