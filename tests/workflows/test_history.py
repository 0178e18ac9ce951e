"""The nightly review, from stored results to incidents and exit codes."""

from dataclasses import replace
from datetime import date

import pytest

from farm.policy.history.case_history import WINDOW
from farm.records.accuracy import Accuracy, OutputVerdict
from farm.records.delegates import Delegation
from farm.records.errors import UsageError
from farm.records.launches import Sizing
from farm.records.suites import Expected
from farm.reports import wording
from farm.store import Store, incidents, results
from farm.workflows.history import review
from farm.workflows.history.listing import list_changes
from farm.workflows.history.triage import accept, undo
from tests.histories import Nights, delegated


@pytest.fixture
def sqlite(tmp_path):
    with Store.open(str(tmp_path / "farm.db")) as opened:
        yield opened


def story(outcome):
    return outcome.exit_code, [(one.id, one.state, one.cause) for one in outcome.incidents]


def speeds(outcome):
    return [result.speed and result.speed.verdict for result in outcome.results]


def test_a_slower_model_is_new_then_known_then_closed(store):
    nights = Nights(store, phones="AB", models=("net", "other"))
    assert "too short to tell" in nights.run().run.notes[0]
    nights.models["net"] = 11.0
    first = nights.run()
    assert story(first) == (1, [(1, "open", "model")])
    assert speeds(first) == ["slower", "slower", None, None]
    assert "net" in first.incidents[0].title and "2 devices" in first.incidents[0].title
    second = nights.run()
    assert story(second) == story(first)
    assert second.incidents[0].opened_run == first.run.id
    assert story(nights.run(only=["other"])) == (0, [])
    nights.models["net"] = 10.1
    assert story(nights.run()) == (0, [(1, "closed", "model")])
    assert story(nights.run()) == (0, [])


def test_reviewing_twice_adds_nothing(store):
    nights = Nights(store, models=("net", "lost"))
    nights.run()
    nights.runtime = 2.0
    first = nights.run()
    again = nights.review(first.run.id)
    assert (again.results, again.incidents) == (first.results, first.incidents)
    assert again.run.notes == first.run.notes
    assert len(incidents.listed(store)) == 1


def test_accepting_moves_the_baseline_and_can_be_undone(store):
    nights = Nights(store)
    nights.run()
    nights.models["net"] = 12.0
    nights.run()
    assert accept(store, 1, "More accurate.").note == "More accurate."
    assert nights.run(4).exit_code == 0
    undo(store, 1)
    assert story(nights.run()) == (1, [(1, "open", "model")])
    accept(store, 1, "")
    nights.models["net"] = 13.2
    new = nights.run().incidents[-1]
    assert (new.id, new.changes[0].change_percent) == (2, pytest.approx(10))
    with pytest.raises(UsageError, match="nothing to undo"):
        undo(store, 2)
    with pytest.raises(UsageError, match="no incident"):
        accept(store, 10**30, "")


@pytest.mark.parametrize(
    ("model", "runtime", "phone", "cause"),
    [(10.1, 1.5, 1, "runtime"), (15, 1.01, 1, "model"), (10.1, 1.01, 1.5, "device")],
)
def test_when_everything_changed_the_swaps_find_the_cause(sqlite, model, runtime, phone, cause):
    nights = Nights(sqlite)
    nights.run(4)
    nights.models["net"], nights.runtime, nights.phones["A"] = model, runtime, phone
    assert story(nights.run()) == (1, [(1, "open", cause)])


def test_a_slower_phone_is_one_incident_until_it_recovers(sqlite):
    nights = Nights(sqlite, phones="AB", models=("a", "b", "c"))
    nights.run(6)
    nights.phones["B"] = 1.1
    outcome = nights.run(2)
    assert story(outcome) == (1, [(1, "open", "device")])
    assert speeds(outcome) == [None, "slower"] * 3
    nights.phones["B"] = 1.0
    assert story(nights.run()) == (0, [(1, "closed", "device")])


