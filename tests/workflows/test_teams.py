"""A team's nightly with planted timings: budgets, deadlines, and whose history it is."""

import signal
import threading
from pathlib import Path

import numpy as np
import pytest

import farm
from farm import devices as attached
from farm.measuring import planning
from farm.records.devices import DeviceInfo
from farm.records.errors import UsageError
from farm.records.metrics import Threshold
from farm.store import Store, runs
from farm.suite import Overrides, load
from farm.workflows.run.measure_cases import CaseMeasurer
from tests.workflows.planted import invoke, model


def suite(text, name="farm.toml"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)
    return name


@pytest.mark.parametrize(("limit", "code"), [(0.001, 1), (100, 0)])
def test_a_budget_holds_at_night(planted, limit, code):
    model("net.tflite")
    done = planted("run", suite(f'[[models]]\npath = "net.tflite"\nmax_latency_ms = {limit}'))
    assert (done.code, done.results["net"]["findings"]) == (code, ["over budget"] * code)


def test_a_budget_by_tag_on_a_percentile_gets_the_launches_that_it_needs(planted):
    model("net.tflite")
    budgets = '[[budgets]]\ntag = "low-end"\nmax = {{ P90-ms = {} }}'
    options = ("--device", "host", "--delegate", "cpu", "--iterations", 10, "--launches", 1)
    options += ("--set", "measure.warmup_s=0.01", "--json")

    def night(limit):
        path = suite(f'models = "net.tflite"\n{budgets.format(limit)}')
        return invoke("run", path, *options, "--label", f"limit={limit}")

    untagged = night(1e-9)
    assert untagged.code == 0 and "matches no case" in untagged.json["notes"][0]
    assert "p90_ms" not in untagged.results["net"]["metrics"]
    assert invoke("devices", "tag", "host", "low-end").code == 0
    over = night(1e-9)
    assert (over.code, over.results["net"]["launches"]) == (1, 3)
    assert "Over budget: p90 is" in over.results["net"]["message"]
    assert night(30).code == 0
    assert farm.devices().tags.tolist() == ["low-end"] and callable(attached.find)
    low_end = farm.results().query("tags == 'low-end'")
    by_label = low_end.pivot_table("p90_ms", ["suite", "phone", "chip"], "label_limit", "count")
    assert by_label.to_dict("list") == {"1e-09": [1], "30": [1]}


def test_a_budget_on_what_the_runner_does_not_measure_is_no_verdict(planted):
    model("net.tflite")
    done = planted("run", suite('models = "net.tflite"\n[[budgets]]\nmax = { p99_ms = 30 }'))
    assert done.code == 3 and "p99_ms" in done.results["net"]["message"]


@pytest.mark.parametrize(("memory_mb", "code"), [(101, 1), (18.1, 0)])
def test_more_memory_fails_a_check_and_a_night(planted, memory_mb, code):
    old, new = model("old.tflite", memory_mb=18), model("new.tflite", memory_mb=memory_mb)
    done = planted("check", old, new, "--markdown", "comment.md")
    assert done.code == code and ("peak memory" in Path("comment.md").read_text()) == code
    assert planted("run", model("net.tflite", memory_mb=18)).code == 0
    night = planted("run", model("net.tflite", memory_mb=memory_mb))
    assert night.code == code and ("peak memory" in night.results["net"]["message"]) == code


def test_only_the_same_paths_open_and_close_an_incident(planted):
    planted("run", model("prod/net.tflite"))
    assert planted("run", model("prod/net.tflite", 30_000)).code == 1
    experiment = planted("run", model("exp/net.tflite"))
    assert (experiment.code, experiment.json["incidents"]) == (0, [])
    assert "history of its own" in experiment.json["notes"][0]
    assert planted("run", model("prod/net.tflite"), "--no-history").json["incidents"] == []
    np.save("own.npy", np.ones((1, 8, 8, 4), np.float32))
    assert planted("run", "prod/net.tflite", "--inputs", "own.npy").json["incidents"] == []
    assert planted("run", model("exp/net.tflite", 20_000)).json["incidents"][0]["id"] == 2
    assert [one["state"] for one in invoke("changes", "--json").json["incidents"]] == ["open"] * 2
    assert planted("run", "prod/net.tflite").json["incidents"][0]["state"] == "closed"


def test_a_suspicion_that_met_the_deadline_is_confirmed_first_on_the_next_night(
    planted, monkeypatch
):
    models = model("a.tflite"), model("b.tflite")
    planted("run", *models)
    model("b.tflite", 90_000)
    turns = iter([False, False, True, False, True, True])
    monkeypatch.setattr(CaseMeasurer, "_too_late", lambda self: next(turns))
    suspected = planted("run", *models, "--deadline", "1h")
    assert suspected.code == 3 and "not confirmed" in suspected.json["verdict"]
    assert invoke("prune", "--keep-days", 0).code == 0
    confirmed = planted("run", *models, "--deadline", "1h")
    assert (confirmed.code, confirmed.results["a"]["not_run"]) == (1, "deadline")
    assert "in an A/B test" in confirmed.results["b"]["message"]


