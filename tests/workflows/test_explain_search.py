import math
from itertools import combinations_with_replacement

import pytest

from farm.workflows.explain.search import FailingRun, locate


def search(count, fails):
    tried = []

    def counted(first, last):
        tried.append((first, last))
        return fails(first, last)

    found = locate(count, counted)
    # Of explain's 2·log2(n) + 6 launches, one is the whole model and one its try in fp32.
    assert len(tried) <= 2 * math.log2(count) + 4
    return found


@pytest.mark.parametrize("count", [1, 2, 3, 5, 9, 17, 33, 70])
def test_every_window_is_found_exactly(count):
    for start, end in combinations_with_replacement(range(count), 2):
        found = search(count, lambda first, last, s=start, e=end: first <= s and e <= last)
        assert found == FailingRun(start, end)


def test_of_two_faults_the_first_is_named():
    assert search(276, lambda a, b: a <= 40 <= b or a <= 200 <= b) == FailingRun(40, 40)


def test_a_fault_that_a_long_window_hides_is_still_named():
    def fails(first, last):
        return first <= 10 <= last and (last == 10 or last >= 50)

    assert search(64, fails) == FailingRun(10, 10)


def test_nothing_is_named_unless_it_was_seen_to_fail():
    assert search(40, lambda first, last: False) is None
    assert locate(0, lambda first, last: True) is None
