import os
import random
import shutil
import time
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.sustained import made_up_launch
from farm.records.files import File, cache_dir
from farm.records.tensors import Tensor
from farm.reports import html
from farm.statistics.sustained import LatencyCurve
from farm.store import Store, files, launches, migrations, overview, results, runs, tables, tensors
from farm.workflows.data import exporting
from farm.workflows.data.prune import prune
from tests.histories import Nights
from tests.reports import scenes
from tests.support import require


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FARM_CACHE", str(tmp_path / "cache"))


def test_only_what_no_baseline_or_incident_needs_goes(store):
    nights, outcomes = Nights(store), []
    for latency_ms in (10.2, 10.1, 20.0, 20.1):
        nights.models["net"] = latency_ms
        outcomes.append(nights.run())
        sample = (Tensor("out", np.array([latency_ms])),)
        tensors.save(store, outcomes[-1].results[0].id, {"device": [sample]})
    ids = [outcome.results[0].id for outcome in outcomes]
    assert prune(store, 365).files == 0
    planned = prune(store, 0, dry_run=True)
    assert prune(store, 0) == planned and planned.tensors == 2
    assert [bool(tensors.get(store, one, "device")) for one in ids] == [False, True, False, True]
    assert [runs.outcome(store, one.run.id).results for one in outcomes] == [
        one.results for one in outcomes
    ]
    shutil.rmtree(cache_dir("files"))
    files.restore(store, [results.case(store, ids[1]), results.case(store, ids[3])])
    with pytest.raises(files.Gone):
        files.restore(store, results.case(store, ids[0]))


def test_the_cache_loses_only_old_files_that_no_baseline_needs(store):
    nights = Nights(store)
    nights.run()
    needed, old, new = (
        nights.case("net", "A").model.path,
        File.of("a", b"old"),
        File.of("b", b"new"),
    )
    for file in (needed, old):
        os.utime(file.path, (time.time() - 40 * 86400,) * 2)
    assert prune(store, 30).cache_bytes == old.size
    assert [file.path.exists() for file in (needed, old, new)] == [True, False, True]


def test_a_result_keeps_the_tensors_that_it_shares_with_a_pruned_one(store):
    nights, sample = Nights(store), (Tensor("out", np.arange(3)),)
    for _ in range(3):
        (latest,) = nights.run().results
        tensors.save(store, latest.id, {"device": [sample]})
    with store.reading() as connection:
        assert len(connection.execute(tables.tensors.select()).all()) == 1
    prune(store, 0)
    assert tensors.get(store, latest.id, "device")[0][0].data.tolist() == [0, 1, 2]


def test_thinning_leaves_history_and_reports_whole(store, tmp_path):
    nights, found = Nights(store), []
    for latency_ms in (10.2, 10.1, 20.0, 20.1):
        nights.models["net"] = latency_ms
        found += nights.run().results
        scenes.add_launches(store, found[-1], [latency_ms, 30, latency_ms + 0.1], discarded=[1])

    def shown():
        return (
            overview.spreads(store, [one.run for one in found]),
            list(exporting.table(store).rows),
            html.write_run(store, found[0].run, tmp_path / "report").read_text(),
        )

    before = shown()
    assert prune(store, 0).thinned == prune(store, 0, thin_days=365).thinned == 0
    assert prune(store, 0, dry_run=True, thin_days=0) == replace(prune(store, 0), thinned=2)
    assert [prune(store, 0, thin_days=0).thinned for _ in range(2)] == [2, 0]
    assert [len(launches.of_result(store, one.id)) for one in found] == [0, 3, 0, 3]
    assert shown() == before
    assert [one.state for one in nights.run().incidents] == ["open"]


def test_a_thinned_sustained_launch_keeps_its_course(store):
    nights, launch = Nights(store), made_up_launch(60_000, paced=False)
    throttled = [time * (1 + at // 30_000) for at, time in enumerate(launch.measurement.samples_ns)]
    launch = replace(launch, measurement=replace(launch.measurement, samples_ns=throttled))
    (result,) = nights.run().results
    launches.add(store, result.id, 0, launch)
    nights.run()
    assert prune(store, 0, thin_days=0).thinned == 1
    thinned = launches.last_sustained(store, result.id)
    _, medians_ns = LatencyCurve.of_launch(thinned.measurement).windows
    assert medians_ns[[0, 13, 16, -1]] == pytest.approx([1e6, 1e6, 2e6, 2e6], rel=0.05)
    assert {one.temperature_c for one in thinned.trace.readings} == {71.3}


FILE_BYTES = 10_000_000
# Runs a command on a copy of farm.db, on a small disk that has only 400 KB left.
ON_A_FULL_DISK = """set -e
mkdir disk; mount -t tmpfs -o size=30m none disk; cp farm.db disk
head -c $(($(df -B1 --output=avail disk | tail -1) - 400000)) /dev/zero >disk/filler
SQLITE_TMPDIR=$PWD/disk "$@"
df -B1 --output=avail disk | tail -1 >free; cp disk/farm.db .
"""


@pytest.mark.slow
@pytest.mark.parametrize(("schema", "drops"), [("head", True), ("0003", True), ("0003", False)])
def test_prune_gives_room_back_to_a_nearly_full_disk(farm, tmp_path, schema, drops):
    """The first release could drop files and then lack the room to shrink the database."""
    require("unshare", "util-linux")
    path, chance = str(tmp_path / "farm.db"), random.Random(0)
    store = Store.open(path) if schema == "head" else Store(path)
    with store, store.writing() as connection:
        migrations.migrate(connection, schema)
        _, kept = (files.keep_bytes(store, connection, chance.randbytes(FILE_BYTES)) for _ in "ab")
        row, in_use = tables.files.c.sha256 == kept, scenes.FIRST_NIGHT.replace(year=2999)
        connection.execute(tables.files.update().where(row).values(used_at=in_use))
        if not drops:
            connection.execute(tables.files.delete().where(~row))
    prefix = ("unshare", "-Urm", "sh", "-c", ON_A_FULL_DISK, "sh")
    done = farm("prune", "--keep-days=0", "--db=disk/farm.db", "--json", prefix=prefix)
    assert (done.code, done.code or done.json["files"]) == (0, drops), done
    assert int((tmp_path / "free").read_text()) > 0.95 * FILE_BYTES
    with Store.open(path) as store, store.reading() as connection:
        assert connection.exec_driver_sql("PRAGMA integrity_check").scalar() == "ok"
        assert len(files.read(store, kept)) == FILE_BYTES
