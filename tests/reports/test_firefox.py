"""Each kind of page works in Debian's Firefox too."""

from contextlib import suppress

import pytest

from tests.reports.firefox import launch_firefox
from tests.support import eventually

pytestmark = pytest.mark.slow
INKED = """(() => {
  const canvas = document.querySelector("canvas");
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  return data.some(Boolean);
})()"""
FITS = "document.documentElement.scrollWidth <= innerWidth"


def test_a_reader_gets_from_the_front_page_to_a_model_a_case_and_a_check(site, tmp_path):
    with launch_firefox(tmp_path / "profile") as firefox:

        def shows(selector, texts):
            with suppress(AssertionError):
                eventually(lambda: firefox.texts(selector) == texts, 30)
            assert firefox.texts(selector) == texts

        firefox.send("Navigate", url=(site / "index.html").as_uri())
        firefox.type("#models input", "ALPHA")
        shows("#models tbody th", ["alpha"])
        assert firefox.evaluate(FITS)

        firefox.click("#models tbody a")
        firefox.find("#history canvas")
        eventually(lambda: firefox.evaluate(INKED), 60)
        shows("#history .key b", ["13.1 ms", "2.00 ms", "5.00 ms", "1.00 ms"])
        assert firefox.evaluate(FITS)

        firefox.click("#latest tbody a")
        firefox.find(".case.open canvas")
        shows(".case.open h1", ["alpha with cpu"])
        shows(".case.open output b", ["13.1 ms"])
        firefox.click("#theme")
        background = firefox.evaluate("getComputedStyle(document.body).backgroundColor")
        assert background == "rgb(15, 18, 23)"

        firefox.click('nav [href="#delegates"]')
        firefox.type("#delegates input", "gpu mismatch")
        shows("#delegates tbody th", ["alpha", "gamma"])
        firefox.click('#delegates [data-show="mismatch"] a')
        firefox.find(".case.open .map")
        images = "[...document.querySelectorAll('.case.open img')]"
        eventually(lambda: firefox.evaluate(f"{images}.every((one) => one.naturalWidth)"), 60)
        firefox.send("Refresh")
        firefox.find(".case.open")
        firefox.send("Back")
        shows("#front:not([hidden]) #delegates tbody th", ["alpha", "gamma"])
        assert firefox.evaluate(FITS)

        firefox.send("Navigate", url=(site / "runs/21/index.html").as_uri())
        firefox.click('#changes [data-sort="change"] button')
        shows("#changes th a", ["quicker", "steady", "bit-slower", "much-slower", "untouched"])