def test_one_system_update_on_two_phones_is_one_incident_that_names_it(sqlite):
    nights = Nights(sqlite, phones="AB")
    nights.run()
    nights.build, nights.phones = "build-2", {"A": 1.4, "B": 1.4}
    (incident,) = nights.run().incidents
    assert incident.cause == "device" and "build-2" in incident.title


def test_a_slower_model_does_not_mend_a_slower_phone(sqlite):
    nights = Nights(sqlite)
    nights.run(8)
    nights.phones["A"] = 3.0
    nights.run()
    nights.models["net"] = 11.0
    for _ in range(2):
        assert story(nights.run()) == (1, [(1, "open", "device"), (2, "open", "model")])
    nights.models["net"] = 10.0
    assert story(nights.run()) == (1, [(1, "open", "device"), (2, "closed", "model")])
    nights.phones["A"] = 1.0
    assert story(nights.run()) == (0, [(1, "closed", "device")])


@pytest.mark.parametrize("retrained_first", [False, True])
def test_a_phone_recovers_beneath_an_accepted_model(sqlite, retrained_first):
    nights = Nights(sqlite)
    nights.run(8)
    nights.phones["A"] = 3.0
    nights.run()
    nights.models["net"] = 20.0
    nights.run()
    accept(sqlite, 2, "")
    assert nights.run().exit_code == 1
    if retrained_first:
        nights.models["net"] = 30.0
        assert [one.state for one in nights.run().incidents if one.id != 2] == ["open", "open"]
        accept(sqlite, 3, "")
    nights.phones["A"] = 1.0
    assert nights.run().exit_code == 0
    nights.models["net"] += 0.01
    assert nights.run().exit_code == 0


def test_a_bad_night_is_cleared_by_measuring_again(sqlite):
    nights = Nights(sqlite)
    nights.run(5)
    outcome = nights.run(luck=2)
    assert (story(outcome), speeds(outcome)) == ((0, []), ["same"])


def test_launches_of_another_size_do_not_blame_the_device(sqlite):
    nights = Nights(sqlite)
    nights.run(5)
    nights.suite, nights.phones["A"] = replace(nights.suite, measure=Sizing(iterations=1)), 3
    assert story(nights.run(4)) == (0, [])


@pytest.mark.parametrize(("method", "code"), [("use_xnnpack", 0), ("", 1)])
def test_the_step_from_giving_the_rest_to_xnnpack_opens_no_incident(sqlite, method, code):
    """With benchmark_model nothing else tells the nights apart. XNNPACK takes more memory."""
    nights = Nights(sqlite)
    nights.more = lambda case: {"peak_memory_mb": 20}
    nights.run(8)
    nights.more = lambda case: {"peak_memory_mb": 60}
    assert [nights.run(method=method).exit_code for _ in range(5)] == [code] * 5


def test_a_shared_machine_may_swing_yet_hides_no_slower_model(sqlite):
    nights = Nights(sqlite, shared=True)
    for load in (1, 1, 1, 1.7, 1, 2, 2):
        nights.phones["A"] = load
        assert story(nights.run()) == (0, [])
    nights = Nights(sqlite, phones="B", shared=True)
    nights.run(luck=2)
    nights.models["net"] = 18.0
    assert story(nights.run()) == (1, [(1, "open", "model")])


@pytest.mark.parametrize("nights_without_time", [1, 7, 45])
def test_an_unconfirmed_suspicion_is_no_verdict_and_never_expires(sqlite, nights_without_time):
    nights = Nights(sqlite)
    nights.run(3)
    nights.models["net"], nights.confirms = 90.0, False
    outcomes = [nights.run() for _ in range(nights_without_time)]
    assert {(one.exit_code, *speeds(one)) for one in outcomes} == {(3, "inconclusive")}
    nights.confirms = True
    (incident,) = nights.run().incidents
    assert (incident.changes[0].before, incident.changes[0].after) == (10, 90)
    if nights_without_time < WINDOW:
        assert incident.changes[0].date == outcomes[0].results[0].measured_at


