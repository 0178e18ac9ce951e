import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pytest

from farm.records.accuracy import Accuracy, OutputVerdict
from farm.records.cases import Case, CaseKey
from farm.records.delegates import BUILT_IN
from farm.records.devices import DeviceInfo, Health
from farm.records.errors import FarmError, UsageError
from farm.records.explanations import Explanation
from farm.records.files import File
from farm.records.findings import Assessment, Excuse, Finding
from farm.records.launches import Launch, Measurement, OperatorTime
from farm.records.metrics import Estimate
from farm.records.models import InputSet, Model
from farm.records.results import NotRun
from farm.records.runs import Run
from farm.records.runtimes import Runner
from farm.records.suites import Suite
from farm.records.tensors import Tensor
from farm.store import Store, devices, files, launches, results, runs, tensors

NAME = "模型'; DROP TABLE runs; --"
NOW = datetime(2026, 3, 1, 12, tzinfo=timezone(timedelta(hours=9)))


@pytest.fixture
def case(store, tmp_path):
    path = tmp_path / "m.tflite"
    path.write_bytes(np.random.default_rng(0).bytes(9 << 20))
    devices.seen(store, [DeviceInfo("id", "serial", "android-arm64")])
    model = Model(NAME, File.at(path))
    return Case(CaseKey(NAME, "id", "cpu"), model, InputSet(), BUILT_IN["cpu"], Runner(), None)


def start(store, case):
    run = Run("nightly", "suite", NOW, commit="abc", labels={"branch": "main"})
    run, (result,) = runs.start(store, run, [(case, "head")], Suite("suite", (case.model,)))
    return run, result


def test_a_planned_case_is_no_pass(store, case):
    run, result = start(store, case)
    outcome = runs.outcome(store, run.id)
    assert (outcome.run, outcome.results, outcome.exit_code) == (run, (result,), 3)


def test_a_result_comes_back_whole(store, case):
    _, planned = start(store, case)
    output = OutputVerdict("out", "mismatch", max_error=math.inf, snr_db=-math.inf)
    result = replace(
        planned,
        status="ok",
        measured_at=NOW,
        metrics={"latency_ms": Estimate(0.123456789012, 0.1, 0.2), "peak_memory_mb": Estimate(5e3)},
        assessment=Assessment((Finding("mismatch", excuse=Excuse("accepted", "1")),)),
        accuracy=Accuracy("mismatch", outputs=(output,), error_ratio=math.inf),
        profile=(OperatorTime(0, "CONV_2D", 12.5),),
        log="a\0b",
    )
    results.save(store, result)
    results.save(store, result)
    assert results.of_run(store, result.run) == [result]


def test_last_nights_case_can_be_run_again(store, case, tmp_path, monkeypatch):
    _, result = start(store, case)
    content = case.model.path.path.read_bytes()
    case.model.path.path.write_bytes(b"retrained")
    monkeypatch.setenv("FARM_CACHE", str(tmp_path / "another host"))
    stored = results.case(store, result.id)
    files.restore(store, stored)
    assert stored == case
    assert stored.model.path.path.read_bytes() == content


def test_a_file_that_changed_after_hashing_is_not_stored(store, case):
    case.model.path.path.write_bytes(b"retrained")
    with pytest.raises(FarmError, match="changed while"):
        start(store, case)
    assert runs.newest_first(store) == []
    with pytest.raises(files.Gone):
        files.read(store, case.model.path.sha256)


def test_a_launch_written_twice_counts_once(store, case):
    _, result = start(store, case)
    measurement = Measurement("ok", samples_ns=(2**40, 2**40, 2**40), warmup_ns=(9,), load_ns=7)
    launch = Launch("timed", NOW.astimezone(UTC), 0.5, measurement, after=Health(thermal_status=1))
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: launches.add(store, result.id, n % 10, launch), range(40)))
    assert launches.of_result(store, result.id) == [launch] * 10


