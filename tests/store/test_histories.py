"""What the reports read of a case's past."""

import math
from contextlib import closing
from datetime import timedelta

import pytest

from farm.store import histories, runs
from farm.store.histories import Histories, Setup
from farm.workflows.data.importing import import_files
from farm.workflows.data.importing.headers import ImportOptions
from tests.reports import scenes
from tests.reports.scenes import record, result


def read(store, heads, length=90):
    own, keys = runs.get(store, heads[0].run), [head.key for head in heads]
    with closing(Histories(store, own, keys, length)) as reader:
        return [reader.of(head.key) for head in heads]


def latencies(history):
    return history.metrics["latency_ms"].tolist()


def test_each_case_gets_its_own_last_nights_in_order(store, monkeypatch):
    monkeypatch.setattr(histories, "_BATCH_CASES", 2)
    for night in (3, 0, 4, 1, 2):
        heads = record(
            store, [result(f"m{at}", latency_ms=10 * at + night + 1) for at in range(3)], night
        )
        if night == 3:
            wanted = heads[::-1]
    record(store, [result("m0", latency_ms=99)], 2, kind="check")
    found = read(store, wanted, length=3)
    assert list(map(latencies, found)) == [[22, 23, 24], [12, 13, 14], [2, 3, 4]]
    assert found[0].runs.tolist() == [4, 5, 1]
    assert found[0].results[-1] == wanted[0].id


def test_troubles_gaps_and_setups_keep_their_places(store):
    odd = "a\n0|b,\x1f名"
    nights = [
        result(),
        result(latency_ms=None, status="crashed"),
        result(latency_ms=None),
        result(verdict="mismatch", build=odd),
        result(latency_ms=1e300, build=odd),
    ]
    for night, found in enumerate(nights):
        heads = record(store, [found], night)
    (history,) = read(store, heads)
    assert latencies(history) == pytest.approx([10, math.nan, 10, 1e300], nan_ok=True)
    assert [history.metrics[name][0] for name in ("load_ms", "peak_memory_mb")] == [12, 31]
    assert history.trouble == {1: "crashed", 2: "mismatch"}
    usual = Setup("11111111", "22222222", "litert:1.4.0", "build-1")
    assert history.setups == {0: usual, 1: ("", "", "", ""), 2: usual._replace(build=odd)}


def test_a_case_with_no_past_has_an_empty_one(store):
    (history,) = read(store, record(store, [result()], kind="check"))
    assert (latencies(history), history.trouble, history.setups) == ([], {}, {})


def test_a_weekly_suite_reaches_back_past_the_nightly_ones(store):
    for night in range(15):
        record(store, [result("daily")], night)
        if night % 7 == 0:
            heads = record(store, [result(latency_ms=night + 1)], night, suite="weekly")
    assert latencies(*read(store, heads, length=3)) == [1, 8, 15]


def test_imported_results_come_before_those_of_their_phone(store, database_url, tmp_path):
    day = (scenes.FIRST_NIGHT - timedelta(days=400)).date()
    sheet = tmp_path / "old.csv"
    sheet.write_text(
        "date,model,device,delegate,latency_ms\n"
        f"{day}T01:00Z,other,A,cpu,1\n{day}T01:10Z,net,A,cpu,7\n{day}T03:00Z,net,A,cpu,8\n"
    )
    heads = record(store, [result()])
    import_files(database_url, [sheet], ImportOptions())
    (history,) = read(store, heads)
    assert (latencies(history), history.late_s.tolist()) == ([7, 8, 10], [600, 0, 0])
    assert latencies(*read(store, heads, length=2)) == [8, 10]
