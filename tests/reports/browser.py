"""Debian's Chromium, and axe-core from its npm package."""

import shutil
import subprocess
import tarfile

from tests.support import provisioned, unavailable

AXE = "axe-core@4.14.1"


def launch_chromium(playwright):
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        unavailable("the reports' tests need Chromium: apt-get install chromium")
    return playwright.chromium.launch(executable_path=path)


def axe_source():
    def make(folder):
        if not shutil.which("npm"):
            unavailable("axe-core comes from its npm package: apt-get install npm")
        subprocess.run(["npm", "pack", "--silent", AXE], cwd=folder, check=True)
        with tarfile.open(next(folder.glob("*.tgz"))) as package:
            (folder / "axe.js").write_bytes(package.extractfile("package/axe.min.js").read())

    return (provisioned(AXE, make) / "axe.js").read_text(encoding="utf-8")
