import pytest


@pytest.fixture(scope="session")
def tiny(test_data):
    """A two-layer Llama with a context of 512, which knows four lists by heart."""
    return test_data / "llm" / "tiny.litertlm"


@pytest.fixture(autouse=True)
def _in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
