"""The reports in a real browser."""

import re
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect

from farm.records.accuracy import Accuracy, OutputVerdict
from farm.records.launches import OperatorTime
from farm.reports import html
from tests.reports import scenes
from tests.reports.browser import axe_source, open_case, rows

NIGHTLY, CHECK = "runs/20/index.html", "runs/21/index.html"
HOSTILE = """</script><!--<img src=x onerror="console.error('ran')">&amp;{{7*7}}'\u2028名"""


def test_the_first_screen_tells_what_broke_why_and_what_did_not_run(site, visit):
    page = visit(site / NIGHTLY)
    for text in ("Failed", "The runtime litert:2 is slower", "Cause: runtime", "battery is empty"):
        expect(page.locator("#summary").get_by_text(text)).to_be_in_viewport()
    expect(page.locator(".incident p code").first).to_have_text("farm bisect")
    expect(page.locator("#summary")).to_contain_text("farm accept 1")


def test_only_a_correct_delegate_looks_like_a_win(site, visit):
    row = visit(site / NIGHTLY).locator("#delegates tr", has_text="alpha")
    expect(row.locator(".fastest")).to_have_attribute("data-delegate", "xnnpack")
    expect(row.locator("s")).to_have_text(["2.00 ms", "1.00 ms"])
    expect(row.locator(".speedup")).to_have_count(1)
    expect(row.locator(".answer")).to_contain_text("Not gpu: its output is wrong")


def test_search_filters_and_order_are_kept_in_the_url(site, visit):
    page = visit(site / NIGHTLY)
    matrix = page.locator("#delegates")
    matrix.get_by_role("button", name="cpu").click()
    expect(matrix.locator('[data-delegate="cpu"] b')).to_have_text(
        ["13.1 ms", "30.0 ms", "40.0 ms"]
    )
    matrix.get_by_role("button", name="cpu").click()
    matrix.get_by_role("searchbox").fill("BETA")
    page.reload()
    expect(matrix.locator('[data-delegate="cpu"] b')).to_have_text(["40.0 ms", "30.0 ms"])
    matrix.get_by_label("Device", exact=True).select_option("B")
    expect(rows(page)).to_have_count(1)
    assert page.url.endswith("#delegates?q=BETA&device=B&sort=-with%3Acpu")
    matrix.get_by_label("State").select_option("mismatch")
    matrix.get_by_role("button", name="Clear the filters").click()
    expect(rows(page)).to_have_count(4)


def test_a_time_that_does_not_count_sorts_last(store, tmp_path, visit):
    wrong = scenes.result("a-wrong", latency_ms=1, verdict="mismatch")
    scenes.record(store, [wrong, scenes.result("slow", latency_ms=100), scenes.result("quick")])
    page = visit(html.write_run(store, 1, tmp_path), "#delegates?sort=with:cpu")
    expect(rows(page)).to_have_text(["quick", "slow", "a-wrong"])


def test_a_count_leads_to_its_cases_and_back_returns_there(site, visit):
    page = visit(site / NIGHTLY)
    page.locator(".counts").get_by_text("crashed").click()
    expect(rows(page)).to_have_text(["beta"])
    case = open_case(page, "beta", "gpu")
    expect(case).to_contain_text("driver gave up")
    expect(case).to_contain_text(re.compile(r"farm run --result \d+ --db"))
    expect(page.locator("#summary")).to_be_hidden()
    page.go_back()
    expect(rows(page)).to_have_text(["beta"])
    expect(page.locator('#delegates [data-delegate="gpu"] a')).to_be_focused()


def test_back_undoes_a_jump_on_the_front_page(site, visit):
    page = visit(site / NIGHTLY)
    page.locator(".counts").get_by_text("crashed").click()
    expect(page.locator(".verdict")).not_to_be_in_viewport()
    page.go_back()
    expect(page.locator(".verdict")).to_be_in_viewport()
    expect(rows(page)).to_have_count(4)


@pytest.mark.parametrize(
    ("query", "models"),
    [
        ("q=not+run", ["beta"]),
        ("q=gpu+mismatch", ["alpha", "gamma"]),
        ("q=nnapi+match", []),
        ("show=timeout", []),
    ],
)
def test_a_search_finds_one_case_by_delegate_and_state(site, visit, query, models):
    expect(rows(visit(site / NIGHTLY, f"#delegates?{query}"))).to_have_text(models)


