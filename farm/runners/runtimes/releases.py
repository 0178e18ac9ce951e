"""Google's releases by name: which Maven artifacts make up `litert:1.4.1` or `tflite:2.16.1`."""

import re

from farm.records.errors import UsageError, nearest
from farm.records.runtimes import Api
from farm.runners.runtimes.folders import Needs
from farm.runners.runtimes.maven import Artifact

_GOOGLE = "https://dl.google.com/dl/android/maven2"
CENTRAL = "https://repo.maven.apache.org/maven2"
_FAMILIES = {
    "litert": (_GOOGLE, "com.google.ai.edge.litert", "litert"),
    "tflite": (CENTRAL, "org.tensorflow", "tensorflow-lite"),
}
_VERSION = re.compile(r"(\d{1,4})\.(\d{1,4})\.(\d{1,4})[\w.-]{0,40}")
# LiteRT publishes no Flex archive, and uses the last that TensorFlow Lite did.
_LAST_FLEX = "2.16.1"
_FIRST_LITERT_API = (2, 1, 6)
_FIRST_WITH_BOTH_APIS = (2, 1, 0)
# From this release on, the GPU accelerator and the NPUs' libraries have archives of their own.
_FIRST_IN_PARTS = (2, 3, 0)
# Maven has no archive under these names, only a pointer to another release.
_RELOCATED = {"tflite:2.17.0": "litert:1.0.1"}


def is_name(source: str) -> bool:
    return re.match(r"[\w-]+:", source) is not None


def artifacts(name: str, api: Api, needs: Needs) -> list[Artifact]:
    """The runtime's archive, then its companions'. Raises UsageError for a name of no release."""
    family, version = _RELOCATED.get(name.lower(), name.lower()).split(":", 1)
    if family not in _FAMILIES:
        raise UsageError(f"Unknown runtime {name!r}. {nearest(family, _FAMILIES)}")
    if not (parts := _VERSION.fullmatch(version)):
        raise UsageError(
            f"The runtime {name!r} needs an exact version, as in litert:1.4.1 or tflite:2.16.1."
        )
    number = tuple(map(int, parts.groups()))
    second_generation = family == "litert" and number >= (2,)
    if api == "litert" and not (second_generation and number >= _FIRST_LITERT_API):
        raise UsageError(
            f"{name} has no LiteRT API that farm can call. Use litert:2.1.6 or later, or the "
            "classic API."
        )
    if second_generation and number < _FIRST_WITH_BOTH_APIS:
        raise UsageError(f"{name} has neither C API that farm calls. Use litert:2.1.6 or later.")

    repository, group, base = _FAMILIES[family]
    found = [Artifact(repository, group, base, version)]
    in_parts = second_generation and number >= _FIRST_IN_PARTS
    if needs.gpu and (in_parts or not second_generation):
        found.append(Artifact(repository, group, f"{base}-gpu", version))
    if needs.npu and in_parts and needs.npu_vendor and not needs.has_dispatch:
        vendor = needs.npu_vendor.name.replace("_", "-")
        found.append(Artifact(repository, group, f"{base}-npu-runtime-{vendor}", version))
    if needs.flex:
        release = version if family == "tflite" else _LAST_FLEX
        found.append(Artifact(CENTRAL, "org.tensorflow", "tensorflow-lite-select-tf-ops", release))
    return found