def test_nights_that_were_never_reviewed_make_no_baseline(sqlite):
    nights = Nights(sqlite)
    nights.run(3)
    nights.models["net"] = 90.0
    for _ in range(8):
        nights.measure()
    assert story(nights.run()) == (1, [(1, "open", "model")])


def test_an_unconfirmed_slowdown_stays_out_of_an_incident_of_wrong_outputs(sqlite):
    nights = Nights(sqlite, phones="AB")
    nights.run()
    nights.models["net"], nights.confirms = 20.0, False
    run_id = nights.measure()
    results.save(sqlite, replace(results.of_run(sqlite, run_id)[0], accuracy=Accuracy("mismatch")))
    outcome = nights.review(run_id)
    assert speeds(outcome) == [None, "inconclusive"]
    assert [change.kind for change in outcome.incidents[0].changes] == ["mismatch"]


def wrong_at(*places):
    outputs = (OutputVerdict(f"y{at}", "mismatch" if at in places else "match") for at in range(2))
    return Accuracy("mismatch", outputs=tuple(outputs))


def test_an_accepted_mismatch_covers_no_other_output_of_a_new_model(sqlite):
    nights = Nights(sqlite)
    nights.run()
    nights.run(accuracy=wrong_at(0))
    accept(sqlite, 1, "Only a debugging output.")
    nights.models["net"] = 10.1
    assert nights.run(accuracy=wrong_at(0)).exit_code == 0
    nights.models["net"] = 10.2
    for _ in range(2):
        code, told = story(nights.run(accuracy=wrong_at(1)))
        assert code == 1 and [one[0] for one in told if one[1] == "open"] == [2]
    assert nights.run().exit_code == 0


@pytest.mark.parametrize(("usual", "state"), [("match", "open"), ("inconclusive", "closed")])
def test_outputs_that_can_no_longer_be_judged_are_not_mended(sqlite, usual, state):
    nights = Nights(sqlite)
    nights.run(accuracy=Accuracy(usual))
    nights.run(accuracy=wrong_at(0))
    assert nights.run(accuracy=Accuracy("inconclusive")).incidents[0].state == state


def test_small_slowdowns_add_up(sqlite):
    nights = Nights(sqlite)
    codes = []
    for step in range(5):
        nights.models["net"] = 10 * 1.03**step
        codes.append(nights.run().exit_code)
    assert codes[:2] == [0, 0] and codes[-1] == 1


def test_a_gain_is_kept(sqlite):
    nights = Nights(sqlite)
    nights.run(8)
    nights.models["net"] = 5.0
    nights.run()
    nights.models["net"] = 9.0
    assert story(nights.run()) == (1, [(1, "open", "model")])


def test_wrong_outputs_are_no_baseline_for_speed(sqlite):
    nights = Nights(sqlite)
    nights.run()
    nights.runtime = 0.25
    assert story(nights.run(accuracy=Accuracy("mismatch"))) == (1, [(1, "open", "runtime")])
    nights.runtime = 1.01
    assert story(nights.run()) == (0, [(1, "closed", "runtime")])


@pytest.mark.parametrize(
    "loss", [{"status": "fallback"}, {"status": "unsupported"}, {"delegation": delegated(4)}]
)
def test_lost_delegation_is_a_finding_until_it_is_accepted(sqlite, loss):
    nights = Nights(sqlite)
    nights.run(delegation=delegated(10))
    nights.models["net"] = 10.1
    outcome = nights.run(2, **loss)
    assert story(outcome) == (1, [(1, "open", "model")])
    assert outcome.results[0].has("lost delegation")
    accept(sqlite, 1, "")
    assert ("no longer supported" in outcome.incidents[0].title) == ("unsupported" in loss.values())
    for _ in range(2):
        accepted = nights.run(**loss)
        assert replace(accepted, run=replace(accepted.run, strict=True)).exit_code != 1
    assert story(nights.run(delegation=delegated(10))) == (0, [(1, "closed", "model")])
    assert [one.id for one in nights.run(**loss).incidents] == [2]


