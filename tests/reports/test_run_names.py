"""The names by which `farm report` finds a run."""

import pytest

from farm.records.errors import UsageError
from farm.reports.run_names import resolve
from farm.store import Store
from tests.reports.scenes import record


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with Store.open(str(tmp_path_factory.mktemp("names") / "farm.db")) as opened:
        record(opened, [], 0, commit="abc1230000")
        record(opened, [], 0.1, kind="confirm", commit="abc1230000")
        record(opened, [], 1, commit="abc1999999")
        record(opened, [], 1.1, kind="check", commit="1234567")
        record(opened, [], 2, commit="feed000000")
        record(opened, [], 2.1, kind="confirm")
        record(opened, [], 2.2, kind="replay")
        yield opened


@pytest.mark.parametrize(
    ("names", "numbers"),
    [
        ((), [5]),
        (("7",), [7]),
        (("previous",), [3]),
        (("previous", "latest"), [3, 5]),
        (("previous", "abc19"), [1, 3]),
        (("ABC123", "feed000000" + "1" * 30), [1, 5]),
        (("1234567",), [4]),
        (("2026-03-01", "2026/3/2"), [1, 3]),
    ],
)
def test_a_run_goes_by_its_number_commit_date_or_a_word(store, names, numbers):
    assert [run.id for run in resolve(store, names)] == numbers


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (("abc1",), "several commits"),
        (("beef",), "no run of a commit"),
        (("2026-04-01",), "no run that began on 2026-04-01"),
        (("2026-13-01",), "not a date"),
        (("previous", "1"), "No nightly run comes before run 1"),
    ],
)
def test_a_name_that_fits_no_one_run_is_explained(store, names, message):
    with pytest.raises(UsageError, match=message):
        resolve(store, names)
