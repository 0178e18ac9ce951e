"""Finds ONNX Runtime's libraries for a device."""

import re
from pathlib import Path

from farm.models.onnx import extra
from farm.records.delegates import Delegate
from farm.records.descriptions import Description
from farm.records.devices import DeviceInfo, Platform
from farm.records.errors import UsageError, nearest
from farm.records.files import File
from farm.records.runtimes import Runtime, RuntimeChoice
from farm.runners import runtimes
from farm.runners.runtimes import archives, binaries, folders, maven, releases, wheels
from farm.runners.runtimes.families import RuntimeFamily

FAMILY = RuntimeFamily(
    "an ONNX Runtime library",
    ("OrtGetApiBase",),
    re.compile(r"libonnxruntime(\.so(\.\d+)*|(\.\d+)*\.dylib)"),
    "libonnxruntime.so",
    ("onnxruntime",),
)
DEFAULT_ON_PHONES = "onnxruntime:1.22.0"

_WEBGPU = re.compile(r"libonnxruntime_providers_webgpu\..*")
_QNN = re.compile(r"libQnn.*|libonnxruntime_providers_(qnn|shared)\..*")
_VERSION = re.compile(r"1\.\d{1,3}\.\d{1,3}[\w.-]{0,40}")
_WEBGPU_PACKAGE = "onnxruntime_ep_webgpu"
_GROUP = "com.microsoft.onnxruntime"


def find(
    choice: RuntimeChoice, device: DeviceInfo, delegate: Delegate, model: Description
) -> Runtime:
    """The runtime with the providers that the delegate needs. Raises UsageError."""
    platform = device.platform
    assert platform
    if choice.source and choice.api != "auto":
        raise UsageError(
            f"The API {choice.api!r} is TFLite's, and {choice.source} is to run ONNX models. "
            "Leave `api` out for it."
        )
    source = choice.source or (DEFAULT_ON_PHONES if platform.startswith("android") else None)
    if source is None:
        name, beside = extra.installed(), _installed(platform, delegate)
        library = folders.main_library(name, beside, platform, FAMILY)
    elif releases.is_name(source):
        name, beside = source, _released(source, choice.mirror, platform, delegate)
        library = folders.main_library(name, beside, platform, FAMILY)
    else:
        name = Path(source).name
        library, beside = runtimes.at(Path(source), platform, FAMILY)
    plugins = [path for path in beside if delegate.kind == "gpu" and _WEBGPU.fullmatch(path.name)]
    plugins = [path for path in plugins if not binaries.misfit(path, platform)][:1]
    extras = [path for path in beside if delegate.kind == "npu" and _QNN.fullmatch(path.name)]
    optional = (FAMILY.usual_names, _WEBGPU, _QNN)
    others = [path for path in beside if not any(one.fullmatch(path.name) for one in optional)]
    extras += folders.dependencies([library, *plugins, *extras], others)
    gpu = File.at(plugins[0]) if plugins else None
    return Runtime(name, File.at(library), gpu=gpu, extras=tuple(map(File.at, extras)))


def _installed(platform: Platform, delegate: Delegate) -> list[Path]:
    """The libraries of the desktop's own wheels, or of their builds for a board."""
    found = wheels.libraries(extra.installed().split()[0], "onnxruntime/capi", platform)
    if delegate.kind == "gpu" and extra.folder_of(_WEBGPU_PACKAGE):
        found += wheels.libraries(_WEBGPU_PACKAGE, _WEBGPU_PACKAGE, platform)
    return found


def _released(name: str, mirror: str | None, platform: Platform, delegate: Delegate) -> list[Path]:
    family, version = name.lower().split(":", 1)
    if family not in FAMILY.releases:
        raise UsageError(f"Unknown runtime {name!r}. {nearest(family, FAMILY.releases)}")
    if not _VERSION.fullmatch(version):
        raise UsageError(f"The runtime {name!r} needs an exact version, as in {DEFAULT_ON_PHONES}.")
    if not platform.startswith("android"):
        raise UsageError(
            f"{name} is Microsoft's build for Android, and the device is {platform}. Leave the "
            "runtime out for the installed one, or name a library."
        )
    archive = "onnxruntime-android-qnn" if delegate.kind == "npu" else "onnxruntime-android"
    artifact = maven.Artifact(releases.CENTRAL, _GROUP, archive, version)
    return archives.unpack(maven.fetch(artifact, mirror), platform)
