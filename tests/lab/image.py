"""The stand-in phones' root file system, unpacked from Debian 13 without touching this system."""

import getpass
import hashlib
import shutil
import subprocess
import sys
from pathlib import Path

from tests.lab.namespace import LabUnavailable
from tests.support import provisioned

HERE = Path(__file__).parent
RECIPE = 2  # raise it when this module changes what it makes
PACKAGES = ("adbd", "mksh", "toybox", "libstdc++6")
WITHOUT_DEPENDENCIES = (
    "qemu-user",
    "busybox",
    "dash",
    "libc6-arm64-cross",
    "libgcc-s1-arm64-cross",
    "libstdc++6-arm64-cross",
)
# toybox's and BusyBox's own would act on the kernel, which is the developer's.
LEFT_OUT = {"reboot", "halt", "poweroff"}


def image():
    """The folder, made on first use."""
    digest = hashlib.sha256((HERE / "bionic.c").read_bytes()).hexdigest()[:8]
    return provisioned(f"lab-{RECIPE}-{digest}", _make) / "root"


def _run(*command, cwd=None):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    if done.returncode:
        raise LabUnavailable(f"{command[0]} failed while making the lab: {done.stderr[-1000:]}")
    return done.stdout


def _make(folder):
    root, apt = folder / "root", folder / "apt"
    for package in _download(apt):
        if package.name.startswith("qemu-user"):
            _run("dpkg", "-x", package, apt / "qemu")
        else:
            _run("dpkg", "-x", package, root)
    shutil.move(apt / "qemu/usr/bin/qemu-aarch64", root / "usr/bin")
    shutil.rmtree(apt)
    _lay_out(root)
    for processor in ("x86_64", "aarch64"):
        _build_bionic(root / f"usr/lib/{processor}-linux-gnu", processor)


def _download(apt):
    """Package files, fetched with apt state of our own from the mirror that this machine uses."""
    if not shutil.which("apt-get"):
        raise LabUnavailable("The lab is made with apt-get, so it needs Debian 12 or 13.")
    listing = ("apt-get", "indextargets", "--no-release-info", "--format", "$(RELEASE) $(REPO_URI)")
    sources = [line.split() for line in _run(*listing).splitlines()]
    mirrors = [uri for release, uri in sources if release in ("bookworm", "trixie", "stable")]
    if not mirrors:
        raise LabUnavailable("apt's sources name no mirror of Debian 12 or 13.")
    for part in ("lists/partial", "archives/partial"):
        (apt / part).mkdir(parents=True)
    (apt / "status").touch()
    keyring = "/usr/share/keyrings/debian-archive-keyring.gpg"
    (apt / "sources.list").write_text(f"deb [signed-by={keyring}] {mirrors[0]} trixie main\n")
    options = {
        "Dir::State::lists": apt / "lists",
        "Dir::State::status": apt / "status",
        "Dir::State::extended_states": apt / "extended_states",
        "Dir::Cache": apt,
        "Dir::Etc::sourcelist": apt / "sources.list",
        "Dir::Etc::sourceparts": "-",
        "Acquire::Languages": "none",
        "Acquire::Retries": 3,
        "APT::Sandbox::User": getpass.getuser(),
        "Debug::NoLocking": 1,
    }
    # The system's hooks would act on the system's caches.
    hooks = ("Pre-Invoke", "Post-Invoke", "Post-Invoke-Success")
    (apt / "apt.conf").write_text("".join(f"#clear APT::Update::{hook};\n" for hook in hooks))
    apt_get = [
        "apt-get",
        "-c",
        apt / "apt.conf",
        *(f"-o{name}={value}" for name, value in options.items()),
    ]
    _run(*apt_get, "update")
    _run(*apt_get, "install", "--yes", "--download-only", "--no-install-recommends", *PACKAGES)
    _run(*apt_get, "download", *WITHOUT_DEPENDENCIES, cwd=apt / "archives")
    return sorted((apt / "archives").glob("*.deb"))


def _lay_out(root):
    libraries = root / "usr/lib/x86_64-linux-gnu"
    loader = (libraries / "ld-linux-x86-64.so.2", "--library-path", libraries)
    for tool in set(_run(*loader, root / "usr/bin/toybox").split()) - LEFT_OUT:
        if not (root / "usr/bin" / tool).exists():
            (root / "usr/bin" / tool).symlink_to("toybox")
    (root / "usr/bin/sh").unlink()
    (root / "usr/bin/sh").symlink_to("mksh")
    (root / "usr/busybox").mkdir()  # a Linux board's tools
    for tool in set(_run(*loader, root / "usr/bin/busybox", "--list").split()) - LEFT_OUT - {"sh"}:
        (root / "usr/busybox" / tool).symlink_to("/usr/bin/busybox")
    (root / "usr/lib/aarch64-linux-gnu").symlink_to("../aarch64-linux-gnu/lib")
    (root / "usr/lib/ld-linux-aarch64.so.1").symlink_to("aarch64-linux-gnu/ld-linux-aarch64.so.1")


def _build_bionic(libraries, processor):
    zig = (sys.executable, "-m", "ziglang")
    compiled = libraries / "bionic.o"
    flags = (f"--target={processor}-linux-gnu", "-ffreestanding", "-fPIC", "-fno-stack-protector")
    _run(*zig, "clang", *flags, "-O2", "-c", HERE / "bionic.c", "-o", compiled)
    glibc = (libraries / "libc.so.6", libraries / "libm.so.6")
    for name, contents in (("libc.so", [compiled]), ("libdl.so", []), ("libm.so", [])):
        _run(*zig, "ld.lld", "-shared", "-soname", name, *contents, *glibc, "-o", libraries / name)
    compiled.unlink()
