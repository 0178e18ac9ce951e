from xml.etree.ElementTree import fromstring

import pytest

from farm.reports import junit
from tests.reports.checked import outcome_of, result
from tests.results import speed


def parsed(outcome):
    return fromstring(junit.render(outcome).encode())


def test_each_case_is_a_test_with_its_verdict():
    root = parsed(
        outcome_of(
            result("fine", speed=speed("same")),
            result("slow", side="base"),
            result("slow", speed=speed("slower", message="9% slower.")),
            result("allowed", speed=speed("slower"), excuse="Allowed."),
            result("unsure", speed=speed("inconclusive")),
            result("lost", "not-run"),
            result("twin", "not-run", skipped=True),
            result("refused", "unsupported"),
        )
    )
    found = {test.get("name").split()[0]: [e.tag for e in test] for test in root.iter("testcase")}
    assert found == {
        "fine": [],
        "slow": ["failure"],
        **{name: ["error"] for name in ("unsure", "lost")},
        **{name: ["skipped"] for name in ("allowed", "twin", "refused")},
    }
    assert root.find(".//failure").get("message") == "slower: 9% slower."
    counts = [root[0].get(name) for name in ("tests", "failures", "errors", "skipped")]
    assert counts == ["7", "1", "2", "3"]


@pytest.mark.parametrize(("strict", "tag"), [(False, "error"), (True, "failure")])
def test_a_run_that_does_not_pass_is_never_all_green(strict, tag):
    root = parsed(outcome_of(result(status="fallback"), strict=strict))
    assert root.get(f"{tag}s") == "1"


def test_names_stay_text_and_the_document_well_formed():
    root = parsed(outcome_of(result('<a b="c">&]]>\x00\x1b\udcff模型', "crashed")))
    assert root.find(".//testcase").get("name") == '<a b="c">&]]>   模型 [gpu]'
