"""Builds the C runner for every platform with the `ziglang` package, as a hatchling hook.

`python hatch_build.py` does the same in a checkout, after a change to runners/.
"""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

ROOT = Path(__file__).resolve().parent
SOURCES = ROOT / "runners"
BINARIES = ROOT / "farm" / "runners" / "bin"
PROGRAM = "farm-runner"
FLAGS = ("-std=gnu11", "-O2", "-Wall", "-Wextra", "-Werror")

ANDROID_TARGETS = {
    "android-arm64": "aarch64-linux-android24",
    "android-x86_64": "x86_64-linux-android24",
}
DESKTOP_TARGETS = {
    "linux-x86_64": "x86_64-linux-gnu.2.17",
    "linux-aarch64": "aarch64-linux-gnu.2.17",
    "macos-arm64": "aarch64-macos.11.0",
}


def portable_sources() -> list[Path]:
    """The C files of every platform. No two have the same name."""
    return sorted(path for path in SOURCES.rglob("*.c") if path.parent.name != "android")


def zig(folder: Path, *arguments: str | Path) -> None:
    # The build may have no home folder, which is where zig would keep its cache.
    caches = dict.fromkeys(("ZIG_GLOBAL_CACHE_DIR", "ZIG_LOCAL_CACHE_DIR"), str(folder / "cache"))
    command = [sys.executable, "-m", "ziglang", *arguments]
    subprocess.run(command, cwd=folder, env={**os.environ, **caches}, check=True)


def build_desktop(target: str, folder: Path) -> None:
    # Zig would compile its own support library for each target, which takes far longer than all
    # the rest. The runner needs none of it.
    options = ("-target", target, "-s", "-rtlib=none", "-fno-sanitize=all")
    zig(folder, "cc", *options, *FLAGS, *portable_sources(), "-ldl", "-o", PROGRAM)


def build_android(target: str, folder: Path) -> None:
    """Zig has no bionic, so link against empty stand-ins with the names of the real libraries."""
    headers = files("ziglang") / "lib" / "include"
    clang = ("clang", f"--target={target}", "-ffreestanding", "-nostdinc", f"-isystem{headers}")
    options = ("-fPIC", "-fno-stack-protector", "-c")
    link = ("ld.lld", "-z", "max-page-size=16384", "--hash-style=both", "--strip-all")

    declared = "".join((SOURCES / name).read_text() for name in ("libc.h", "device/posix.h"))
    functions = sorted(set(re.findall(r"^extern [^(]*?(\w+)\(", declared, re.MULTILINE)))
    for library, is_loader in (("libc", False), ("libdl", True)):
        stubs = [f"void {f}(void) {{}}\n" for f in functions if f.startswith("dl") == is_loader]
        (folder / f"{library}.c").write_text("".join(stubs))
        zig(folder, *clang, *options, "-w", f"{library}.c")
        zig(folder, *link, "-shared", f"-soname={library}.so", f"{library}.o", f"-o{library}.so")

    sources = [*portable_sources(), SOURCES / "android" / "start.c"]
    zig(folder, *clang, *options, *FLAGS, *sources)
    objects = [f"{source.stem}.o" for source in sources]
    executable: tuple[str, ...] = (
        "-pie",
        "--dynamic-linker",
        "/system/bin/linker64",
        "--no-undefined",
    )
    executable += ("--export-dynamic-symbol=strtod_l",)
    zig(folder, *link, *executable, *objects, "libc.so", "libdl.so", "-o", PROGRAM)


def build_platform(platform: str) -> None:
    (BINARIES / platform).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if platform in ANDROID_TARGETS:
            build_android(ANDROID_TARGETS[platform], folder)
        else:
            build_desktop(DESKTOP_TARGETS[platform], folder)
        # In two steps, so that a farm that is running never sees half a binary.
        part = shutil.copy(folder / PROGRAM, BINARIES / platform / f"{PROGRAM}.part")
        Path(part).replace(BINARIES / platform / PROGRAM)


def fingerprint(paths: Iterable[Path]) -> str:
    digest = hashlib.sha256(version("ziglang").encode())
    for path in sorted(paths):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def build() -> list[Path]:
    """The binaries, built again only if their sources or this recipe changed."""
    platforms = [*DESKTOP_TARGETS, *ANDROID_TARGETS]
    binaries = [BINARIES / platform / PROGRAM for platform in platforms]
    stamp = BINARIES / "sources.sha256"
    wanted = fingerprint([Path(__file__), *SOURCES.rglob("*.[ch]")])
    if not all(path.exists() for path in [stamp, *binaries]) or stamp.read_text() != wanted:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(build_platform, platforms))
        stamp.write_text(wanted)
    return binaries


class RunnerHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # Git ignores the binaries, and so would hatchling. An editable install finds them in place.
        build_data["artifacts"] += [f"/{path.relative_to(ROOT).as_posix()}" for path in build()]


if __name__ == "__main__":
    build()
