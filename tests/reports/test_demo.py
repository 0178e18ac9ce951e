import pytest

from examples import demo


@pytest.mark.slow
def test_the_demonstration_has_real_findings_and_labels_the_rest(tmp_path):
    text = demo.build(tmp_path / "demo").read_text()
    for words in ("Cause: model", "Cause: device", "2, SQUARE", "Differing"):
        assert words in text
    assert "The timings of budget, flagship, midrange say nothing of a real phone" in text