def test_tensors_come_back_whole(store, case):
    _, result = start(store, case)
    sample = (
        Tensor("q", np.array([[-128, 127]], np.int8), 0.5, -3),
        Tensor("text", np.array([b"", b"a\0b"], object)),
        Tensor("empty", np.zeros((0, 2), np.float32)),
        Tensor("scalar", np.array(True)),
    )
    for _ in range(2):
        tensors.save(store, result.id, {"device": [sample, sample], "reference": []})
    first, second = tensors.get(store, result.id, "device")
    assert [(t.spec, t.data.tolist()) for t in second] == [
        (t.spec, t.data.tolist()) for t in sample
    ]
    assert len(first) == 4
    assert tensors.get(store, result.id, "reference") == ()


def test_only_the_same_suite_with_work_left_is_resumed(store, case):
    run, result = start(store, case)
    suite = runs.suite(store, run.id)
    assert runs.interrupted(store, "nightly", suite, "abc") == run
    assert runs.interrupted(store, "nightly", suite, None) is None
    assert runs.interrupted(store, "nightly", replace(suite, delegates=("gpu",)), "abc") is None
    results.save(store, replace(result, status="ok", measured_at=NOW))
    runs.finish(store, run.id)
    assert runs.interrupted(store, "nightly", suite, "abc") is None


def test_contact_keeps_what_a_person_set(store, case):
    devices.set_state(store, "id", "out", "cracked screen")
    devices.set_tags(store, "id", ["rack-2"])
    devices.seen(store, [DeviceInfo("id", "10.0.0.2:5555", "android-arm64")])
    service = devices.services(store)["id"]
    assert (service.state, service.reason, service.tags) == ("out", "cracked screen", ("rack-2",))
    assert devices.known(store)["id"].serial == "10.0.0.2:5555"


def test_giving_a_reason_never_overwrites_a_measurement(store, case):
    _, planned = start(store, case)
    measured = replace(planned, status="ok", measured_at=NOW)
    results.save(store, measured)
    results.leave_out(store, planned.run, None, NotRun("cancelled"))
    results.give_up(store, planned.id, NotRun("fault"))
    assert results.get(store, planned.id) == measured


def test_each_part_of_a_result_is_written_without_the_others(store, case):
    _, planned = start(store, case)
    measured = replace(planned, status="ok", measured_at=NOW, profile=(OperatorTime(0, "ADD", 1),))
    results.save(store, measured)
    assessment, explanation = Assessment(notes=("Later.",)), Explanation("Operator 0.")
    results.save_explanation(store, planned.id, explanation)
    results.save_assessments(store, [replace(planned, assessment=assessment)])
    whole = replace(measured, assessment=assessment, explanation=explanation)
    assert results.get(store, planned.id) == whole


def test_a_stored_case_with_an_unknown_field_is_read(store, case):
    _, planned = start(store, case)
    with store.writing() as connection:
        connection.exec_driver_sql(
            """UPDATE recipes SET content = replace(content, '"seed":', '"later":1,"seed":')"""
        )
    assert results.case(store, planned.id) == case


def test_a_run_is_owned_by_one_process_at_a_time(store, database_url):
    with Store.open(database_url) as other:
        refused = pytest.raises(UsageError, match="Run 1 is still going")
        with runs.owning(store, 1), runs.owning(other, 2), refused, runs.owning(other, 1):
            pass
        with runs.owning(other, 1):
            assert runs.newest_first(other) == []


@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
def test_a_run_is_free_at_once_though_the_server_is_slow_to_end_a_connection(store, database_url):
    with store.writing() as connection:
        # The server drops a closed connection's temporary tables before it frees its locks.
        for number in range(300):
            connection.exec_driver_sql(f"CREATE TEMPORARY TABLE slow_{number} (words text)")
    with Store.open(database_url) as other:
        with runs.owning(store, 1):
            pass
        with runs.owning(other, 1):
            assert runs.newest_first(other) == []


@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
def test_a_run_ends_well_though_the_server_dropped_its_idle_connection(store):
    with runs.owning(store, 1), store.reading() as connection:
        ended = connection.exec_driver_sql(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_locks "
            "JOIN pg_database ON pg_database.oid = database "
            "WHERE locktype = 'advisory' AND datname = current_database()"
        )
        assert ended.scalars().all() == [True]
    with runs.owning(store, 1):
        assert runs.newest_first(store) == []
