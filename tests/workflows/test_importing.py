"""`farm import` of CSV files, and the way back through `farm export`."""

import csv
import io
import json
import random
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta

import pytest

from farm.records.errors import UsageError
from farm.records.metrics import METRICS, Estimate
from farm.store import Store, devices, results, series
from farm.workflows.data import exporting
from farm.workflows.data.importing import cells as importing_cells
from farm.workflows.data.importing import headers, import_files
from farm.workflows.data.importing.cells import BadCell
from farm.workflows.data.importing.headers import ImportOptions
from tests.histories import Nights

HEADER = "date,model,device,delegate,latency_ms\n"
CLEAN = HEADER + "2026-01-13,détecteur,R5,gpu,12.5\n2026-02-03,détecteur,R5,gpu,1204.75\n"


@pytest.fixture
def load(tmp_path):
    def run(*contents, db=str(tmp_path / "farm.db"), **spelling):
        paths = [tmp_path / f"{number}.csv" for number in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return import_files(db, paths, ImportOptions(**spelling))

    return run


def exported(db, form=exporting.as_json):
    with Store.open(str(db)) as store:
        return "".join(form(exporting.table(store)))


def cells(*texts):
    return [(text, line) for line, text in enumerate(texts, 2)]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        CLEAN.encode("cp1252"),
        "sep=;\nNightly, 2026\n\n Date ;Model;DEVICE;Delegate;Latency (ms);;\n;;;;;;\n"
        "13.01.2026;détecteur;R5;GPU;12,5;;\n03.02.2026; détecteur ;R5;gpu;1.204,75;;\n",
        "note,latency_ms,delegate,device,model,date\r"
        '"a\nb","12,5",gpu,R5,détecteur,1/13/26\r,"1,204.75 ms",gpu,R5,détecteur,2/3/26',
        HEADER
        + "13 Jan 2026,détecteur,R5,gpu,1.25E+01\n"
        + HEADER
        + "46056,détecteur,R5,gpu,1204.75",
    ],
)
def test_a_file_as_spreadsheets_save_it(load, tmp_path, content):
    load(content)
    rows = json.loads(exported(tmp_path / "farm.db"))["results"]
    assert [tuple(row.values())[:5] for row in rows] == [
        ("2026-01-13T00:00:00+00:00", "détecteur", "R5", "gpu", 12.5),
        ("2026-02-03T00:00:00+00:00", "détecteur", "R5", "gpu", 1204.75),
    ]


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("Tue 03/02/2026", "2026-02-03T00:00"),
        ("Tuesday, 3/2/2026", "2026-02-03T00:00"),
        ("10:00 03/02/2026", "2026-02-03T10:00"),
        ("03 02 2026", "2026-02-03T00:00"),
        ("2026-02-03 10:00 GMT+2", "2026-02-03T08:00"),
        ("2026-02-03 10:00 UTC-02:00", "2026-02-03T12:00"),
        ("Tue Feb 03 2026 10:00:00 GMT+0200 (EET)", "2026-02-03T08:00"),
        ("Tue, 03 Feb 2026 10:00:00 GMT", "2026-02-03T10:00"),
    ],
)
def test_weekdays_times_and_zones_do_not_move_a_date(text, moment):
    assert importing_cells.dates(cells(text), "dmy")[0].isoformat()[:16] == moment


def test_states_are_read_in_any_spelling_and_what_is_left_out_is_told(load, tmp_path):
    head = HEADER.strip() + ",Status,Accuracy,Run kind\n"
    ends = ["PASSED,,Nightly", "FAILED,,", "ok,Mismatch,", "Not run,,", "ok,,Check"]
    rows = [f"2026-01-0{day},net,R5,gpu,2,{end}\n" for day, end in enumerate(ends, 1)]
    done = load(head + "".join(rows) + "2026-01-09,Net,R5,gpu,2,,,")
    found = json.loads(exported(tmp_path / "farm.db"))["results"]
    states = [row["accuracy"] or row["status"] for row in found]
    assert states == ["ok", "crashed", "mismatch", "ok"]
    assert "2 rows" in done.notes[0] and "'Net' and 'net'" in done.notes[1]
    with pytest.raises(UsageError, match="line 2: status is 'amber'"):
        load(head + "2026-02-01,net,R5,gpu,2,amber,,")


