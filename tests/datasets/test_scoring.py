"""Scoring on a device: in a run, a check, a night's confirmation and a comparison."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

import farm as api
from farm.fleet import submit
from farm.measuring import scoring
from farm.measuring.held_device import HeldDevice
from farm.models.datasets.samples import Samples
from farm.records.errors import DeviceFull, FarmError
from farm.records.fingerprints import differences
from farm.store import Store, files, results
from tests import builders
from tests.datasets import made
from tests.onnx import builders as onnx_builders
from tests.workflows.planted import invoke

QUICK = ("--device", "host", "--delegate", "cpu", "--launches", 1, "--iterations", 1)
UNTIMED = (*QUICK, "--max-launches", 1, "--allow-slower", "*")
UNTIMED += ("--set", "thresholds.load_ms=off", "--set", "thresholds.peak_memory_mb=off")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    made.colour_net(tmp_path / "good.tflite", names=made.COLOURS)
    made.colour_net(tmp_path / "swapped.tflite", (0, 2, 1), names=made.COLOURS)
    made.archive(tmp_path / "val.npz")
    made.archive(tmp_path / "unlabelled.npz", labelled=False)


def farm(*arguments):
    return invoke(*arguments, "--json")


def values(result):
    return {name: one["value"] for name, one in result["metrics"].items()}


@pytest.fixture
def batches(monkeypatch):
    """The size of each batch that a device is given. `batches.before` is called first."""

    class Sizes(list):
        before = staticmethod(lambda size: None)

    sizes, launch = Sizes(), HeldDevice.launch

    def counted(held, case, workload, *rest):
        if workload.call.packed:
            sizes.before(len(workload.call.samples))
            sizes.append(len(workload.call.samples))
        return launch(held, case, workload, *rest)

    monkeypatch.setattr(HeldDevice, "launch", counted)
    monkeypatch.setattr(scoring, "_BATCH_SAMPLES", 32)
    return sizes


def test_scoring_resumes_and_is_not_repeated_until_the_data_changes(tmp_path, batches):
    def run():
        return farm("run", "swapped.tflite", "--dataset", "val.npz", *QUICK, "--no-history")

    def fail_after_two(size):
        if len(batches) == 2:
            raise FarmError("The cable was pulled.")

    batches.before = fail_after_two
    assert run().code == 3
    batches.before = lambda size: None
    for reused in (64, 90):
        (result,) = run().json["results"]
        assert values(result)["top1_percent"] == pytest.approx(100 / 3)
        assert (result["scoring"]["reused"], batches) == (reused, [32, 32, 26])
    made.archive(tmp_path / "val.npz", seed=1)
    assert run().json["results"][0]["scoring"]["reused"] == 0


def test_batches_shrink_to_fit_and_a_close_budget_adds_no_launch(batches):
    def refuse_large(size):
        if size > 16:
            raise DeviceFull("There is no room.")

    batches.before = refuse_large
    budget = "budgets=[{min={top1_percent=99}}]"
    done = farm("run", "good.tflite", "--dataset", "val.npz", *QUICK, "--set", budget)
    (result,) = done.json["results"]
    assert result["metrics"]["top1_percent"]["low"] < 99
    assert (done.code, result["launches"], max(batches)) == (0, 1, 16)


def test_a_check_fails_a_proven_loss_and_names_the_classes_and_samples():
    done = farm("check", "good.tflite", "swapped.tflite", "--dataset", "val.npz", *UNTIMED)
    (result,) = done.json["results"]
    assert done.code == 1
    assert [one["metric"] for one in result["finding_details"]] == ["top1_percent"]
    assert "lost most: green (100% to 0%), blue (100% to 0%)" in result["message"]
    assert "`match` is device against desktop" in result["message"]
    assert "means little without real inputs" in result["message"]
    assert values(result)["agreement_percent"] == pytest.approx(100 / 3)
    flipped = result["sample_changes"]["flipped"][0]
    assert list(flipped.values())[1:] == ["val.npz[1]", "green", "green", "blue"]


@pytest.mark.slow
def test_a_loss_on_too_few_samples_is_no_pass():
    done = farm(
        "check", "good.tflite", "swapped.tflite", "--dataset", "val.npz", "--subset", 6, *UNTIMED
    )
    assert done.code == 3
    assert "6 samples are too few" in done.json["results"][0]["message"]


@pytest.mark.parametrize(("spoiled", "code"), [(30, 1), (3, 0)])
def test_a_run_fails_a_delegate_that_matches_and_loses_on_the_data(monkeypatch, spoiled, code):
    launch = HeldDevice.launch

    def spoil(held, case, workload, *rest):
        done = launch(held, case, workload, *rest)
        if not (workload.call.packed and case.key.delegate == "xnnpack"):
            return done
        outputs = done.measurement.outputs
        outputs = (*outputs[1 : spoiled + 1], *outputs[spoiled:])
        return replace(done, measurement=replace(done.measurement, outputs=outputs))

    monkeypatch.setattr(HeldDevice, "launch", spoil)
    done = farm("run", "good.tflite", "--dataset=val.npz", "--delegate=xnnpack", *QUICK)
    lossy, sound = done.json["results"]
    assert (done.code, lossy["fails"], sound["fails"]) == (code, bool(code), False)
    assert lossy["accuracy"] == "match"
    assert f"Against cpu: worse on {spoiled} samples" in lossy["message"]
    assert [one["delegate"] for one in done.json["fastest"]] == ["cpu"]
    change = lossy["scoring"]["against"]["comparisons"]["top1_percent"]["change"]
    assert change == pytest.approx(-100 * spoiled / 90)


@pytest.mark.slow
def test_a_quantised_head_is_compared_on_the_bases_samples(tmp_path):
    builders.save(tmp_path / "float.tflite", builders.conv_net())
    builders.save(tmp_path / "int8.tflite", builders.conv_net(int8=True))
    made.class_folders(tmp_path / "photos", 3)
    done = farm("check", "float.tflite", "int8.tflite", "--inputs", "photos", *UNTIMED)
    (result,) = done.json["results"]
    assert result["inputs_compared"]["real"] and "agreement_percent" in result["metrics"]
    assert "head against base on 3 real inputs" in result["message"]


@pytest.mark.slow
def test_without_labels_a_run_counts_agreement_with_the_desktop_or_a_named_model():
    def agreement(*options):
        done = farm("run", "swapped.tflite", "--dataset", "unlabelled.npz", *QUICK, *options)
        (result,) = done.json["results"]
        return result["scoring"]["counterpart"], round(values(result)["agreement_percent"])

    assert agreement("--no-history") == ("desktop", 100)
    assert agreement("--set", "dataset.agree_with=good.tflite") == ("named model", 33)


def test_data_sets_and_scorers_are_found_from_an_included_suite(tmp_path):
    (tmp_path / "team").mkdir()
    (tmp_path / "team/score.py").write_text(
        "def halved(outputs, label):\n    return (outputs['scores'].argmax() == label) / 2\n"
    )
    (tmp_path / "team/models.toml").write_text(
        '[[models]]\npath = "../good.tflite"\n'
        'dataset = { path = "../val.npz", scorer = "score.py:halved" }\n'
        '[[models]]\npath = "../swapped.tflite"\ndataset = "val"\n'
    )
    (tmp_path / "farm.toml").write_text('include = ["team/models.toml"]\n')
    made.class_folders(tmp_path / "team/val")
    own, usual = map(values, farm("run", "farm.toml", *QUICK).json["results"])
    assert (own["score_percent"], round(usual["top1_percent"])) == (50, 33)


@pytest.mark.slow
def test_history_blames_a_worse_model_and_not_harder_data(tmp_path):
    def night():
        off = [f"--set=thresholds.{name}=off" for name in ("latency_ms", "load_ms")]
        return farm("run", "net.tflite", "--dataset", "val.npz", *QUICK, *off)

    shutil.copy("good.tflite", "net.tflite")
    assert night().code == 0
    images, labels = made.pixels(90)
    labels[:18] = (labels[:18] + 1) % 3
    np.savez("val.npz", image=images, label=labels)
    harder = night()
    assert (harder.code, values(harder.json["results"][0])["top1_percent"]) == (0, 80)
    shutil.copy("swapped.tflite", "net.tflite")
    worse = night()
    assert worse.code == 1
    assert [one["cause"] for one in worse.json["incidents"]] == ["model"]
    with Store.open(None) as store:
        ids = [one.json["results"][0]["id"] for one in (harder, worse)]
        assert differences(*(results.case(store, one) for one in ids)) == {"model"}


def test_a_worker_gets_the_samples_from_the_database(tmp_path):
    val = made.class_folders(tmp_path / "val")
    suite = made.suites.load(["good.tflite"], made.Overrides(dataset="val"))
    content = (val / "red/0.png").read_bytes()
    with Store.open(None) as store:
        submit._keep_samples(store, suite)
        shutil.rmtree(val)
        samples = Samples(suite.models[0].dataset, lambda file: files.restore(store, file))
        assert samples.path("red/0.png").read_bytes() == content


def compare(*paths, **options):
    settings = ["gate.max_launches=1", *options.pop("settings", ())]
    quick = {"devices": "host", "delegates": "cpu", "launches": 1, "iterations": 1}
    return api.compare(*paths, **quick, settings=settings, **options)


@pytest.mark.slow
def test_a_comparison_never_recommends_the_model_that_lost_and_joins_no_series(tmp_path):
    made.colour_net(tmp_path / "slow.tflite", size=256, names=made.COLOURS)
    done = compare("slow.tflite", "swapped.tflite", dataset="unlabelled.npz")
    assert (done.exit_code, done.recommendations[0]["model"]) == (0, "slow")
    assert list(done.results.agreement_percent.round()) == [100, 33]
    assert api.changes().empty and set(done.results.run_kind) == {"compare"}


def test_a_comparison_says_why_no_candidate_will_do(tmp_path):
    options = ("--max-launches", 1, "--max-memory-mb", 0.1, "--markdown", "out.md")
    done = farm("compare", "good.tflite", "swapped.tflite", "--dataset=val.npz", *QUICK, *options)
    assert (done.code, done.json["recommendations"][0]["model"]) == (1, None)
    good, swapped = (" ".join(one["candidate"]["reasons"]) for one in done.json["results"])
    assert "Over budget" in good and "top-1" not in good and "top-1 went from 100%" in swapped
    assert "None can be recommended" in (tmp_path / "out.md").read_text()
    page = (tmp_path / ".farm/reports/runs/1/index.html").read_text()
    assert "Top-1 (%) against latency (ms)" in page and "Samples that flipped" in page


@pytest.mark.slow
def test_one_data_set_serves_two_formats_with_channels_first_and_last(tmp_path):
    node, value = onnx_builders.node, onnx_builders.value
    nodes = [node("GlobalAveragePool", ["x"], ["mean"]), node("Flatten", ["mean"], ["y"])]
    model = onnx_builders.build(nodes, [value("x", ["n", 3, 16, 16])], [value("y", ["n", 3])])
    onnx_builders.save(tmp_path / "good.onnx", model)
    found = compare("good.tflite", "good.onnx", dataset="val.npz").results
    assert list(found.model) == ["good.tflite", "good.onnx"]
    assert list(found.top1_percent) == list(found.agreement_percent) == [100, 100]
