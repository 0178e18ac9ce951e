from collections import Counter
from dataclasses import replace

import pytest

from farm.measuring import planning
from farm.models.tflite.building import Graph, build
from farm.records.devices import DeviceInfo
from farm.suite import Overrides
from farm.workflows.check import pairing
from farm.workflows.check import sides as check_sides
from tests.workflows.planted import Planted, model

PIXEL = DeviceInfo("p0", "S0", "linux-x86_64", "Pixel 8", "Tensor G3", "15", "build/1")
MODELS = 'models = ["m.tflite"]\n'


@pytest.fixture
def plan(tmp_path):
    runner = Planted(tmp_path).runner

    def make(base, head, infos=(PIXEL,), **options):
        overrides = Overrides(runners=(runner,))
        suites = check_sides.load(tmp_path / base, tmp_path / head, overrides, check_sides.Sides())
        return pairing.plan(*suites, infos, **options)

    return make


@pytest.mark.parametrize(
    ("change", "measured", "note"),
    [
        ("", [], None),
        ("[variants.xnnpack]\nthreads = 4", ["xnnpack"], None),
        (
            'delegates = ["cpu", "xnnpack", "gpu"]',
            ["gpu"],
            "Added case: m (benchmark_model) on gpu.",
        ),
        ('delegates = ["cpu"]', [], "Removed case: m (benchmark_model) on xnnpack."),
        ("[gate]\nmax_latency_ms = 3", ["cpu", "xnnpack"], "gate.max_latency_ms from None to 3.0"),
        ("[gate]\nthreshold_percent = 50", [], "gate.threshold_percent from 5.0 to 50.0"),
        ('[steady]\npin = "none"', [], "steady.pin"),
    ],
)
def test_a_change_of_the_suite_measures_the_cases_that_it_touches(
    plan, tmp_path, change, measured, note
):
    for side, text in (("base", ""), ("head", change)):
        model(tmp_path / side / "m.tflite")
        (tmp_path / side / "farm.toml").write_text(MODELS + text)
    planned = plan("base/farm.toml", "head/farm.toml")
    assert [one.head.key.delegate for one in planned.pairings if not one.skipped] == measured
    assert [note in text for text in planned.notes] == [True] * bool(note)


def test_only_identical_phones_share_the_pairs_out(plan, tmp_path):
    for number in range(6):
        model(tmp_path / "base" / f"m{number}.tflite")
        model(tmp_path / "head" / f"m{number}.tflite", 10_000 + number % 2)
    phones = [replace(PIXEL, id=f"p{n}", serial=f"S{n}") for n in range(3)]
    phones.append(replace(PIXEL, id="updated", build="build/2"))

    def load(**options):
        pairs = [one for one in plan("base", "head", phones, **options).pairings if one.base]
        assert all(one.base.key == one.head.key for one in pairs)
        return Counter(one.head.key.device for one in pairs)

    assert load() == dict.fromkeys(["p0", "p1", "p2", "updated"], 6)
    assert load(split=True) == {"p0": 2, "p1": 2, "p2": 2, "updated": 6}
    assert load(split=True, away=["p0"]) == {"p1": 3, "p2": 3, "updated": 6}


def signed(*keys):
    """Each signature takes a tensor as long as its name."""
    graphs = [Graph(key) for key in keys]
    for graph in graphs:
        shape = (1, len(graph.key or "serving_default"))
        x = graph.input("x", shape)
        graph.output("y", graph.op("ADD", [x, x], shape, options="Add"))
    return build(*graphs)


@pytest.mark.parametrize("lone", ["serving_default", "encode", None])
@pytest.mark.parametrize("sides", [("one", "two"), ("two", "one")])
def test_a_signature_is_compared_when_its_model_gains_or_loses_another(plan, tmp_path, lone, sides):
    kept = lone or "serving_default"
    (tmp_path / "one.tflite").write_bytes(signed(lone))
    (tmp_path / "two.tflite").write_bytes(signed("aux", kept))
    planned = plan(*(f"{side}.tflite" for side in sides))
    pairs = [(one.base, one.head) for one in planned.pairings if one.base]
    assert len(pairs) == 2 and all(base.key == head.key for base, head in pairs)
    shapes = {planning.workload(case).call.samples[0][0].data.shape for case in pairs[0]}
    assert shapes == {(1, len(kept))}
    assert all("aux" in note for note in planned.notes)


def test_renamed_inputs_and_a_mended_rule_leave_each_signature_its_base(plan, tmp_path):
    for side, keys, setting in (
        ("base", ("add", "mul", "gone"), "outputs.typo = { atol = 1 }"),
        ("head", ("mul", "add"), 'inputs = [{ name = "real" }]'),
    ):
        (tmp_path / f"{side}.tflite").write_bytes(signed(*keys))
        entry = f'[[models]]\nname = "m"\npath = "{side}.tflite"\n{setting}'
        (tmp_path / f"{side}.toml").write_text(f'delegates = ["cpu"]\n{entry}')
    pairings = plan("base.toml", "head.toml").pairings
    called = {
        one.head.key.signature: planning.workload(one.base).call.signature for one in pairings
    }
    assert called == {"add": "add", "mul": "mul"} and not any(one.unlike for one in pairings)
