"""What a model file says about itself, whatever its format."""

from functools import lru_cache

from farm.models import formats, limits
from farm.records.descriptions import Description
from farm.records.files import File


@lru_cache(maxsize=512)
def describe(file: File) -> Description:
    """Raises ModelError for a file that is no model, is damaged, or is past the size limit."""
    description = formats.of(file).describe(file)
    for signature in description.signatures:
        for port in signature.inputs + signature.outputs:
            limits.check_tensor(file.name, port.spec)
    return description
