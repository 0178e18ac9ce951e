"""The site: its front page and its models' pages in a real browser, and how it is kept whole."""

import re
import shutil
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect
from sqlalchemy import Engine, event

from farm.policy import rules
from farm.policy.assessing import assess
from farm.records.files import File
from farm.records.models import Model
from farm.records.results import NotRun
from farm.records.suites import Budget, Suite
from farm.reports import html, labels
from farm.reports.site import shipping
from farm.store import Store, runs
from tests.reports import scenes
from tests.reports.browser import row, rows
from tests.reports.scenes import record, result

NIGHTS = 33
SUITE = Suite(
    "suite",
    tuple(
        Model(name, File.of("net.tflite", b"model"), owner=owner)
        for name, owner in {"detector": "vision", "wake": "speech"}.items()
    ),
    budgets=(
        Budget("detector", "gpu", max={"latency_ms": 5}),
        Budget("wake", max={"peak_memory_mb": 62}),
    ),
)
TONIGHT = (datetime.now(UTC).date() - scenes.FIRST_NIGHT.date()).days


def night(store, nights_ago):
    """The detector's gpu slows down three nights before tonight, and is wrong on phone b."""
    gpu_ms = 6 if nights_ago <= 3 else 4
    found = [
        result("detector", "gpu", gpu_ms),
        result("detector", "xnnpack", 8),
        result("detector", "gpu", 3, "b", "mismatch" if nights_ago == 0 else "match"),
        result("detector", "xnnpack", 9, "b"),
        result("wake", "xnnpack", 2),
        result("wake", "xnnpack", 2, "b")
        if nights_ago
        else result("wake", "xnnpack", None, "b", not_run=NotRun("lost", "It went away.")),
    ]

    def judged(one):
        asked = rules.for_case(SUITE, one.key, scenes.PHONES[one.key.device], datetime.now().date())
        return replace(one, assessment=assess(one, asked))

    fields = {"settings": SUITE, "commit": f"c0ffee{nights_ago:02}"}
    return record(store, [*map(judged, found)], TONIGHT - nights_ago, **fields)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """A site of 33 nights that end today, with none ten nights ago. Gives its folder."""
    folder = tmp_path_factory.mktemp("lab")
    with Store.open(str(folder / "farm.db")) as store:
        nights = {ago: night(store, ago) for ago in reversed(range(NIGHTS + 1)) if ago != 10}
        scenes.add_incident(store, nights[3][0], "The gpu is slower", TONIGHT - 3, nights[4][0])
        scenes.add_incident(store, nights[8][4], "Waking takes longer", TONIGHT - 8)
        scenes.add_incident(store, nights[1][1], "So is xnnpack", TONIGHT - 1)
        html.write_site(store, folder / "site", last=4)
    return folder


@pytest.fixture
def copied(lab, tmp_path):
    """The lab's store and site, for a test that changes them."""
    shutil.copytree(lab, tmp_path / "lab")
    with Store.open(str(tmp_path / "lab/farm.db")) as store:
        yield store, tmp_path / "lab/site"


def test_the_front_page_tells_how_we_are_doing(lab, visit):
    page = visit(lab / "site/index.html")
    expect(page.locator(".verdict h1")).to_have_text("Needs attention")
    expect(page.locator(".counts li")).to_have_text(
        ["3 open incidents", "1 broken budget", "1 device needs a hand"]
    )
    expect(page.locator("#stale")).to_be_hidden()
    expect(page.locator("h3.owner")).to_contain_text(["speech 1 incident", "vision 2 incidents"])
    expect(page.locator("#incidents .age")).to_have_text(["8 days old", "3 days old", "1 day old"])
    expect(page.locator("#incidents")).to_contain_text("Good at commit c0ffee04, bad at c0ffee03.")
    tones = page.locator(".night").evaluate_all("(all) => all.map((one) => one.classList[1])")
    assert tones == [*["good"] * 19, "none", "good", "bad", *["good"] * 4, *["bad"] * 4]
    expect(page.locator("#phones li")).to_contain_text(["It went away. Check its cable"])
    expect(page.locator("#budgets .room")).to_have_text(
        ["1.00 ms over (20%)", "31.0 MB left (50%)"]
    )
    page.get_by_role("link", name="The gpu is slower").click()
    expect(page.locator("#incident-1")).to_be_in_viewport()


def test_a_slower_delegate_is_shipped_if_it_keeps_the_limit_that_the_fastest_breaks():
    suite = replace(SUITE, budgets=(Budget(delegate="gpu", max={"peak_memory_mb": 50}),))
    found = [result("detector", "gpu", 3, peak_memory_mb=80), result("detector", "xnnpack", 8)]
    asked = (rules.for_case(suite, one.key, scenes.PHONES["a"], date.today()) for one in found)
    judged = (replace(r, assessment=assess(r, one)) for r, one in zip(found, asked, strict=True))
    (choice,) = shipping.choices(scenes.outcome(*judged), labels.devices(scenes.PHONES))
    assert (choice.delegate, choice.remarks) == ("xnnpack", ["Not gpu: it is over a budget."])


