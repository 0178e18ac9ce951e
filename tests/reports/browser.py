"""Debian's Chromium, axe-core from its npm package, and ways to find a report's parts."""

import shutil
import subprocess
import tarfile

from playwright.sync_api import Error as PlaywrightError

from tests.support import provisioned, unavailable

AXE = "axe-core@4.14.1"


def launch_chromium(playwright):
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        unavailable("the reports' tests need Chromium: apt-get install chromium")
    try:
        return playwright.chromium.launch(executable_path=path)
    except PlaywrightError as error:
        unavailable(f"{path} does not start: install Debian's chromium. {error.message[:200]}")


def axe_source():
    def make(folder):
        if not shutil.which("npm"):
            unavailable("axe-core comes from its npm package: apt-get install npm")
        if subprocess.run(["npm", "pack", "--silent", AXE], cwd=folder).returncode:
            unavailable(f"npm cannot fetch {AXE}: check its registry")
        with tarfile.open(next(folder.glob("*.tgz"))) as package:
            (folder / "axe.js").write_bytes(package.extractfile("package/axe.min.js").read())

    return (provisioned(AXE, make) / "axe.js").read_text(encoding="utf-8")


def rows(page, section="delegates"):
    """The first cell of each row of a section's table."""
    return page.locator(f"#{section} tbody tr > th")


def row(page, section, text):
    return page.locator(f"#{section} tbody tr", has=page.locator("th", has_text=text))


def open_case(page, model, delegate):
    row(page, "delegates", model).locator(f'[data-delegate="{delegate}"] a').first.click()
    return page.locator(".case.open")
