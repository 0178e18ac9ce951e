"""Reads each file of a data set once, to hash it and to find damage before anything is measured."""

import hashlib
import io
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from farm.models import sample_files
from farm.models.inputs import images, tensor_files
from farm.records.errors import UsageError

_AT_ONCE = 512
_EXIF_ORIENTATION, _FIRST_SIDEWAYS = 0x0112, 5


class CheckedFile(NamedTuple):
    sha256: str
    form: str  # Files of one form either all fit a model, or none does.
    size: tuple[int, int] = (0, 0)  # a picture's height and width
    values: tuple[int, ...] = ()  # those that a mask has


def each(
    check: Callable[[Path], CheckedFile], names: Sequence[str], locate: Callable[[str], Path]
) -> list[CheckedFile]:
    """Raises UsageError for the first bad file."""
    found: list[CheckedFile] = []
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        for start in range(0, len(names), _AT_ONCE):
            found += pool.map(check, map(locate, names[start : start + _AT_ONCE]))
    return found


def sample(path: Path) -> CheckedFile:
    content, suffix = _content(path), path.suffix.lower()
    sha256 = hashlib.sha256(content).hexdigest()
    if suffix in sample_files.PICTURES:
        return CheckedFile(sha256, "picture", _picture_size(path, content))
    if suffix in sample_files.SOUNDS:
        import soundfile

        try:
            rate = soundfile.read(io.BytesIO(content), dtype="int16")[1]
        except soundfile.SoundFileError:
            raise UsageError(f"{path} cannot be read as a sound. Save it again as WAV.") from None
        return CheckedFile(sha256, f"sound {rate}")
    if suffix == ".npy":
        array = tensor_files.read_array(path, str(path))
        return CheckedFile(sha256, f"{array.dtype} {array.shape}")
    return CheckedFile(sha256, f"{suffix} {len(content)}")


def mask(path: Path) -> CheckedFile:
    sha256, pixels = hashlib.sha256(_content(path)).hexdigest(), read_mask(path, str(path))
    values = np.flatnonzero(np.bincount(pixels.ravel())).tolist()
    return CheckedFile(sha256, "mask", (pixels.shape[0], pixels.shape[1]), tuple(values))


def read_mask(path: Path, label: str) -> NDArray[Any]:
    """The class of each pixel: its grey value, or its index in the palette."""
    from PIL import Image

    try:
        with Image.open(path) as image:
            pixels, is_lossy = np.asarray(image), image.format == "JPEG"
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise UsageError(f"{label} cannot be read as a mask: {error}. Save it as PNG.") from None
    if pixels.ndim == 3 and (pixels.shape[2] < 3 or (pixels[..., :3] == pixels[..., :1]).all()):
        pixels = pixels[..., 0]
    is_whole = pixels.dtype.kind in "iub" and 0 <= pixels.min() <= pixels.max() < 1 << 16
    if pixels.ndim == 3 or is_lossy or not is_whole:
        raise UsageError(
            f"{label} has colours or blurred values, and a mask needs the number of a class in "
            "each pixel. Save it as a PNG in grey or with a palette."
        )
    return pixels.astype(np.int32)


def _content(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}. Check the path.") from None


def _picture_size(path: Path, content: bytes) -> tuple[int, int]:
    """Checks the picture in the cheapest way that its format has."""
    from PIL import Image

    try:
        with Image.open(io.BytesIO(content)) as image:
            width, height = image.size
            if image.format == "PNG" and b"eXIf" not in content:
                image.verify()  # Every part of a PNG has a checksum.
                return height, width
            image.draft("L", (1, 1))  # A JPEG is still read to its end, at an eighth of its size.
            image.load()
            is_turned = image.getexif().get(_EXIF_ORIENTATION, 1) >= _FIRST_SIDEWAYS
            return (width, height) if is_turned else (height, width)
    except (OSError, ValueError, TypeError, SyntaxError, Image.DecompressionBombError):
        width, height = images.load(path, str(path)).size  # This says what is wrong with it.
        return height, width
