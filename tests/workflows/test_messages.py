"""The webhook, and messages to owners, against a local server."""

import json
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from farm.records.errors import ModelError
from farm.records.files import File
from farm.records.incidents import HistorySettings
from farm.records.models import Model
from farm.records.results import NotRun
from farm.records.suites import Budget
from farm.store import Store
from farm.workflows.run import nightly
from tests.histories import Nights

SECRET = "T000/B000/s3cr3t"


@pytest.fixture
def hook(monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.told.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(server.status)
            self.end_headers()

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.told, server.status = [], 200
        server.url = f"http://127.0.0.1:{server.server_port}/{SECRET}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def crash(tmp_path):
    """A night on which a model crashes, with this webhook."""
    with Store.open(str(tmp_path / "farm.db")) as store:
        nights = Nights(store, models=["<!channel>"])

        def night(webhook):
            nights.suite = replace(nights.suite, history=HistorySettings(webhook=webhook))
            return nights.run(status="crashed")

        yield night


def test_it_is_told_once_and_names_stay_text(hook, crash, monkeypatch):
    monkeypatch.setenv("HOOK", hook.url)
    crash("$HOOK")
    crash("$HOOK")
    (message,) = hook.told
    assert "Incident 1" in message["text"] and "&lt;!channel&gt;" in message["text"]


def test_a_failure_is_noted_without_the_url_and_made_up_for(hook, crash):
    hook.status = 500
    for webhook, reason in ((hook.url, "HTTP 500"), (SECRET, "not an http"), ("$UNSET", "not set")):
        outcome = crash(webhook)
        assert reason in outcome.run.notes[-1] and outcome.exit_code == 1
        assert "s3cr3t" not in repr(outcome)
    hook.status, hook.told = 200, []
    crash(hook.url)
    assert len(hook.told) == 1


@pytest.fixture
def team(hook, tmp_path, monkeypatch):
    """Nights of two models, one of which has an owner. `told()` gives the new messages by owner."""
    for owner in ("default", "vision"):
        url = f"json://127.0.0.1:{hook.server_port}/{SECRET}?:owner={owner}"
        monkeypatch.setenv(owner.upper(), url)
    with Store.open(str(tmp_path / "farm.db")) as store:
        nights = Nights(store, models=["@everyone", "speech"])
        file = File.of("m", b"")
        nights.suite = replace(
            nights.suite,
            models=(Model("@everyone", file, owner="Vision"), Model("speech", file)),
            notify={"default": ("$DEFAULT",), "vision": ("$VISION",)},
            history=HistorySettings(report_url="https://ci.example.org/farm/"),
        )

        def told():
            messages, hook.told = hook.told, []
            assert len({one["owner"] for one in messages}) == len(messages)
            return {one["owner"]: one["message"] for one in messages}

        nights.told = told
        yield nights


def test_an_owner_is_told_once_of_an_incident_and_once_of_its_end(team):
    team.run()
    assert team.told() == {}
    team.models["@everyone"], team.commit = 20.0, "4f2a91c"
    team.review(team.run().run.id)
    ((owner, text),) = team.told().items()
    assert owner == "vision" and "@everyone" not in text
    for part in ("Findings in 1 case", "Cause: model", "Commit: 4f2a91c", "Phones: A"):
        assert part in text
    assert "Report: https://ci.example.org/farm/runs/2/index.html" in text
    team.run()
    assert team.told() == {}
    team.models["@everyone"] = 10.0
    team.run(2)
    assert team.told()["vision"].startswith("Recovered: incident 1 is closed")


def test_a_broken_budget_is_told_once_and_so_is_its_end(team):
    team.suite = replace(team.suite, budgets=(Budget("speech", max={"latency_ms": 9}),))
    team.run(2)
    ((owner, text),) = team.told().items()
    assert owner == "default" and "over its budget of 9 ms" in text
    team.models["speech"] = 8.0
    team.run(2)
    assert "within its budget again" in team.told()["default"]


def test_each_night_on_which_little_ran_is_news(team):
    for _ in range(2):
        outcome = team.run(status="not-run", measured_at=None, not_run=NotRun("detached"))
        team.review(outcome.run.id)
        assert "Only 0 of 1 case ran. The device is not attached" in team.told()["vision"]
    team.run(2)
    assert "Recovered: 1 of 1 case ran" in team.told()["default"]


def test_a_message_that_fails_is_noted_without_its_url_and_sent_later(team, hook, monkeypatch):
    hook.status = 500
    monkeypatch.setenv("DEFAULT", f"nonsense://{SECRET}")
    outcome = team.run(status="crashed")
    notes = " ".join(outcome.run.notes)
    assert "vision was not sent" in notes and "not one that Apprise knows" in notes
    assert "s3cr3t" not in repr(outcome) + repr(team.suite)
    hook.status, hook.told = 200, []
    monkeypatch.delenv("DEFAULT")
    assert "$DEFAULT is not set" in " ".join(team.run(status="crashed").run.notes)
    assert "Incident 1" in team.told()["vision"]


def test_a_night_that_cannot_begin_is_news(team, tmp_path):
    with pytest.raises(ModelError):
        nightly.run_suite(replace(team.suite, devices=("host",)), str(tmp_path / "farm.db"))
    assert [text.partition("\n")[0] for text in team.told().values()] == [
        "Verdict: none, since no case ran."
    ] * 2
