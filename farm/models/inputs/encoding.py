"""Turns a sample of real values (a picture, a sound or an array) into a tensor of any model."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from farm.models.inputs import file_formats, generated, images, layouts, sounds, tensor_files
from farm.records.descriptions import Port
from farm.records.errors import UsageError
from farm.records.models import Input
from farm.records.tensors import Tensor


class Encoder:
    """Makes the tensors of one input. Keep one for many samples; threads may share it.

    Every method raises UsageError, naming `label`, for a sample that is damaged or does not fit.
    """

    def __init__(self, port: Port, given: Input = Input()) -> None:
        self.port = layouts.with_shape(port, given.shape) if given.shape else port
        self.given = given
        self._sized = generated.sized(self.port)

    def file(self, path: Path, label: str = "") -> Tensor:
        """The tensor for a picture, the start of a sound, or an .npy file of real values."""
        label = label or str(path)
        known = file_formats.of(path, label, self.port)
        if known and known.kind == "picture":
            return self.picture(path, label)
        if known and known.kind == "sound":
            return self.sound(path, label, whole=False)[0]
        if label.lower().endswith(".npy"):
            return self.array(tensor_files.read_array(path, label), label)
        return tensor_files.read_tensor(path, self.port, "input", label)

    def picture(self, path: Path, label: str) -> Tensor:
        layout = images.layout_of(self._sized, label)
        return self._tensor(images.fit(images.load(path, label), layout, self._sized, self.given))

    def sound(self, path: Path, label: str, whole: bool) -> list[Tensor]:
        """The first frame of a sound or, if `whole`, every frame."""
        sound = sounds.load(path, label, self.port, self.given)
        return list(map(self._tensor, sounds.frames(sound, label, self.port, self.given, whole)))

    def array(self, values: NDArray[Any], label: str) -> Tensor:
        """The tensor for real values, whose channels may come first or last.

        For an input that takes pictures, uint8 values are pixels, and are resized and normalised.
        """
        spec = self.port.spec
        if (values.dtype.kind in "SUO") != (spec.dtype == "string"):
            raise self._misfit(values, label)
        if (shape := tensor_files.shape_for(values.shape, self.port)) is not None:
            values = values.reshape(shape)
        layout = layouts.of(self._sized.spec.shape)
        found = layouts.of(values.shape, given=True)
        if layout and found and values.dtype == np.uint8:
            return self._tensor(self._from_pixels(_channels_last(values, found), layout, label))
        if shape is None:
            if not (layout and found and found.size(values.shape) == layout.size(spec.shape)):
                raise self._misfit(values, label)
            values = layout.arrange(_channels_last(values, found), spec.shape)
        if spec.dtype == "string":
            texts = [t.encode() if isinstance(t, str) else t for t in values.ravel().tolist()]
            return self._tensor(np.array(texts, object).reshape(values.shape))
        return self._tensor(layouts.encode(values, spec))

    def _from_pixels(
        self, frames: NDArray[Any], layout: layouts.ImageLayout, label: str
    ) -> NDArray[Any]:
        from PIL import Image

        if frames.shape[1:] == layout.size(self._sized.spec.shape):
            return images.encode(frames, layout, self._sized, self.given)
        if len(frames) > 1:
            raise self._misfit(frames, label)
        image = Image.fromarray(frames[0, ..., 0] if frames.shape[-1] == 1 else frames[0])
        return images.fit(image, layout, self._sized, self.given)

    def _tensor(self, data: NDArray[Any]) -> Tensor:
        return Tensor(self.port.name, data, self.port.spec.scale, self.port.spec.zero_point)

    def _misfit(self, values: NDArray[Any], label: str) -> UsageError:
        return UsageError(
            f"{label} is {values.dtype.name} {list(values.shape)}, and input {self.port.name!r} is "
            f"{self.port.spec.dtype} {self.port.shape_text}. Give samples of that shape."
        )


def _channels_last(values: NDArray[Any], layout: layouts.ImageLayout) -> NDArray[Any]:
    """The values as [frame, height, width, channel]."""
    axes = [axis for axis in (layout.height, layout.width, layout.channels) if axis is not None]
    return np.moveaxis(values, axes, range(-len(axes), 0)).reshape(-1, *layout.size(values.shape))
