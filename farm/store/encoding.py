"""Records as JSON, and back.

Reading is tolerant: a field that a stored record lacks takes its default, and an unknown one is
passed over.
"""

from functools import cache
from typing import Any, TypeVar, cast

from pydantic import ConfigDict, TypeAdapter, ValidationError

from farm.records.errors import StoreError

T = TypeVar("T")


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    # An SNR can be infinite. The union is there because a bare dataclass takes no config.
    config = ConfigDict(ser_json_inf_nan="constants", arbitrary_types_allowed=True)
    return TypeAdapter(kind | None, config=config)


def encode(record: object, kind: Any = None, brief: bool = False) -> str:
    """A record as JSON. `kind` is needed only for a container, such as a tuple.

    `brief` leaves out the fields that have their defaults. It is not for settings, whose defaults
    may change.
    """
    kind = kind or type(record)
    return _adapter(kind).dump_json(record, warnings=False, exclude_defaults=brief).decode()


def decode(kind: type[T], text: str | bytes) -> T:
    try:
        return cast(T, _adapter(cast(Any, kind)).validate_json(text))
    except ValidationError as error:
        raise StoreError(
            f"A record in the database is damaged: {error.errors()[0]['msg']}. Restore a backup."
        ) from None