@pytest.mark.parametrize(
    ("row", "problem"),
    [
        ("2026-02-30,m,d,gpu,1", "not a date"),
        ("2026-13-01,m,d,gpu,1", "not a date"),
        ("March 2026,m,d,gpu,1", "not a date"),
        ("01/02/2026,m,d,gpu,1", "--date-order"),
        ("2026-03-01,m,d,gpu,12,5", "this row 6"),
        ("2026-03-01,m,d,gpu", "this row 4"),
        ('2026-03-01,m,d,gpu,"1,234"', "--decimal"),
        *((f"2026-03-01,m,d,gpu,{ms}", "above 0") for ms in ("-1", "0", "nan", "1e999", "1_0")),
        ("2026-03-01,m,d,gpu,", "latency_ms is empty"),
        ("2026-03-01,,d,gpu,1", "model is empty"),
        ('2026-03-01,"m,d,gpu,1', "quote"),
        ("2026-01-13,détecteur,R5,gpu,99", "line 2 has 12.5"),
    ],
)
def test_a_bad_row_is_named_and_nothing_is_stored(load, tmp_path, row, problem):
    with pytest.raises(UsageError, match=f"1.csv, line 5: .*{problem}"):
        load(CLEAN, f"{CLEAN}\n{row}\n")
    assert not (tmp_path / "farm.db").exists()


def test_importing_twice_adds_nothing_and_a_conflict_adds_nothing_either(load, database_url):
    more = "2026-02-04,détecteur,R5,gpu,3\n"
    assert load(CLEAN, CLEAN, db=database_url).added == 2
    assert load(CLEAN, db=database_url).added == 0
    with pytest.raises(UsageError, match=r"line 2: .* the database has 12\.5"):
        load(CLEAN.replace("12.5", "13") + more, db=database_url)
    assert load(CLEAN + more, db=database_url).added == 1


def test_one_day_may_have_several_commits_or_times(load, database_url):
    rows = [
        f"2026-01-13{clock},m,d,gpu,{ms},{sha}"
        for clock, ms, sha in (("", 1, "a"), ("", 2, "b"), (" 22:00", 3, "b"))
    ]
    load("\n".join([HEADER.strip() + ",commit", *rows]), db=database_url)
    with Store.open(database_url) as store:
        (one,) = series.read(store).values()
    assert one.metrics["latency_ms"].tolist() == [1, 2, 3]
    assert one.date(2) == datetime(2026, 1, 13, 22, tzinfo=UTC)


@pytest.mark.parametrize(
    "form", ["%d/%m/%Y", "%m/%d/%y", "%d.%m.%y", "%Y%m%d", "%b %d, %Y", "%d-%b-%y"]
)
def test_a_column_of_dates_reads_back(form):
    rng = random.Random(form)
    days = [date(2020, 1, 1) + timedelta(days=rng.randrange(2500)) for _ in range(60)]
    read = importing_cells.dates(cells(*(day.strftime(form) for day in days)))
    assert [moment.date() for moment in read] == days


def test_the_order_of_day_and_month_is_one_for_the_file():
    assert importing_cells.dates(cells("01/02/2026"), "mdy")[0].month == 1
    with pytest.raises(BadCell, match=r"line 3: .* on line 2"):
        importing_cells.dates(cells("13/01/2026", "01/14/2026"))


@pytest.mark.parametrize(
    ("texts", "separator", "decimal", "value"),
    [
        (["1,234"], ";", None, 1.234),
        (["1.234", "7"], ",", None, 1.234),
        (["1,234", "2,5"], "\t", None, 1.234),
        (["1,234", "2,000.5"], ",", None, 1234),
        (["1,234"], ",", ".", 1234),
        (["1\u202f234,5"], ";", None, 1234.5),
        (["1.234", "987"], ";", None, None),
        (["1.234", "2,5"], ";", None, None),
    ],
)
def test_three_digits_after_a_mark(texts, separator, decimal, value):
    if value is None:
        with pytest.raises(BadCell, match="ambiguous"):
            importing_cells.numbers(cells(*texts), separator, decimal)
    else:
        assert importing_cells.numbers(cells(*texts), separator, decimal)[0] == value