def test_an_accepted_share_does_not_cover_a_smaller_one(sqlite):
    nights = Nights(sqlite)
    nights.run(delegation=delegated(10))
    nights.run(delegation=delegated(6))
    accept(sqlite, 1, "")
    assert nights.run(delegation=delegated(6)).exit_code == 0
    assert nights.run(delegation=delegated(2)).exit_code == 1


def test_an_accepted_fallback_ends_with_the_next_ok(sqlite):
    nights = Nights(sqlite)
    nights.run(delegation=delegated(10))
    nights.run(status="fallback")
    accept(sqlite, 1, "")
    assert [nights.run(delegation=delegated(8)).exit_code for _ in range(2)] == [0, 0]
    assert nights.run(status="fallback").exit_code == 1


def unjudged(kind=None):
    return Accuracy("inconclusive", outputs=(OutputVerdict("y", "inconclusive", kind),))


@pytest.mark.parametrize("usual", [Accuracy("match", outputs=wrong_at().outputs), unjudged()])
def test_a_model_that_turns_nan_on_the_desktop_too_is_an_incident(sqlite, usual):
    nights = Nights(sqlite)
    nights.run(accuracy=usual)
    nights.models["net"] = 10.1
    for _ in range(2):
        outcome = nights.run(accuracy=unjudged("non-finite"))
        assert story(outcome) == (1, [(1, "open", "model")])
        assert "had none in run 1" in wording.summary(outcome.results[0])
    accept(sqlite, 1, "")
    assert nights.run(accuracy=unjudged("non-finite")).exit_code == 0
    nights.models["net"] = 10.2
    assert story(nights.run(accuracy=usual)) == (0, [(1, "closed", "model")])


@pytest.mark.parametrize("before", [unjudged("non-finite"), Accuracy("inconclusive")])
def test_nan_is_no_incident_unless_the_desktop_had_numbers_before(sqlite, before):
    nights = Nights(sqlite)
    nights.run(accuracy=before)
    nights.models["net"] = 10.1
    assert story(nights.run(2, accuracy=unjudged("non-finite"))) == (0, [])


def test_a_fallback_from_the_start_is_no_incident(sqlite):
    assert Nights(sqlite).run(2, status="fallback").incidents == ()


def test_an_accepted_crash_is_excused_only_while_it_lasts(sqlite):
    nights = Nights(sqlite)
    crash = {"status": "crashed", "accuracy": None}
    nights.run(**crash)
    accept(sqlite, 1, "")
    assert wording.summary(nights.run(**crash).results[0]) == "Accepted in incident 1."
    nights.run()
    assert story(nights.run(**crash)) == (1, [(2, "open", "unknown")])


def test_an_expected_failure_opens_no_incident_and_silences_an_open_one(sqlite):
    nights = Nights(sqlite)
    nights.run()
    plain = nights.suite
    expecting = replace(plain, expect=(Expected("A driver's fault.", date.max),))
    for nights.suite, incidents_seen in ((expecting, 0), (plain, 1), (expecting, 0)):
        assert len(nights.run(status="crashed").incidents) == incidents_seen


def test_a_case_that_did_not_run_is_not_mended(sqlite):
    nights = Nights(sqlite)
    nights.run(status="crashed")
    assert story(nights.run(status="not-run")) == (1, [(1, "open", "unknown")])


