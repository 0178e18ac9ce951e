import itertools
import subprocess
from pathlib import Path

import pytest

from farm.workflows.bisect.search import search
from tests.support import require
from tests.workflows.planted import model


def test_the_search_is_right_for_every_small_history_with_any_builds_skipped():
    count = 7
    for first_bad, broken in itertools.product(
        range(1, count + 1), itertools.product((False, True), repeat=count - 1)
    ):
        verdicts = ["good"] * first_bad + ["bad"] * (count - first_bad)
        verdicts[1:] = [
            "skipped" if skip else v for v, skip in zip(verdicts[1:], broken, strict=True)
        ]
        bounds = search(count, verdicts.__getitem__)
        assert bounds.good == max(n for n, verdict in enumerate(verdicts) if verdict == "good")
        assert bounds.bad == (verdicts.index("bad") if "bad" in verdicts else None)


def test_the_search_is_logarithmic():
    probed = []
    bounds = search(1000, lambda n: probed.append(n) or ("bad" if n >= 321 else "good"))
    assert (bounds.good, bounds.bad) == (320, 321)
    assert len(probed) <= 11


def versions(*kinds):
    paths = [Path(f"v{number}.tflite") for number in range(len(kinds))]
    for number, (path, kind) in enumerate(zip(paths, kinds, strict=True)):
        us = (12_000 if kind == "slow" else 10_000) + number
        model(path, us, fault="crash" if kind == "crash" else "none")
        if kind == "junk":
            path.write_text("not a model")
    return paths


@pytest.mark.parametrize(
    ("kinds", "code", "first_bad", "suspects"),
    [
        ("ok ok junk ok slow slow", 1, "v4.tflite", 1),
        ("ok ok crash crash", 1, "v2.tflite", 1),
        ("ok junk slow", 1, None, 2),
        ("ok ok ok", 0, None, 0),
        ("ok ok junk", 3, None, 1),
    ],
)
def test_a_list_of_models(planted, kinds, code, first_bad, suspects):
    done = planted("bisect", *versions(*kinds.split()))
    assert (done.code, done.json["first_bad"]) == (code, first_bad)
    assert len(done.json["suspects"]) == suspects
    assert Path(done.json["report"]).is_file()


def test_a_first_build_that_is_not_good_gives_no_verdict(planted):
    done = planted("bisect", *versions("crash", "crash", "crash"))
    assert done.code == 3
    assert "must be good" in done.stderr


def git(*arguments):
    command = [require("git"), "-c", "user.name=t", "-c", "user.email=t@example.org", *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


@pytest.fixture
def commits(tmp_path, monkeypatch, planted):
    """Of a repository whose build.sh makes out.tflite, from a folder below its root."""
    (tmp_path / "repo" / "app").mkdir(parents=True)
    git("init", "-q", "repo")
    monkeypatch.chdir("repo/app")
    found = []
    works = "cp source out.tflite"
    history = [(10_000, works), (10_000, works), (10_001, "exit 7"), (10_002, "true")]
    history += [(10_003, works), (13_000, works), (13_000, works), (13_000, "sleep 60")]
    for us, script in history:
        model("source", us)
        Path("build.sh").write_text(script)
        git("add", ".")
        git("commit", "-q", "--allow-empty", "-m", f"{us} [us]")
        found.append(git("rev-parse", "HEAD"))
    return found


def snapshot(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


def test_a_git_range_skips_failed_builds_and_leaves_the_checkout_alone(
    planted, commits, tmp_path, monkeypatch
):
    Path("source").write_text("work in progress")
    before = snapshot(tmp_path / "repo")
    monkeypatch.setenv("GIT_DIR", str(tmp_path / "repo" / ".git"))  # as in a hook
    done = planted(
        *("bisect", "--git", f"{commits[0]}..HEAD", "--build", "sh build.sh", "out.tflite"),
        *("--build-timeout", 1, "--db", tmp_path / "farm.db", "--out", tmp_path / "out"),
    )
    assert (done.code, done.json["first_bad"], done.json["last_good"]) == (1, *commits[5:3:-1])
    probes = {probe["build"]: probe for probe in done.json["probes"]}
    assert "more than 1 s" in probes[commits[7]]["message"]
    assert "exit code 7" in probes[commits[2]]["message"]
    assert "no out.tflite" in probes[commits[3]]["message"]
    assert probes[commits[5]]["run"] == probes[commits[6]]["run"]
    assert snapshot(tmp_path / "repo") == before


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["source"], "at least two"),
        (["source", "missing.tflite"], "does not exist"),
        (["litert:1.2.0", "litert:1.4.1"], "--model"),
        (["--git", "HEAD", "source"], "GOOD..BAD"),
        (["--git", "HEAD..HEAD~2", "source"], "good first"),
        (["--git", "nowhere..HEAD", "source"], "no commit 'nowhere'"),
        (["--git", "HEAD~2..HEAD", "../../source"], "inside the repository"),
        (["--git", "HEAD~2..HEAD", "--build", "false", "source"], "a build that works"),
    ],
)
def test_bad_usage(planted, commits, arguments, words):
    done = planted("bisect", *arguments)
    assert done.code == 2
    assert words in done.stderr
    assert not Path(".farm").exists()
