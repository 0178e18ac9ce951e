"""The rules for stored cases, which depend on the tags that their devices have today."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import date
from functools import partial

from farm.policy import rules
from farm.policy.rules import Rules
from farm.records.cases import CaseKey
from farm.records.devices import DeviceInfo
from farm.records.suites import Suite
from farm.store import Store, devices


def on_device(store: Store, suite: Suite, device: DeviceInfo) -> Callable[[CaseKey], Rules]:
    """A function that gives the rules for any case on this device."""
    tagged = replace(device, tags=devices.service(store, device.id).tags)
    return partial(rules.for_case, suite, device=tagged, today=date.today())


def unused(store: Store, suite: Suite, keys: Iterable[CaseKey]) -> list[str]:
    """Notes on the rules that apply to none of a run's cases, whose devices must be stored."""
    return list(rules.unused(suite, list(keys), devices.known(store)))