def test_a_model_has_its_history_and_the_delegate_to_ship_on_each_chip(lab, visit):
    page = visit(lab / "site/index.html")
    row(page, "models", "detector").get_by_role("link").click()
    expect(page.locator(".choices .choice")).to_have_text(["gpu 6.00 ms", "xnnpack 9.00 ms"])
    # Only the gpu has a budget. That does not make the slower xnnpack the one to ship.
    expect(page.locator(".choices .card")).to_contain_text(
        ["a budget that no correct delegate keeps", "Not gpu: its output is wrong."]
    )
    first = page.locator("#history .card").first
    expect(first.locator("output")).to_contain_text("gpu 6.00 msxnnpack 8.00 ms")
    expect(first.locator(".events")).to_contain_text("Budget (gpu): at most 5 ms")
    expect(first.locator(".events")).to_contain_text(
        re.compile(r"Change \(gpu\): latency \+30.0%, confirmed .* run 30 · commit c0ffee03")
    )
    page.locator("#history").get_by_label("Metric").select_option("all")
    page.reload()
    titles = ("Latency", "Load time", "First inference", "Peak memory", "Delegated")
    expect(page.locator("#history h3")).to_contain_text(
        [f"{device} · {title}" for device in "AB" for title in titles]
    )
    expect(page.locator("#history canvas").first).to_be_visible()


@pytest.mark.slow
def test_a_front_page_that_no_run_has_rewritten_says_so(lab, visit):
    # The clock belongs to the tab, so this one has an option that no other test gives.
    page = visit(lab / "site/index.html", timezone_id="Asia/Tokyo")
    page.clock.set_fixed_time(datetime.now(UTC) + timedelta(days=5, hours=1))
    page.reload()
    expect(page.locator("#stale")).to_contain_text("written 5 days ago")


@pytest.mark.slow
def test_the_site_stays_whole_after_a_run_a_replay_a_comparison_and_a_rebuild(copied, visit):
    store, folder = copied
    record(store, [result("new")], TONIGHT)
    html.write_run(store, NIGHTS + 1, folder)
    record(store, [result("new")], TONIGHT, kind="replay")
    html.write_run(store, NIGHTS + 2, folder)
    compared = html.write_comparison(store, (NIGHTS - 1, NIGHTS), folder)
    rebuilt = html.write_run(store, NIGHTS, folder)
    for path in (compared, rebuilt):
        page = visit(path)
        page.get_by_role("link", name="Runs", exact=True).click()
        expect(rows(page, "runs").locator("a")).to_have_text(
            [f"Run {number}" for number in range(NIGHTS + 2, NIGHTS - 4, -1)]
        )
    expect(rows(page, "models")).to_have_text(["detector", "new", "wake"])
    expect(page.get_by_role("link", name=f"{NIGHTS} against {NIGHTS - 1}")).to_be_visible()
    for path in folder.rglob("*.html"):
        for link in re.findall(r'href="(?!#|data:)([^"#$]+)', path.read_text()):
            assert (path.parent / link).is_file(), (path, link)


@pytest.mark.slow
def test_the_site_works_from_a_servers_sub_folder(lab, visit):
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=lab)
    ) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        page = visit(f"http://127.0.0.1:{server.server_port}/site/")
        row(page, "models", "wake").get_by_role("link").click()
        rows(page, "latest").get_by_role("link").first.click()
        expect(page.locator(".case.open canvas")).to_be_visible()
        page.get_by_role("link", name="This model on every device").click()
        page.get_by_role("link", name="farm", exact=True).click()
        expect(page.locator("#overview")).to_be_visible()
        assert urlsplit(page.url).path == "/site/index.html"
        server.shutdown()


@pytest.mark.slow
def test_a_second_database_overwrites_nothing(copied, store, visit):
    folder = copied[1]
    before = {path: path.read_bytes() for path in folder.rglob("*.html")}
    for number in range(NIGHTS):
        record(store, [result("stranger")], number)
    path = html.write_run(store, NIGHTS, folder)
    assert {path: path.read_bytes() for path in before} == before
    expect(rows(visit(path))).to_have_text(["stranger"])
    assert html.write_run(store, NIGHTS, folder) == path
    assert html.write_run(copied[0], NIGHTS, folder) == folder / f"runs/{NIGHTS}/index.html"


@pytest.mark.slow
def test_a_nights_update_does_no_more_work_after_more_nights(tmp_path):
    """Work is counted in the steps of SQLite's machine and in files, since time is noisy."""
    steps = []

    def count_steps(connection, _):
        connection.set_progress_handler(lambda: steps.append(100), 100)

    def work_after(nights):
        for number in range(len(runs.newest_first(store)), nights):
            record(store, cases, number)
        html.write_site(store, folder := tmp_path / str(nights), last=1)
        (stored, *_) = record(store, cases, nights)
        written = {path: path.stat().st_mtime_ns for path in folder.rglob("*.*")}
        steps.clear()
        html.write_run(store, stored.run, folder)
        changed = [one for one in folder.rglob("*.*") if written.get(one) != one.stat().st_mtime_ns]
        return sum(steps), len(changed)

    cases = [result(f"m{at % 2}", f"d{at}") for at in range(10)]
    event.listen(Engine, "connect", count_steps)
    try:
        with Store.open(str(tmp_path / "farm.db")) as store:
            (few_steps, few_files), (many_steps, many_files) = work_after(95), work_after(380)
    finally:
        event.remove(Engine, "connect", count_steps)
    assert 0 < many_steps < 1.2 * few_steps and many_files == few_files
