import subprocess
import sys

import pytest

import farm as api
from tests import builders


def test_importing_the_package_loads_nothing_heavy():
    code = "import farm, sys; print({'numpy', 'pandas', 'sqlalchemy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_run_and_its_frames(tmp_path):
    model, db = builders.save(tmp_path / "net.tflite", builders.conv_net(size=8)), tmp_path / "a.db"
    done = api.run([model], devices="host", delegates="cpu", launches=3, iterations=4, db=db)
    assert done.exit_code == 0
    (result,) = done.results.itertuples()
    assert (result.model, result.device, result.status) == ("net", "host", "ok")
    assert len(done.samples) == 3 * 4
    medians = done.samples.groupby("launch").latency_ms.median()
    assert medians.median() == pytest.approx(result.latency_ms, rel=0.001)
    assert api.results(db, models="n*").equals(done.results)
    assert api.changes(db).change_percent.empty
    with pytest.raises(api.UsageError, match="one run's number"):
        api.results(db, run=[1, 2])
    with pytest.raises(api.UsageError, match="Did you mean 'net'"):
        api.samples(db, models="nett")
