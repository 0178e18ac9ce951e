"""The base of the records that are also tables of the suite file: a field is a suite key."""

from typing import Annotated, Any, ClassVar

from annotated_types import Ge, Gt, MinLen

Positive = Annotated[float, Gt(0)]
NotNegative = Annotated[float, Ge(0)]
Count = Annotated[int, Ge(1)]
Name = Annotated[str, MinLen(1)]


class Setting:
    """Unknown keys are refused in a suite file, and passed over in a stored record."""

    __pydantic_config__: ClassVar[dict[str, Any]] = {"allow_inf_nan": False}
