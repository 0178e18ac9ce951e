import json
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from farm.records.incidents import HistorySettings
from farm.store import Store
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