def test_any_cell_gives_a_value_or_a_message():
    rng, read = random.Random(0), 0
    for _ in range(3000):
        text = "".join(rng.choices("0112223.,-/: e+TZ'²", k=rng.randrange(1, 14))).strip()
        for parse in (importing_cells.dates, lambda column: importing_cells.numbers(column, ",")):
            try:
                read += len(parse(cells(text)))
            except BadCell as error:
                assert str(error).startswith("line 2")
    assert read > 100


def test_imported_history_continues_into_the_only_phone_with_that_serial(load, store, database_url):
    load(HEADER + "2020-01-01,net,A,gpu,1\n", db=database_url)
    nights = Nights(store)
    outcome = nights.run()
    assert outcome.exit_code == 0 and "imported history" in outcome.results[0].assessment.notes[0]
    assert {k.device: s.metrics["latency_ms"].tolist() for k, s in series.read(store).items()} == {
        "id-A": [1, 10]
    }
    devices.seen(store, [replace(nights.info("A"), id="twin")])
    assert len(series.read(store)) == 2


def test_an_export_holds_no_formula_and_imports_as_it_was(load, store, database_url, tmp_path):
    nights = Nights(store, models=["=1+1", "@a;=b", "-x"])
    nights.run()
    nights.run(status="crashed", latency_ms=None)
    text = exported(database_url, exporting.as_csv)
    assert {row[1] for row in csv.reader(io.StringIO(text))} == {"model", "'=1+1", "'@a;=b", "'-x"}
    assert load(text, db=database_url).added == 0
    copy = str(tmp_path / "copy.db")
    assert load(text, db=copy).added == 6
    both = [json.loads(exported(db))["results"] for db in (database_url, copy)]
    ours, theirs = ([(*tuple(row.values())[:5], row["status"]) for row in rows] for rows in both)
    assert ours == theirs


def test_an_export_imports_whole_with_odd_names_unmeasured_cases_and_shared_seconds(
    load, store, database_url, tmp_path
):
    models = [" net ", "net", "'=x", "=x", " =y", "e\u0301"]
    nights = Nights(store, models=models)
    nights.run()
    lines = exported(database_url, exporting.as_csv).splitlines(keepends=True)
    head, *rows = csv.reader(lines)

    def changed(**cells):
        stream = io.StringIO()
        row = dict(zip(head, rows[0], strict=True)) | cells
        csv.writer(stream, quoting=csv.QUOTE_ALL).writerow(row.values())
        return stream.getvalue()

    never = changed(date="", latency_ms="", status="not-run", result="97")
    text = "".join([*lines, never, changed(result="98"), changed(result="99", latency_ms="11")])
    copy = str(tmp_path / "copy.db")
    assert [load(text, text, db=copy).added, load(text, db=copy).added] == [8, 0]
    assert {row["model"] for row in json.loads(exported(copy))["results"]} == set(models)
    assert load("".join(lines), db=database_url).added == 0
    assert load(lines[0] + never, db=copy).added == 0


def test_an_export_imports_with_every_metric(load, store, database_url, tmp_path):
    values = {name: 1.234 * number for number, name in enumerate(METRICS, 1)}
    values["delegated_percent"] = 0.0
    Nights(store).run()
    (result,) = results.of_run(store, 1)
    results.save(store, replace(result, metrics={n: Estimate(v) for n, v in values.items()}))
    load(exported(database_url, exporting.as_csv), db=str(tmp_path / "copy.db"))
    (row,) = json.loads(exported(tmp_path / "copy.db"))["results"]
    assert {name: row[name] for name in METRICS} == values


