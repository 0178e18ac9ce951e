"""What a report says of awkward runs is true of them."""

from dataclasses import replace

from farm.records.cases import Case
from farm.records.delegates import BUILT_IN
from farm.records.files import File
from farm.records.models import InputSet, Model
from farm.records.results import NotRun
from farm.records.runtimes import Runner
from farm.reports import html, markdown, summary
from farm.store import incidents, results, runs
from farm.workflows.data.importing import import_files
from farm.workflows.data.importing.headers import ImportOptions
from tests.reports import scenes
from tests.reports.scenes import record, result
from tests.results import speed


def text(store, run_id, tmp_path):
    return html.write_run(store, run_id, tmp_path).read_text()


def test_only_cases_that_a_device_lost_count_against_it(store, tmp_path):
    skipped = result("same", latency_ms=None, skipped=True)
    stored = record(store, [result(), result(device="b"), skipped], kind="check")
    results.save(store, replace(stored[2], measured_at=stored[0].measured_at))
    model = Model("late", File.of("net.tflite", b"model"))
    unreached = Case(result("late").key, model, InputSet(), BUILT_IN["cpu"], Runner(), None)
    runs.plan(store, 1, [(unreached, "head")])
    checked = text(store, 1, tmp_path)
    assert ">failing<" not in checked and "--resume" not in checked

    record(store, [result(latency_ms=None, not_run=NotRun("deadline")), result(device="b")], 1)
    assert ">failing<" not in text(store, 2, tmp_path)
    record(
        store,
        [result(latency_ms=None, not_run=NotRun("lost", "Unplugged.")), result(device="b")],
        2,
    )
    failing = text(store, 3, tmp_path)
    assert (
        failing.count(">failing<") == 1 and "It lost 1 of 1 case in this run. Unplugged." in failing
    )


def test_an_incident_accepted_since_its_run_is_no_new_finding(store):
    (stored,) = record(store, [result(speed=speed("slower", 30))])
    scenes.add_incident(store, stored, "Slower", night=0)
    incidents.set_state(store, 1, "accepted", "")
    told = summary.summarise(runs.outcome(store, 1))
    assert (told.findings, told.accepted_since) == ([], [1])


def test_an_incident_shows_its_worst_changes_first(store):
    (stored,) = record(store, [result(speed=speed("slower", 30))])
    scenes.add_incident(store, stored, "Slower", night=0)
    outcome = runs.outcome(store, 1)
    (usual,) = outcome.incidents[0].changes
    worst_first = (
        replace(usual, kind="crash", change_percent=None),
        replace(usual, change_percent=80),
        usual,
        replace(usual, change_percent=200, confirmed=False),
    )
    incident = replace(outcome.incidents[0], changes=worst_first[::-1])
    told = summary.summarise(replace(outcome, incidents=(incident,)))
    assert told.new[0].changes == worst_first
    assert [told.shows(change) for change in worst_first[:2]] == [False, True]


def test_a_gain_that_is_not_proven_is_not_called_the_same(store, tmp_path):
    gain = result(speed=speed("same", -77, -78, -76, 5))
    record(store, [gain, result(side="base")], kind="check")
    assert ">not slower<" in text(store, 1, tmp_path)
    assert "| not slower |" in markdown.render(runs.outcome(store, 1))


def test_an_imported_night_is_compared_with_its_phone(store, database_url, tmp_path):
    record(store, [result()])
    sheet = tmp_path / "old.csv"
    sheet.write_text("date,model,device,delegate,latency_ms\n2026-01-01,net,A,cpu,8\n")
    import_files(database_url, [sheet], ImportOptions())
    compared = html.write_comparison(store, (2, 1), tmp_path).read_text()
    assert "+25.0%" in compared and "Too few launches to tell" in compared
    assert "only in run" not in compared
