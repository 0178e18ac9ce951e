"""The samples of an indexed data set, wherever their files are, and as one model's tensors."""

import base64
import hashlib
import io
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from farm.models import sample_files
from farm.models.datasets import archives, checking
from farm.models.datasets import index as indexes
from farm.models.datasets.index import ARCHIVE, whole_number
from farm.models.inputs import images, layouts, settings, tensor_files
from farm.models.inputs.encoding import Encoder
from farm.records.datasets import Dataset
from farm.records.descriptions import Port, Signature
from farm.records.errors import FarmError, UsageError
from farm.records.files import File
from farm.records.models import Input
from farm.records.tensors import Sample, Tensor

# Brings a file into this machine's cache, or raises a FarmError.
Fetch = Callable[[File], None]

_THUMBNAIL = (96, 96)


class Samples:
    """A file is used where it lies if it is unchanged there, and otherwise it is fetched."""

    def __init__(self, dataset: Dataset, fetch: Fetch | None = None) -> None:
        self.place, self.index = Path(dataset.path.name), indexes.load(dataset.path)
        self._fetch = fetch

    def __len__(self) -> int:
        return len(self.index)

    def name(self, sample: int) -> str:
        return indexes.sample_name(self.place, self.index, sample)

    def spread(self, count: int) -> list[int]:
        """Up to so many samples, from all over the data set."""
        count = min(count, len(self))
        return [at * len(self) // count for at in range(count)]

    def files(self) -> Iterator[File]:
        """All of them, where they lie."""
        for name, sha256 in self.index.hashes.items():
            path = indexes.located(self.place, self.index, name)
            yield File(path.name, sha256, path.stat().st_size, path)

    def path(self, name: str) -> Path:
        path, sha256 = indexes.located(self.place, self.index, name), self.index.hashes[name]
        with suppress(OSError), path.open("rb") as stream:
            if hashlib.file_digest(stream, "sha256").hexdigest() == sha256:
                return path
        if self._fetch:
            with suppress(FarmError):
                self._fetch(file := File(path.name, sha256, 0))
                return file.path
        raise FarmError(f"{path} has changed or is gone since the run began. Run again.")

    @cached_property
    def arrays(self) -> dict[str, archives.ArrayRows]:
        return archives.arrays(self.path(ARCHIVE), self.place)

    def mask(self, sample: int) -> NDArray[Any]:
        name = self.index.masks[sample]
        return checking.read_mask(self.path(name), name)

    def truth(self, sample: int) -> Any:
        """The label as the data set has it, for a team's own scorer."""
        index = self.index
        if index.kind == "masks":
            return self.mask(sample)
        if index.kind == "boxes":
            return [
                {"category_id": index.class_ids[int(label)], "bbox": box, "iscrowd": int(crowd)}
                for label, *box, crowd in index.objects[sample]
            ]
        if index.kind == "none":
            return None
        if index.rows:
            row = self.arrays[archives.label_key(self.arrays) or ""].row(index.rows[sample])
            return row.item() if row.size == 1 else row
        text = index.classes[index.labels[sample]]
        return text if (number := whole_number(text)) is None else number

    def thumbnail(self, sample: int) -> str:
        """A small JPEG in base64, or nothing if the sample is no picture or is gone."""
        from PIL import Image

        if self.index.passages:
            return ""
        try:
            if self.index.files:
                name = self.index.files[sample]
                if not name.lower().endswith(sample_files.PICTURES):
                    return ""
                image = images.load(self.path(name), name).convert("RGB")
            else:
                key = next(key for key in self.arrays if key != archives.label_key(self.arrays))
                if (pixels := _as_pixels(self.arrays[key].row(self.index.rows[sample]))) is None:
                    return ""
                image = Image.fromarray(pixels)
        except FarmError:
            return ""
        image.thumbnail(_THUMBNAIL)
        image.save(content := io.BytesIO(), "JPEG", quality=80)
        return base64.b64encode(content.getvalue()).decode()


def _as_pixels(values: NDArray[Any]) -> NDArray[np.uint8] | None:
    """An array that has a picture's shape, or is a flattened square, stretched from 0 to 255."""
    values = values.squeeze()
    if values.ndim == 1 and (side := round(values.size**0.5)) ** 2 == values.size:
        values = values.reshape(side, side)
    if values.ndim == 3 and values.shape[0] == 3:
        values = np.moveaxis(values, 0, -1)
    is_picture = values.ndim >= 2 and values.shape[2:] in ((), (3,)) and min(values.shape[:2]) >= 8
    if not is_picture or values.dtype.kind not in "fiu" or not np.isfinite(values).all():
        return None
    shifted = values.astype(np.float32) - values.min()
    return np.asarray(255 * shifted / (shifted.max() or 1), np.uint8)


class Feeder:
    """Turns samples into the inputs of one signature. Raises UsageError for any that do not fit."""

    def __init__(
        self,
        samples: Samples,
        dataset: Dataset,
        signature: Signature,
        given: Mapping[str, Input],
        usual: Sample,
    ) -> None:
        """`given` has the suite's settings by input, and `usual` fills inputs that are no data."""
        self._samples, self._dataset, self._usual = samples, dataset, usual
        own = {port.name: settings.of(port, given) for port in signature.inputs}
        needed = [
            port
            for port in signature.inputs
            if own[port.name].value is None
            and not own[port.name].from_output
            and port.domain.role not in ("fixed", "path")
            and port.domain.state_output is None
        ]
        self._keys = self._sources(signature, needed)
        fed = (port for port in signature.inputs if port.name in self._keys)
        self.encoders = {port.name: self._encoder(port, own[port.name]) for port in fed}

    @property
    def resize(self) -> str:
        return next(iter(self.encoders.values())).given.resize

    def inputs(self, sample: int) -> Sample:
        return tuple(
            self._tensor(self.encoders[usual.name], sample) if usual.name in self._keys else usual
            for usual in self._usual
        )

    def _sources(self, signature: Signature, needed: list[Port]) -> dict[str, str]:
        """For each input that the data set fills: its key in the .npz, if that is the form."""
        keys = [""]
        if self._samples.index.rows:
            arrays = self._samples.arrays
            keys = [key for key in arrays if key != archives.label_key(arrays)]
        if len(needed) == len(keys) == 1:
            return {needed[0].name: keys[0]}
        found = {p.name: k for p in signature.inputs for k in keys if k in (p.name, p.tensor_name)}
        has = f"the arrays {', '.join(keys)}" if any(keys) else "one file for each sample"
        if not found or any(port.name not in found for port in needed):
            raise UsageError(
                f"it has {has}, and the model takes {', '.join(p.name for p in needed) or 'none'}. "
                "Give an .npz with an array under each input's name and one named `label`, or set "
                "the other inputs' `value`."
            )
        if self._samples.index.kind == "none" and (unused := set(keys) - set(found.values())):
            raise UsageError(
                f"the array {min(unused)!r} is no input of the model. If it has the labels, name "
                "it `label`; otherwise remove it."
            )
        return found

    def _encoder(self, port: Port, given: Input) -> Encoder:
        dataset = self._dataset
        if dataset.mean is not None or dataset.std is not None:
            given = replace(given, mean=dataset.mean, std=dataset.std)
        given = replace(given, resize=dataset.resize or given.resize)
        return Encoder(settings.applied(dataset.name, port, given), given)

    def _tensor(self, encoder: Encoder, sample: int) -> Tensor:
        samples, name = self._samples, self._samples.name(sample)
        if key := self._keys[encoder.port.name]:
            values = samples.arrays[key].row(samples.index.rows[sample])
            tensor = encoder.array(self._normalised(values, encoder), f"{key!r} of {name}")
        elif name.lower().endswith(".npy"):
            values = tensor_files.read_array(samples.path(name), name)
            tensor = encoder.array(self._normalised(values, encoder), name)
        else:
            tensor = encoder.file(samples.path(name), name)
        if self._dataset.channels == "rgb":
            return tensor
        layout = layouts.of(tensor.data.shape, given=True)
        if layout is None or layout.size(tensor.data.shape)[2] != 3:
            raise UsageError(f"`channels` is set, and input {tensor.name!r} has no three colours.")
        return replace(tensor, data=np.ascontiguousarray(np.flip(tensor.data, layout.channels)))

    def _normalised(self, values: NDArray[Any], encoder: Encoder) -> NDArray[Any]:
        """An array with the data set's `mean` and `std`, unless the encoder takes it for pixels."""
        mean, std = self._dataset.mean, self._dataset.std
        if (mean is None and std is None) or values.dtype.kind not in "fiu":
            return values
        if values.dtype == np.uint8 and layouts.of(encoder.port.spec.shape):
            return values
        by_channel = [
            np.ravel(v).astype(np.float32) for v in (mean or 0, 1 if std is None else std)
        ]
        depth = max(map(len, by_channel))
        if not by_channel[1].all() or (depth > 1 and depth not in values.shape):
            raise UsageError(
                "`mean` and `std` need one value, or one for each channel; no `std` is 0."
            )
        axis = -1 if depth == 1 or values.shape[-1] == depth else values.shape.index(depth)
        moved = np.moveaxis(np.atleast_1d(values), axis, -1)
        return np.asarray(np.moveaxis((moved - by_channel[0]) / by_channel[1], -1, axis))
