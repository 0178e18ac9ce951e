"""Sounds as input tensors: mixed down, resampled, cut into frames and quantised."""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from farm.models import limits
from farm.models.inputs import layouts
from farm.records.descriptions import Port
from farm.records.errors import UsageError
from farm.records.models import Input

Floats = NDArray[np.float32]

_USUAL_RATE_HZ = 16_000
_NAME = re.compile(r"audio|wav|speech|sound|pcm|signal|input_values", re.IGNORECASE)
# A real Fourier transform of 256 to 4,096 samples has one of these numbers of bins.
_SPECTRUM_BINS = tuple(2**power + 1 for power in range(7, 12))
_HOPS_PER_WINDOW = 4


@dataclass(frozen=True)
class _Framing:
    """How a port takes sound. Lengths count samples, and a `length` of None is any."""

    time_axis: int
    length: int | None
    channels: int = 1
    window: int = 0  # of each Fourier transform, if the port takes magnitudes
    stride: int = 0  # from one transform to the next


def default_shape(port: Port) -> tuple[int, ...] | None:
    """The shape for one second, if the port seems to take a waveform of any length."""
    domain, shape = port.domain, port.spec.shape
    is_sound = domain.sample_rate or domain.filtered or _NAME.search(port.name)
    if not is_sound or domain.role != "data" or math.prod(shape) != 1 or not _holds_sound(port):
        return None
    if (framing := _waveform_framing(port)) is None or framing.length:
        return None
    length = domain.sample_rate or _USUAL_RATE_HZ
    return tuple(length if axis == framing.time_axis else 1 for axis in range(len(shape)))


def load(path: Path, label: str, port: Port, given: Input) -> Floats:
    """A sound as [time, channels] from -1 to 1, at the suite's or the metadata's rate if known."""
    import soundfile

    try:
        with path.open("rb") as stream, soundfile.SoundFile(stream) as file:
            rate = file.samplerate
            wanted = given.sample_rate or port.domain.sample_rate or rate
            size = 4 * file.frames * file.channels * max(1, wanted / rate)
            if size > limits.MAX_TENSOR_BYTES:
                raise UsageError(
                    f"{label} would take {size:,.0f} bytes once decoded, and the limit is "
                    f"{limits.MAX_TENSOR_BYTES >> 30} GiB. Give a shorter sound."
                )
            sound = file.read(dtype="float32", always_2d=True)
    except (soundfile.SoundFileError, OSError) as error:
        reason = str(getattr(error, "error_string", error)).rstrip(".")
        raise UsageError(
            f"{label} cannot be read as a sound: {reason}. Save it again as WAV or FLAC."
        ) from error
    if not sound.size:
        raise UsageError(f"{label} holds no sound. Record or save it again.")
    if wanted != rate:
        import soxr

        sound = soxr.resample(sound, rate, wanted)
    return np.asarray(sound, np.float32)


def frames(sound: Floats, label: str, port: Port, given: Input, whole: bool) -> NDArray[Any]:
    """The sound's first frame or, if `whole`, all of them, stacked on a new first axis.

    Silence fills the last frame. A port with an open time axis takes the sound as one frame.
    """
    framing = _framing(label, port, given)
    if sound.shape[1] != framing.channels:
        sound = sound.mean(1, keepdims=True).repeat(framing.channels, 1)
    length = framing.length or max(len(sound), framing.window)
    hop = given.hop or length - framing.window + framing.stride
    count = 1 + math.ceil(max(len(sound) - length, 0) / hop) if whole else 1
    limits.check_count(label, count, "frames")
    if 4 * count * length * framing.channels > limits.MAX_TENSOR_BYTES:
        raise UsageError(
            f"{label}: its {count:,} frames would take over {limits.MAX_TENSOR_BYTES >> 30} GiB, "
            "which is the limit. Give a shorter sound, or a larger `hop`."
        )
    needed = (count - 1) * hop + length
    padded = np.pad(sound[:needed], ((0, max(needed - len(sound), 0)), (0, 0)))
    cut = sliding_window_view(padded, length, 0)[::hop]  # [frame, channel, time]
    shape = list(port.spec.shape)
    if framing.window:
        windows = sliding_window_view(cut[:, 0], framing.window, 1)[:, :: framing.stride]
        values = np.abs(np.fft.rfft(windows))
        if framing.length is None:
            shape[framing.time_axis] = values.shape[1]
    else:
        channels_last = math.prod(shape[framing.time_axis + 1 :]) > 1
        values = cut.swapaxes(1, 2) if channels_last else cut
        shape[framing.time_axis] = length
    return layouts.encode(values * _full_scale(port, given), port.spec).reshape(count, *shape)


def _full_scale(port: Port, given: Input) -> float:
    """The real value of the loudest sample: 1, unless the port takes 16-bit PCM or has a range."""
    if given.range:
        return max(map(abs, given.range))
    if "int" in port.spec.dtype and port.spec.scale in (0, 1):
        return 32768
    return 1


def _holds_sound(port: Port) -> bool:
    return port.spec.dtype.startswith(("float", "int16")) or bool(port.spec.scale)


def _framing(label: str, port: Port, given: Input) -> _Framing:
    bins = next((n for n in reversed(port.spec.shape) if n > 1), 0)
    features = given.features or ("spectrum" if bins in _SPECTRUM_BINS else "waveform")
    found = _spectrum_framing(port, given) if features == "spectrum" else _waveform_framing(port)
    if found is None or not (_holds_sound(port) or port.spec.dtype == "int32"):
        raise UsageError(
            f"{label} is a sound, but input {port.name!r} is {port.spec.dtype} {port.shape_text}, "
            f"which does not hold a {features}. If the model takes features such as mel bands, "
            "compute them as the app does, and give them as an .npy file."
        )
    return found


def _long_axes(port: Port) -> list[int]:
    """The axes that are open or longer than 1, apart from an open batch."""
    shape = port.spec.shape
    batch = 0 if len(shape) > 1 and shape[0] == 1 else None
    axes = [axis for axis, n in enumerate(shape) if n > 1 or axis in port.dynamic_axes]
    return [axis for axis in axes if axis != batch] or axes


def _waveform_framing(port: Port) -> _Framing | None:
    shape, axes = port.spec.shape, _long_axes(port)
    stereo = [axis for axis in axes if shape[axis] == 2 and len(axes) == 2][:1]
    if len(axes) - len(stereo) != 1:
        return None
    (time,) = set(axes) - set(stereo)
    return _Framing(time, None if time in port.dynamic_axes else shape[time], 1 + len(stereo))


def _spectrum_framing(port: Port, given: Input) -> _Framing | None:
    """The last long axis has the bins, and one before it, if any, counts the transforms."""
    shape, axes = port.spec.shape, _long_axes(port)
    if len(axes) not in (1, 2) or shape[axes[-1]] < 2:
        return None
    window, rows = 2 * (shape[axes[-1]] - 1), shape[axes[0]] if len(axes) == 2 else 1
    stride = max(window // _HOPS_PER_WINDOW, 1)
    if len(axes) == 2 and axes[0] in port.dynamic_axes:
        return _Framing(axes[0], None, 1, window, given.hop or stride)
    if given.hop:
        stride = max(given.hop // rows, 1)
    return _Framing(axes[0], window + (rows - 1) * stride, 1, window, stride)
