"""`energy_mj` through the command, with the real runner on a phone whose draw is planted."""

import pytest

from tests import builders, libraries
from tests.lab import gauge


@pytest.mark.slow
def test_the_planted_energy_in_either_unit_and_sign_and_none_while_charging(farm, lab, tmp_path):
    phones = [lab.add() for _ in range(4)]
    model = builders.save(tmp_path / "net.tflite", builders.chain("ADD"))
    options = ("--runtime", libraries.litert_host(), "--delegate", "xnnpack", "--json")
    settings = ("--set", "steady.idle_s=6", "--set", "measure.profile=false")
    with (
        gauge.drawing(phones[0], 100, 700, per_ma=-1000),
        gauge.drawing(phones[1], 100, 700, per_ma=1, source="dump"),
        gauge.drawing(phones[2], 100, 700, per_ma=-1, source="command"),
        gauge.drawing(phones[3], 100, 700, charging=True),
    ):
        usage = ("--sustain", "12s", "--rate", "30")
        done = farm("run", model, *usage, *options, *settings, prefix=lab.prefix)
    assert done.code == 0, done
    by_serial = {result["device"]: result for result in done.json["results"]}
    *measured, charging = (by_serial[phone.serial] for phone in phones)
    for result in measured:
        assert "energy_mj" in result["metrics"], result["message"]
        energy = result["metrics"]["energy_mj"]
        # A tick that a busy machine skips leaves its energy to the inferences that ran.
        least = gauge.VOLTS * 600 / 30
        most = least / (1 - result["metrics"]["late_percent"]["value"] / 100)
        assert 0.99 * least < energy["value"] < 1.01 * most
        assert 0.7 * least < energy["low"] <= energy["value"] <= energy["high"] < 1.3 * most
    assert "energy_mj" not in charging["metrics"]
    assert "external power" in charging["message"]
