import pytest

from tests.lab import Lab, LabUnavailable
from tests.support import unavailable


@pytest.fixture
def lab():
    """A lab with an adb server and no phones yet."""
    try:
        started = Lab()
    except LabUnavailable as error:
        unavailable(str(error))
    with started:
        yield started


@pytest.fixture
def arm64_lab(lab):
    """The same, where arm64 phones can be added."""
    if lab.namespace.why_no_arm64:
        unavailable(lab.namespace.why_no_arm64)
    return lab