def test_a_cell_opens_its_case_wherever_it_is_clicked(site, visit):
    page = visit(site / NIGHTLY)
    cell = page.locator('#delegates [data-show="crashed"]')
    cell.click(position={"x": 100, "y": cell.bounding_box()["height"] - 3})
    expect(page.locator(".case.open h1")).to_have_text("beta with gpu")


def test_a_link_to_a_case_that_is_not_there_says_so(site, visit):
    expect(visit(site / NIGHTLY, "#case-99999").get_by_text("no such case")).to_be_in_viewport()


def test_the_theme_outlasts_a_reload(site, visit):
    page = visit(site / NIGHTLY)
    page.locator("#theme").click()
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(15, 18, 23)")


def test_a_case_shows_its_history_launches_and_profile(site, visit):
    page = visit(site / NIGHTLY)
    case = open_case(page, "alpha", "cpu")
    expect(case.locator(".events li")).to_contain_text(
        ["litert:1.4.0 → litert:2 2026-03-13 · run 13 · commit c0ffee12", "+30.0%, confirmed"]
    )
    expect(case.get_by_role("group", name="Launches")).to_contain_text("left out19.0 ms41.5 °C")
    expect(case).to_contain_text("Left out: throttled")
    # The baseline is the last night before the incident, and not simply last night.
    expect(case.get_by_role("group", name="Operators")).to_contain_text(
        "run 12CONV_2D11.8 ms9.09 ms"
    )
    case.get_by_label("Metric").select_option("peak_memory_mb")
    drawn = case.locator(".chart").element_handle()
    page.locator("#theme").click()
    drawn.wait_for_element_state("hidden")
    case.locator(".chart").press("ArrowLeft")
    expect(case.locator("output")).to_contain_text("31.0 MB 2026-03-19")
    case.get_by_role("link", name="run 19").click()
    expect(page).to_have_title(re.compile("Run 19"))
    expect(page.locator("#delegates").get_by_role("searchbox")).to_have_value("alpha")


def test_a_mismatch_is_shown_as_pictures(site, visit):
    case = open_case(visit(site / NIGHTLY), "alpha", "gpu")
    expect(case).to_contain_text("7, MEAN")
    expect(case.locator(".finding")).to_contain_text("It is operator 7.")
    expect(case.locator(".box.alone")).to_have_text(["1"])
    expect(case.locator(".top td")).to_have_text(["3", "0.900"])
    expect(case.locator(".histogram")).to_contain_text("tolerance 0.0100")
    widths = case.locator("img").evaluate_all("(all) => all.map((one) => one.naturalWidth)")
    assert len(widths) == 5 and all(widths)


def test_top_classes_stand_side_by_side(site, visit):
    case = open_case(visit(site / NIGHTLY), "gamma", "gpu")
    expect(case.get_by_role("table", name="Reference").get_by_role("row").nth(1)).to_have_text(
        "0 only here 0.500"
    )
    expect(case.get_by_role("table", name="Device").get_by_role("row").nth(1)).to_have_text(
        "6 only here 0.500"
    )


def test_a_long_profile_adds_up_its_small_types(store, tmp_path, visit):
    profile = tuple(OperatorTime(at, f"TYPE{at % 12}", 1e6 * (at % 12 + 1)) for at in range(24))
    (stored,) = scenes.record(store, [scenes.result(profile=profile)])
    page = visit(html.write_run(store, 1, tmp_path), f"#case-{stored.id}")
    lines = page.get_by_role("group", name="Operators").locator("tbody tr")
    expect(lines.first).to_have_text("TYPE1124.0 ms")
    expect(lines.nth(10)).to_have_text("2 other types6.00 ms")


@pytest.mark.slow
def test_the_keyboard_is_enough(site, visit):
    page = visit(site / NIGHTLY)
    page.keyboard.press("/")
    page.keyboard.type("alpha")
    expect(rows(page)).to_have_count(1)
    for _ in range(20):
        page.keyboard.press("Tab")
        if page.locator(".cell a:focus").count():
            break
    page.keyboard.press("Enter")
    expect(page.locator(".case.open")).to_be_focused()
    page.keyboard.press("Escape")
    expect(page.locator(".cell a").first).to_be_focused()


def test_a_check_lists_the_worst_first(site, visit):
    page = visit(site / "index.html")
    page.get_by_role("link", name="Run 21").click()
    order = ["much-slower", "bit-slower", "quicker", "steady", "untouched"]
    expect(rows(page, "changes").locator("a")).to_have_text(order)
    expect(page.locator("#changes")).to_contain_text("+6.0% to +10.0%")
    expect(page.locator("#summary .moves a")).to_contain_text(order[:2])
    band = page.locator(".forest").first.bounding_box()
    whisker = page.locator(".forest .whisker").first.bounding_box()
    assert whisker["width"] > 0 and whisker["x"] + whisker["width"] < band["x"] + band["width"]
    page.get_by_role("link", name="Runs", exact=True).click()
    expect(rows(page, "runs")).to_have_count(3)


