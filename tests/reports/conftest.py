from dataclasses import replace
from functools import cache
from itertools import count

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from farm.records.accuracy import Box, TaskVerdict
from farm.records.explanations import Explanation
from farm.records.results import NotRun
from farm.reports import html
from farm.store import Store, results
from tests.reports import scenes
from tests.reports.browser import launch_chromium
from tests.reports.scenes import fallback, result
from tests.results import speed

NIGHTS = 20
VISITS = count()
expect.set_options(timeout=20_000)


@pytest.fixture
def database_url(tmp_path):
    """SQLite alone. tests/cli/test_report.py writes reports from PostgreSQL too."""
    return f"sqlite:///{tmp_path}/farm.db"


@pytest.fixture(scope="package")
def browser():
    with sync_playwright() as playwright:
        yield launch_chromium(playwright)


@pytest.fixture(scope="package")
def tab(browser):
    """Gives the one tab that has these options. A new one for each test would cost more than it."""
    return cache(lambda **options: browser.new_context(**options).new_page())


@pytest.fixture
def visit(tab):
    """Opens a report, by its path or URL. Any console message, script error or request fails."""
    pages, complaints = set(), []
    listeners = {
        "console": lambda message: complaints.append(message.text),
        "pageerror": lambda error: complaints.append(error),
        "request": lambda sent: sent.is_navigation_request() or complaints.append(sent.url),
    }

    def open_page(path, fragment="", width=1280, **options):
        page = tab(**options)
        if page not in pages:
            pages.add(page)
            page.set_default_timeout(60_000)
            for event, listener in listeners.items():
                page.on(event, listener)
        page.set_viewport_size({"width": width, "height": 800})
        url = path if isinstance(path, str) else path.as_uri()
        # With a query of its own, it is loaded anew also if the tab is showing that very file.
        page.goto(f"{url}?{next(VISITS)}{fragment}")
        return page

    yield open_page
    for page in pages:
        for event, listener in listeners.items():
            page.remove_listener(event, listener)
        page.evaluate("localStorage.clear()")
    assert complaints == []


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """Twenty nights whose last has one of every trouble, then a check. Gives the site's folder."""
    folder = tmp_path_factory.mktemp("site")
    with Store.open(str(folder / "farm.db")) as store:
        for night in range(NIGHTS - 1):
            scenes.record(store, [_stepping(night)], night, commit=f"c0ffee{night:02}")
        _last_night(store)
        _check(store)
        html.write_site(store, folder, last=3)
    return folder


def _stepping(night):
    """30% slower from night 12 on, which is when its runtime changed."""
    latency_ms = 10 + night % 3 / 20
    if night < 12:
        return result("alpha", latency_ms=latency_ms)
    return result("alpha", latency_ms=1.3 * latency_ms, runtime_sha256="3", runtime_name="litert:2")


def _last_night(store):
    wrong = result("alpha", "gpu", 2, verdict="mismatch")
    task = TaskVerdict("yolo", 0, "No box is the same.", "y", 0, (Box(0.1, 0.1, 0.6, 0.5, 3, 0.9),))
    misled = result("gamma", "gpu", verdict="mismatch")
    classes = TaskVerdict("classifier", 0.6, "The top class differs.", "y")
    stored = scenes.record(
        store,
        [
            _stepping(NIGHTS - 1),
            replace(wrong, accuracy=replace(wrong.accuracy, task=task)),
            result("alpha", "xnnpack", 5),
            fallback("alpha"),
            result("beta", "cpu", 40),
            result("beta", "xnnpack", 3),
            result("beta", "gpu", None, status="crashed", message="SIGABRT", log="driver gave up"),
            result("beta", "cpu", 30, "b"),
            result(
                "beta", "xnnpack", None, "b", not_run=NotRun("unsteady", "The battery is empty.")
            ),
            replace(misled, accuracy=replace(misled.accuracy, task=classes)),
        ],
        NIGHTS - 1,
    )
    results.save_explanation(store, stored[1].id, Explanation("It is operator 7.", 7, "MEAN"))
    scenes.add_launches(store, stored[0], [13, 13.1, 19, 12.9], 41.5, discarded=[2])
    scenes.add_launches(store, stored[7], [30, 30.1, 29.9])
    plane = np.random.default_rng(0).random((1, 16, 16, 3), np.float32)
    scenes.add_tensors(store, stored[1], plane, np.where(plane > 0.9, np.nan, plane * 0.9), plane)
    scores = np.float32([[0.5, 0.2, 0.1, 0.08, 0.06, 0.04, 0.02]])
    scenes.add_tensors(store, stored[-1], scores, scores[:, ::-1])
    scenes.add_incident(store, stored[0], "The runtime litert:2 is slower", night=12)


def _check(store):
    speeds = {
        "steady": speed("same", 0.2, -1, 1.5, 5),
        "bit-slower": speed("slower", 8, 6, 10, 5),
        "quicker": speed("faster", -20, -22, -18, 5),
        "much-slower": speed("slower", 300, 280, 320, 5),
    }
    heads = [result(name, speed=speed) for name, speed in speeds.items()]
    bases = [result(name, side="base") for name in speeds]
    skipped = result("untouched", latency_ms=None, status="ok", skipped=True)
    scenes.record(store, [*heads, *bases, skipped], NIGHTS, kind="check")
