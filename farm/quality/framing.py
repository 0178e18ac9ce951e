"""Where a picture lies in a model's input, after it was stretched, cropped or padded to fit."""

import numpy as np

from farm.accuracy.tasks import planes
from farm.accuracy.values import Values
from farm.records.tensors import Sample


def spans(inputs: Sample, height: float, width: float, resize: str) -> Values:
    """The input's height and width as multiples of the picture's. Both have the same centre."""
    image = planes.image(inputs)
    size = planes.size(image) if image else None
    if size is None or resize == "stretch":
        return np.ones(2)
    scales = np.array(size) / (height, width)
    found: Values = scales / (scales.max() if resize == "crop" else scales.min())
    return found
