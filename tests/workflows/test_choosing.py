from datetime import UTC, datetime, timedelta

import pytest

from farm.measuring.device_selection import absent, in_service, select
from farm.records.devices import DeviceInfo, Service
from farm.records.errors import UsageError
from farm.records.selectors import Selector
from farm.records.suites import Suite

PHONES = [
    DeviceInfo("a", "A", "android-arm64", "Pixel 8", "Tensor G3", "14"),
    DeviceInfo("b", "B", "android-arm64", "Pixel 8", "Tensor G3", "15"),
    DeviceInfo("c", "C", "android-arm64", "Galaxy S23", "SM8550", "14"),
    DeviceInfo("h", "host", "linux-x86_64"),
]
SERVICES = {"a": Service("out", "cracked"), "c": Service(tags=("pr",))}


@pytest.mark.parametrize(
    ("selector", "ids"),
    [
        (Selector(), "abc"),
        (Selector(model="pixel*"), "ab"),
        (Selector(android="14", chip="SM*"), "c"),
        (Selector(tag="pr"), "c"),
        (Selector(model="Pixel 8", take="any"), "b"),
    ],
)
def test_selectors(selector, ids):
    assert "".join(info.id for info in select(selector, PHONES, SERVICES)) == ids


def test_a_selector_that_fits_nothing_is_refused():
    with pytest.raises(UsageError, match="No phone has chip Exynos"):
        select(Selector(chip="Exynos"), PHONES, SERVICES)


def test_a_phone_that_was_taken_out_is_named_and_left_alone():
    kept, notes = in_service([*PHONES[:2], PHONES[1]], SERVICES)
    assert (kept, notes) == ([PHONES[1]], ["A is out of service: cracked."])
    with pytest.raises(UsageError, match="No device is left"):
        in_service(PHONES[:1], SERVICES)


@pytest.mark.parametrize(
    ("entries", "days", "ids"),
    [
        ((), 1, "c"),
        ((), 3, ""),
        (("B",), 1, ""),
        ((Selector(model="Pixel*"),), 1, ""),
        ((Selector(take="any"),), 1, ""),
    ],
)
def test_a_phone_is_missed_if_the_suite_would_have_taken_it(entries, days, ids):
    now = datetime.now(UTC)
    seen = now - timedelta(days=days)
    services = {p.id: Service("out" if p.id == "a" else "in", last_contact=seen) for p in PHONES}
    missed = absent(Suite("s", (), devices=entries), PHONES, services, {"b"}, now)
    assert "".join(info.id for info in missed) == ids