def test_changes_lists_every_kind(store):
    nights = Nights(store, models=("net", "gone"))
    healthy = {"load_ms": 5.0, "peak_memory_mb": 10, "delegation": delegated(10)}
    nights.run(5, accuracy=Accuracy("match", error_ratio=0.1), **healthy)
    nights.runtime, nights.confirms = 1.5, False
    worse = {"load_ms": 9.0, "peak_memory_mb": 20, "delegation": delegated(10)}
    nights.run(4, only=["net"], accuracy=Accuracy("match", error_ratio=0.6), **worse)
    for failure in (
        {"accuracy": Accuracy("mismatch")},
        {"status": "fallback"},
        {"status": "timeout"},
    ):
        nights.run(only=["net"], **failure)
    found = list_changes(store)
    percents = {one.kind: one.change_percent and round(one.change_percent) for one in found.changes}
    assert percents == {
        **{"latency": 50, "load": 80, "memory": 100, "error": 500},
        **dict.fromkeys(("mismatch", "delegation", "crash")),
    }
    assert len(found.changes) == len(percents)
    assert [one.key.model for one in found.missing] == ["gone"]
    assert [key.model for key in found.too_short] == ["gone"]


def test_retraining_alone_is_no_growing_error(sqlite):
    nights = Nights(sqlite)
    nights.run(2, accuracy=Accuracy("match", error_ratio=0.1))
    nights.models["net"] = 10.01
    nights.run(2, accuracy=Accuracy("match", error_ratio=0.6))
    assert list_changes(sqlite).changes == []


def test_the_title_grows_with_the_incident(sqlite):
    nights = Nights(sqlite, models=("a", "b"))
    nights.run()
    nights.runtime = 2.0
    assert "2 cases" not in nights.run(only=["a"]).incidents[0].title
    (incident,) = nights.run().incidents
    assert "2 cases" in incident.title


def test_the_title_has_the_level_that_would_be_accepted(sqlite):
    nights = Nights(sqlite)
    for nights.models["net"] in (10.0, 11.0, 50.0):
        outcome = nights.run()
    assert "400.0% slower" in outcome.incidents[0].title


@pytest.mark.parametrize(
    "loss", [{"accuracy": unjudged("non-finite")}, {"delegation": delegated(5)}]
)
def test_a_night_that_was_never_reviewed_hides_no_loss(sqlite, loss):
    nights = Nights(sqlite)
    nights.run(accuracy=unjudged(), delegation=delegated(10))
    nights.models["net"] = 10.1
    nights.measure(**loss)
    assert story(nights.run(**loss)) == (1, [(1, "open", "model")])


def test_accepted_nan_covers_no_other_output_and_moves_no_baseline(sqlite):
    def nan_at(*places):
        kinds = ("non-finite" if at in places else None for at in range(2))
        return Accuracy("inconclusive", outputs=tuple(unjudged(kind).outputs[0] for kind in kinds))

    nights = Nights(sqlite)
    nights.run(accuracy=nan_at())
    nights.models["net"] = 12.0
    nights.run(accuracy=nan_at(1))
    accept(sqlite, 1, "")
    nights.models["net"] = 12.01
    assert nights.run(accuracy=nan_at(1)).exit_code == 0
    nights.models["net"] = 12.02
    assert nights.run(accuracy=nan_at(0, 1)).exit_code == 1
    nights.models["net"] = 60.0
    assert speeds(nights.run(accuracy=nan_at())) == ["slower"]


def test_the_time_of_a_model_that_gives_nan_is_no_baseline(sqlite):
    nights = Nights(sqlite)
    nights.run(3, accuracy=unjudged())
    nights.models["net"] = 5.0
    nights.run(3, accuracy=unjudged("non-finite"))
    nights.models["net"] = 10.0
    assert story(nights.run(accuracy=unjudged())) == (0, [(1, "closed", "model")])


def test_a_model_that_gains_a_signature_keeps_its_baseline(sqlite):
    nights = Nights(sqlite)
    nights.run()
    nights.signature, nights.models["net"] = "serving_default", 20.0
    assert story(nights.run()) == (1, [(1, "open", "model")])


