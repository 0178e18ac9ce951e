"""The shipped Android binaries, through real adb, judged against the desktop."""

import pytest

from benchmarks.lab_models import BRIEF
from tests import builders, libraries


def verdicts(done):
    assert done.code == 0, done
    return [(result["status"], result["accuracy"]) for result in done.json["results"]]


def staged(phone):
    """A push makes a new file, with a new inode as long as the old one is kept open."""
    return {path.name: path.stat().st_ino for path in (phone.tmp / "tflite-farm/files").iterdir()}


def run_twice(farm, lab, cases, *arguments):
    command = ("run", *arguments, *BRIEF, "--json")
    assert verdicts(farm(*command, prefix=lab.prefix)) == [("ok", "match")] * cases
    before = [staged(phone) for phone in lab.phones]
    for phone in lab.phones:
        for name in staged(phone):
            (phone.folder / name).hardlink_to(phone.tmp / "tflite-farm/files" / name)
    assert verdicts(farm(*command, prefix=lab.prefix)) == [("ok", "match")] * cases
    assert [staged(phone) for phone in lab.phones] == before


def test_the_arm64_binary_matches_and_a_second_run_pushes_nothing(farm, arm64_lab, tmp_path):
    arm64_lab.add("arm64-v8a", cpu="cortex-a53")
    model = builders.save(tmp_path / "it's $(a) 模型.tflite", builders.conv_net(size=8, int8=True))
    run_twice(farm, arm64_lab, 2, model, "--runtime", libraries.litert_arm64())


@pytest.mark.slow
def test_three_public_models_with_the_classic_api(farm, arm64_lab, test_data, tmp_path):
    arm64_lab.add("arm64-v8a")
    names = ("mobilenet_v1_025_224_float", "resnet8_int8", "face_detection_fp16")
    suite = tmp_path / "suite.toml"
    # One input each, since every inference takes qemu about a second.
    table = "[[models]]\npath = '{}/models/{}.tflite'\ninputs = {{ samples = 1 }}\n"
    suite.write_text("".join(table.format(test_data, name) for name in names))
    run_twice(farm, arm64_lab, 6, suite, "--runtime", libraries.classic_arm64())
