"""Outcomes of a check, made by hand."""

from datetime import UTC, datetime

from farm.records.cases import CaseKey
from farm.records.devices import DeviceInfo
from farm.records.results import Result
from farm.records.runs import Outcome, Run
from tests.results import changed

PHONE = DeviceInfo("id1", "R5CT10", "android-arm64", model="Pixel 8")


def result(model="m", status="ok", **fields):
    return changed(Result(CaseKey(model, PHONE.id, "gpu"), status), **fields)


def outcome_of(*results, strict=False):
    run = Run("check", "suite", datetime(2026, 1, 1, tzinfo=UTC), strict=strict)
    return Outcome(run, results, {PHONE.id: PHONE})
