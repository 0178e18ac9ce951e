"""The packages of the extra `onnx`, found without importing them."""

import re
from functools import cache
from importlib import metadata, util
from pathlib import Path

from farm.records.errors import ModelError

CHILD = "farm.models.onnx.sessions"
# Microsoft's builds send usage data from the moment that they are loaded, unless this is set.
NO_TELEMETRY = {"ORT_DISABLE_TELEMETRY": "1"}
INSTALL = (
    "In farm's checkout: pip install '.[onnx]'. Beside an installed farm: "
    "pip install onnx onnxruntime onnxruntime-ep-webgpu."
)
_DISTRIBUTIONS = ("onnxruntime", "onnxruntime-gpu", "onnxruntime-qnn", "onnxruntime-webgpu")
_STATUS = re.compile(r"\[ONNXRuntimeError\] : \d+ : \w+ : |Load model from \S+ failed:")
# A file and a line, then perhaps a C++ function with its template arguments.
_SOURCE_LOCATION = re.compile(r"\S+\.(?:cc|h):\d+ (?:[^.]*?\w+::\w+[^()]*\(.*?\)(?: const)? )?")


@cache
def installed() -> str:
    """ONNX Runtime's distribution and version, or "" if it or `onnx` is missing."""
    for name in _DISTRIBUTIONS if folder_of("onnx") and folder_of("onnxruntime") else ():
        for distribution in metadata.distributions(name=name):
            return f"{name} {distribution.version}"
    return ""


def require(model_name: str) -> None:
    if not installed():
        raise ModelError(f"{model_name} is an ONNX model, which needs the `onnx` extra. {INSTALL}")


def folder_of(package: str) -> Path | None:
    spec = util.find_spec(package)
    return Path(spec.origin).parent if spec and spec.origin else None


def plain_words(message: str) -> str:
    """An error of ONNX Runtime's without its status codes and places in the source."""
    return " ".join(_SOURCE_LOCATION.sub("", _STATUS.sub("", message)).split()).rstrip(". ")[:700]
