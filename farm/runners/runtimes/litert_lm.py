"""Finds LiteRT-LM's libraries for a device."""

import re
from pathlib import Path

from farm.models.litertlm import extra
from farm.records.delegates import Delegate
from farm.records.descriptions import Description
from farm.records.devices import DeviceInfo
from farm.records.errors import UsageError
from farm.records.runtimes import Runtime, RuntimeChoice
from farm.runners import runtimes
from farm.runners.runtimes import folders, releases, wheels
from farm.runners.runtimes.families import RuntimeFamily

FAMILY = RuntimeFamily(
    "a LiteRT-LM library with the C API",
    ("litert_lm_engine_create",),
    re.compile(r"liblitert-lm\.(so|dylib)"),
    "liblitert-lm.so",
    ("litert-lm",),
)
_RELEASE = re.compile(r"litert-lm:(\d{1,3}\.\d{1,3}\.\d{1,3}\w{0,20})")


def find(
    choice: RuntimeChoice, device: DeviceInfo, delegate: Delegate, model: Description
) -> Runtime:
    """The runtime, with the accelerators that lie beside it. Raises UsageError."""
    platform = device.platform
    assert platform
    needs = folders.Needs.of([delegate], False, device.chip)
    if choice.source and choice.api != "auto":
        raise UsageError(
            f"The API {choice.api!r} is TFLite's, and {choice.source} is to run language models. "
            "Leave `api` out for it."
        )
    if choice.source and not releases.is_name(choice.source):
        name = Path(choice.source).name
        library, beside = runtimes.at(Path(choice.source), platform, FAMILY, needs)
    else:
        if choice.source is None:
            name = extra.installed()
            beside = wheels.libraries(extra.DISTRIBUTION, extra.PACKAGE, platform)
        elif release := _RELEASE.fullmatch(name := choice.source.lower()):
            beside = wheels.released(f"{extra.DISTRIBUTION}=={release[1]}", platform)
        else:
            raise UsageError(
                f"{choice.source} is no release of LiteRT-LM. Write one as in litert-lm:0.18.1."
            )
        library = folders.main_library(name, beside, platform, FAMILY)
    return folders.assemble(name, library, beside, "auto", needs)
