"""The package of the extra `llm`, found without importing it."""

import re
from functools import cache
from importlib import metadata

from farm.records.errors import ModelError

CHILD = "farm.models.litertlm.sessions"
DISTRIBUTION, PACKAGE = "litert-lm-api", "litert_lm"
INSTALL = (
    "In farm's checkout: pip install '.[llm]'. Beside an installed farm: pip install "
    f"'{DISTRIBUTION}>=0.18,<0.19'."
)
_NOISE = re.compile(
    r"=== Source Location Trace: ===|\[?[\w./-]+\.(?:cc|h):\d+\]?|└|\b(?:ERROR|UNKNOWN|INTERNAL):"
)


@cache
def installed() -> str:
    """LiteRT-LM's distribution and version, or "" if it is missing."""
    found = metadata.distributions(name=DISTRIBUTION)
    return next((f"{DISTRIBUTION} {one.version}" for one in found), "")


def require(model_name: str) -> None:
    if not installed():
        raise ModelError(
            f"{model_name} is a LiteRT-LM language model, which needs the `llm` extra. {INSTALL}"
        )


def plain_words(message: str) -> str:
    """An error of LiteRT-LM's without its status codes and places in the source."""
    return " ".join(_NOISE.sub("", message).split()).rstrip(".: ")[:700]
