import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from farm import suite
from farm.cli import main
from tests import builders


@pytest.fixture
def init(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: CliRunner().invoke(main, ["init", *arguments])


def save(*names):
    return [builders.save(Path(name), builders.chain("ABS")).absolute() for name in names]


@pytest.mark.parametrize(
    "names",
    [
        ["net.tflite"],
        ["a/model.tflite", "b/model.tflite", "a/model.lite"],
        [
            'say "hi".tflite',
            "back\\slash.tflite",
            "~root/café 😀.TFLITE",
            "[1]*.tflite",
            "{x}.tflite",
        ],
        [f"net{number}.tflite" for number in range(30)],
    ],
)
def test_the_suite_is_short_and_has_every_model(init, names):
    paths = save(*(f"models/{name}" for name in names))
    assert init("models").exit_code == 0
    loaded = suite.load(["models/farm.toml"])
    assert sorted(model.path.path.resolve() for model in loaded.models) == sorted(paths)
    assert len(Path("models/farm.toml").read_text().splitlines()) < 30


def test_the_commented_lines_and_the_runtime_are_valid(init):
    save("models/net.tflite", "libs/runtime.so")
    assert init("models", "--runtime", "libs/runtime.so").exit_code == 0
    path = Path("models/farm.toml")
    assert 'runtime = "../libs/runtime.so"' in path.read_text()
    path.write_text(path.read_text().replace("# delegates", "delegates").replace("# dev", "dev"))
    loaded = suite.load([path])
    assert "gpu" in loaded.delegates and loaded.devices == ("host",)


@pytest.mark.parametrize(
    ("options", "place"),
    [(["--ci"], ".github/workflows/farm-check.yml"), (["--ci", "GitLab"], ".gitlab-ci.yml")],
)
def test_the_ci_job_goes_to_the_root_and_nothing_is_overwritten(init, options, place):
    save("app/models/net.tflite")
    Path(".git").mkdir()
    Path("app/models/farm.toml").write_text("mine")
    done = json.loads(init("app/models", "--json", *options).stdout)
    assert (done["written"], done["kept"]) == ([str(Path(place).resolve())], [done["suite"]])
    assert '/base/app/models/farm.toml" app/models/farm.toml' in Path(place).read_text()
    Path(place).write_text("mine too")
    again = init("app/models", *options)
    assert again.exit_code == 2 and "overwrites nothing" in again.stderr
    assert Path(done["suite"]).read_text() == "mine" and Path(place).read_text() == "mine too"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["empty"], "There is no model"),
        (["missing"], "not a folder"),
        (["my $models", "--ci"], "cannot name"),
        (["my $models", "--runtime", "lost.so"], "does not exist"),
    ],
)
def test_bad_input_writes_nothing(init, tmp_path, arguments, words):
    save("my $models/net.tflite")
    for name in ("empty", ".git"):
        Path(name).mkdir()
    refused = init(*arguments)
    assert refused.exit_code == 2 and words in refused.stderr
    assert not [*tmp_path.rglob("*.toml"), *tmp_path.rglob("*.yml")]
