from dataclasses import replace
from html.parser import HTMLParser

import cmarkgfm
import pytest
from cmarkgfm.cmark import Options
from hypothesis import given, settings
from hypothesis import strategies as st

from farm.records.accuracy import Accuracy
from farm.reports import markdown
from tests.reports.checked import outcome_of, result
from tests.results import speed

OUR_TAGS = {"h2", "h3", "p", "ul", "li", "table", "thead", "tbody", "tr", "th", "td", "code"}


class Rendered(HTMLParser):
    """What GitHub's own parser makes of the text, before any sanitising."""

    def __init__(self, text):
        super().__init__()
        self.tags, self.rows, self._in_cell = set(), [], False
        unsafe = Options.CMARK_OPT_UNSAFE
        self.feed(cmarkgfm.github_flavored_markdown_to_html(text, options=unsafe))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        if tag == "tr":
            self.rows.append([])
        if tag == "td":
            self.rows[-1].append("")
            self._in_cell = True

    def handle_endtag(self, tag):
        self._in_cell &= tag != "td"

    def handle_data(self, data):
        if self._in_cell:
            self.rows[-1][-1] += data.replace("\N{WORD JOINER}", "")


def test_the_worst_come_first_and_skipped_cases_say_why():
    outcome = outcome_of(
        result("fine", speed=speed("same", 0.2, -1, 1)),
        result("twin", status="not-run", skipped=True),
        result("allowed", speed=speed("slower", 90, 80, 99), excuse="Allowed."),
        result("slow", side="base", latency_ms=2.0),
        result("slow", speed=speed("slower", 8, 6, 10), latency_ms=2.16),
        result("slowest", speed=speed("slower", 30, 25, 35)),
        result("unsure", speed=speed("inconclusive")),
        result("wrong", accuracy=Accuracy("mismatch")),
    )
    text = markdown.render(outcome)
    rows = Rendered(text.partition("### Metrics")[0]).rows[1:]
    assert [row[1] for row in rows] == ["wrong", "slowest", "slow", "unsure", "fine", "allowed"]
    assert rows[2][4:6] == ["2.00 → 2.16", "+8.0% (+6.0% to +10.0%)"]
    assert text.startswith(f"{markdown.MARKER}\n## ❌")
    assert "twin</code>" in text.partition("### Skipped")[2]


def test_a_huge_run_fits_a_comment_and_keeps_its_worst_case():
    many = [result(f"模型{n}", notes=("é" * 900,), speed=speed("same", 0)) for n in range(3000)]
    skipped = [result(f"s{n}", skipped=True) for n in range(3000)]
    outcome = outcome_of(*many, *skipped, result("last", status="crashed"))
    outcome = replace(outcome, run=replace(outcome.run, notes=("x" * 300,) * 999))
    text = markdown.render(outcome)
    rows = Rendered(text).rows[1:]
    assert len(text.encode()) <= markdown.LIMIT_BYTES
    assert rows[0][1] == "last"
    assert f"{3001 - len(rows)} more cases" in text


def assert_stays_text(name):
    outcome = outcome_of(result(name, message=name))
    outcome = replace(outcome, run=replace(outcome.run, notes=(name,)))
    page = Rendered(markdown.render(outcome))
    assert page.tags <= OUR_TAGS
    (row,) = page.rows[1:]
    assert row[1] == row[6] == " ".join(name.split())


@pytest.mark.parametrize(
    "name",
    [
        "a|b\\|c",
        "<img src=x>",
        "[x](y) ![x](y)",
        "`a` **b** _c_ __d__ ~~e~~ &amp;",
        "one\n\n# two",
        "https://example.org www.example.org a@example.org",
        "# heading",
        "1. item",
        "---",
        "mobilenet_v2_1.0_224",
    ],
)
def test_names_stay_text(name):
    assert_stays_text(name)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.text("aw1. \n\\`*_[]()<>&|~#@!:/-+=;", min_size=1).filter(str.strip))
def test_any_name_stays_text(name):
    assert_stays_text(name)


def test_a_name_mentions_nobody_and_a_plain_one_is_left_alone():
    text = markdown.render(outcome_of(result("@team #12"), result("resnet8_int8.v2")))
    assert "@team" not in text
    assert "#12" not in text
    assert "resnet8_int8.v2" in text