def test_metrics_come_from_an_older_export_and_from_mapped_columns(load, tmp_path):
    older = ",result,run,run_kind,peak_memory_bytes,delegated_share\n"
    load(HEADER.strip() + older + "2026-01-01,m,d,gpu,1,7,3,nightly,12500000,0.75\n")
    theirs = HEADER.strip() + ",tail,load_ms\n2026-01-02,m,d,gpu,1,2.5,slow\n"
    load(theirs, columns={"p90_ms": "tail"})
    first, second = json.loads(exported(tmp_path / "farm.db"))["results"]
    assert (first["peak_memory_mb"], first["delegated_percent"]) == (12.5, 75)
    assert (second["p90_ms"], second["load_ms"]) == (2.5, None)


def test_a_name_joins_the_series_that_spells_it_another_way(load, store, database_url):
    Nights(store, models=[" net ", "e\u0301"]).run()
    names = ("net", "é", "ü", "u\u0308")
    rows = "".join(f"2020-01-0{day},{name},A,gpu,1\n" for day, name in enumerate(names, 1))
    load(HEADER + rows, db=database_url)
    lengths = {key.model: len(one.state) for key, one in series.read(store).items()}
    assert lengths == {" net ": 2, "e\u0301": 2, "ü": 2}


THEIRS = """\
Nightly results
timestamp,model_name,Phone,backend,p50_us,state,model
2026-01-13,net,R5,gpu,12500,good,Galaxy
2026-01-14,net,R5,gpu,n/a,ERR,Galaxy
,net,R5,gpu,,todo,Galaxy
"""
COLUMNS = {"date": "Timestamp", "model": "model_name", "device": "phone", "delegate": "backend"}


def test_a_files_own_columns_and_statuses_are_listed_and_can_be_mapped(farm, load, tmp_path):
    listed = "columns are timestamp, model_name, Phone, .* --column date=timestamp"
    with pytest.raises(UsageError, match=listed):
        load(THEIRS)
    with pytest.raises(UsageError, match="Write --column latency_us=p50_us"):
        load(THEIRS, columns=COLUMNS | {"latency_ms": "p50_us"})
    columns = COLUMNS | {"latency_us": "p50_us", "status": "state"}
    with pytest.raises(UsageError, match=r"line 3: status is 'good'.* --status good="):
        load(THEIRS, columns=columns)
    with pytest.raises(UsageError, match="Write --column date=timestamp"):
        headers.checked_columns([("timestamp", "date")])
    flags = [f"--column={ours}={theirs}" for ours, theirs in columns.items()]
    flags += [f"--status={pair}" for pair in ("good=ok", "err=crashed", "todo=not-run")]
    assert farm("import", "0.csv", "--db", "farm.db", *flags).code == 0
    rows = json.loads(exported(tmp_path / "farm.db"))["results"]
    found = [(row["model"], row["latency_ms"], row["status"]) for row in rows]
    assert found == [("net", 12.5, "ok"), ("net", None, "crashed")]


def test_the_commands(farm, tmp_path):
    days = [date(2026, 1, 1) + timedelta(days=night) for night in range(30)]
    rows = [
        f"{day},[b]net,R5,gpu,{(10, 12)[at >= 20] + at % 3 / 10}" for at, day in enumerate(days)
    ]
    (tmp_path / "a.csv").write_text(HEADER + "\n".join([*rows, f"{days[0]},new,R5,gpu,1"]))
    (tmp_path / "b.log").write_text(
        "INFO: STARTING!\nINFO: Graph: [/data/kws.tflite]\nINFO: Inference timings in us: "
        "Init: 900, First inference: 800, Warmup (avg): 700, Inference (avg): 650\n"
    )
    imported = farm("import", "a.csv", "b.log", "--json").json
    assert (imported["added"], imported["results"][0]["latency_ms"]) == (32, 0.65)
    listed = farm("changes", "--json").json
    (change,) = listed["changes"]
    assert (change["model"], change["device"], change["date"]) == ("[b]net", "R5", "2026-01-21")
    assert change["change_percent"] == pytest.approx(20, abs=1)
    assert {one["model"] for one in listed["too_short"]} == {"new", "kws"}
    shown = farm("changes").stdout
    assert "[b]net" in shown and "too short to tell" in shown
