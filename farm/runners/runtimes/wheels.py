"""The libraries in a runtime's Python wheel, for the host, a phone or a Linux board."""

import re
import subprocess
import sys
import tempfile
import zipfile
import zlib
from importlib import metadata
from pathlib import Path

from farm.devices.host import machine
from farm.records.devices import Platform
from farm.records.errors import UsageError
from farm.records.files import File, cache_dir, write_atomically
from farm.runners.runtimes import folders
from farm.runners.runtimes.archives import ABIS

_GLIBC_MINORS = range(17, 40)  # pip takes only the platform tags that it is given
_ANDROID_LEVELS = range(21, 32)
_DOWNLOAD_S = 600


def libraries(distribution: str, folder: str, platform: Platform) -> list[Path]:
    """Those in a folder of the installed version. For another platform, pip fetches it once."""
    if platform == machine.describe().platform:
        installed = metadata.distribution(distribution).locate_file(folder)
        return folders.libraries_in(Path(str(installed)), platform)
    return released(f"{distribution}=={metadata.version(distribution)}", platform)


def released(requirement: str, platform: Platform) -> list[Path]:
    """The libraries of one release, such as `litert-lm-api==0.18.1`. Pip fetches it once."""
    wheel = cache_dir("wheels") / f"{requirement}-{platform}.whl"
    if not wheel.exists():
        _download(requirement, platform, wheel)
    return unpack(wheel)


def unpack(wheel: Path) -> list[Path]:
    """Its libraries, as files in the cache. Python's extension modules are left out."""
    folder, found = cache_dir("unpacked") / File.at(wheel).sha256, []
    try:
        with zipfile.ZipFile(wheel) as archive:
            for name in archive.namelist():
                if library := re.fullmatch(r"\w+(?:/capi)?/(lib[\w-]+\.(?:so[.\d]*|dylib))", name):
                    found.append(folder / library[1])
                    if not found[-1].exists():
                        write_atomically(found[-1], [archive.read(name)])
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise UsageError(
            f"{wheel} is not a whole wheel ({error}). Delete it, and download it again."
        ) from error
    return found


def _platform_tags(platform: Platform) -> list[str]:
    system, _, processor = platform.partition("-")
    if system == "android":
        return [f"android_{level}_{ABIS[platform].replace('-', '_')}" for level in _ANDROID_LEVELS]
    if system == "macos":
        return [f"macosx_15_0_{processor}"]
    return [f"manylinux_2_{minor}_{processor}" for minor in _GLIBC_MINORS]


def _download(requirement: str, platform: Platform, wheel: Path) -> None:
    processor = platform.partition("-")[2]
    tags = [f"--platform={tag}" for tag in _platform_tags(platform)]
    pip = [sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary=:all:", *tags]
    with tempfile.TemporaryDirectory(dir=wheel.parent) as folder:
        try:
            command = [*pip, "--disable-pip-version-check", "--dest", folder, requirement]
            subprocess.run(command, capture_output=True, check=True, timeout=_DOWNLOAD_S)
        except subprocess.SubprocessError as error:
            said = (getattr(error, "stderr", None) or b"no answer").decode(errors="replace")
            raise UsageError(
                f"pip cannot fetch {requirement} for {platform}: {said.strip().splitlines()[-1]}. "
                f"Download its {processor} wheel elsewhere, and name that file with --runtime."
            ) from error
        next(Path(folder).glob("*.whl")).replace(wheel)
