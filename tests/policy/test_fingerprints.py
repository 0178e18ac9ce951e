"""What makes two measurements the same."""

from dataclasses import fields, replace

import pytest

from farm.records.cases import Case, CaseKey
from farm.records.delegates import BUILT_IN
from farm.records.files import File
from farm.records.fingerprints import PARTS, differences, fingerprint
from farm.records.models import Input, InputSet, Model
from farm.records.runtimes import Runner, Runtime

MODEL, LIBRARY = File("net.tflite", "1" * 64, 1), File("libLiteRt.so", "2" * 64, 1)
INPUTS = InputSet(tensors={"x": Input(range=(0, 1))})
CASE = Case(
    CaseKey("net", "id", "gpu"),
    Model("net", MODEL),
    INPUTS,
    BUILT_IN["gpu"],
    Runner(),
    Runtime("r", LIBRARY),
)


def edited(part, **values):
    return replace(CASE, **{part: replace(getattr(CASE, part), **values)})


@pytest.mark.parametrize("record", PARTS)
def test_every_field_is_listed_as_counting_or_not(record):
    own = {one.name for one in fields(record)}
    if record is Case:
        own -= {"model", "inputs", "delegate", "runner", "runtime"}
    assert PARTS[record].keys() == own


def test_the_fingerprint_of_a_stored_case_never_changes_without_a_new_version():
    assert fingerprint(CASE) == "1:df692be4b9e901239d7218e4f9427cc4"


@pytest.mark.parametrize(
    ("case", "parts"),
    [
        (edited("model", max_latency_ms=5, delegates=("cpu",), task="classifier"), set()),
        (edited("model", path=replace(MODEL, name="renamed.tflite")), set()),
        (edited("runtime", name="litert:2"), set()),
        (edited("model", path=LIBRARY), {"model"}),
        (edited("runtime", library=MODEL), {"runtime"}),
        (edited("inputs", tensors={"x": Input(range=(0, 2))}), {"inputs"}),
        (edited("model", checkpoints=(MODEL,)), {"inputs"}),
        (edited("delegate", fp16=True), {"options"}),
    ],
)
def test_only_what_changes_a_measurement_counts(case, parts):
    assert differences(CASE, case) == parts
    assert (fingerprint(case) == fingerprint(CASE)) == (not parts)