def test_both_ends_of_a_change_were_measured_and_each_night_has_its_own_figure(sqlite):
    nights = Nights(sqlite)
    nights.models["net"] = 5.8
    nights.run(8)
    nights.phones["A"] = 7.1 / 5.8
    assert story(nights.run()) == (1, [(1, "open", "device")])
    nights.models["net"] = 5.8 * 1.7
    first = nights.run(luck=11.9 / (7.1 * 1.7))
    (change,) = first.incidents[1].changes
    assert (change.before, change.after) == pytest.approx((7.1, 11.9))
    assert (change.change_percent, change.ab_change) == pytest.approx((67.6, 70), abs=0.1)
    said = wording.summary(first.results[0])
    assert "11.9 ms, +67.6% from 7.10 ms in run 9 (+70.0% in an A/B test)" in said
    said = wording.summary(nights.run().results[0])
    assert "12.1 ms, +70.0% from 7.10 ms" in said and "model" in said and "device" in said
    nights.models["net"] = 5.8
    said = wording.summary(nights.run().results[0])
    assert "7.10 ms, +22.4% from 5.80 ms" in said and "model" not in said


def with_memory(nights, by_runtime):
    nights.more = lambda case: {"peak_memory_mb": by_runtime[case.runtime.library.path.read_text()]}


@pytest.mark.parametrize(("before", "after", "code"), [(18, 101, 1), (18, 26, 0), (100, 120, 0)])
def test_a_runtime_that_takes_far_more_memory_is_an_incident(sqlite, before, after, code):
    nights = Nights(sqlite)
    with_memory(nights, {"1.0": before, "1.001": after})
    nights.run()
    nights.runtime = 1.001
    for _ in range(2):
        outcome = nights.run()
        assert story(outcome) == (code, [(1, "open", "runtime")] * code)
    if code:
        assert "more peak memory" in outcome.incidents[0].title
        accept(sqlite, 1, "")
    assert nights.run().exit_code == 0


def test_a_share_that_sinks_a_little_every_night_is_noticed(sqlite):
    nights = Nights(sqlite)
    codes = []
    for taken in range(100, 90, -2):
        nights.models["net"] += 0.01
        codes.append(nights.run(delegation=Delegation("gpu", True, taken, 100)).exit_code)
    assert codes == [0, 0, 0, 1, 1]


@pytest.mark.parametrize(("confirms", "code"), [(True, 0), (False, 3)])
def test_a_model_that_is_proven_faster_may_leave_operators_to_the_cpu(sqlite, confirms, code):
    nights = Nights(sqlite)
    nights.run(delegation=delegated(10))
    nights.models["net"], nights.confirms = 3.0, confirms
    assert [nights.run(delegation=delegated(7)).exit_code for _ in range(2)] == [code] * 2
    nights.models["net"], nights.confirms = 3.01, True
    assert nights.run(delegation=delegated(5)).exit_code == confirms


def test_the_speed_of_a_fallback_is_followed(sqlite):
    nights = Nights(sqlite)
    nights.run(2, status="fallback")
    nights.models["net"] = 20.0
    assert story(nights.run(status="fallback")) == (1, [(1, "open", "model")])
    assert story(nights.run()) == (0, [(1, "closed", "model")])


def test_outputs_that_turn_constant_are_an_incident(sqlite):
    nights = Nights(sqlite)
    nights.run()
    nights.models["net"] = 10.1
    outcome = nights.run(accuracy=Accuracy("inconclusive", constant=True))
    assert story(outcome) == (1, [(1, "open", "model")]) and outcome.results[0].has("constant")


def test_editing_a_budget_is_not_new_files(sqlite):
    nights = Nights(sqlite, shared=True)
    nights.run()
    plain = nights.case
    nights.case = lambda *names: replace(
        plain(*names), model=replace(plain(*names).model, max_latency_ms=50)
    )
    assert review.suspects(sqlite, nights.measure(), nights.suite, nights.info("A")) == []
