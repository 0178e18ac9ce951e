"""Builds the demonstration report: `python -m examples.demo`, from a checkout.

Everything on `host` is real: two nights and a PR check, between which one model grows and another
meets a planted fault in the tests' external delegate. The phones are simulated, and labelled so.
"""

import argparse
import subprocess
import sys
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

from examples import demo_phones, make_models
from examples.make_models import Net
from farm import suite
from farm.store import Store, runs
from tests import plugin
from tests.reports.browser import launch_chromium

SUITE = """\
name = "demo"
models = ["{folder}/*.tflite"]
delegates = ["cpu", "xnnpack", "gpu", "vendor"]
explain = true

[variants.vendor]
kind = "external"
plugin = "{plugin}"
options = {{ fault = "wrong", tensor = "decoder/refine", gain = "0.6", offset = "0.4" }}

[measure]
launch_s = 0.1
warmup_s = 0.1

[gate]
budget_s = 120
max_launches = 40
"""


def segmenter(refined: bool) -> bytes:
    """The refined one has the layer that the vendor's delegate gets wrong."""
    net = Net(seed=3)
    features = net.conv(net.conv(net.image(96), 8, kernel=3), 8, kernel=3)
    if refined:
        net.tensors[features].name = "decoder/refine"
    net.output("mask", net.sigmoid(net.conv(features, 1, relu=False)))
    return make_models.build(net)


def write_suite(folder: Path, name: str, retrained: bool) -> str:
    models = {
        "classifier": make_models.classifier(Net(), width=24 if retrained else 16),
        "classifier_int8": make_models.classifier(Net(int8=True)),
        "segmenter": segmenter(refined=retrained),
    }
    (folder / name).mkdir()
    for model, content in models.items():
        (folder / name / f"{model}.tflite").write_bytes(content)
    (folder / f"{name}.toml").write_text(SUITE.format(folder=name, plugin=plugin.library()))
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
        page = launch_chromium(playwright).new_page(viewport={"width": 1280, "height": 1560})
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