def test_a_killed_night_is_confirmed_after_a_prune_and_not_resumed_while_it_lives(
    planted, monkeypatch
):
    planted("run", model("net.tflite"))
    with monkeypatch.context() as patch:
        patch.setattr("farm.workflows.run.follow_up.on_device", lambda *_: exit(9))
        assert planted("run", model("net.tflite", 90_000)).code == 9
    assert invoke("prune", "--keep-days", 0).code == 0
    with Store.open() as store, runs.owning(store, 2):
        refused = planted("run", "net.tflite", "--resume")
        assert refused.code == 2 and "still going" in refused.stderr
        assert runs.get(store, 2).finished_at is None
    resumed = planted("run", "net.tflite", "--resume")
    assert resumed.code == 1 and "in an A/B test" in resumed.results["net"]["message"]


def test_a_confirmation_that_was_interrupted_is_taken_up_by_resume(planted, monkeypatch):
    def interrupt(test):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
        test.base.held.device.pause(60)

    planted("run", model("net.tflite"))
    usual = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    with monkeypatch.context() as patch:
        patch.setattr("farm.measuring.ab_test.ABTest.take_pair", interrupt)
        assert planted("run", model("net.tflite", 90_000)).code == 130
    signal.signal(signal.SIGUSR1, usual)
    resumed = planted("run", "net.tflite", "--resume")
    assert (resumed.code, resumed.json["run"]) == (1, 2)


def test_models_and_variants_select_devices_and_have_their_own_settings(planted):
    for name in ("common/small", "large"):
        model(f"{name}.tflite")
    common = (
        'models = "small.tflite"\nthresholds.load_ms = "off"\n[measure]\nlaunches = 7\nwarmup_s = 2'
    )
    suite(
        f'{common}\n[variants.big]\nkind = "xnnpack"\ndevices = {{ chip = "SM8*" }}',
        "common/a.toml",
    )
    own = '[[models]]\npath = "large.tflite"\nlaunches = 2\ndevices = [{ tag = "flagship" }]'
    top = suite(
        f'include = "common/a.toml"\ndelegates = ["cpu", "big"]\nmeasure.warmup_s = 3\n{own}'
    )
    found = load([top], Overrides(runners=(planted.runner,), settings=("thresholds.p90_ms=10",)))
    assert (found.measure.warmup_s, [found.sizing(one).launches for one in found.models]) == (
        3,
        [7, 2],
    )
    assert found.thresholds == {"load_ms": None, "p90_ms": Threshold(10)}
    phones = [
        DeviceInfo("new", "new", "linux-x86_64", chip="SM8650", tags=("flagship",)),
        DeviceInfo("old", "old", "linux-x86_64", chip="MT6765"),
    ]
    keys = [case.key for case in planning.plan(found, phones)]
    assert [(key.model, key.delegate) for key in keys if key.device == "old"] == [("small", "cpu")]
    assert len(keys) == 5
    done = planted("run", top)
    assert "large selects none" in done.json["notes"][0] and done.results["small"]["launches"] == 7


def test_a_changed_model_that_selects_no_device_does_not_pass_a_check(planted):
    for side, us in (("base", 10_000), ("head", 20_000)):
        model(f"{side}/net.tflite", us)
        suite('[[models]]\npath = "net.tflite"\ndevices = { tag = "npu" }', f"{side}/farm.toml")
    assert planted("check", "base/farm.toml", "head/farm.toml").code == 3


def test_a_model_has_its_own_runtime_unless_the_command_names_one(planted):
    model("net.tflite")
    runtimes = '[runtimes]\nold = "litert:1.3.0"\nnew = "litert:1.4.1"'
    for own, source in (("old", "litert:1.3.0"), ("litert:1.0.1", "litert:1.0.1")):
        name = suite(f'{runtimes}\n[[models]]\npath = "net.tflite"\nruntime = "{own}"')
        assert [one.source for one in load([name]).models[0].runtimes] == [source]
    assert load([name], Overrides(runtimes=("litert:2.1.0",))).models[0].runtimes == ()


def test_every_count_of_threads_is_measured(planted):
    done = planted("run", model("net.tflite"), "--threads", 1, "--threads", 2, "--dry-run")
    assert [case["delegate"] for case in done.json["cases"]] == ["cpu", "cpu-2t"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[[budgets]]\nmax = { p90 = 30 }", "unknown metric 'p90'"),
        ("[[budgets]]\nmax = { p90_ms = true }", "must be a number"),
        ("[[budgets]]\ntag = 'a'", "limits nothing"),
        ("[thresholds]\nmemory = 5", "unknown metric 'memory'"),
        ("thresholds.latency_ms = 3\ngate.threshold_percent = 4", "one setting"),
        ("measure.launches = true", "must be a number"),
        ("include = 'farm.toml'", "which includes it"),
        ("include = 'missing.toml'", "missing.toml: No such file"),
        ("notify.a = { url = 's3cr3t' }", "must be a URL"),
    ],
)
def test_a_bad_setting_is_refused(planted, text, words):
    model("net.tflite")
    with pytest.raises(UsageError, match=words) as raised:
        load([suite(f'models = "net.tflite"\n{text}')])
    assert "s3cr3t" not in str(raised.value)
