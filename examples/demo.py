"""Builds a report that has every part: `python -m examples.demo`, from a checkout.

Everything on `host` is real: two nights and a PR check, between which one model grows and another
overflows in half precision. The phones are simulated, and labelled so.
"""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

from examples import demo_phones
from farm import suite
from farm.store import Store, runs
from farm.workflows.demo.networks import Net, classifier, segmenter

SUITE = """\
name = "demo"
delegates = ["cpu", "xnnpack", "gpu", "vendor"]
explain = true

[[models]]
path = "{folder}/classifier*.tflite"
owner = "photos"

[[models]]
path = "{folder}/segmenter.tflite"
owner = "camera"

[[budgets]]
model = "classifier*"
delegate = "xnnpack"
max = {{ latency_ms = 20 }}

[[budgets]]
model = "segmenter"
max = {{ load_ms = 1000 }}

# On the host, XNNPACK stands in for a vendor's half-precision accelerator.
[variants.vendor]
kind = "xnnpack-fp16"

[measure]
launch_s = 0.1
warmup_s = 0.1

[gate]
budget_s = 120
max_launches = 40
"""


def write_suite(folder: Path, name: str, retrained: bool) -> str:
    models = {
        "classifier": classifier(Net(), width=24 if retrained else 16),
        "classifier_int8": classifier(Net(int8=True)),
        "segmenter": segmenter(gain=100 if retrained else 1, size=96),
    }
    (folder / name).mkdir()
    for model, content in models.items():
        (folder / name / f"{model}.tflite").write_bytes(content)
    (folder / f"{name}.toml").write_text(SUITE.format(folder=name))
    return f"{name}.toml"


def build(folder: Path) -> Path:
    """Returns tonight's report."""

    def farm(*arguments: str) -> None:
        command = [sys.executable, "-m", "farm", *arguments, "--db", ".farm/farm.db"]
        if subprocess.run(command, cwd=folder).returncode == 2:
            sys.exit(2)

    if folder.exists():
        sys.exit(f"{folder} exists. Remove it, or name another folder.")
    folder.mkdir(parents=True)
    before, after = write_suite(folder, "before", False), write_suite(folder, "after", True)
    with Store.open(str(folder / ".farm" / "farm.db")) as store:
        demo_phones.add_history(store, suite.load([folder / before]))
        farm("run", before, "--device", "host", "--commit", "4be1c07d92aa")
        farm("check", before, after, "--device", "host", "--label", "branch=retrain")
        farm("run", after, "--device", "host", "--commit", "9f3a6e215c48")
        tonight = runs.newest_first(store, ["nightly"])[0]
        demo_phones.add_tonight(store, tonight, suite.load([folder / after]))
    farm("report", "--site", "--last", "10")
    return folder.absolute() / ".farm" / "reports" / "runs" / str(tonight.id) / "index.html"


def photograph(report: Path, picture: Path) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1280, "height": 1560})
        page.goto(report.as_uri())
        page.screenshot(path=picture)
    Image.open(picture).convert("RGB").quantize(256, kmeans=1).save(picture, optimize=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=Path(".farm/demo"))
    parser.add_argument("--screenshot", type=Path, help="also save one, such as docs/report.png")
    given = parser.parse_args()
    report = build(given.folder)
    if given.screenshot:
        photograph(report, given.screenshot)
    print(f"Tonight's report: {report}")
