import pytest

from tests import libraries


def states(done, device):
    checks = done.json["checks"]
    return {check["subject"]: check["state"] for check in checks if check["device"] == device}


@pytest.mark.slow
def test_a_delegate_that_is_missing_is_a_problem_only_if_asked_for(farm):
    everything = farm("doctor", "--device", "host", "--json")
    assert everything.code == 0, everything
    found = states(everything, "host")
    assert [found[name] for name in ("cpu", "xnnpack", "nnapi", "npu")] == [
        "ok",
        "ok",
        "note",
        "note",
    ]
    asked = farm("doctor", "--device", "host", "--delegate", "nnapi")
    assert asked.code == 1
    assert "→ It needs Android 8.1" in asked.stdout


def test_phones_and_their_raw_replies(farm, lab, tmp_path):
    hot, off = lab.add(props={"persist.radio.imei": "490154203237518"}), lab.add()
    foreign = lab.add(props={"ro.product.cpu.abilist": "arm64-v8a"})
    hot.heat()
    off.kill()
    options = ("--runtime", libraries.litert_host(), "--delegate", "xnnpack", "--save", "raw")
    done = farm("doctor", *options, "--json", prefix=lab.prefix)

    assert (done.code, done.json["problems"]) == (1, 3)
    assert states(done, hot.serial).items() >= {"health": "problem", "xnnpack": "ok"}.items()
    assert states(done, off.serial) == {"connection": "problem"}
    assert states(done, foreign.serial)["launches"] == "problem"
    assert all(check["remedy"] for check in done.json["checks"] if check["state"] == "problem")
    saved = "".join(path.read_text() for path in (tmp_path / "raw").glob("*/*.txt"))
    assert "Thermal Status: 3" in saved
    assert "490154203237518" not in saved
