from datetime import UTC, datetime, timedelta

from farm.store import Store, devices


def test_listing_service_and_tags(farm, lab, tmp_path):
    good, off = lab.add(props={"ro.product.model": "[bold]Pixel"}), lab.add()
    good.battery(42)

    def run(*arguments):
        return farm("devices", *arguments, prefix=lab.prefix)

    assert run("out", "127.0.0.1:1600").code == 2
    assert not (tmp_path / ".farm").exists()
    assert run("out", off.serial, "--reason", "swollen battery").code == 0
    assert run("tag", good.serial, "nightly", "pr").code == 0
    off.kill()

    first, second, host = run("--json").json["devices"]
    assert (first["serial"], first["state"], first["service"]) == (good.serial, "ready", "in")
    assert (first["tags"], first["health"]["battery_percent"]) == (["nightly", "pr"], 42)
    assert (second["state"], second["service"], second["android"]) == ("offline", "out", "14")
    assert "adb reconnect" in second["advice"]
    assert host["serial"] == "host"

    assert run("in", off.serial).code == 0
    with Store.open(str(tmp_path / ".farm/farm.db")) as store:
        assert devices.service(store, second["id"]).state == "in"
        until = datetime.now(UTC) + timedelta(hours=1)
        devices.set_state(store, first["id"], "quarantined", "It kept failing.", until)
    shown = run().stdout
    for text in ("[bold]Pixel (simulated)", "quarantined", "It kept failing. It is tried again"):
        assert text in shown
