from pathlib import Path

import pytest

from farm.records.errors import UsageError
from farm.workflows import demo


@pytest.mark.slow
def test_the_demo_catches_a_slowdown_and_explains_a_wrong_output(farm, tmp_path):
    elsewhere = {
        "FARM_DB": str(tmp_path / "team.db"),
        "GITHUB_STEP_SUMMARY": str(tmp_path / "s.md"),
    }
    done = farm("demo", "--json", env=elsewhere)
    assert done.code == 0, done
    first, second = done.json["nights"]
    assert (first["exit_code"], second["exit_code"], done.json["exit_code"]) == (0, 1, 0)
    results = {(one["model"], one["delegate"]): one for one in done.json["results"]}
    assert results["classifier", "xnnpack"]["speed"] == "slower"
    assert results["segmenter", "xnnpack"]["accuracy"] == "match"
    wrong = results["segmenter", "xnnpack-fp16"]
    if wrong["status"] != "unsupported":  # as it is on a processor without fp16 kernels
        assert wrong["accuracy"] == "mismatch"
        assert wrong["explanation"]["operator_type"] == "SQUARE"
        assert "SQUARE" in done.stderr and "SQUARE" in Path(done.json["report"]).read_text()
    assert [path.name for path in tmp_path.iterdir()] == ["farm-demo"]


def test_the_demo_writes_only_into_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "farm-demo").mkdir()
    (tmp_path / "farm-demo" / "v1.toml").write_text("mine")
    with pytest.raises(UsageError, match="not empty"):
        demo.prepare(Path("farm-demo"))
    assert demo.prepare(None) == tmp_path / "farm-demo-2"
    assert (tmp_path / "farm-demo" / "v1.toml").read_text() == "mine"
