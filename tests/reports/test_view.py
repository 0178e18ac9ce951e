"""Searching, sorting and keeping one's place in a report, and its layout, in a real browser."""

import unicodedata
from itertools import pairwise

import pytest
from playwright.sync_api import expect

from farm.reports import html
from farm.store import Store
from tests.reports.browser import open_case, rows
from tests.reports.scenes import assessed, record, result
from tests.results import speed

NIGHTLY = "runs/20/index.html"
LONG = "efficientdet_lite2_448_int8"
DELEGATES = ("cpu", "xnnpack", "xnnpack-fp16", "gpu", "gpu-fp16", "nnapi", "npu")


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    """A site with a night of 40 models and seven delegates, and a check with awkward names."""
    folder = tmp_path_factory.mktemp("crowded")
    names = [LONG, *(f"model{at}" for at in range(39))]
    checked = {
        "slowed": speed("slower", 1000, 990, 1010, 5),
        "unproven": speed("same", -77, -78, -76, 5),
        unicodedata.normalize("NFD", "café"): speed("same", 0, -1, 1, 5),
        "İstanbul": speed("faster", -20, -22, -18, 5),
    }
    sides = [assessed(result(name), result(name), latency=one) for name, one in checked.items()]
    sides.append(assessed(result("wrong", verdict="mismatch"), result("wrong")))
    with Store.open(str(folder / "farm.db")) as store:
        record(store, [result(LONG, latency_ms=9)])
        record(store, [result(name, delegate) for name in names for delegate in DELEGATES], 1)
        labels = {"branch": "feature/" + "very-long-" * 20, "job": "x" * 200}
        record(store, [one for pair in sides for one in pair], 2, kind="check", labels=labels)
        record(store, [result(latency_ms=None)], 3, kind="experiment")
        html.write_site(store, folder)
    return folder


def settled(page):
    """How far the page is scrolled, once it has had the time to remember that."""
    page.wait_for_function("history.state?.top === scrollY")
    return page.evaluate("scrollY")


@pytest.mark.slow
def test_the_url_keeps_every_tables_filters_show_more_and_the_metric(crowded, visit):
    page = visit(crowded / "runs/2/index.html")
    page.locator("#farm").get_by_role("searchbox").fill("phone b")
    page.locator("#delegates").get_by_label("Delegate", exact=True).select_option("cpu")
    page.get_by_role("button", name="Show more (10 left)").click()
    open_case(page, LONG, "cpu").get_by_label("Metric").select_option("load_ms")

    page = visit(crowded / "runs/2/index.html", page.evaluate("location.hash"))
    expect(page.locator(".case.open").get_by_label("Metric")).to_have_value("load_ms")
    page.get_by_role("link", name="← Back").click()
    expect(rows(page)).to_have_count(40)
    expect(page.locator('#delegates th[data-column="gpu"]')).to_be_hidden()
    expect(rows(page, "farm")).to_contain_text(["Phone b"])
    expect(rows(page, "farm")).to_have_count(1)


@pytest.mark.slow
def test_back_after_a_reload_keeps_the_place(crowded, visit):
    page = visit(crowded / "runs/2/index.html")
    page.get_by_role("button", name="Show more").click()
    link = page.locator('#delegates [data-delegate="cpu"] a').nth(35)
    link.scroll_into_view_if_needed()
    top = settled(page)
    link.click()
    expect(page.locator(".case.open")).to_be_visible()
    page.reload()
    expect(page.locator(".case.open")).to_be_visible()
    page.go_back()
    expect(link).to_be_focused()
    assert page.evaluate("scrollY") == top > 2000


@pytest.mark.slow
def test_the_theme_button_keeps_the_place_and_the_metric(site, visit):
    page = visit(site / NIGHTLY)
    case = open_case(page, "alpha", "cpu")
    case.get_by_label("Metric").select_option("load_ms")
    case.locator(".command").scroll_into_view_if_needed()
    top, drawn = settled(page), case.locator(".chart").element_handle()
    page.locator("#theme").click()
    drawn.wait_for_element_state("hidden")
    assert page.evaluate("scrollY") == top > 300
    expect(case.get_by_label("Metric")).to_have_value("load_ms")


def test_a_search_finds_what_it_says_in_any_spelling(crowded, visit):
    page = visit(crowded / "runs/3/index.html", "#changes")
    expected = {
        "slower": ["slowed"],
        "not slower": ["unproven"],
        "mismatch": ["wrong"],
        "match": ["slowed", "İstanbul", "unproven", "cafe\u0301"],
        "café": ["cafe\u0301"],
        "istanbul": ["İstanbul"],
        "CAFE": ["cafe\u0301"],
        "İstanbul": ["İstanbul"],
    }
    for query, names in expected.items():
        page.locator("#changes").get_by_role("searchbox").fill(query)
        expect(page.locator("#changes output")).to_have_text(f"{len(names)} of 5")
        expect(rows(page, "changes")).to_have_count(len(names))
        assert set(rows(page, "changes").locator("a").all_text_contents()) == set(names), query


@pytest.mark.slow
def test_a_date_is_found_and_verdicts_sort_worst_first(crowded, visit):
    page = visit(crowded / "index.html", "#runs?sort=verdict")
    expect(page.locator("#runs .why .badge")).to_have_text(
        ["Failed", "No verdict", "Passed", "Passed"]
    )
    page.locator("#runs").get_by_role("searchbox").fill("2026-03-02")
    expect(rows(page, "runs").locator("a")).to_have_text(["Run 2"])
    page = visit(crowded / "runs/3/index.html", "#changes?sort=verdict")
    expect(page.locator("#changes .why .badge")).to_have_text(
        ["mismatch", "slower", "faster", "not slower", "same speed"]
    )


@pytest.mark.slow
def test_a_name_has_room_and_stays_in_sight_beside_seven_delegates(crowded, visit):
    page = visit(crowded / "runs/2/index.html", "#delegates")
    name = rows(page).first.locator(".name")
    expect(name).to_have_text(LONG)
    assert name.bounding_box()["height"] < 30  # one line
    page.locator("#delegates .scroll").evaluate("(table) => table.scrollTo(9999, 0)")
    assert page.locator("#delegates .scroll").evaluate("(table) => table.scrollLeft") > 0
    on_top = """(one) => {
      const { x, y, width } = one.getBoundingClientRect();
      return one.contains(document.elementFromPoint(x + width / 2, y + 5));
    }"""
    assert name.evaluate(on_top)
    assert page.locator('#delegates [data-delegate="npu"] a').first.evaluate(on_top)

    page.set_viewport_size({"width": 740, "height": 800})
    words = """(one) => [...one.childNodes].filter((node) => node.data).map((node) => {
      const range = new Range();
      range.selectNode(node);
      return range.getClientRects().length;
    })"""
    assert name.bounding_box()["height"] > 30 and set(name.evaluate(words)) == {1}


@pytest.mark.slow
@pytest.mark.parametrize("width", [1280, 390])
def test_long_labels_stay_within_their_page_and_cell(crowded, visit, width):
    for path in ("runs/3/index.html", "index.html"):
        page = visit(crowded / path, width=width)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator("#runs .scroll").evaluate("(one) => one.scrollWidth <= one.clientWidth")


@pytest.mark.slow
def test_the_labels_of_the_scale_are_apart_at_a_thousand_percent(crowded, visit):
    labels = visit(crowded / "runs/3/index.html").locator("#changes .scale span")
    expect(labels.last).to_have_text("+1,000%")
    boxes = [label.bounding_box() for label in labels.all()]
    assert all(left["x"] + left["width"] + 4 < right["x"] for left, right in pairwise(boxes))
