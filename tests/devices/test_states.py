"""Which states a device is measured in, and which launches count."""

from dataclasses import replace
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from farm.devices import Host, device
from farm.devices.health import on_cores
from farm.measuring.device_states import StateGroups, StateJudge
from farm.records.devices import (
    Cluster,
    Command,
    Completed,
    DeviceInfo,
    DeviceState,
    Health,
    Steady,
)
from farm.records.errors import Unsteady
from farm.records.launches import Launch, Measurement
from tests.workflows.planted import invoke, model

BIG = (4, 5)


def reading(status=0, big_khz=2000, little_khz=1000, **others):
    clusters = (Cluster((0, 1), 1000, 1000, little_khz), Cluster(BIG, 2000, 2000, big_khz))
    return on_cores(Health(status, clusters=clusters, **others), ())


class Scripted(Host):
    """A device whose health is a function of the time, which passes only while it waits."""

    def __init__(self, health_at, monkeypatch):
        super().__init__()
        self.now_s, self._health_at = 0, health_at
        monkeypatch.setattr(device, "time", SimpleNamespace(monotonic=lambda: self.now_s))

    def _read_health(self):
        return self._health_at(self.now_s)

    def pause(self, duration_s=0):
        self.now_s += duration_s

    def wait_s(self, **steady):
        started_s = self.now_s
        self.wait_until_steady(Steady(**steady), cpus=BIG)
        return self.now_s - started_s


@pytest.mark.parametrize(
    ("health_at", "least_s", "most_s"),
    [
        (lambda s: reading(little_khz=300), 0, 0),
        (lambda s: reading(status=1, skin_temperature_c=37), 60, 70),
        (lambda s: reading(big_khz=1500), 60, 70),
        (lambda s: reading(status=1, little_khz=300 + 100 * (int(s) % 3)), 60, 70),
        (lambda s: reading(status=int(s < 20)), 20, 30),
        (lambda s: reading(status=2 if s < 40 else 1), 100, 110),
        (lambda s: reading(status=int(s < 200), skin_temperature_c=42 - s / 50), 200, 210),
    ],
)
def test_how_long_a_launch_waits_and_that_the_next_does_not(
    monkeypatch, health_at, least_s, most_s
):
    phone = Scripted(health_at, monkeypatch)
    assert least_s <= phone.wait_s() <= most_s
    assert phone.wait_s() == 0


@pytest.mark.parametrize(
    ("health_at", "steady", "reason"),
    [
        (lambda s: reading(status=3), {}, "severe"),
        (lambda s: reading(temperature_c=71), {"max_temperature_c": 70}, "71.0 °C"),
        (lambda s: reading(status=1), {"require_ideal": True}, "light"),
        (lambda s: reading(battery_percent=9, charging=False), {}, "25% and not charging"),
        (lambda s: reading(big_khz=1000 + 100 * (s // 20 % 2)), {}, "not yet stable"),
    ],
)
def test_what_is_never_measured(monkeypatch, health_at, steady, reason):
    with pytest.raises(Unsteady, match=f"{reason}.*after waiting 600 s"):
        Scripted(health_at, monkeypatch).wait_s(**steady)


def judged(changes, **steady):
    """Timed launches of one case, from the health before and after each."""
    judge = StateJudge(Steady(**steady), DeviceInfo("id", "serial", None))
    case, command = SimpleNamespace(key="case", runtime=None), Command((), {}, 1, cpus=BIG)
    launch = Launch("timed", datetime.now(UTC), 1, Measurement("ok"))
    return [
        judge.judge(launch, case, command, Completed(0, False, "", {}, before, after, pinned=True))
        for before, after in changes
    ]


def test_a_launch_that_changes_the_state_counts_only_if_all_do():
    calm, capped = (reading(), reading(little_khz=300)), (reading(), reading(big_khz=1500))
    launches = judged([capped, calm, capped, capped, capped, calm, capped, (reading(), reading(3))])
    assert [one.valid for one in launches] == [False, True, False, False, True, True, True, False]
    assert "clock limits changed" in launches[0].discarded
    assert (launches[4].state_changed, launches[4].state) == (True, DeviceState(BIG, 0, (2000,)))
    assert not any(one.valid for one in judged([capped] * 5, require_ideal=True))


def test_a_result_is_made_of_launches_from_one_state():
    states = [reading(1), reading(), reading(big_khz=1990), reading(1), reading(1, big_khz=1500)]
    launches = judged([(one, one) for one in states])
    assert [one.state.ideal for one in launches] == [False, True, True, False, False]
    assert "thermal status 1" in launches[0].measurement.notes[0]
    assert StateGroups(Steady(), launches).largest == launches[1:3]
    assert StateGroups(Steady(max_thermal_status=1), launches).largest == launches[:4]
    moved = replace(launches[1], state=replace(launches[1].state, cpus=(4,)))
    assert StateGroups(Steady(), [launches[1], moved]).largest == [moved]


def test_the_export_does_not_call_a_launch_from_another_state_valid(planted, monkeypatch):
    judge, seen = StateJudge.judge, []

    def warm_at_first(*arguments):
        launch = judge(*arguments)
        if launch.valid:
            seen.append(launch)
        if launch.valid and len(seen) == 1:
            return replace(launch, state=replace(launch.state, thermal_status=1, ideal=False))
        return launch

    monkeypatch.setattr(StateJudge, "judge", warm_at_first)
    (result,) = planted("run", model("net.tflite"), "--launches", 3).json["results"]
    assert "another state: 1" in result["message"]
    rows = invoke("export", "--samples", "--json").json["samples"]
    assert [row["valid"] for row in rows] == [False, True, True, True]