def test_the_farm_names_the_phone_that_runs_hot(site, visit):
    first = visit(site / NIGHTLY, "#farm").locator("#farm tr", has_text="Phone a")
    expect(first).to_contain_text("hot")
    expect(first).to_contain_text("1 of 4 launches left out")


@pytest.mark.slow
def test_without_scripts_the_results_are_all_there(site, visit):
    page = visit(site / NIGHTLY, java_script_enabled=False)
    for text in ("Failed", "13.1 ms", "driver gave up"):
        expect(page.get_by_text(text).first).to_be_visible()


@pytest.mark.slow
def test_rows_and_cases_beyond_the_first_are_unpacked(store, tmp_path, visit):
    found = [scenes.result(f"model{at}", latency_ms=at + 1) for at in range(300)]
    stored = scenes.record(store, found)
    path = html.write_run(store, 1, tmp_path)
    assert f'id="case-{stored[-1].id}"' not in path.read_text()
    page = visit(path, f"#case-{stored[-1].id}")
    expect(page.locator(".case.open h1")).to_have_text("model299 with cpu")
    page.get_by_role("link", name="Delegates").click()
    page.get_by_role("button", name="Show more (270 left)").click()
    expect(rows(page)).to_have_count(150)
    page.locator("#delegates").get_by_role("searchbox").fill("model99")
    expect(rows(page)).to_have_text(["model99"])
    expect(page.locator("#delegates .cell b")).to_have_text("100 ms")
    page.locator("#delegates").get_by_role("searchbox").fill("model9")
    page.locator("#delegates").get_by_role("button", name="cpu").dblclick()
    expect(rows(page)).to_have_text([*(f"model{at}" for at in range(99, 89, -1)), "model9"])
    page.locator("#delegates").get_by_role("searchbox").clear()
    expect(rows(page)).to_have_text([f"model{at}" for at in range(299, 269, -1)])


def test_users_text_stays_text(store, tmp_path, visit):
    phone = replace(scenes.PHONES["a"], serial=HOSTILE, model=HOSTILE, host=HOSTILE)
    accuracy = Accuracy("mismatch", HOSTILE, (OutputVerdict("y", "mismatch", message=HOSTILE),))
    fields = {"accuracy": accuracy, "log": HOSTILE, "profile": (OperatorTime(0, HOSTILE, 1),)}
    run = {"suite": HOSTILE, "commit": HOSTILE, "labels": {HOSTILE: HOSTILE}, "notes": (HOSTILE,)}
    for night in range(2):
        found = [scenes.result(HOSTILE, HOSTILE, build=HOSTILE * (night + 1), **fields)]
        (stored,) = scenes.record(store, found, night, {"a": phone}, **run)
    scenes.add_tensors(store, stored, *np.array([[HOSTILE.encode()], [b""]], object))
    scenes.add_incident(store, stored, HOSTILE, night=1)
    for path in (
        html.write_comparison(store, (1, 2), tmp_path),
        html.write_run(store, 2, tmp_path),
    ):
        page = visit(path, f"#case-{stored.id}")
        assert page.locator(".case.open pre").text_content() == HOSTILE
        expect(page.locator(".bars tbody th")).to_have_text(HOSTILE)
        expect(page.locator(".events")).to_contain_text(HOSTILE)
        expect(page.locator("img")).to_have_count(0)
    expect(visit(html.write_site(store, tmp_path)).locator("img")).to_have_count(0)


@pytest.mark.parametrize(
    ("width", "scheme"), [(1280, "light"), pytest.param(390, "dark", marks=pytest.mark.slow)]
)
def test_every_view_is_accessible_and_fits(site, visit, width, scheme):
    def check(page):
        page.evaluate(axe_source())
        violations = page.evaluate("async () => (await axe.run()).violations")
        assert [(one["id"], one["nodes"][0]["html"]) for one in violations] == []
        assert page.evaluate("document.documentElement.scrollWidth") <= width

    for path in ("index.html", CHECK, NIGHTLY):
        check(page := visit(site / path, width=width, color_scheme=scheme))
    for model, delegate in (("alpha", "cpu"), ("alpha", "gpu"), ("gamma", "gpu")):
        expect(open_case(page, model, delegate)).to_be_visible()
        check(page)
        page.go_back()
