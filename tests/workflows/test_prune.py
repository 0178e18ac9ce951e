import os
import shutil
import time

import numpy as np
import pytest

from farm.records.files import File, cache_dir
from farm.records.tensors import Tensor
from farm.store import files, results, runs, tensors
from farm.workflows.data.prune import prune
from tests.histories import Nights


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
