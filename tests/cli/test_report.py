import math
from dataclasses import replace
from pathlib import Path

import pytest

from farm.records.accuracy import Accuracy, OutputVerdict
from farm.records.launches import OperatorTime
from farm.reports import html
from farm.reports.cases import database_option
from farm.store import Store
from tests.reports import scenes
from tests.reports.scenes import result
from tests.results import speed


@pytest.fixture
def default_store(tmp_path):
    with Store.open(str(tmp_path / ".farm" / "farm.db")) as store:
        yield store


def test_the_latest_run_any_run_two_runs_and_a_site(farm, default_store, tmp_path):
    scenes.record(default_store, [result("old"), result()])
    scenes.record(default_store, [result(latency_ms=20)], night=1)
    scenes.record(default_store, [result()], night=2, kind="confirm")

    latest = Path(farm("report", "--json", "--out", "out").json["report"])
    assert latest == tmp_path / "out/runs/2/index.html"
    assert latest.read_bytes() == (tmp_path / "out/index.html").read_bytes()
    assert "farm run --result 3<" in latest.read_text()
    assert ">old<" in Path(farm("report", 1).stdout.strip()).read_text()

    compared = Path(farm("report", 1, 2, "--json").json["report"]).read_text()
    assert "1 case looks worse" in compared and "not interleaved" in compared

    index = Path(farm("report", "--site", "--json", "--out", "site").json["report"])
    for run_id in (1, 2, 3):
        assert f"runs/{run_id}/index.html" in index.read_text()
        assert (index.parent / f"runs/{run_id}/index.html").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "no runs yet"),
        ((7,), "no run 7"),
        ((1, 2, 3), "two runs"),
        (("--db", "x.db"), "no database"),
    ],
)
def test_bad_usage_is_explained(farm, default_store, tmp_path, arguments, message):
    done = farm("report", *arguments)
    assert done.code == 2 and message in done.stderr, done
    assert sorted(path.name for path in tmp_path.iterdir()) == [".farm"]


def test_odd_results_are_reported_from_either_database(database_url, tmp_path):
    nan, inf = math.nan, math.inf
    figures = OutputVerdict("y", "mismatch", max_error=nan, tolerance=0, snr_db=-inf, cosine=nan)
    odd = [
        result("zero", latency_ms=0, load_ms=0, profile=(OperatorTime(0, "ADD", nan),)),
        result("endless", latency_ms=inf, speed=speed("slower", inf, nan, inf, 5)),
        result("nan", accuracy=Accuracy("mismatch", outputs=(figures,))),
        result("means", mean_only=True, verdict=None, delegation=None, log="x" * 10**6),
        result("planned", latency_ms=None),
    ]
    phones = {"a": replace(scenes.PHONES["a"], simulated=True)}
    with Store.open(database_url) as store:
        scenes.record(store, [], kind="import")
        scenes.record(store, odd, 1, phones, kind="import")
        scenes.record(store, odd, 2, phones, kind="check")
        stored = scenes.record(store, odd, 3, phones, finished=False)
        scenes.add_launches(store, stored[0], [0, 0, 0], nan)
        html.write_site(store, tmp_path)
        html.write_comparison(store, (2, 4), tmp_path)
    text = (tmp_path / "runs/4/index.html").read_text()
    for words in ("was interrupted", "of means", "say nothing of a real phone", "left out"):
        assert words in text
    assert len(text) < 300_000


def test_a_reproduce_command_has_no_password():
    with Store("postgresql://lab:hunter2@localhost/farm?password=hunter2") as store:
        option = database_option(store)
    assert "hunter2" not in option and "***" not in option and "lab@localhost/farm" in option
